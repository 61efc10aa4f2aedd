"""Cover within a radius: a pair has similarity 1 if its distance is at most the radius, and else 0."""

import math
from dataclasses import dataclass
from typing import Any

from handful.inputs import checks
from handful.similarities.measure import Measure
from handful.similarities.space import IN_REACH, Space

SMALLEST = "smallest"
_EDGE = 2.0**-32  # after rescaling, a distance within this share of a radius is on its edge


@dataclass(frozen=True)
class Within(Measure):
    """A measure that has a distance, with its rows already read, and a radius."""

    distance: Measure
    radius: float
    scale = IN_REACH

    def __post_init__(self) -> None:
        for name in ("similarity", "is_precomputed"):
            object.__setattr__(self, name, getattr(self.distance, name))

    def space(self, A: Any, V: Any) -> Space:
        per_loss = self.distance.distance_per_loss or 1.0
        reach = min(self.radius, checks.LARGEST**2) * (1 + _EDGE * self.distance.rescales)
        return self.distance.space(A, V).within(reach / per_loss)


def just_under(measure: Measure, distance: float) -> float:
    """The largest radius that leaves out rows at this distance."""
    return math.nextafter(distance * (1 - 2 * _EDGE * measure.rescales), 0)


def check_distance(measure: Measure, option: str) -> None:
    """Refuse an option that needs a distance, for a similarity that has none."""
    if measure.distance_per_loss is None:
        name = getattr(measure.similarity, "__name__", measure.similarity)
        raise ValueError(
            f"{option} needs a distance, and the similarity {name!r} is not one. Use a distance such as "
            '"euclidean" or "precomputed-distance", or "cosine", whose distance is 1 - cos.'
        )


def checked_radius(radius: Any) -> float:
    """A radius that is a number."""
    if isinstance(radius, str):
        raise ValueError(f'radius is {radius!r}. Give a distance, or to select, "{SMALLEST}".')
    return math.inf if radius == math.inf else checks.positive(radius, "radius", or_zero=True)
