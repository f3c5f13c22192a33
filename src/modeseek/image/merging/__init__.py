"""Joining mean shift regions into a tree that agrees with how people divide a picture."""

from modeseek.image.merging.tree import DEFAULT_SCALE, merge_tree

__all__ = ["DEFAULT_SCALE", "merge_tree"]
