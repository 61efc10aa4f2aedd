"""Solvers: each takes an objective and constraints, and returns a `Selection`."""
