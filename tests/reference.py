"""The textbook, in float64, with the whole matrix. It shares no code with handful."""

import copy
import itertools
import math

import numpy as np

DISTANCES = (
    "euclidean",
    "sqeuclidean",
    "manhattan",
    "chebyshev",
    "haversine",
    "precomputed-distance",
)


def distances(A, V, name):
    if name == "precomputed-distance":
        return A
    if name == "haversine":
        (lat1, lon1), (lat2, lon2) = np.radians(A).T[:, :, None], np.radians(V).T[:, None, :]
        h = np.sin((lat1 - lat2) / 2) ** 2
        h = h + np.cos(lat1) * np.cos(lat2) * np.sin((lon1 - lon2) / 2) ** 2
        return 2 * 6371.0088 * np.arcsin(np.sqrt(np.minimum(h, 1)))
    if name == "manhattan":
        return np.array([np.abs(a - V).sum(axis=1) for a in A])
    if name == "chebyshev":
        return np.array([np.abs(a - V).max(axis=1) for a in A])
    squares = np.array([((a - V) ** 2).sum(axis=1) for a in A])
    return squares if name == "sqeuclidean" else np.sqrt(squares)


def _power_distance(a, V, p):
    return np.abs(a - V).max(axis=1) if p == math.inf else (np.abs(a - V) ** p).sum(axis=1)


def similarities(A, similarity, V=None, weight=None):
    """s(a, v), or for a distance similarity minus the distance: the constant is left to `Textbook`."""
    A = np.asarray(A, dtype=float)
    V = A if V is None else np.asarray(V, dtype=float)
    if similarity in DISTANCES:
        return -distances(A, V, similarity)
    if similarity == "precomputed":
        return A
    if similarity == "gaussian" or hasattr(similarity, "alpha"):
        p, alpha = getattr(similarity, "p", 2), getattr(similarity, "alpha", None)
        if alpha is None:
            mean = V[0] + np.average(V - V[0], axis=0, weights=weight)
            alpha = np.average(_power_distance(mean, V, p), weights=weight) or 1.0
        return np.exp(-np.array([_power_distance(a, V, p) for a in A]) / alpha)
    if callable(similarity):
        return similarity(A, V)
    lengths = np.outer(np.linalg.norm(A, axis=1), np.linalg.norm(V, axis=1))
    cos = np.array([(a * V).sum(axis=1) for a in A]) / np.where(lengths > 0, lengths, 1)
    return {
        "cosine": (1 + cos) / 2,
        "squared-cosine": cos**2,
        "weighted-squared-cosine": cos**2 * lengths,
    }[similarity]


class Textbook:
    """Facility location, with every option spelled out."""

    def __init__(
        self,
        X,
        similarity="euclidean",
        targets=None,
        sample_weight=None,
        given=None,
        candidates=None,
    ):
        self.S = similarities(X, similarity, targets, sample_weight)
        n, m = self.S.shape
        self.weight = np.ones(m) if sample_weight is None else np.asarray(sample_weight, float)
        self.eligible = np.ones(n, bool) if candidates is None else np.isin(range(n), candidates)
        held = np.empty((0, m))
        if np.ndim(given) == 2:
            held = similarities(given, similarity, X if targets is None else targets, sample_weight)
        elif given is not None:
            held = self.S[np.asarray(given, int)]
            self.eligible[np.asarray(given, int)] = False
        self.is_distance = similarity in DISTANCES
        self.constant = -np.vstack([self.S[self.eligible], held]).min() if self.is_distance else 0
        self.start = held.max(axis=0) if len(held) else None

    def cover(self, rows):
        layers = [*self.S[list(rows)], *([] if self.start is None else [self.start])]
        return np.max(layers, axis=0) if layers else np.full(self.S.shape[1], -self.constant)

    def value(self, rows):
        return float((self.cover(rows) + self.constant) @ self.weight)

    def audit(self, picks):
        """Assert that what is reported is true of any picks, for some "max" that is large enough."""
        own = copy.copy(self)
        if self.is_distance and np.isfinite(picks.cost):
            own.constant = (picks.value + picks.cost) / self.weight.sum()
            assert (
                self.constant * (1 - 1e-9)
                <= own.constant
                <= 4 * -min(self.S.min(), -self.constant) + 1e-9
            )
        own.replay(picks, greedy=False)

    def replay(self, picks, allows=lambda chosen, row: True, factor=1.0, scores=0.0, greedy=True):
        """Assert that each pick is the best allowed row, and that all that is reported is true."""
        chosen, cover = [], self.cover([])
        scores = scores + np.zeros(len(self.S))
        for row, reported in zip(picks.indices.tolist(), picks.gains, strict=True):
            first = self.is_distance and not chosen and self.start is None
            # The first pick of a distance similarity is judged without the constant.
            rivals = np.arange(len(self.S)) if greedy else [row]
            allowed = [
                a for a in rivals if self.eligible[a] and a not in chosen and allows(chosen, a)
            ]
            assert row in allowed
            gains, S = np.zeros(len(self.S)), self.S[allowed]
            gains[allowed] = (S if first else np.maximum(S - cover, 0)) @ self.weight
            gains = factor * gains + scores
            best = gains[allowed].max()
            noise = 1e-14 * np.abs(np.maximum(cover, self.S[row])) @ self.weight + 1e-20 * (
                not self.is_distance
            )
            on_globe = self.is_distance and self.constant > 1e3
            noise += 1e-11 * self.weight.sum() * on_globe
            assert gains[row] >= best - 1e-9 * abs(best) - noise, (len(chosen), row)
            whole = gains[row] + first * factor * self.constant * self.weight.sum()
            assert abs(reported - whole) <= 1e-9 * max(abs(whole), abs(best)) + noise, len(chosen)
            chosen.append(row)
            cover = self.cover(chosen) if len(chosen) == 1 else np.maximum(cover, self.S[row])
        slack = 1e-9 * (abs(self.constant) + np.abs(self.S).max())
        expected = factor * self.value(chosen) + scores[chosen].sum()
        assert abs(picks.value - expected) <= slack * self.weight.sum() + 1e-9 * abs(expected)
        assert np.allclose(picks.similarities, cover + self.constant, rtol=0, atol=slack)
        mine = np.flatnonzero(picks.labels >= 0)
        assert np.allclose(
            self.S[picks.indices[picks.labels[mine]], mine],
            cover[mine],
            rtol=1e-9,
            atol=slack * 1e-4,
        )
        others = np.flatnonzero(picks.labels < 0)
        if chosen and len(others):
            assert np.allclose(self.cover([])[others], cover[others], rtol=1e-9, atol=slack * 1e-4)
        assert np.allclose(
            picks.weights, [self.weight[picks.labels == i].sum() for i in range(len(chosen))]
        )
        if self.is_distance and chosen:
            assert math.isclose(picks.cost, -cover @ self.weight, rel_tol=1e-9, abs_tol=noise)


def under_caps(groups, caps):
    """The partition matroid's test, for `Textbook.replay`."""
    groups = list(groups)

    def allows(chosen, row):
        cap = caps if isinstance(caps, int) else caps[groups[row]]
        return sum(groups[a] == groups[row] for a in chosen) < cap

    return allows


def optimum(value, n, size, allows=lambda chosen, row: True):
    """The best value of any allowed set of up to `size` rows."""
    sets = (rows for k in range(size + 1) for rows in itertools.combinations(range(n), k))
    return max(value(rows) for rows in sets if all(allows(rows[:i], a) for i, a in enumerate(rows)))
