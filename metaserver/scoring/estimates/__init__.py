"""Estimates of true values: how accurate a model is, and whether its interfaces are right."""
