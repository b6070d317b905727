"""Gram statistics: all that least squares needs to know of some rows. They merge.

`moments[fold]` is Σ weight·t·tᵀ over a fold's rows, for a row's `GramLayout` t. Moving the shift,
filling missing values and dropping levels are all linear maps of t, so none needs the rows again.

Each fold has a shift of its own. Around a shared mean, one huge value would cost the other folds
all their digits.

A row's terms lie in this order:

    | values − shift | targets − shift | 1 | indicators |

An indicator is (column, level), and (column, None) marks a missing value, whose value term is 0.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastml.data._inputs import ColumnChoice
from fastml.data._level_review import LevelCounts
from fastml.data._schema import CATEGORY, Level, LevelWeights, Schema, heaviest, merge_level_weights
from fastml.linear.design._features import Features
from fastml.linear.design._row_sample import Population, RowSample, Squares
from fastml.runtime._jit import Counts, Floats
from fastml.runtime._limits import check_memory

Indicator = tuple[int, Level]


class MissingTerms(NamedTuple):
    """The places of the values that have missing values, and of their indicators.

    Both are (incomplete,).
    """

    values: Counts
    indicators: Counts


@dataclass(frozen=True, eq=False)
class GramLayout:
    schema: Schema
    n_targets: int
    indicators: Sequence[Indicator]

    @cached_property
    def n_values(self) -> int:
        return len(self.schema.number_columns)

    @cached_property
    def one(self) -> int:
        """The place of the constant term, and so the number of shifted terms."""
        return self.n_values + self.n_targets

    def __len__(self) -> int:
        return self.one + 1 + len(self.indicators)

    @cached_property
    def place(self) -> dict[Indicator, int]:
        return {indicator: place for place, indicator in enumerate(self.indicators, self.one + 1)}

    @cached_property
    def missing(self) -> MissingTerms:
        kinds = self.schema.kinds
        columns = [column for column, _ in self.indicators if kinds[column] != CATEGORY]
        indicators = np.array([self.place[column, None] for column in columns], np.int64)
        return MissingTerms(np.searchsorted(self.schema.number_columns, columns), indicators)

    def places_of(self, other: "GramLayout") -> Counts:
        """The place here of each of `other`'s terms, or -1. Its values are among these."""
        values = np.searchsorted(self.schema.number_columns, other.schema.number_columns)
        indicators = np.array([self.place.get(key, -1) for key in other.indicators], np.int64)
        return np.concatenate([values, np.arange(self.n_values, self.one + 1), indicators])


def list_indicators(levels: LevelWeights, cap: int) -> tuple[Indicator, ...]:
    """The missing value and the `cap` heaviest levels of each column, in one fixed order."""
    indicators: list[Indicator] = []
    for column, weights in sorted(levels.items()):
        if None in weights:
            indicators.append((column, None))
        indicators += [(column, level) for level in sorted(heaviest(weights, cap))]
    return tuple(indicators)


def crowded_columns(levels: LevelWeights, tracked: int) -> frozenset[int]:
    return frozenset(at for at, seen in levels.items() if len(seen) - (None in seen) > tracked)


def check_gram_size(n_folds: int, n_terms: int) -> None:
    """At the peak, each fold's matrix is held twice, beside those of the system being solved."""
    what = f"the Gram matrix of {n_terms:,} columns" + (
        f" in {n_folds:,} folds" if n_folds > 1 else ""
    )
    remedy = "use fewer columns or folds, or lower max_categories"
    check_memory(8 * n_terms**2 * (2 * n_folds + (2 if n_folds == 1 else 5)), what, remedy)


def add_to_terms(moments: Floats, terms: Counts, sources: Counts, factors: Floats) -> None:
    """In place, as if each of `terms` had had a multiple of its source term added in every row."""
    moments[..., terms, :] += factors[..., None] * moments[..., sources, :]
    moments[..., terms] += factors[..., None, :] * moments[..., sources]


def pick_terms(moments: Floats, places: Counts) -> Floats:
    """The moments of the terms at `places`, where -1 stands for a term that is always zero."""
    picked = moments.take(places, axis=-2).take(places, axis=-1)
    if (absent := places < 0).any():
        picked[..., absent, :] = picked[..., absent] = 0
    return picked


@dataclass(frozen=True, eq=False)
class Gram:
    """`crowded` lists the columns that have had more levels than are tracked.

    Whole weights count rows. Any others only say how much one row matters beside another.
    Where the levels were not counted beforehand, their `counts` are taken along. So is a `sample`
    of the rows, where standard errors may be asked for.
    """

    terms: GramLayout
    target_shape: tuple[int, ...]
    shifts: Floats  # (folds, values + targets)
    moments: Floats  # (folds, terms, terms)
    sizes: Counts  # (folds,), the rows.
    crowded: frozenset[int] = frozenset()
    weights_count: bool = True
    counts: LevelCounts | None = None
    sample: tuple[RowSample, ...] | None = None

    @property
    def n_rows(self) -> int:
        return int(self.sizes.sum())

    @property
    def shift(self) -> Floats:
        """The first fold's, which all share until statistics are merged."""
        return self.shifts[0]

    @property
    def total(self) -> float:
        return float(self.moments[:, self.terms.one, self.terms.one].sum())

    def observed(self) -> Floats:
        """The weight of the rows that have each value and target: (folds, values + targets)."""
        one = self.terms.one
        missing = self.terms.missing
        totals = self.moments[:, one, one : one + 1]
        weights = totals.repeat(one, axis=1)
        weights[:, missing.values] -= self.moments[:, one, missing.indicators]
        return np.where(weights > 1e-12 * totals, weights, 0)

    def missing(self) -> Floats:
        """The weight of the rows that lack each value: (folds, values)."""
        missing = self.terms.missing
        weights = np.zeros((len(self.moments), self.terms.n_values))
        weights[:, missing.values] = self.moments[:, self.terms.one, missing.indicators]
        return weights

    def offsets(self) -> Floats:
        """Each value's and target's mean, less its shift: (folds, values + targets)."""
        observed = self.observed()
        one = self.terms.one
        return self.moments[:, one, :one] / np.where(observed > 0, observed, np.inf)

    def target_variances(self) -> Floats:
        """Of a single fold."""
        targets = slice(self.terms.n_values, self.terms.one)
        return self.moments[0].diagonal()[targets] / self.total - self.offsets()[0, targets] ** 2

    def level_weights(self) -> LevelWeights:
        levels: LevelWeights = defaultdict(dict)
        weights = self.moments.diagonal(axis1=1, axis2=2).sum(axis=0)[self.terms.one + 1 :]
        for (column, level), weight in zip(self.terms.indicators, weights.tolist()):
            if weight > 0:
                levels[column][level] = weight
        return dict(levels)

    def population(self) -> Population:
        """What a sample of these rows must stand for."""
        whole = self.pooled()
        n_values = self.terms.n_values
        centre = whole.shift
        sums = whole.moments[0].diagonal()[: self.terms.one]
        numbers = Squares(centre[:n_values], sums[:n_values])
        targets = Squares(centre[n_values:], sums[n_values:])
        return Population(self.n_rows, self.total, numbers, targets, self.level_weights())

    def folds(self) -> list["Gram"]:
        """Each fold alone."""
        each = zip(self.shifts[:, None], self.moments[:, None], self.sizes[:, None])
        return [
            replace(self, shifts=shift, moments=moments, sizes=size)
            for shift, moments, size in each
        ]

    def pooled(self) -> "Gram":
        """All folds as a single one."""
        return self if len(self.moments) == 1 else functools.reduce(Gram._plus, self.folds())

    def leaving_each_out(self) -> Iterator["Gram"]:
        """All folds but each in turn, from running sums. Subtracting would leave rounding."""
        folds = self.folds()
        later = list(itertools.accumulate(folds[:0:-1], Gram._plus))
        yield later.pop()
        for earlier in itertools.accumulate(folds[:-1], Gram._plus):
            yield earlier._plus(later.pop()) if later else earlier

    def merge(self, other: "Gram", tracked: int) -> "Gram":
        """The statistics of the rows of both, with at most `tracked` levels a column."""
        if self.terms.n_targets != other.terms.n_targets:
            raise ValueError("y has another number of targets than in the batches before")
        levels = merge_level_weights(self.level_weights(), other.level_weights())
        schema = self.terms.schema.merge(other.terms.schema)
        terms = GramLayout(schema, self.terms.n_targets, list_indicators(levels, tracked))
        crowded = self.crowded | other.crowded | crowded_columns(levels, tracked)
        merged = self._with_terms(terms)._plus(other._with_terms(terms))
        counts = self.counts.merge(other.counts) if self.counts and other.counts else None
        are_whole = self.weights_count and other.weights_count
        sample = self.sample + other.sample if self.sample and other.sample else None
        return replace(
            merged, crowded=crowded, weights_count=are_whole, counts=counts, sample=sample
        )

    def without_ids(self, declared: ColumnChoice) -> "Gram":
        """With the ids marked in its schema, and with no trace of their levels."""
        if self.counts is None:
            return self
        counts = self.counts
        schema = self.counts.marking_ids(self.terms.schema, declared)
        if not schema.ids:
            return self
        kept = tuple(key for key in self.terms.indicators if counts.is_kept(schema, *key))
        terms = GramLayout(schema, self.terms.n_targets, kept)
        crowded = self.crowded - schema.ids
        return replace(
            self._with_terms(terms), terms=terms, crowded=crowded, counts=counts.kept(schema)
        )

    def _plus(self, other: "Gram") -> "Gram":
        """Fold by fold, for the same terms. Shifts that differ move to the mean of both."""
        sizes = self.sizes + other.sizes
        if np.array_equal(self.shifts, other.shifts):
            return replace(self, moments=self.moments + other.moments, sizes=sizes)
        weights, more = self.observed(), other.observed()
        mean = self.shifts + self.offsets()
        new_mean = other.shifts + other.offsets()
        share = more / np.where(more > 0, weights + more, 1)
        shifts = np.where(weights > 0, mean + share * (new_mean - mean), new_mean)
        moments = self.moments_about(shifts)
        moments += other.moments_about(shifts)
        return replace(self, shifts=shifts, moments=moments, sizes=sizes)

    def _with_terms(self, terms: GramLayout) -> "Gram":
        """Without the values that became categories, and with these indicators."""
        own = self.terms
        if terms.schema.kinds == own.schema.kinds and terms.indicators == own.indicators:
            return self
        check_gram_size(len(self.moments), len(terms))
        places = own.places_of(terms)
        shifts = self.shifts[:, places[: terms.one]]
        return replace(self, terms=terms, shifts=shifts, moments=pick_terms(self.moments, places))

    def moments_about(self, shifts: Floats) -> Floats:
        """A copy of the moments, as they would be around other shifts."""
        one = self.terms.one
        missing = self.terms.missing
        moments = self.moments.copy()
        steps = (self.shifts - shifts) * (self.observed() > 0)
        add_to_terms(moments, np.arange(one), np.array([one]), steps)
        add_to_terms(moments, missing.values, missing.indicators, -steps[:, missing.values])
        return moments


def places_of_features(terms: GramLayout, features: Features) -> Counts:
    """The term of each feature, or -1, and then those of the targets and the constant."""
    places = np.append(np.empty(len(features), np.int64), np.arange(terms.n_values, terms.one + 1))
    places[features.of_numbers] = np.searchsorted(
        terms.schema.number_columns, features.schema.number_columns
    )
    for column, levels in features.schema.levels.items():
        own = slice(features.starts[column], features.starts[column + 1])
        places[own] = [terms.place.get((column, level), -1) for level in levels]
    flagged = features.schema.number_columns[features.flagged].tolist()
    places[features.of_flags] = [terms.place.get((column, None), -1) for column in flagged]
    return places


def feature_moments(terms: GramLayout, moments: Floats, places: Counts, fills: Floats) -> Floats:
    """Of the terms at `places`, with each missing value filled.

    `fills` is (values,), less the shift.
    """
    if len((missing := terms.missing).values):
        add_to_terms(
            moments := moments.copy(), missing.values, missing.indicators, fills[missing.values]
        )
    return pick_terms(moments, places)
