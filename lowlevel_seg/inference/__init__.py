"""Runs a trained model on images, with neither Hydra nor Lightning."""
