"""Anchor-based prompting (arXiv 2305.03902): SAM refines any model's prediction in its high-entropy regions."""

from lowlevel_seg.refine.refiner import Refined, Refiner, refine

__all__ = ["Refined", "Refiner", "refine"]
