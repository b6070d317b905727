"""Cut a column into a few groups of rows: its levels, its few values, or its deciles."""

from typing import Any, NamedTuple

import numpy as np

from fastml.base._result import MISSING, date_of, label_of
from fastml.data._levels import Category, Ordered
from fastml.data._schema import DATE, DECIMAL, Level, heaviest
from fastml.linear.fitted._axes import OTHERS
from fastml.runtime._jit import Array, Floats

MOST_LEVELS = 20


class Column(NamedTuple):
    name: str
    kind: str
    cells: Any  # A Category, or numbers.


def _distinct_labels(points: Floats, kind: str) -> list[str]:
    """With more digits, where the usual ones would not tell two apart."""
    if kind == DATE:
        days = [label_of(day) for day in date_of(np.floor(points))]
        return days if len(set(days)) == len(days) else [*map(label_of, date_of(points))]
    labels = [*map(label_of, points)]
    return labels if len(set(labels)) == len(labels) else [f"{point:.12g}" for point in points]


def quantile_starts(values: Floats, weights: Floats, count: int) -> Floats:
    """The least value of each of up to `count` runs of about equal weight."""
    distinct, codes = np.unique(values, return_inverse=True)
    if len(distinct) <= count:
        return distinct
    totals = np.bincount(codes, weights)
    runs = np.floor((np.cumsum(totals) - totals / 2) / totals.sum() * count)
    return distinct[np.flatnonzero(np.diff(runs, prepend=-1))]


class Grouping(NamedTuple):
    """The last two groups are all other levels, and the missing values."""

    labels: list[str]
    levels: list[Level] | None  # Of a category; or else
    starts: Floats  # the least number of each group.

    @classmethod
    def of(
        cls, column: Column, weights: Floats, count: int = 10, most: int = MOST_LEVELS
    ) -> "Grouping":
        if isinstance(column.cells, Category):
            kept = sorted(heaviest(column.cells.weights(weights), most))
            if isinstance(column.cells.levels, Ordered):
                kept.sort(key=column.cells.levels.index)
            elif all(map(DECIMAL.fullmatch, kept)):
                kept.sort(key=float)
            return cls([*kept, OTHERS, MISSING], list(kept), np.empty(0))
        is_known = ~np.isnan(column.cells) & (weights > 0)
        values = column.cells[is_known].astype(float)
        starts = quantile_starts(values, weights[is_known], count)
        ordered = np.sort(values)
        ends = ordered[np.searchsorted(ordered, np.append(starts[1:], np.inf)[: len(starts)]) - 1]
        points = np.union1d(starts, ends)
        label = dict(zip(points.tolist(), _distinct_labels(points, column.kind)))
        labels = [
            label[start] if start == end else f"{label[start]} to {label[end]}"
            for start, end in zip(starts.tolist(), ends.tolist())
        ]
        return cls([*labels, OTHERS, MISSING], None, starts)

    def codes(self, column: Column) -> Array:
        """Each row's group. A number below all groups joins the first."""
        others = len(self.labels) - 2
        missing = len(self.labels) - 1
        if isinstance(column.cells, Category):
            places = column.cells.positions_in(self.levels or [])
            is_missing = [level is None for level in column.cells.levels]
            return np.where(is_missing, missing, np.where(places < 0, others, places))[
                column.cells.codes
            ]
        places = (np.searchsorted(self.starts, column.cells, "right") - 1).clip(0)
        return np.where(np.isnan(column.cells), missing, places)
