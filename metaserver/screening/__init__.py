"""Screens: many targets in one tree of files, with a row for each."""
