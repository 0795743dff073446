"""Config composition with Hydra, and its pydantic schema. Importing this package does not import Hydra."""
