"""The daemon's targets: taking models in, keeping them scored, and telling whoever is watching."""
