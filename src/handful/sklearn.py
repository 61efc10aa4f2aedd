"""handful as scikit-learn estimators. Needs the extra `sklearn`."""

import warnings
from typing import Any, Self

import numpy as np

from handful.runtime.extras import require

require("sklearn", "sklearn")

from dataclasses import replace

from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils import _safe_indexing
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from handful.api.matrix import loss_matrix
from handful.api.select import select
from handful.inputs.arrays import Array, is_sparse
from handful.inputs.checks import is_on_gpu, size, to_numpy
from handful.inputs.labels import check_order, group_codes, index_of
from handful.objectives.facility_location import FacilityLocation
from handful.problem.options import is_set
from handful.problem.problem import Problem
from handful.problem.reading import read_problem
from handful.runtime.progress import running
from handful.similarities.bits import OfBits
from handful.similarities.catalogue import Similarity, as_measure
from handful.similarities.gower import Gower, OfTables

__all__ = ["ExemplarSampler", "Exemplars"]


_FEW_CLASSES = 20


def _rows(X: Any, indices: Array) -> Any:
    return _safe_indexing(X.tocsr() if hasattr(X, "tocsr") else X, indices)


def _holds_classes(y: Any) -> bool:
    """Whether y has class labels. scikit-learn takes any whole numbers for those, and so is asked first."""
    if np.ndim(y) == 1 and np.asarray(y).dtype.kind == "O":
        group_codes(y, "y")  # which names a missing label, where scikit-learn fails to sort it
    with warnings.catch_warnings(
        action="ignore", category=UserWarning
    ):  # of the doubt settled here
        if type_of_target(y) not in ("binary", "multiclass"):
            return False
    if np.asarray(y).dtype.kind not in "iuf" or "categor" in str(getattr(y, "dtype", "")).lower():
        return True
    values, counts = np.unique(y, return_counts=True)
    if len(values) > max(2, len(y) / 2):
        return False
    if len(values) <= _FEW_CLASSES or (values[0] in (0, 1) and (np.diff(values) == 1).all()):
        return True
    if values.dtype.kind == "f" or np.mean(counts == 1) >= 0.1:
        return False
    raise ValueError(
        f"y has {len(values):,} distinct whole numbers, which could be classes or amounts. "
        "Pass stratify=True for classes, or stratify=False."
    )


class ExemplarSampler(BaseEstimator):
    """Keeps the rows that best stand for each class: a step for an imbalanced-learn pipeline.

    Those pipelines refuse a sampler that also has `transform`, as `Exemplars` does.

    Args:
        n_exemplars: How many rows to keep: a count, or a share in (0, 1].
        similarity: As in `select`. A precomputed matrix has a row for each sample and a column for
            each training sample, as elsewhere in scikit-learn.
        caps: How the picks are split between y's classes: "proportional", "equal" (which
            balances them), an integer or a mapping.
        stratify: Whether y holds classes. By default, in `fit_resample`, text, categoricals and whole
            numbers that look like labels do, and other numbers are a regression's targets.
        refine: As in `select`.
        seed: As in `select`.
        approximate: As in `select`.
        memory: As in `select`.
        threads: As in `select`.
        device: As in `select`.
        device_memory: As in `select`.

    Attributes:
        selection_: The `Selection`, whose `weights` are training weights for the kept rows.
        indices_: The kept rows' numbers, in the order picked; also `sample_indices_`.
    """

    def __init__(
        self,
        n_exemplars: float = 8,
        *,
        similarity: Similarity = "euclidean",
        caps: Any = "proportional",
        stratify: bool | None = None,
        refine: bool = False,
        seed: int = 0,
        approximate: bool = False,
        memory: int | str | None = None,
        threads: int | None = None,
        device: Any = None,
        device_memory: int | str | None = None,
    ) -> None:
        self.n_exemplars = n_exemplars
        self.similarity = similarity
        self.caps = caps
        self.stratify = stratify
        self.refine = refine
        self.seed = seed
        self.approximate = approximate
        self.memory = memory
        self.threads = threads
        self.device = device
        self.device_memory = device_memory

    def _is_precomputed(self) -> bool:
        return isinstance(self.similarity, str) and self.similarity.startswith("precomputed")

    def _reads_its_own(self) -> bool:
        """Whether the similarity takes rows that are not plain numbers."""
        return isinstance(as_measure(self.similarity), OfBits | OfTables)

    def _running(self) -> dict[str, Any]:
        return {
            name: getattr(self, name) for name in ("memory", "threads", "device", "device_memory")
        }

    def _checked(self, X: Any, reset: bool) -> Any:
        if self._reads_its_own():
            return (
                validate_data(self, X, reset=reset, skip_check_array=True)
                if hasattr(X, "shape")
                else X
            )
        X = (
            to_numpy(X, "X") if hasattr(X, "detach") else X
        )  # scikit-learn cannot read a GPU's tensor
        return validate_data(
            self, X, accept_sparse="csr", dtype=[np.float64, np.float32], reset=reset
        )

    def _select(self, X: Any, sample_weight: Any, **grouping: Any) -> None:
        check_order(index_of(sample_weight), "sample_weight", index_of(X))
        if self._is_precomputed():
            check_order(index_of(X, "columns"), "X.T", index_of(X))
        original, index, X = X, index_of(X), self._checked(X, reset=True)
        samples = X.shape[0] if hasattr(X, "shape") else len(X)
        if isinstance(self.n_exemplars, int | np.integer) and not 0 < self.n_exemplars <= samples:
            raise ValueError(
                f"n_exemplars={self.n_exemplars} must be from 1 to n_samples={samples}."
            )
        if self._is_precomputed() and X.shape[0] != X.shape[1]:
            raise ValueError(f"A precomputed X must be square, and its shape is {X.shape}.")
        weight = None if sample_weight is None else _check_sample_weight(sample_weight, X)
        rows = X.T if self._is_precomputed() else original if is_on_gpu(original) else X
        self.similarity_, self._measure = self.similarity, as_measure(self.similarity)
        if (
            not isinstance(self.similarity, str)
            or self.similarity == "gaussian"
            or self._reads_its_own()
        ):
            self._measure = read_problem(rows, self.similarity, sample_weight=weight).measure
            self.similarity_ = self._measure.similarity
        self.selection_ = select(
            rows,
            self.n_exemplars,
            similarity=self.similarity_,
            sample_weight=weight,
            refine=self.refine,
            seed=self.seed,
            approximate=self.approximate,
            **self._running(),
            **grouping,
        )._with_index(index)
        self.indices_ = self.sample_indices_ = self.selection_.indices
        if self._is_precomputed() and is_sparse(X):
            self._graph_measure = read_problem(rows, self.similarity).measure
        self.labels_, self.cluster_centers_ = self.selection_.labels, _rows(X, self.indices_)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Pick exemplars. y is ignored, unless `stratify` or `caps` asks for its classes."""
        if not (self.stratify or is_set("caps", self.caps)):
            self._select(X, sample_weight)
        elif y is None:
            raise ValueError("caps and stratify share the picks between classes. Pass them as y.")
        else:
            self.fit_resample(X, y, sample_weight)
        return self

    def fit_resample(self, X: Any, y: Any, sample_weight: Any = None) -> tuple[Any, Any]:
        """The exemplars and their y. If y holds classes, each class is covered by its own exemplars."""
        if np.shape(y)[:1] != (samples := X.shape[0] if hasattr(X, "shape") else len(X),):
            raise ValueError(f"y must have a label for each of X's {samples:,} rows.")
        check_order(index_of(y), "y", index_of(X))
        classes = _holds_classes(y) if self.stratify is None else self.stratify
        if classes and size(self.n_exemplars, len(y)) < (
            least := len(group_codes(np.ravel(y), "y")[0])
        ):
            raise ValueError(
                f"n_exemplars={self.n_exemplars} is too few to give each of the {least:,} classes one. "
                "If y is a regression's target, pass stratify=False."
            )
        if not classes and is_set("caps", self.caps):
            raise ValueError(
                "caps splits the rows between classes. If y holds classes, pass stratify=True."
            )
        grouping = {"groups": np.ravel(y), "caps": self.caps, "within_groups": True}
        self._select(X, sample_weight, **grouping if classes else {})
        return _rows(X, self.indices_), _safe_indexing(y, self.indices_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.similarity == "gower" or isinstance(self.similarity, Gower)
        tags.input_tags.pairwise = tags.input_tags.positive_only = self._is_precomputed()
        return tags


class Exemplars(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, ExemplarSampler):
    """Clusters around the rows that `select` picks. The arguments are `ExemplarSampler`'s.

    Attributes:
        indices_: The exemplars' row numbers, in the order picked.
        cluster_centers_: Those rows.
        labels_: Each row's position in `indices_`.
        selection_: The whole `Selection`.
    """

    def _covering(self, X: Any) -> Problem:
        """The exemplars as candidates, and X as their targets."""
        check_is_fitted(self)
        X = self._checked(X, reset=False)
        if not self._is_precomputed():
            return read_problem(self.cluster_centers_, self._measure, targets=X)
        if not (is_sparse(X) and is_sparse(self.cluster_centers_)):
            return read_problem(X[:, self.indices_].T, self.similarity)
        # The columns are not a graph of their own: they have no diagonal, and keep the fit's reach.
        problem = read_problem(X[:, self.indices_].T, "precomputed")
        return replace(problem, sides=replace(problem.sides, measure=self._graph_measure))

    def predict(self, X: Any) -> Array:
        """For each row, the position in `indices_` of its most similar exemplar; -1 if none reaches it."""
        f = FacilityLocation.of(self._covering(X).without_constant())
        with running(**self._running()) as resources:
            labels = f.evaluate_within(np.arange(f.n), resources).labels
        assert labels is not None
        return labels

    def transform(self, X: Any) -> Array:
        """Each row's distance to each exemplar; under a similarity that is not a distance, 1 - s."""
        space = self._covering(X).sides.space
        losses = np.ascontiguousarray(loss_matrix(space).T)
        return losses if space.scale.is_distance else losses + (1 - (space.scale.constant or 0))

    @property
    def _n_features_out(self) -> int:
        return len(self.indices_)
