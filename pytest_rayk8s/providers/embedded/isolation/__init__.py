"""Running an operator as its pod would run: from its Deployment, with its own files and network."""
