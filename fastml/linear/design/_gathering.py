"""Gather the Gram statistics of all parts, with terms for the levels that a model will keep.

Rows in memory have their levels counted first. Batches are read once, and their Gram matrix gains
a term for each new level, up to a limit. Past it, they are counted and read again if they can be.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fastml.data._level_review import LevelCounts
from fastml.data._parts import InMemory, Part, Parts
from fastml.data._schema import LevelWeights, Schema, merge_level_weights
from fastml.linear._settings import Settings
from fastml.linear.design._accumulation import measure
from fastml.linear.design._gram import Gram, Indicator, crowded_columns, list_indicators
from fastml.linear.design._row_sample import Budget, RowSample, draw_rows, keep_rows
from fastml.linear.families._observations import Observations
from fastml.runtime._jit import Codes

_LEAST_TRACKED = 2048
_MOST_PIECES = 64


class _CrowdedError(Exception):
    """Ends a pass that would have to be repeated anyway."""


class FoldAssignment(NamedTuple):
    """Puts each row of a part in one of `n_folds` folds."""

    n_folds: int
    folds_of: Callable[[Part], Codes]


class _LevelCensus(NamedTuple):
    """`trains` has the levels' weights over each fold's training rows, where the cap needs them."""

    schema: Schema
    levels: LevelCounts
    trains: list[LevelWeights]

    def merge(self, other: "_LevelCensus") -> "_LevelCensus":
        trains = list(map(merge_level_weights, self.trains, other.trains))
        return _LevelCensus(
            self.schema.merge(other.schema), self.levels.merge(other.levels), trains
        )


def _sample_of(part: Part, gram: Gram) -> RowSample:
    table, y, weights, first_row = part
    rows = Observations(table, y.reshape(len(y), gram.terms.n_targets), weights, weights)
    whole, even = Budget.of(table).after(first_row, len(table))
    if len(table) <= max(whole, even):
        return keep_rows(rows, gram.level_weights() if table.categories else {})
    return draw_rows(rows, rows.y, gram.population(), even)


def _drawn_again(gram: Gram, even: float) -> Iterator[RowSample]:
    """A piece at a time, so that the whole sample is never held twice."""
    population = gram.population()
    for rows, stands_for in gram.sample or ():
        if len(stands_for):
            rows = rows._replace(table=rows.table.conformed(gram.terms.schema))
            yield draw_rows(rows, rows.y, population, even, stands_for)


def _thinned(gram: Gram) -> Gram:
    """The samples of batches add up, until they are drawn from again."""
    if not gram.sample:
        return gram
    first, *later = gram.sample
    budget = Budget.of(gram.sample[-1].rows.table)
    most = budget.whole
    if first.stands_for.max(initial=1) > 1:  # A new draw would be as large as that one.
        most = max(most, 2 * len(first.stands_for))
    if sum(len(piece.stands_for) for piece in gram.sample) > most:
        return replace(gram, sample=(RowSample.concatenate([*_drawn_again(gram, budget.even)]),))
    if len(later) > _MOST_PIECES:
        return replace(gram, sample=(first, RowSample.concatenate(later)))
    return gram


@dataclass(frozen=True)
class Gatherer:
    """With `levels` it measures just those; without, it tracks the ones that it meets.

    It `keeps_sample` of the rows for standard errors.
    """

    settings: Settings
    assignment: FoldAssignment | None = None
    levels: Sequence[Indicator] | None = None
    may_lose_levels: bool = True
    keeps_sample: bool = False

    @property
    def tracked(self) -> int:
        return (
            max(_LEAST_TRACKED, 2 * self.settings.cap) if self.levels is None else len(self.levels)
        )

    @property
    def n_folds(self) -> int:
        return self.assignment.n_folds if self.assignment else 1

    def measure(self, part: Part) -> Gram:
        folds = self.assignment.folds_of(part) if self.assignment else None
        if folds is not None and part.weights is not None:
            folds = folds[part.weights > 0]
        part = part.without_weightless()
        gram = self._measure(part, folds)
        return replace(gram, sample=(_sample_of(part, gram),)) if self.keeps_sample else gram

    def _measure(self, part: Part, folds: Codes | None) -> Gram:
        if self.levels is not None:
            levels = [key for key in self.levels if key[0] in part.table.categories]
            return measure(part, levels, folds, self.n_folds)
        counts = self.settings.count_levels(part)
        crowded = self._allow(crowded_columns(counts.weights, self.tracked))
        gram = measure(part, list_indicators(counts.weights, self.tracked), folds, self.n_folds)
        return replace(gram, crowded=crowded, counts=counts)

    def merge(self, ours: Gram, theirs: Gram) -> Gram:
        merged = ours.merge(theirs, self.tracked)
        self._allow(merged.crowded)
        return _thinned(merged)

    def _allow(self, crowded: frozenset[int]) -> frozenset[int]:
        if crowded and not self.may_lose_levels:
            raise _CrowdedError
        return crowded

    def _count(self, part: Part) -> _LevelCensus:
        return _LevelCensus(part.table.schema, self.settings.count_levels(part), [])

    def _count_by_fold(self, part: Part) -> _LevelCensus:
        if self.assignment is None:
            return self._count(part)
        folds = self.assignment.folds_of(part)
        weights = np.ones(len(part.table)) if part.weights is None else part.weights
        trains = [part.table.level_weights(weights * (folds != k)) for k in range(self.n_folds)]
        return self._count(part)._replace(trains=trains)

    def _gather_counted(self, parts: Parts, counted: _LevelCensus) -> Gram:
        schema = counted.levels.marking_ids(counted.schema, self.settings.declared)
        tallies = [counted.levels.weights, *counted.trains]
        kept = (counted.levels._replace(weights=each).kept(schema).weights for each in tallies)
        needed = (key for each in kept for key in list_indicators(each, self.settings.cap))
        exact = replace(self, levels=tuple(dict.fromkeys(needed)))
        gram = parts.reduce(exact.measure, exact.merge)
        terms = replace(gram.terms, schema=schema) if schema.ids else gram.terms
        return replace(gram, terms=terms, counts=counted.levels.kept(schema))

    def gather(self, parts: Parts, quiet: bool = False) -> Gram:
        """Which levels are those of ids is decided on all rows, and not in each fold."""
        settings = self.settings
        if isinstance(parts, InMemory):
            counted = self._count(parts.part)
            if self.assignment and crowded_columns(counted.levels.weights, settings.cap):
                counted = self._count_by_fold(parts.part)
        else:
            try:
                once = replace(self, may_lose_levels=not parts.restartable)
                return reviewed(parts.reduce(once.measure, once.merge), settings)
            except _CrowdedError:
                counted = parts.reduce(self._count_by_fold, _LevelCensus.merge)
        if not quiet:
            counted.levels.review(counted.schema, settings.cap, settings.declared)
        return self._gather_counted(parts, counted)


def reviewed(gram: Gram, settings: Settings) -> Gram:
    """Of statistics that tracked the levels as they came. Those of ids go."""
    assert gram.counts is not None
    gram.counts.review(gram.terms.schema, settings.cap, settings.declared)
    gram = gram.without_ids(settings.declared)
    for column in sorted(gram.crowded):
        raise ValueError(
            f"column {gram.terms.schema.name(column)!r} has more levels than the "
            f"{Gatherer(settings).tracked:,} that one pass tracks; raise max_categories, drop the "
            "column, or give fit_batches batches that can be read again"
        )
    return gram
