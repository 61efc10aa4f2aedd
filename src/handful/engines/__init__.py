"""Engines answer one question for facility location: which allowed row is best to add?

They all keep a lazy queue of upper bounds (`queue`), and they all leave the last word to one
float64 function (`coverage.deciding_gain`). They differ only in where their bounds come from: a
k-d tree (`tree`) or tiles of pairs (`pairs`). A bound can only rule a row out, so the choice of
engine, the threads and the memory limit cannot change a pick.
"""
