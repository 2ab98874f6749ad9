"""The JSON API: everything that a page shows."""
