"""The contract of each kind of plugin, as rules that are tried on generated pools."""
