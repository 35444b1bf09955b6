"""Where Kubernetes comes from: kind, local processes or someone's cluster; and who removes it."""
