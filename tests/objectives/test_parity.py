"""The same values as apricot and submodlib, where the formula is the same."""

import numpy as np
import pytest
from cases import blobs

import handful
from handful import FacilityLocation

RNG = np.random.default_rng(0)
N, A = 30, [3, 17, 8, 22]
LOPSIDED, QUERIES, PRIVATE = RNG.random((N, N)), RNG.random((N, 4)), RNG.random((N, 3))
S, AMOUNTS = handful.similarity_matrix(blobs(N), similarity="gaussian"), RNG.random((N, 9))
MATRIX = {"similarity": "precomputed"}


def test_submodlib():
    lib = pytest.importorskip("submodlib")
    ours = LOPSIDED.T  # its candidates are columns
    ceiling, baseline = 0.9 * QUERIES.max(axis=1), 0.7 * PRIVATE.max(axis=1)
    concepts = [set(np.flatnonzero(row > 0.7).tolist()) for row in AMOUNTS]
    pairs = [
        (
            FacilityLocation(ours, **MATRIX),
            lib.FacilityLocationFunction(N, "dense", False, sijs=LOPSIDED),
        ),
        (
            FacilityLocation(ours, **MATRIX, ceiling=ceiling),
            lib.FacilityLocationMutualInformationFunction(
                N, 4, data_sijs=LOPSIDED, query_sijs=QUERIES, magnificationEta=0.9
            ),
        ),
        (
            FacilityLocation(QUERIES, **MATRIX) + 0.6 * handful.Modular(QUERIES.max(axis=1)),
            lib.FacilityLocationVariantMutualInformationFunction(
                N, 4, query_sijs=QUERIES, queryDiversityEta=0.6
            ),
        ),
        (
            FacilityLocation(ours, **MATRIX, baseline=baseline),
            lib.FacilityLocationConditionalGainFunction(
                N, 3, data_sijs=LOPSIDED, private_sijs=PRIVATE, privacyHardness=0.7
            ),
        ),
        (
            FacilityLocation(ours, **MATRIX, baseline=baseline, ceiling=ceiling),
            lib.FacilityLocationConditionalMutualInformationFunction(
                N,
                4,
                3,
                data_sijs=LOPSIDED,
                query_sijs=QUERIES,
                private_sijs=PRIVATE,
                magnificationEta=0.9,
                privacyHardness=0.7,
            ),
        ),
        (
            handful.GraphCut(S, **MATRIX, redundancy=0.4),
            lib.GraphCutFunction(N, "dense", 0.4, False, ggsijs=S),
        ),
        (handful.LogDeterminant(S, **MATRIX), lib.LogDeterminantFunction(N, "dense", 1, sijs=S)),
        (handful.Dispersion(S, **MATRIX), lib.DisparityMinFunction(N, "dense", sijs=S)),
        (handful.SetCover(concepts), lib.SetCoverFunction(N, concepts, 9)),
        (handful.SetCover(AMOUNTS), lib.ProbabilisticSetCoverFunction(N, AMOUNTS.tolist(), 9)),
    ]
    for f, theirs in pairs:
        assert f(A) - f([]) == pytest.approx(theirs.evaluate(set(A)), rel=1e-5), theirs


@pytest.mark.filterwarnings("ignore")
def test_apricot():
    lib = pytest.importorskip("apricot")
    naive = {"n_samples": 6, "optimizer": "naive"}
    for f, theirs, rows in [
        (
            FacilityLocation(blobs(N), similarity="sqeuclidean"),
            lib.FacilityLocationSelection(metric="euclidean", **naive),
            blobs(N),
        ),
        (
            FacilityLocation(blobs(N), similarity="squared-cosine"),
            lib.FacilityLocationSelection(metric="cosine", **naive),
            blobs(N),
        ),
        (
            2 * handful.GraphCut(S, **MATRIX),
            lib.GraphCutSelection(metric="precomputed", alpha=2, **naive),
            S,
        ),
        (
            handful.SaturatedCoverage(S, saturation=0.1, **MATRIX),
            lib.SaturatedCoverageSelection(metric="precomputed", **naive),
            S,
        ),
        (handful.FeatureBased(AMOUNTS), lib.FeatureBasedSelection(**naive), AMOUNTS),
        (
            handful.FeatureBased(AMOUNTS, concave="log1p"),
            lib.FeatureBasedSelection(concave_func="log", **naive),
            AMOUNTS,
        ),
        (handful.SetCover(AMOUNTS > 0.8), lib.MaxCoverageSelection(**naive), 1.0 * (AMOUNTS > 0.8)),
    ]:
        theirs.fit(rows)
        assert f.evaluate(theirs.ranking).gains == pytest.approx(theirs.gains, rel=1e-6), theirs
