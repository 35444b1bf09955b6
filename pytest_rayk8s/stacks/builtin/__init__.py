"""The built-in components, at versions that have been run together."""
