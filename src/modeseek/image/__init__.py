"""Smoothing and segmenting images."""
