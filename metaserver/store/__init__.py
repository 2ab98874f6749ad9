"""SQLite files: one for each target, and a catalogue of what spans targets. All SQL lives here.

Every call blocks, so the daemon makes them off its event loop.
"""
