"""The built-in rules, a module for each family of kinds. Every module here is loaded."""
