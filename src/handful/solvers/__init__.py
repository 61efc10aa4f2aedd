"""Solvers: each is a function (problem, constraints, options, resources) -> `Selection`.

`solve` chooses among them. `greedy` and `budget` take an objective in the problem's place, so they
serve `maximize` too.
"""
