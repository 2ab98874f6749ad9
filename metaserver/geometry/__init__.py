"""Compiled kernels on plain arrays. Importing a module here loads Numba, so do it only to score."""
