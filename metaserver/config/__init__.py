"""config.toml, one module for each section. `root.load_config` reads it."""
