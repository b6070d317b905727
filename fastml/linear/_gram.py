"""Gram statistics: all that ridge needs to know of some rows. They merge.

`moments[fold]` is Σ weight·t·tᵀ over a fold's rows, where a row's terms t are

    | values − shift | targets − shift | 1 | indicators |

An indicator is (column, level), and (column, None) marks a gap, whose value term is 0. Moving the
shift, filling gaps and dropping levels are all linear maps of t, so none needs the rows again.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fastml.data._schema import CATEGORY, Level, LevelWeights, Schema, heaviest, merge_level_weights
from fastml.runtime._jit import Counts, Floats
from fastml.runtime._limits import check_memory

Indicator = tuple[int, Level]


def check_gram_size(n_folds: int, n_terms: int) -> None:
    what = f"the Gram matrix of {n_terms:,} columns" + f" in {n_folds:,} folds" * (n_folds > 1)
    remedy = "use fewer columns or folds, or lower max_categories"
    check_memory(8 * n_terms**2 * (2 * n_folds + 2), what, remedy)


def list_indicators(levels: LevelWeights, cap: int) -> tuple[Indicator, ...]:
    """The gap and the `cap` heaviest levels of each column, in one fixed order."""
    indicators: list[Indicator] = []
    for column, weights in sorted(levels.items()):
        indicators += [(column, None)] * (None in weights)
        indicators += [(column, level) for level in sorted(heaviest(weights, cap))]
    return tuple(indicators)


def add_to_terms(moments: Floats, terms: Counts, sources: Counts, factors: Floats) -> None:
    """In place, as if each of `terms` had had a multiple of its source term added in every row."""
    moments[..., terms, :] += factors[:, None] * moments[..., sources, :]
    moments[..., terms] += factors * moments[..., sources]


@dataclass(frozen=True, eq=False)
class Gram:
    """`crowded` lists the columns that have had more levels than are tracked."""

    schema: Schema
    target_shape: tuple[int, ...]
    shift: Floats
    indicators: Sequence[Indicator]
    moments: Floats
    n_rows: int
    crowded: frozenset[int] = frozenset()

    @property
    def one(self) -> int:
        """The place of the constant term."""
        return len(self.shift)

    @property
    def n_values(self) -> int:
        return len(self.schema.number_columns)

    @property
    def total(self) -> float:
        return float(self.moments[:, self.one, self.one].sum())

    @cached_property
    def place(self) -> dict[Indicator, int]:
        return {indicator: place for place, indicator in enumerate(self.indicators, self.one + 1)}

    @cached_property
    def gaps(self) -> tuple[Counts, Counts]:
        """The places of the values that have gaps, and of their indicators."""
        kinds = self.schema.kinds
        columns = [column for column, _ in self.indicators if kinds[column] != CATEGORY]
        indicators = np.array([self.place[column, None] for column in columns], np.int64)
        return np.searchsorted(self.schema.number_columns, columns), indicators

    def sums(self) -> Floats:
        """The weighted sum of each term."""
        return self.moments[:, self.one].sum(axis=0)

    def observed(self) -> Floats:
        """For each value and target, the weight of the rows that have it."""
        sums, (values, indicators) = self.sums(), self.gaps
        weights = np.full(self.one, sums[self.one])
        weights[values] -= sums[indicators]
        return np.where(weights > 1e-12 * sums[self.one], weights, 0)

    def offsets(self) -> Floats:
        """Each value's and target's mean, less its shift."""
        observed = self.observed()
        return self.sums()[: self.one] / np.where(observed > 0, observed, np.inf)

    def level_weights(self) -> LevelWeights:
        levels: LevelWeights = defaultdict(dict)
        weights = self.moments.diagonal(axis1=1, axis2=2).sum(axis=0)[self.one + 1 :]
        for (column, level), weight in zip(self.indicators, weights.tolist()):
            if weight > 0:
                levels[column][level] = weight
        return dict(levels)

    def pooled(self, without: int | None = None) -> "Gram":
        """All folds, or all but one, as a single fold. Subtracting would leave rounding behind."""
        if len(self.moments) == 1:
            return self
        folds = [moments for fold, moments in enumerate(self.moments) if fold != without]
        return replace(self, moments=sum(folds[1:], folds[0])[None])

    def merge(self, other: "Gram", tracked: int) -> "Gram":
        """The statistics of the rows of both, with at most `tracked` levels a column."""
        if len(self.shift) - self.n_values != len(other.shift) - other.n_values:
            raise ValueError("y has another number of targets than in the batches before")
        schema = self.schema.merge(other.schema)
        levels = merge_level_weights(self.level_weights(), other.level_weights())
        indicators = list_indicators(levels, tracked)
        crowded = self.crowded | other.crowded | crowded_columns(levels, tracked)
        ours, theirs = (gram._with_terms(schema, indicators) for gram in (self, other))
        weights, more = ours.observed(), theirs.observed()
        mean, new_mean = ours.shift + ours.offsets(), theirs.shift + theirs.offsets()
        share = more / np.where(more > 0, weights + more, 1)
        shift = np.where(weights > 0, mean + share * (new_mean - mean), new_mean)
        for gram in ours, theirs:
            gram._move_shift(shift)
        ours.moments[...] += theirs.moments
        return replace(ours, shift=shift, n_rows=self.n_rows + other.n_rows, crowded=crowded)

    def without(self, some: "Gram") -> "Gram":
        """The statistics that remain when `some` of the rows are taken away."""
        taken = some._with_terms(self.schema, self.indicators)
        taken._move_shift(self.shift)
        moments, squares = self.moments - taken.moments, self.moments[0].diagonal()
        gone = moments[0].diagonal() <= 1e-13 * squares  # All that is left of these is rounding.
        moments[:, gone] = moments[:, :, gone] = 0
        return replace(self, moments=moments, n_rows=self.n_rows - some.n_rows)

    def _with_terms(self, schema: Schema, indicators: Sequence[Indicator]) -> "Gram":
        """A copy that has lost the values that became categories, and has these indicators."""
        if schema.kinds == self.schema.kinds and indicators == self.indicators:
            return replace(self, moments=self.moments.copy())
        values = np.searchsorted(self.schema.number_columns, schema.number_columns)
        shifted = np.append(values, np.arange(self.n_values, self.one))
        sources = np.append(shifted, [self.one, *(self.place.get(key, -1) for key in indicators)])
        check_gram_size(len(self.moments), len(sources))
        moments = self.moments.take(sources, axis=1).take(sources, axis=2)
        moments[:, sources < 0] = moments[:, :, sources < 0] = 0
        shift = self.shift[shifted]
        return replace(self, schema=schema, shift=shift, indicators=indicators, moments=moments)

    def _move_shift(self, shift: Floats) -> None:
        steps, (values, indicators) = (self.shift - shift) * (self.observed() > 0), self.gaps
        add_to_terms(self.moments, np.arange(self.one), np.array([self.one]), steps)
        add_to_terms(self.moments, values, indicators, -steps[values])


def crowded_columns(levels: LevelWeights, tracked: int) -> frozenset[int]:
    return frozenset(at for at, seen in levels.items() if len(seen) - (None in seen) > tracked)
