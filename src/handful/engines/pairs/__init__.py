"""Any similarity: tiles of pairs, of which only the live ones are kept.

A pair is live while its loss is under its target's bar. Bars only fall, so a dead pair stays dead,
and after a few picks nearly all are. `scout` guesses those first picks, one `sweep` over all pairs
bounds every gain along the guess and harvests the pairs that outlive it, and from then on the
search runs on that `store` alone. A wrong guess costs time and nothing else.
"""
