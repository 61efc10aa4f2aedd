"""The value after each pick, beside random samples of the same sizes."""

from typing import TYPE_CHECKING, Any

import numpy as np

from handful.figures import PICK_COLOUR, RANDOM_COLOUR
from handful.inputs import checks
from handful.inputs.arrays import Array
from handful.objectives.base import Objective, as_objective

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def random_picks(eligible: Array, k: int, samples: int) -> list[Array]:
    """Seeded samples of k of the rows that may be picked."""
    rng, eligible = np.random.default_rng(0), np.flatnonzero(eligible)
    return [rng.choice(eligible, min(k, len(eligible)), replace=False) for _ in range(samples)]


def plot_gains(f: Objective, picks: Any, ax: "Axes | None" = None, *, samples: int = 5) -> "Axes":
    """Draw f after each pick, beside the mean and range of random samples. Where it flattens, stop.

    Args:
        f: The objective.
        picks: A `Selection`, or row numbers in order.
        ax: The matplotlib Axes to draw on; by default, a new figure's.
        samples: How many random samples to draw.
    """
    rows = checks.row_numbers(picks, "picks", as_objective(f).n)
    results = [
        f.evaluate(some)
        for some in [
            rows,
            *random_picks(f.eligible(), len(rows), checks.whole(samples, "samples", 1)),
        ]
    ]
    ours, *random = (
        np.cumsum(result.gains) + (result.value - result.gains.sum()) for result in results
    )
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    return draw_curves(ax, ours, np.array(random), "value")


def draw_curves(ax: "Axes", ours: Array, random: Array, quantity: str) -> "Axes":
    """One curve for the picks, and a band for the random samples, which are the rows of `random`."""
    from matplotlib.ticker import MaxNLocator

    sizes, dots = np.arange(1, len(ours) + 1), "." if len(ours) <= 30 else ""
    ax.plot(sizes, ours, color=PICK_COLOUR, marker=dots, label="picks")
    ax.plot(
        sizes, random.mean(axis=0), color=RANDOM_COLOUR, marker=dots, ls="--", label="random rows"
    )
    ax.fill_between(
        sizes, random.min(axis=0), random.max(axis=0), color=RANDOM_COLOUR, alpha=0.15, lw=0
    )
    ax.set(xlabel="number of picks", ylabel=quantity)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
    return ax
