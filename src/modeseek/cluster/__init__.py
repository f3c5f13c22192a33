"""Modes and clusters in points, as four stages: start, climb, merge, label."""
