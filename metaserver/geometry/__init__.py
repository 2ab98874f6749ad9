"""Compiled kernels on plain arrays. Most modules here load Numba, so import them only to score."""
