"""The JSON API: everything that a page shows. Every module here that has `routes` is served."""
