"""Backups of a data folder: making them, checking them and putting them back."""
