"""Pick the k rows that best stand for a data set, by exact greedy submodular maximization."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from handful import lab as lab
    from handful.api.certify import Certificate as Certificate
    from handful.api.certify import certify as certify
    from handful.api.matrix import similarity_matrix as similarity_matrix
    from handful.api.maximize import maximize as maximize
    from handful.api.select import select as select
    from handful.api.select import warmup as warmup
    from handful.constraints.knapsack import Knapsack as Knapsack
    from handful.constraints.matroid import Matroid as Matroid
    from handful.constraints.partition import Partition as Partition
    from handful.figures.gains import plot_gains as plot_gains
    from handful.figures.picks import plot as plot
    from handful.objectives.base import Modular as Modular
    from handful.objectives.base import Objective as Objective
    from handful.objectives.custom import Incremental as Incremental
    from handful.objectives.custom import SetFunction as SetFunction
    from handful.objectives.custom import check_submodular as check_submodular
    from handful.objectives.dispersion import Dispersion as Dispersion
    from handful.objectives.facility_location import FacilityLocation as FacilityLocation
    from handful.objectives.feature_based import FeatureBased as FeatureBased
    from handful.objectives.graph_cut import GraphCut as GraphCut
    from handful.objectives.log_determinant import LogDeterminant as LogDeterminant
    from handful.objectives.saturated_coverage import SaturatedCoverage as SaturatedCoverage
    from handful.objectives.set_cover import SetCover as SetCover
    from handful.selection import Selection as Selection
    from handful.selection import ZeroGainWarning as ZeroGainWarning
    from handful.similarities.catalogue import Exponential as Exponential
    from handful.similarities.gower import Gower as Gower
    from handful.solvers.spacing import MinDistance as MinDistance

__version__ = "0.2.0"

# Each name is imported on first use, so that `handful --help` waits for no compiler.
_HOMES = {
    "select": "api.select",
    "maximize": "api.maximize",
    "Selection": "selection",
    "ZeroGainWarning": "selection",
    "FacilityLocation": "objectives.facility_location",
    "Modular": "objectives.base",
    "certify": "api.certify",
    "Certificate": "api.certify",
    "GraphCut": "objectives.graph_cut",
    "LogDeterminant": "objectives.log_determinant",
    "SaturatedCoverage": "objectives.saturated_coverage",
    "FeatureBased": "objectives.feature_based",
    "SetCover": "objectives.set_cover",
    "Dispersion": "objectives.dispersion",
    "SetFunction": "objectives.custom",
    "Incremental": "objectives.custom",
    "check_submodular": "objectives.custom",
    "Objective": "objectives.base",
    "Knapsack": "constraints.knapsack",
    "Matroid": "constraints.matroid",
    "MinDistance": "solvers.spacing",
    "Partition": "constraints.partition",
    "Exponential": "similarities.catalogue",
    "Gower": "similarities.gower",
    "similarity_matrix": "api.matrix",
    "plot": "figures.picks",
    "plot_gains": "figures.gains",
    "warmup": "api.select",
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
