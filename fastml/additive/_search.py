"""The second stage of the search: rounds of pairs.

A round ranks the pairs by how well they explain the residuals, and tries the best in turn. One is
added if its marginal likelihood stands out among all the pairs that were searched, by Benjamini and
Hochberg's test. The false discovery rate is a hundredth for the first pair, and rises to a tenth as
more are found.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import special

from fastml.additive._backfitting import Backfit
from fastml.additive._calendar import periods_of
from fastml.additive._columns import SETTLED, SampleFit, settle
from fastml.additive._evidence import shared_periods
from fastml.additive._knots import PAIR_LEVELS, Margin, finer_pair_axes, pair_axes
from fastml.additive._pairs import rank_pairs, without_twins
from fastml.additive._term_fit import TermFit, TermRows
from fastml.additive.terms._curves import Curve
from fastml.additive.terms._layout import MAX_COEFFICIENTS, Pair
from fastml.base._result import name_of_part
from fastml.linear.fitted._axes import Key
from fastml.linear.solvers._newton import Stopping
from fastml.runtime._jit import Array, Counts
from fastml.runtime._limits import check_count

MOST_ROUNDS = 4
_USUAL_PAIRS = 24
_TRIED_A_ROUND = 12
_TRIED_AT_ONCE = 4
_SEARCHED_COLUMNS, _SEARCHED_CELLS = (100, 400), 2e8  # Between the two, by pairs × rows.
_SCREEN_CELLS = (8, 3)  # Along a curve, in each of two screens.
_TRIAL_UPDATES = 3
_STILL_OPEN = 120
# A pair that comes within this factor of the bar is fitted, and tested after the round.
_LENIENCE = 50
_AFTER_A_ROUND = Stopping(3, SETTLED.tolerance)


def _support(terms: Sequence[TermFit]) -> float:
    return sum(max(0, term.support) for term in terms)


class PairSearch:
    """Pairs are of places among the terms of one axis, which `sample` has been fitted with."""

    def __init__(self, sample: SampleFit) -> None:
        self._sample = sample
        self._weights = sample.weights
        self._columns = [term.block for term in sample.outputs[0].terms]
        self._open: list[tuple[int, int]] | None = None
        self._tried: set[tuple[int, int]] = set()
        self._margins: dict[int, Margin] = {}
        self._n_pairs = self._n_cells = 0
        periods = [*periods_of(sample.table)]
        for output in sample.outputs if periods else ():
            output.periods = shared_periods(periods, output.slope.gradient, output.squares)

    def _margin(self, at: int) -> Margin:
        if at not in self._margins:
            block = self._columns[at]
            self._margins[at] = Margin(block.axes[0], block.slots, self._weights)
        return self._margins[at]

    def _may_pair(self, at: int) -> bool:
        return self._columns[at].size > 1 and not self._columns[at].shape.lone_key

    def _screen_cells(self, at: int) -> Array:
        """For each screen, the coarse cell of each row."""
        (axis,), (places, values) = (self._columns[at].axes, self._columns[at].slots)
        groups = []
        for n_cells in _SCREEN_CELLS:
            if isinstance(axis, Curve):
                ranks = axis.ranks(self._margin(at).masses)
                own = (
                    np.arange(len(ranks))
                    if len(ranks) <= n_cells
                    else (ranks * n_cells).astype(int)
                )
                groups.append(np.append(own, own[-1] + 1))
            else:
                groups.append(self._margin(at).coarse(PAIR_LEVELS).within(axis).argmax(axis=1))
        return np.array(groups, "u1").take(places[0] + (values[0, :, 1] > 0.5), axis=1)

    @functools.cached_property
    def _grids(self) -> tuple[Counts, Array]:
        """The columns among which pairs are sought, and their rows' cells in each screen."""
        outputs = self._sample.outputs
        support = np.sum(
            [
                [max(0, term.support) for term in output.terms[: len(self._columns)]]
                for output in outputs
            ],
            axis=0,
        )
        varying = [at for at in np.argsort(-support.round(3), kind="stable") if self._may_pair(at)]
        count = int(np.clip(math.sqrt(2 * _SEARCHED_CELLS / outputs[0].n_rows), *_SEARCHED_COLUMNS))
        columns = np.sort(varying[:count]).astype(int)
        grids = np.empty((len(_SCREEN_CELLS), len(columns), len(self._weights)), "u1")
        for place, at in enumerate(columns.tolist()):
            grids[:, place] = self._screen_cells(at)
        distinct = without_twins(grids[0], self._weights)
        return columns[distinct], grids[:, distinct]

    def _ranked(self) -> list[tuple[int, int]]:
        """The untried pairs, best first. Only the best stay open."""
        columns, grids = self._grids
        outputs = self._sample.outputs
        if self._open is None:
            self._open = [*itertools.combinations(columns.tolist(), 2)]
        if not (untried := [pair for pair in self._open if pair not in self._tried]):
            return []
        sums = np.zeros((len(outputs), len(self._weights), 4))
        for own, output in zip(sums, outputs):
            _, gradient, curvature = output.slope
            own[:, 0] = gradient
            own[:, 1] = curvature
            own[:, 2] = output.squares
        ranked = rank_pairs(
            grids, sums, outputs[0].n_rows, np.searchsorted(columns, untried), self._n_searched
        )
        best = [(first, second) for first, second in columns[ranked[:_STILL_OPEN]].tolist()]
        if len(untried) > _STILL_OPEN:
            self._open = best
        return best

    @property
    def _n_searched(self) -> int:
        return math.comb(len(self._grids[0]), 2)

    def _bar(self, count: Any) -> Any:
        """The p-value that the last of so many discoveries must reach."""
        return np.minimum(count / 100, 0.1) * count / self._n_searched

    def _axes(self, pair: tuple[int, int]) -> Pair:
        return pair_axes(*map(self._margin, pair))

    def _try(self, pair: tuple[int, int], block: TermRows) -> list[TermFit]:
        """Rows that share an error share a pair's cell only if they are alike in both columns."""

        def try_out(output: Backfit) -> TermFit:
            effect = min(output.terms[at].group_effect for at in pair)
            return output.try_out(block, effect, _TRIAL_UPDATES)

        return self._sample.for_each_output(try_out)

    def _or_finer(self, pair: tuple[int, int], terms: list[TermFit]) -> list[TermFit]:
        """These terms, or finer ones if they have more support."""
        axes = finer_pair_axes(*map(self._margin, pair))
        if axes is None or self._n_cells + axes[0].size * axes[1].size > MAX_COEFFICIENTS:
            return terms
        finer = self._try(pair, *self._sample.blocks([axes]))

        def at_equal_noise(trial: list[TermFit]) -> float:
            return sum(max(0, term.support) * term.design_effect for term in trial)

        return max(terms, finer, key=at_equal_noise)

    def _add(self, terms: Sequence[TermFit]) -> None:
        term_of = dict(zip(self._sample.outputs, terms))

        def add(output: Backfit) -> None:
            output.terms.append(term_of[output])
            output.sweep([term_of[output]], Stopping(1, 0), 0)

        self._sample.for_each_output(add)
        self._n_pairs += 1
        self._n_cells += terms[0].block.size

    def _chance(self, terms: Sequence[TermFit]) -> float:
        """By chance, each output's support is at most a χ² of one degree of freedom."""
        return float(special.chdtrc(len(terms), _support(terms)))

    def _keep_discoveries(self) -> None:
        """Benjamini and Hochberg's test, now that the pairs are fitted beside one another."""
        outputs = self._sample.outputs
        first = len(self._columns)
        pairs = list(zip(*(output.terms[first:] for output in outputs)))
        chances = np.array([*map(self._chance, pairs)])
        ordered = np.sort(chances)
        bars = self._bar(np.arange(1, len(pairs) + 1))
        is_kept = chances <= ordered[ordered <= bars].max(initial=-1)
        for terms in itertools.compress(pairs, ~is_kept):
            for output, term in zip(outputs, terms):
                output.remove(term)
            self._n_pairs -= 1
            self._n_cells -= terms[0].block.size

    def _settle(self, stopping: Stopping) -> None:
        self._sample.for_each_output(lambda output: settle(output, len(self._columns), stopping))

    def add_given(self, keys: Sequence[tuple[Key, Key]]) -> None:
        places = {block.axes[0].key: at for at, block in enumerate(self._columns)}
        for column, part in (key for pair in keys for key in pair if key not in places):
            name = name_of_part(self._sample.table.schema.name(column), part)
            raise ValueError(f"pairs holds {name!r}, but that column has no such calendar term")
        pairs = [(places[first], places[second]) for first, second in keys]
        axes = [*map(self._axes, pairs)]
        size = sum(first.size * second.size for first, second in axes)
        check_count(size, MAX_COEFFICIENTS, "coefficients in pairs", "list fewer pairs")
        for pair, block in zip(pairs, self._sample.blocks(axes) if axes else ()):
            self._add(self._or_finer(pair, self._try(pair, block)))
        if pairs:
            self._settle(SETTLED)

    def _round(self, most: int) -> None:
        """It ends once several pairs in a row have failed."""
        ranked = itertools.islice(self._ranked(), max(_TRIED_A_ROUND, -(-most // MOST_ROUNDS)))
        while some := list(itertools.islice(ranked, _TRIED_AT_ONCE)):
            n_before = self._n_pairs
            for pair, block in zip(some, self._sample.blocks([*map(self._axes, some)])):
                if self._n_pairs == most:
                    return
                self._tried.add(pair)
                if self._n_cells + block.size > MAX_COEFFICIENTS:
                    continue
                terms = self._try(pair, block)
                if self._chance(terms) < _LENIENCE * self._bar(self._n_pairs + _TRIED_AT_ONCE):
                    self._add(self._or_finer(pair, terms))
            if self._n_pairs == n_before:
                return

    def add_found(self, most: int | None, on_round: Callable[[], None]) -> None:
        most = _USUAL_PAIRS if most is None else most
        for _ in range(MOST_ROUNDS):
            if (n_before := self._n_pairs) < most:
                self._round(most)
            if self._n_pairs == n_before:
                return
            self._settle(_AFTER_A_ROUND)
            self._keep_discoveries()
            on_round()
            if self._n_pairs <= n_before:
                return
