"""Gather the Gram statistics of all parts, with terms for the levels that the cap will keep.

Rows in memory have their levels counted first. Batches are read once, and their Gram matrix gains
a term for each new level, up to a limit. Past it, they are counted and read again if they can be.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fastml.data._level_review import warn_about_levels
from fastml.data._parts import InMemory, Part, Parts
from fastml.data._schema import LevelWeights, merge_level_weights
from fastml.linear._settings import Settings
from fastml.linear.design._accumulation import measure
from fastml.linear.design._gram import Gram
from fastml.linear.design._gram_layout import Indicator, crowded_columns, list_indicators
from fastml.runtime._jit import Codes
from fastml.runtime._limits import warn

_LEAST_TRACKED = 2048


class _CrowdedError(Exception):
    """Ends a pass that would have to be repeated anyway."""


class FoldAssignment(NamedTuple):
    """Puts each row of a part in one of `n_folds` folds."""

    n_folds: int
    folds_of: Callable[[Part], Codes]


@dataclass(frozen=True)
class Gatherer:
    """With `levels` it measures just those; without, it tracks the ones that it meets."""

    cap: int
    assignment: FoldAssignment | None = None
    levels: Sequence[Indicator] | None = None
    may_lose_levels: bool = True

    @property
    def tracked(self) -> int:
        return max(_LEAST_TRACKED, 2 * self.cap) if self.levels is None else len(self.levels)

    @property
    def n_folds(self) -> int:
        return self.assignment.n_folds if self.assignment else 1

    def measure(self, part: Part) -> Gram:
        folds = self.assignment.folds_of(part) if self.assignment else None
        if folds is not None and part.weights is not None:
            folds = folds[part.weights > 0]
        part = part.without_weightless()
        if self.levels is not None:
            levels = [key for key in self.levels if key[0] in part.table.categories]
            return measure(part, levels, folds, self.n_folds)
        seen = part.table.level_weights(part.weights)
        crowded = self._allow(crowded_columns(seen, self.tracked))
        gram = measure(part, list_indicators(seen, self.tracked), folds, self.n_folds)
        return replace(gram, crowded=crowded)

    def merge(self, ours: Gram, theirs: Gram) -> Gram:
        merged = ours.merge(theirs, self.tracked)
        self._allow(merged.crowded)
        return merged

    def _allow(self, crowded: frozenset[int]) -> frozenset[int]:
        if crowded and not self.may_lose_levels:
            raise _CrowdedError
        return crowded

    def _count(self, part: Part) -> list[LevelWeights]:
        """Level weights over all rows, and over each fold's training rows."""
        table, whole = part.table, part.table.level_weights(part.weights)
        if self.assignment is None:
            return [whole]
        folds = self.assignment.folds_of(part)
        weights = np.ones(len(table)) if part.weights is None else part.weights
        return [whole, *(table.level_weights(weights * (folds != k)) for k in range(self.n_folds))]

    def gather(self, parts: Parts) -> tuple[Gram, LevelWeights]:
        """The Gram statistics, and the weights of the levels that were met."""
        if isinstance(parts, InMemory):
            counts = [parts.part.table.level_weights(parts.part.weights)]
            if self.assignment and crowded_columns(counts[0], self.cap):
                counts = self._count(parts.part)
        else:
            try:
                once = replace(self, may_lose_levels=not parts.restartable)
                gram = parts.reduce(once.measure, once.merge)
                return gram, gram.level_weights()
            except _CrowdedError:
                counts = parts.reduce(self._count, _merge_counts)
        needed = dict.fromkeys(key for each in counts for key in list_indicators(each, self.cap))
        exact = replace(self, levels=tuple(needed))
        return parts.reduce(exact.measure, exact.merge), counts[0]


def _merge_counts(ours: list[LevelWeights], theirs: list[LevelWeights]) -> list[LevelWeights]:
    return list(map(merge_level_weights, ours, theirs))


def warn_about_gram(gram: Gram, levels: LevelWeights, settings: Settings) -> None:
    warn_about_levels(gram.terms.schema, levels, settings.cap, settings.declared)
    for column in sorted(gram.crowded):
        warn(
            f"column {gram.terms.schema.name(column)!r} has more levels than the "
            f"{Gatherer(settings.cap).tracked:,} that one pass tracks, so the weights of its rarer "
            "levels are approximate; drop it, or give fit_batches batches that can be read again"
        )
