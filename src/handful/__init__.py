"""Pick the k rows that best stand for a data set, by exact greedy submodular maximization."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from handful import lab as lab
    from handful.constraints.partition import Partition as Partition
    from handful.figures.gains import plot_gains as plot_gains
    from handful.figures.picks import plot as plot
    from handful.front import select as select
    from handful.front import similarity_matrix as similarity_matrix
    from handful.front import warmup as warmup
    from handful.greedy import maximize as maximize
    from handful.objectives.base import Modular as Modular
    from handful.objectives.facility_location import FacilityLocation as FacilityLocation
    from handful.selection import Selection as Selection
    from handful.selection import ZeroGainWarning as ZeroGainWarning
    from handful.similarities.catalogue import Exponential as Exponential

__version__ = "0.1.0"

# Each name is imported on first use, so that `handful --help` waits for no compiler.
_HOMES = {
    "select": "front",
    "maximize": "greedy",
    "Selection": "selection",
    "ZeroGainWarning": "selection",
    "FacilityLocation": "objectives.facility_location",
    "Modular": "objectives.base",
    "Partition": "constraints.partition",
    "Exponential": "similarities.catalogue",
    "similarity_matrix": "front",
    "plot": "figures.picks",
    "plot_gains": "figures.gains",
    "warmup": "front",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("lab", "sklearn"):
        return import_module(f"handful.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'handful' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"handful.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES, "lab"})
