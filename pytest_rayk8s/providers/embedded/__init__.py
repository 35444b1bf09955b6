"""A real control plane and real operators as local processes, with simulated pods."""
