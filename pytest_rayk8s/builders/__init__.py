"""The builders behind `build`, by family."""
