"""Similarities: from a name and some rows to a `Space`, which gives the loss of any pair."""
