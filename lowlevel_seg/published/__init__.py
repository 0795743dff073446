"""The tables of the EVP paper: the published values, and the overrides that reproduce each row."""
