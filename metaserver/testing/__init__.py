"""Help for testing plugins: generated pools of models, and a partner server on loopback."""
