"""Constraints: which rows may still be picked."""
