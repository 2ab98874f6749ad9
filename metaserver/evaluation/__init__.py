"""Natives, statistics, calibration and track records."""
