"""Runs an added partner plugin in a process of its own, where it can stall or crash nothing else."""
