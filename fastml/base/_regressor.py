"""What every regressor shares: its targets, on the scale that is fitted."""

import functools
from typing import Self

from sklearn.base import RegressorMixin
from sklearn.exceptions import DataConversionWarning

from fastml.base._estimator import TableEstimator
from fastml.data._indexes import check_indexes
from fastml.data._inputs import ColumnLike, TableLike
from fastml.data._links import TRANSFORMS
from fastml.data._parts import InMemory, Part, PartReader
from fastml.data._table import Table
from fastml.data._targets import read_targets
from fastml.runtime._jit import Floats
from fastml.runtime._limits import warn
from fastml.runtime._threads import use_threads


def _read_transformed(transform: str | None, y: ColumnLike, n_rows: int) -> Floats:
    targets = read_targets(y, n_rows)
    if transform is None:
        return targets
    if targets.size and targets.min() <= -1:
        raise ValueError(f"target_transform='log1p' needs y above -1, but y holds {targets.min()}")
    return TRANSFORMS[transform].to_scores(targets)


class TableRegressor(RegressorMixin, TableEstimator):
    target_transform: str | None = None

    def _scores(self, table: Table) -> Floats:
        """Rows × targets, on the fitted scale."""
        raise NotImplementedError

    def _reader(self) -> PartReader:
        self._check_arguments()
        return self._reader_of(functools.partial(_read_transformed, self.target_transform))

    def _as_targets(self, scores: Floats) -> Floats:
        values = scores.reshape(len(scores), *self._target_shape)
        return TRANSFORMS[self._transform].to_means(values)

    def predict(self, X: TableLike) -> Floats:
        """The value of each row, on the scale of the y that was given."""
        table = self._read(X)
        with use_threads(self.n_jobs):
            return self._as_targets(self._scores(table))

    def score(self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike = None) -> float:
        """R², on the scale of y."""
        check_indexes({"X": X, "y": y, "sample_weight": sample_weight})
        return super().score(X, read_targets(y), sample_weight)


def _read_single(transform: str | None, y: ColumnLike, n_rows: int) -> Floats:
    targets = _read_transformed(transform, y, n_rows)
    if targets.size != len(targets):
        raise ValueError(
            f"y must hold one number a row, got shape {targets.shape}; fit a model each"
        )
    return targets.ravel()


class SingleTargetRegressor(TableRegressor):
    def _reader(self) -> PartReader:
        self._check_arguments()
        return self._reader_of(functools.partial(_read_single, self.target_transform))

    def _fit_part(self, part: Part, quiet: bool = False) -> Self:
        return self._fit_parts(InMemory(part), quiet=quiet)

    def fit(self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike = None) -> Self:
        """Learn from rows and their targets.

        Parameters
        ----------
        X : array, frame, sparse matrix, list of rows or dict of columns; for trees, a BitMatrix
        y : numbers, one a row
        sample_weight : non-negative numbers, one a row, optional
        """
        with use_threads(self.n_jobs):
            part = self._reader().read_all(X, y, sample_weight)
            if len(getattr(y, "shape", ())) == 2:
                warn(
                    "A column-vector y was passed when a 1d array was expected",
                    DataConversionWarning,
                )
            return self._fit_part(part)
