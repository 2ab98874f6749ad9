"""The built-in plugins. They use only what any plugin may use."""
