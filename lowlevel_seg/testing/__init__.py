"""Checks that users can call in the tests of their own components."""

from lowlevel_seg.testing.component_check import check_component

__all__ = ["check_component"]
