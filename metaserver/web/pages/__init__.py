"""The HTML pages. Every module here that has `routes` is served."""
