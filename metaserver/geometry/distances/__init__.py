"""Scores that compare the distances within two models, and so need no superposition."""
