"""The lab of Jeff Bilmes and Rishabh Iyer, "Submodularity in Machine Learning" (NOML 2014).

Greedy facility location on points in the plane, under many similarities, first with a size limit
and then with a partition matroid. What qualitative difference does the similarity make?
"""

from handful.lab.experiment import run
from handful.lab.setup import SIMILARITIES, partition, points

__all__ = ["SIMILARITIES", "partition", "points", "run"]
