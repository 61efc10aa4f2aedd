"""Any similarity: tiles of pairs, of which only the live ones are kept.

A pair is live while its loss is under its target's threshold. Thresholds only fall, so a dead pair
stays dead, and after a few picks nearly all are. `lookahead` guesses those first picks. One sweep over
all pairs bounds every gain at checkpoints along the guess, and lists the pairs that outlive it. From
then on the search runs on that `store` alone. A wrong guess costs time and nothing else.
"""
