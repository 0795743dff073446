"""Feature extractors: timm's layers, in a forward pass that a tuner can edit."""
