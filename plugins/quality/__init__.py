"""Built-in quality plugins."""
