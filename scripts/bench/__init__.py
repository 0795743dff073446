"""Benchmarks against baselines, on seeded weights and synthetic images."""
