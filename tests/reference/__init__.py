"""Slow, obvious versions that the fast code must match. They import nothing from modeseek."""
