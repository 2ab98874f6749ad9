"""Built-in similarity plugins."""
