"""Beyond the greedy, for cover within a radius.

`graph` lists which candidate reaches which target. On it, `search` swaps picks, and `prices` finds the
prices that prove a bound. `refining` and `smallest` put those to the three questions: the most weight,
the fewest picks and the smallest radius.
"""
