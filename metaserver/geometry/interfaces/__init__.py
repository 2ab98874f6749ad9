"""Scores of the interfaces between chains."""
