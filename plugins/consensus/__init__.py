"""Built-in consensus plugins."""
