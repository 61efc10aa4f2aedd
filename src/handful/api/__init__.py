"""The public functions: arguments in, a `Problem` to a solver, a `Selection` out."""
