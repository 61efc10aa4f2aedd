"""Tiles: many pairs at once, each reduced while it is in cache.

`protocol` has what engines and solvers may ask, and `choice` picks the back end that answers. A back
end owns its rounding margin and its layout, and its losses never exceed the true ones. `blocks` is
the one loop over tiles on the CPU, and `reductions` has what it takes from each tile.
"""
