"""Pick the k rows that best stand for a data set, by exact greedy submodular maximization."""

from handful.constraints.partition import Partition
from handful.front import select, similarity_matrix, warmup
from handful.greedy import maximize
from handful.objectives.base import Modular
from handful.objectives.facility_location import FacilityLocation
from handful.selection import Selection, ZeroGainWarning
from handful.similarities.catalogue import Exponential
