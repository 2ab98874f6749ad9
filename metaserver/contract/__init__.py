"""The four kinds of plugin. Plugins import these names from `metaserver.hookspecs`."""
