"""How to search, and which options go together. The library and the command share these rules."""

import math
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass

from handful.inputs import checks

# An option, and those of which it needs at least one.
_NEEDS = {
    "caps": ("groups",),
    "floors": ("groups",),
    "within_groups": ("groups",),
    "costs": ("budget",),
    "budget": ("costs",),
    "score_weight": ("scores", "query"),
    "time_limit": ("refine", "certify"),
    "at_most": ("k", "floors", "query"),
    "epsilon": ("optimizer",),
    "device_memory": ("device",),
}
_SMALLEST = "radius smallest"
_CONFLICTS = {
    "approximate": (
        "coverage",
        "stop_at_zero",
        "refine",
        "certify",
        "optimizer",
        "radius",
        "min_distance",
    ),
    "min_distance": ("within_groups", "refine", "certify", "floors"),
    _SMALLEST: ("within_groups", "scores", "query", "stop_at_zero", "optimizer"),
    "budget": ("within_groups", "refine", "certify"),
    "within_groups": ("targets", "certify"),
    "query": ("scores",),
}
_SWITCHES = ("approximate", "at_most", "certify", "refine", "stop_at_zero", "within_groups")
_DEFAULTS = {"caps": "proportional", "score_weight": 0.5, "optimizer": "lazy", "epsilon": 0.01}


def _keyword(name: str) -> str:
    return {"optimizer": 'optimizer="stochastic"', _SMALLEST: 'radius="smallest"'}.get(name, name)


def is_set(name: str, value: object) -> bool:
    """Whether an option has another value than its default."""
    if name in _DEFAULTS:
        return not (isinstance(value, type(_DEFAULTS[name])) and value == _DEFAULTS[name])
    return bool(value) if name in _SWITCHES else value is not None


def check_combination(arguments: dict[str, object], spell: Callable[[str], str] = _keyword) -> None:
    """Refuse an option that would be ignored, or that another rules out. `spell` names them to the user."""
    chosen = {name for name, value in arguments.items() if is_set(name, value)}
    if isinstance(arguments.get("radius"), str):
        chosen.add(_SMALLEST)

    def either(names: Collection[str]) -> str:
        return " or ".join(spell(name) for name in names if name in arguments)

    for name, others in _NEEDS.items():
        if name in chosen and not chosen.intersection(others):
            raise ValueError(f"{spell(name)} needs {either(others)}, and does nothing without.")
    for name, others in _CONFLICTS.items():
        if name in chosen and (clashing := [other for other in others if other in chosen]):
            raise ValueError(f"{spell(name)} does not go with {either(clashing)}.")
    is_capped = "caps" in chosen and not isinstance(arguments["caps"], str | None)
    if "k" not in arguments or is_capped or chosen & {"k", "budget"}:
        return
    if _SMALLEST in chosen:
        raise TypeError(f"{spell(_SMALLEST)} needs the number of picks: give {spell('k')}.")
    if not chosen & {"coverage", "stop_at_zero", "radius", "min_distance"}:
        raise TypeError(
            f"Say how many rows to pick: give {spell('k')}, {spell('coverage')}, {spell('radius')}, "
            f"{spell('budget')}, or {spell('groups')} with {spell('caps')}."
        )


def deadline(time_limit: float | None) -> float:
    """When a search that starts now must stop, on the monotonic clock."""
    if time_limit is None:
        return math.inf
    return time.monotonic() + checks.positive(time_limit, "time_limit", or_zero=True)


@dataclass(frozen=True)
class Options:
    """The options of `select` that say how to search, and when to stop."""

    coverage: float | None = None
    stop_at_zero: bool = False
    optimizer: str = "lazy"
    epsilon: float = 0.01
    seed: int = 0
    score_weight: float = 0.5
    within_groups: bool = False
    smallest_radius: bool = False
    refine: bool = False
    deadline: float = math.inf

    def __post_init__(self) -> None:
        if self.coverage is not None and not 0 < checks.real(self.coverage, "coverage") <= 1:
            raise ValueError(
                f"coverage is {self.coverage}. It must be a share in (0, 1], such as 0.95."
            )
        if self.optimizer not in ("lazy", "stochastic"):
            raise ValueError(
                f'optimizer is {self.optimizer!r}. Give "lazy", which is exact, or "stochastic".'
            )
        if not 0 < checks.real(self.epsilon, "epsilon") < 1:
            raise ValueError(f"epsilon is {self.epsilon}. It must be between 0 and 1.")
        if not 0 <= checks.real(self.score_weight, "score_weight") <= 1:
            raise ValueError(f"score_weight is {self.score_weight}. It must be from 0 to 1.")
        checks.whole(self.seed, "seed")

    @property
    def stops_by_count(self) -> bool:
        """Whether each pick is simply the best, until the constraints allow no more."""
        return self.optimizer == "lazy" and not (self.coverage or self.stop_at_zero)


DEFAULT_OPTIONS = Options()
