"""Built-in partners plugins."""
