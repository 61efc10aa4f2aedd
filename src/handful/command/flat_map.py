"""Where rows of any kind lie in a picture, for `--plot` and `--report`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from handful.command.job import Job
from handful.figures.projection import Projection
from handful.inputs.arrays import Array
from handful.inputs.cells import as_numbers, cell_kind

Side = tuple[Any, Array]
"""A table of features, and some of its rows."""

_COMMON_CATEGORIES = 12  # of a column; the rarer ones hardly turn a projection
_FLATTEST = 0.3  # a degree of longitude is drawn at least this long, beside one of latitude
_NORMS = {"euclidean": 2, "sqeuclidean": 2, "manhattan": 1, "chebyshev": np.inf}


@dataclass
class Axis:
    """A place x along the axis stands for the value offset + unit · x."""

    name: str
    offset: float = 0.0
    unit: float = 1.0


@dataclass
class FlatMap:
    """Places in the plane, shape (rows, 2), for each side that was asked for."""

    places: list[Array]
    axes: list[Axis]
    is_globe: bool = False
    is_projected: bool = False


def flat_map(job: Job, sides: list[Side]) -> FlatMap:
    """A map of these rows, fitted to the first side."""
    loader = job.loader
    if job.coverage.measure.similarity == "haversine":
        return _of_globe([np.asarray(X[rows], float) for X, rows in sides])
    if loader.features.kind in ("mixed", "bits") or job.coverage.measure.has_gaps:
        sides, names = _as_vectors(job, sides), []
    else:
        names = loader.names
    project = Projection(sides[0][0])
    places = [project(X, rows) for X, rows in sides]
    if project.axes is not None or not 0 < len(names) <= 2:
        return FlatMap(places, [Axis("component 1"), Axis("component 2")], is_projected=True)
    offsets, units = loader.scale or (np.zeros(2), np.ones(2))
    axes = [Axis(name, float(offsets[j]), float(units[j])) for j, name in enumerate(names)]
    return FlatMap(places, [*axes, Axis("")][:2])


def outline(job: Job, radius: float) -> Array | None:
    """The points at this distance from the origin, if the distance has a shape in the plane."""
    if (norm := _NORMS.get(name := job.coverage.measure.similarity)) is None:
        return None
    turns = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    ring = np.column_stack([np.cos(turns), np.sin(turns)])
    size = radius**0.5 if name == "sqeuclidean" else radius
    return size * ring / np.linalg.norm(ring, norm, axis=1, keepdims=True)


def _of_globe(sides: list[Array]) -> FlatMap:
    """The world is cut open at longitude 180°, unless the rows leave a much wider gap elsewhere."""
    latitudes, longitudes = np.concatenate(sides).T
    longitudes = np.sort((longitudes + 180) % 360 - 180)
    gaps = np.diff(longitudes, prepend=longitudes[-1] - 360)
    west = longitudes[gaps.argmax() if gaps.max() > gaps[0] + 30 else 0] - 1e-9
    width = max(np.cos(np.radians((latitudes.min() + latitudes.max()) / 2)), _FLATTEST)
    places = [np.c_[((own[:, 1] - west) % 360 + west) * width, own[:, 0]] for own in sides]
    return FlatMap(places, [Axis("longitude", 0.0, 1 / width), Axis("latitude")], is_globe=True)


def _as_vectors(job: Job, sides: list[Side]) -> list[Side]:
    """The rows as vectors that are near each other about when the rows are."""
    if job.loader.features.kind == "mixed":
        parts = [X.take(rows) for X, rows in sides]
        table = pa.concat_tables(parts, promote_options="permissive")
        vectors = np.column_stack([own for cells in table.columns for own in _features(cells)])
    else:
        vectors = np.concatenate([X[rows] for X, rows in sides])
        if job.loader.features.kind == "bits":
            vectors = np.unpackbits(vectors.view(np.uint8), axis=1)
        else:  # a pair with no route is far apart
            vectors = np.minimum(vectors, 2 * vectors.max(where=vectors < np.inf, initial=0))
    ends = np.cumsum([len(rows) for _, rows in sides])
    return [(vectors, rows) for rows in np.split(np.arange(len(vectors)), ends[:-1])]


def _features(cells: pa.ChunkedArray) -> list[Array]:
    """A column's values, or else a column for each common category.

    Numbers get the spread of a yes/no column. Over their range, a map would be a dot for each category.
    """
    is_missing = np.asarray(cells.is_null())
    if is_missing.all():
        return [np.zeros(len(cells))]
    if pa.types.is_floating(cells.type) or pa.types.is_temporal(cells.type):
        values = as_numbers(cells, cell_kind(cells, "", "X"), "", "X")
        values = (values - np.nanmean(values)) / (2 * np.nanstd(values) or 1)
        return [np.nan_to_num(values), is_missing / 2**0.5]
    texts = cells.cast(pa.large_string()).fill_null("")
    codes = np.asarray(pc.index_in(texts, texts.unique()))
    common = np.argsort(-np.bincount(codes), kind="stable")[:_COMMON_CATEGORIES]
    return [(codes == code) / 2**0.5 for code in common]
