"""How far each column of some rows has moved from the training rows."""

from typing import NamedTuple

import numpy as np

from fastml.data._levels import Category
from fastml.data._table import Table
from fastml.runtime._jit import Floats
from fastml.selection._grouping import Column, Grouping

_LEAST_ROWS = 0.5  # What an empty group counts as, since its logarithm would have no bound.
_MOST_LEVELS = 50
_VERDICTS = (0.1, "stable"), (0.25, "some shift"), (np.inf, "large shift")  # The usual bars.


class Drift(NamedTuple):
    name: str
    stability: float  # Σ (a − b) ln(a / b) over the training rows' deciles or levels.
    missing: tuple[float, float]  # The shares of the training rows, and of the new ones.
    unseen: list[str]  # The commonest first.
    unseen_share: float

    @property
    def verdict(self) -> str:
        return next(words for bar, words in _VERDICTS if self.stability < bar)


def column_of(table: Table, at: int) -> Column:
    cells = table.categories[at] if at in table.categories else table.column(at)
    return Column(table.schema.name(at), table.schema.kinds[at], cells)


def _unseen(old: Column, new: Column, weights: Floats) -> dict[str, float]:
    if not isinstance(new.cells, Category):
        return {}
    is_known = dict(zip(new.cells.levels, new.cells.positions_in([*old.cells.weights(None)]) >= 0))
    found = new.cells.weights(weights).items()
    return {level: weight for level, weight in found if level is not None and not is_known[level]}


def drift_of(old: Column, new: Column, weights: Floats) -> Drift:
    """`weights` are those of the new rows."""
    n_old = len(getattr(old.cells, "codes", old.cells))
    grouping = Grouping.of(old, np.ones(n_old), most=_MOST_LEVELS)
    before = np.bincount(grouping.codes(old), minlength=len(grouping.labels)) / n_old
    after = np.bincount(grouping.codes(new), weights, len(grouping.labels)) / weights.sum()
    used = (before > 0) | (after > 0)
    ours = np.where(before > 0, before, _LEAST_ROWS / n_old)[used]
    theirs = np.where(after > 0, after, _LEAST_ROWS / len(weights))[used]
    unseen = _unseen(old, new, weights)
    return Drift(
        old.name,
        float((ours - theirs) @ np.log(ours / theirs)),
        (before[-1], after[-1]),
        sorted(unseen, key=lambda level: -unseen[level]),
        sum(unseen.values()) / weights.sum(),
    )
