"""Fit a sample in memory: first the columns, and then rounds of pairs.

A round fits the pairs that best explain the residuals. It keeps those whose marginal likelihood
stands out among all the pairs that were searched, by Benjamini and Hochberg's test. The false
discovery rate is a hundredth for the first pair, and rises to a tenth as more are found.
"""

import functools
import itertools
import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from fastml.data._parts import Part
from fastml.linear.additive._descent import Descent, Output, Point
from fastml.linear.additive._knots import coarser
from fastml.linear.additive._pairs import rank_pairs, without_twins
from fastml.linear.additive._prior import Prior
from fastml.linear.additive._sums import Chunk, Summer, residuals_of
from fastml.linear.terms._axes import Axis
from fastml.linear.terms._layout import MAX_COEFFICIENTS, Layout, Pair
from fastml.runtime._jit import Array, Counts, Floats
from fastml.runtime._limits import check_count, check_memory

_ROUNDS, _PAIRS_A_ROUND = 3, 8
_SEARCHED_COLUMNS, _SEARCHED_CELLS = (100, 400), 2e8  # Between the two, by pairs × rows.
_SEARCHED_KNOTS = 8
_PAIR_CELLS, _PAIR_KNOTS = 144, (5, 16)
_MOST_PASSES = 40
_SETTLED = 1e-4


class Schedule(NamedTuple):
    """For each stage, the updates of the smoothing after each Gram pass."""

    columns: list[int]
    pairs: list[int]
    last: list[int]


_REGRESSION, _CLASSES = Schedule([6], [2], [3]), Schedule([1] * 5, [1] * 4, [1] * 2)


class Search:
    def __init__(self, sample: Part, layout: Layout, logistic: bool) -> None:
        self._sample, self._logistic = sample, logistic
        self._schedule = _CLASSES if logistic else _REGRESSION
        self._weights = np.ones(len(sample.y)) if sample.weights is None else sample.weights
        self._masses, prior, outputs = self._weigh_cells(layout), Prior(layout), []
        for share in (self._weights @ sample.y + 0.5) / (self._weights.sum() + 1):
            point = Point(np.zeros(len(layout)), np.zeros(prior.shapes.shape[1]))
            point.coefficients[0] = special.logit(share) if logistic else 0
            outputs.append(Output(point, np.full(prior.shapes.shape[0], np.nan)))
        self._take(Descent(prior, outputs, logistic))
        self._improve(self._schedule.columns)

    def _weigh_cells(self, layout: Layout) -> list[Floats]:
        """The weight at each cell of each column, which is the pull of a target of 1."""
        summer = Summer(layout, np.zeros(len(layout.columns), int), False, 1)
        ones = summer.chunks(self._sample._replace(y=np.ones((len(self._weights), 1))))
        pull = summer.sum(ones, np.zeros((1, len(layout))), curved=False).pull[0]
        return [pull[span] for span in layout.spans]

    def _take(self, descent: Descent) -> None:
        self.descent, self._layout, n_outputs = descent, descent.prior.layout, len(descent.outputs)
        check_memory(
            8 * len(self._layout) ** 2 * (5 * n_outputs + 3),
            f"an additive model of {n_outputs:,} outputs × {len(self._layout):,} coefficients",
            "use fewer classes or columns, or lower max_knots, max_categories or pairs",
        )
        commonest = np.array([masses.round(6).argmax() for masses in self._masses])
        self.summer = Summer(self._layout, commonest, self._logistic, n_outputs)
        self._chunks: list[Chunk] = []  # The old ones go before the new ones come.
        self._chunks += self.summer.chunks(self._sample)

    def _improve(self, updates: list[int], settle: float | None = None) -> None:
        measure = functools.partial(self.summer.sum, self._chunks)
        self.descent.run(measure, updates, _MOST_PASSES, settle)

    def _coarse(self, axis: Axis, n_knots: int) -> Axis:
        return coarser(axis, self._masses[axis.column], n_knots)

    @functools.cached_property
    def _grids(self) -> tuple[Counts, Array]:
        """The columns among which pairs are sought, and their rows' cells at two resolutions."""
        layout, sizes = self._layout, np.abs(self.descent.coefficients).max(axis=0)
        effects = np.array(
            [sizes[span] @ masses for span, masses in zip(layout.spans, self._masses)]
        )
        varying = [at for at in np.argsort(-effects, kind="stable") if layout.columns[at].size > 1]
        count = int(
            np.clip(math.sqrt(2 * _SEARCHED_CELLS / self._weights.sum()), *_SEARCHED_COLUMNS)
        )
        columns = np.sort(varying[:count]).astype(int)
        axes = [self._coarse(layout.columns[at], _SEARCHED_KNOTS) for at in columns]
        coarse = Layout(layout.schema, axes)
        grids = np.empty((2, len(axes), len(self._weights)), "u1")
        for rows in coarse.chunks(len(self._weights)) if axes else ():
            cells, fractions = coarse.locate(self._sample.table.take(rows))
            grids[:, :, rows] = cells + (fractions > 0.5)
        for cells, axis in zip(grids[1], axes):
            if axis.knots is not None and (count := len(axis.knots)) > 3:
                cells[:] = np.where(cells < count, 3 * cells // count, 3)
        distinct = without_twins(grids[0], self._weights)
        return columns[distinct], grids[:, distinct]

    def _ranked_pairs(self, tried: Collection[tuple[int, int]]) -> dict[tuple[int, int], float]:
        (columns, grids), coefficients = self._grids, self.descent.coefficients
        open_pairs = np.triu(np.ones((len(columns), len(columns)), bool), 1)
        for pair in tried:
            open_pairs[tuple(np.searchsorted(columns, pair))] = False
        if not len(untried := np.argwhere(open_pairs)):
            return {}
        residuals = [residuals_of(chunk, coefficients, self._logistic) for chunk in self._chunks]
        _, misses, curvatures = (np.hstack(each) for each in zip(*residuals))
        sums = np.stack([misses, curvatures, misses**2, misses], axis=2) * self._weights[:, None]
        ranked, chances = rank_pairs(
            grids, sums, self._weights.sum(), np.ascontiguousarray(untried)
        )
        return dict(zip(map(tuple, columns[ranked].tolist()), chances.tolist()))

    def _as_pair(self, columns: tuple[int, int]) -> Pair:
        """A category comes first, as it then takes one slot. A small axis leaves the other more."""
        fine = sorted((self._layout.columns[at] for at in columns), key=lambda a: a.cells is None)
        even = math.isqrt(_PAIR_CELLS)
        sizes = [self._coarse(axis, even).size for axis in fine]
        other = sizes[0] if fine[0].cells is not None else min(*sizes, even)
        n_knots = int(np.clip(_PAIR_CELLS // other, *_PAIR_KNOTS))
        return self._coarse(fine[0], n_knots), self._coarse(fine[1], n_knots)

    def _change_pairs(self, kept: Array, added: Sequence[Pair]) -> None:
        schema, columns = self._layout.schema, self._layout.columns
        layout = Layout(schema, columns, [*itertools.compress(self._layout.pairs, kept), *added])
        self._take(
            self.descent.with_prior(Prior(layout), np.append(np.ones(len(columns), bool), kept))
        )
        if added:
            self._improve(self._schedule.pairs)

    def _discoveries(self, screened: dict[tuple[int, int], float]) -> Array:
        """Which of the pairs to keep.

        A pair that nearly separates the classes takes the curvature away, and with it its own
        support. So for classes its p-value from before the fit counts too.
        """
        support = self.descent.pair_support()
        chances = special.chdtrc(len(self.descent.outputs), support) / 2
        for at, pair in enumerate(self._layout.pairs if self._logistic else ()):
            first, second = sorted(axis.column for axis in pair)
            chances[at] = min(chances[at], screened[first, second] if support[at] else 1)
        ordered, n_searched = np.sort(chances), math.comb(len(self._grids[0]), 2)
        counts = np.arange(1, len(ordered) + 1)
        bars = np.minimum(counts / 100, 0.1) * counts / n_searched
        return chances <= ordered[ordered <= bars].max(initial=-1)

    def add_given_pairs(self, given: Sequence[tuple[int, int]]) -> None:
        pairs = [self._as_pair(columns) for columns in given]
        size = len(self._layout) - 1 + sum(first.size * second.size for first, second in pairs)
        check_count(size, MAX_COEFFICIENTS, "coefficients", "list fewer pairs, or lower max_knots")
        if pairs:
            self._change_pairs(np.zeros(0, bool), pairs)

    def add_found_pairs(self, most: int | None) -> None:
        most = _ROUNDS * _PAIRS_A_ROUND if most is None else most
        tried: dict[tuple[int, int], float] = {}
        kept = np.zeros(0, bool)
        for _ in range(_ROUNDS):
            count = min(max(_PAIRS_A_ROUND, -(-most // _ROUNDS)), most - kept.sum())
            added, room = list[Pair](), MAX_COEFFICIENTS + 1 - len(self._layout)
            for columns, chance in (
                itertools.islice(self._ranked_pairs(tried).items(), 4 * count) if count else ()
            ):
                first, second = self._as_pair(columns)
                if len(added) < count and first.size * second.size <= room:
                    added, room = [*added, (first, second)], room - first.size * second.size
                    tried[columns] = chance
            if not added:
                break
            self._change_pairs(kept, added)
            if not (kept := self._discoveries(tried))[-len(added) :].any():
                break
        if not kept.all():
            self._change_pairs(kept, [])

    def finish(self) -> Floats:
        """Where the sample is all the rows. Returns the plain Gram matrix within terms."""
        self._improve(self._schedule.last, _SETTLED)
        blocks = self.summer.sum(self._chunks, self.descent.coefficients, False, True).blocks
        assert blocks is not None
        return blocks
