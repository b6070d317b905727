"""Actual against expected values in groups of rows: by a column, or by the prediction itself."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastml.base._metrics import ratio
from fastml.base._result import Result, plots, printable
from fastml.data._arguments import check_integer
from fastml.data._folds import count_rows
from fastml.data._inputs import AxesLike, TableLike
from fastml.data._levels import Category
from fastml.data._reading import read_one_column
from fastml.data._schema import NUMBER
from fastml.runtime._jit import Array, Counts, Floats
from fastml.selection._grouping import MOST_LEVELS, Column, Grouping


@dataclass(frozen=True, eq=False, repr=False)
class Breakdown(Result):
    """The result of a report's `by` and `lift`. Each array has a value for each group.

    Attributes
    ----------
    name : str
        What the rows are grouped by.
    measure : str
        What is averaged: the target, its rate per unit of exposure, or a class's share.
    groups : array of str
    n_rows : array
    weight : array
        The sum of the weights, times the exposure if there is one.
    actual, expected : arrays
        The means of the target and of the prediction.
    standard_error : array
        That of `actual` less `expected`, if the rows are independent.
    actual_over_expected : array
    lift : array
        `actual` over the mean of all rows.
    """

    name: str
    measure: str
    groups: Array
    n_rows: Counts
    weight: Floats
    actual: Floats
    expected: Floats
    standard_error: Floats

    @property
    def actual_over_expected(self) -> Floats:
        with np.errstate(all="ignore"):
            return self.actual / self.expected

    @property
    def lift(self) -> Floats:
        with np.errstate(all="ignore"):
            return self.actual / np.average(self.actual, weights=self.weight)

    def to_dict(self) -> dict[str, Any]:
        """Columns with a row for each group."""
        names = "n_rows weight actual expected standard_error actual_over_expected lift".split()
        return {"group": self.groups} | {name: getattr(self, name) for name in names}

    def plot(self, ax: AxesLike = None) -> AxesLike:
        """Draw both means for each group, and return the matplotlib axes."""
        return plots().actual_against_expected(self, ax=ax)

    def _sections(self) -> list[Any]:
        columns = self.actual, self.expected, self.actual_over_expected, self.lift
        rows = (
            [
                printable(group),
                f"{count:,}",
                f"{actual:.4g}",
                f"{expected:.4g}",
                f"{over:.3f}",
                f"{lift:.2f}",
            ]
            for group, count, actual, expected, over, lift in zip(
                self.groups, self.n_rows, *columns
            )
        )
        heading = [printable(self.name), "rows", "actual", "expected", "actual / expected", "lift"]
        return [f"{printable(self.measure)}, by {printable(self.name)}", [heading, *rows]]


class ScoredRows(NamedTuple):
    """The X that was scored, which is not copied, and the rows of it that a report holds."""

    X: TableLike
    rows: Counts
    categorical: Collection[str] = ()
    tidy: bool = False

    def column(self, wanted: Any) -> Column:
        """By name or position; or `wanted` is itself a column, with a cell for each row of X."""
        X = self.X
        if not isinstance(wanted, str | int | np.integer):
            if not hasattr(wanted, "__len__") or len(wanted) != count_rows(X):
                raise ValueError(
                    "column must be the name or the position of one of X, or have a value for each "
                    f"of its {count_rows(X):,} rows"
                )
            X = {str(getattr(wanted, "name", None) or "group"): wanted}
            wanted = 0
        name, kind, cells = read_one_column(X, wanted, self.categorical, self.tidy)
        if isinstance(cells, Category):
            return Column(name, kind, cells._replace(codes=cells.codes[self.rows]))
        return Column(name, kind, cells[self.rows].astype(float))


class Outcomes(NamedTuple):
    """Of the scored rows, per unit of exposure. The `weights` have the exposure in them."""

    measure: str
    actual: Floats
    expected: Floats
    weights: Floats

    @property
    def _ranking(self) -> Floats:
        """Without the last bits, by which dividing by the exposure parts equal rates."""
        fractions, exponents = np.frexp(self.expected)
        return np.ldexp(np.rint(fractions * 2**40), exponents - 40)

    def _in_groups(self, name: str, labels: list[str], codes: Array) -> Breakdown:
        def sums(values: Any) -> Floats:
            return np.bincount(codes, values, len(labels))

        totals = sums(self.weights)
        n_rows = sums(self.weights > 0).astype(np.int64)
        actual, expected = (ratio(sums(self.weights * own), totals) for own in self[1:3])
        residuals = self.actual - self.expected - (actual - expected)[codes]
        errors = ratio(np.sqrt(sums((self.weights * residuals) ** 2)), totals)
        columns = np.array(labels, object), n_rows, totals, actual, expected, errors
        return Breakdown(name, self.measure, *(own[totals > 0] for own in columns))

    def by(self, column: Column, bins: int) -> Breakdown:
        grouping = Grouping.of(
            column, self.weights, check_integer("bins", bins, 1), max(bins, MOST_LEVELS)
        )
        return self._in_groups(column.name, grouping.labels, grouping.codes(column))

    def lift(self, bins: int) -> Breakdown:
        """From the highest predictions down."""
        column = Column("", NUMBER, -self._ranking)
        grouping = Grouping.of(column, self.weights, check_integer("bins", bins, 1))
        labels = [str(rank) for rank in range(1, len(grouping.labels) + 1)]
        name = (
            "decile of the prediction" if len(grouping.starts) == 10 else "rank of the prediction"
        )
        return self._in_groups(name, labels, grouping.codes(column))

    def _lorenz_area(self, ranking: Floats) -> float:
        """Between the diagonal and the curve of the rows in this order. Ties share a line."""
        codes = np.unique(ranking, return_inverse=True)[1]
        centred = self.actual - np.average(self.actual, weights=self.weights)
        along, up = (
            np.append(0, np.bincount(codes, own).cumsum())
            for own in (self.weights, self.weights * centred)
        )
        return float(np.trapezoid(up, along))

    def gini(self) -> float:
        """NaN if the target is constant."""
        if not np.ptp(self.actual[self.weights > 0]):
            return np.nan
        return self._lorenz_area(self._ranking) / self._lorenz_area(self.actual) + 0.0
