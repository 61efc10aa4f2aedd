"""Objectives: set functions, each with a state that can name the best row to add."""
