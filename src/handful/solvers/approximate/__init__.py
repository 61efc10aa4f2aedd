"""Facility location without a pass over all pairs, on one machine or on a Dask cluster.

1. `shortlist`: split the rows into cells by locality, and let the exact greedy nominate several
   rows in each cell for every pick that is wanted.
2. `sketch`: list each target's nearest nominees, looking only in its nearest cells.
3. `solving`: run the one greedy on that sparse graph, under the user's constraints. Then compare
   every target with every pick, so that the result is true of the picks.

Each step is a list of tasks on blocks of rows, and the blocks are the same on threads and on Dask.
"""
