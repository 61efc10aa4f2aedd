"""Beyond the greedy: better sets by swaps, and a proof of how good any set can be.

Give each target a price λ in losses, and each candidate the profit ρ(a) = Σ_v w_v (λ_v - loss)₊.
No feasible set has a summed loss under Σ_v w_v λ_v less the best feasible sum of profits: the
Lagrangian bound of Cornuéjols, Fisher and Nemhauser (1977). It holds for any prices.

`search` works in rounds on a `core` of promising candidates whose near pairs fit in memory. There
`ascent` moves the prices up the bound, and `swaps` improves the sets that the prices suggest. An
engine then finds every candidate's profit, which proves the bound and chooses the next core.
"""
