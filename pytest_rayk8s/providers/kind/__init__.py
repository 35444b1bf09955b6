"""Real containers in a kind cluster."""
