"""The tree's bounds really are bounds."""

import math

import numpy as np
import pytest
from adversarial import CHANGES, adversarial
from reference import Textbook

import handful
from handful import Exponential
from handful.engines.base import EngineInput
from handful.engines.tree.engine import TreeEngine
from handful.problem.reading import read_problem
from handful.runtime.resources import Resources

SIMILARITIES = ["euclidean", "sqeuclidean", "manhattan", "cosine", "gaussian"]
SIMILARITIES += [Exponential(None, p) for p in (0.5, 3, 8, math.inf)]


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("similarity", SIMILARITIES, ids=str)
def test_no_live_pair_is_missed_and_no_gain_is_underrated(similarity, change):
    X, rows, ones = adversarial(change, 300, 3), np.arange(300), np.ones(300)
    space = read_problem(X, similarity).tuned_space()
    exact = np.array([space.losses(a, rows) for a in rows])
    for level in np.sort(exact, axis=0)[[290, 150, 5]]:
        level += np.abs(level) * 1e-9  # a hair above some pair's loss
        with Resources(None, 1) as resources:
            engine = TreeEngine(EngineInput(space, rows, level, ones, -np.inf * ones), resources)
            assert (engine.bounds() >= np.maximum(level - exact - 1e-30, 0).sum(axis=1)).all()
            for row, (targets, _) in enumerate(engine.live_pairs(rows)):
                assert set(np.flatnonzero(exact[row] < level - 1e-30)) <= set(targets.tolist())


@pytest.mark.parametrize("lowest", [-1, 0.9])
@pytest.mark.parametrize("seed", range(3))
def test_boxes_on_the_globe_hide_no_better_row(force, lowest, seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack(
        [np.degrees(np.arcsin(rng.uniform(lowest, 1, 1500))), rng.uniform(-180, 180, 1500)]
    )
    antipodes = X * [-1, 1] + [0, 180]
    force("tree")
    for targets in (X, antipodes):
        picks = handful.select(X, 4, similarity="haversine", targets=targets)
        Textbook(X, "haversine", targets).replay(picks)
