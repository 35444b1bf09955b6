"""Each measure beside its peer. docs/benchmarks.md has the method and the figures."""
