"""The first stage of the search: a term for each column, as fine as its evidence calls for."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastml.additive._backfitting import Backfit
from fastml.additive._evidence import design_effect
from fastml.additive._first_axes import FirstAxes
from fastml.additive._knots import MOST_KNOTS
from fastml.additive._shapes import Shape
from fastml.additive._term_fit import TermFit, TermRows
from fastml.additive._together import JointLines, TrendAndSeasons
from fastml.additive.terms._curves import Curve
from fastml.additive.terms._cycles import DayOfYear
from fastml.additive.terms._layout import TermLayout
from fastml.additive.terms._slots import Slots
from fastml.data._table import Table
from fastml.linear.fitted._axes import Axis
from fastml.linear.solvers._newton import Stopping
from fastml.runtime._jit import Floats
from fastml.runtime._threads import parallel_map

# Sweeps end once they move the scores by so small a share of the noise's variance.
SETTLED = Stopping(4, 3e-3)
_MOST_SETTLINGS = 12
_UPDATES_TOGETHER = 10
_FAR_OFF = 0.05
MANY_ROWS = 10_000
_CLEAR_LINES = 2  # Weak lines that together stand out from noise count as so many clear columns.
_CLEAR_SUPPORT = 6  # Chance gives a column this much about once in fifty.
_REFINEMENT, _ROWS_A_KNOT = 3, 5
_GROUPS_A_CELL = 8
_NOTABLE_CHANGE = 1.25  # Of a design effect.


@dataclass(frozen=True)
class SampleFit:
    """The rows, and a fit to them for each output. Fixed values are in the units of that fit."""

    table: Table
    weights: Floats
    copies: Floats | None
    outputs: Sequence[Backfit]
    shapes: Mapping[int, Shape]

    def shape_of(self, axes: tuple[Axis, ...]) -> Shape:
        """A column's shape is that of its own term, and of none of its parts or pairs."""
        is_own = len(axes) == 1 and axes[0].part is None
        return self.shapes.get(axes[0].column, Shape()) if is_own else Shape()

    def for_each_output(self, task: Callable[[Backfit], Any]) -> list[Any]:
        return parallel_map(task, self.outputs)

    def blocks(self, terms: Sequence[tuple[Axis, ...]]) -> list[TermRows]:
        """Of some columns, or of some pairs."""
        layout = TermLayout.of(self.table.schema, terms)
        slots = layout.slots(self.table)
        blocks = []
        for axes, span, own in zip(terms, layout.spans, layout.slot_spans):
            places, values = slots.some(own)
            places -= span.start
            block = TermRows.of(axes, Slots(places, values), self.copies)
            blocks.append(block.shaped(self.shape_of(axes), self.table.schema, self.weights))
        return blocks


def selection_bars(output: Backfit, n_columns: int) -> dict[TermFit, float]:
    """The support that a column needs: twice the log of the odds that it is noise.

    Among many columns of noise some would always pass for signal. So the odds come from how many
    are clearly not noise.
    """
    terms = [term for term in output.terms[:n_columns] if len(term.weights)]
    clear = _CLEAR_SUPPORT + 2 * math.log(max(1, len(terms) / 20))
    n_clear = sum(term.support > clear for term in terms)
    if sum(term.freedom for term in terms if not term.is_kept) > 1:
        n_clear += _CLEAR_LINES
    odds = (len(terms) - n_clear) / (n_clear + 1)
    return dict.fromkeys(terms, 2 * math.log(odds)) if odds > 1 else {}


def solve_overlaps(output: Backfit) -> None:
    """Solve for all lines at once, and then for each date's trend with its yearly cycle."""
    lines = JointLines(output.terms, output.line_variance)
    output.sweep([lines], SETTLED, _UPDATES_TOGETHER)
    lines.hand_back()
    columns = {term.block.axes[0].key: term for term in output.terms if len(term.block.axes) == 1}
    for (column, part), seasons in columns.items():
        trend = columns[column, None]
        if part == DayOfYear.part and len(trend.weights) and len(seasons.weights):
            trend.measure(output.slope.hessian)
            seasons.measure(output.slope.hessian)
            both = TrendAndSeasons([trend, seasons])
            output.sweep([both], Stopping(2, SETTLED.tolerance), _UPDATES_TOGETHER)
            both.hand_back()


def settle(output: Backfit, n_columns: int, stopping: Stopping = SETTLED) -> None:
    """Sweeps go on while the fit is still far off, as when one term dwarfs the noise."""
    for _ in range(_MOST_SETTLINGS):
        solve_overlaps(output)
        before = output.noise(output.slope)
        precision = min(1, MANY_ROWS / output.n_rows)  # More rows show smaller errors.
        own = stopping._replace(tolerance=precision * stopping.tolerance)
        size = output.sweep(output.terms, own, 1, selection_bars(output, n_columns))
        if size < precision * _FAR_OFF and output.noise(output.slope) > before / 2:
            return


def _group_effect(first: FirstAxes, output: Backfit, term: TermFit) -> float:
    """Rows are grouped by their place along a curve, more finely than its knots can follow."""
    axis = term.block.axes[0]
    if not isinstance(axis, Curve) or len(axis.knots) >= first.choices[axis.key].n_values:
        return 1.0
    (places,), (values,) = term.block.slots
    groups = places * _GROUPS_A_CELL + (values[:, 1] * _GROUPS_A_CELL).astype(np.int32)
    _, gradient, curvature = output.slope
    if term.forbidden.any():  # What a direction forbids is no error of the rows.
        forbidden = np.full(len(gradient), -term.means @ term.forbidden)
        term.block.add_values(term.forbidden, forbidden)
        gradient = gradient + curvature * forbidden
    return design_effect(groups, gradient, output.squares, term.freedom)


def _measure_design_effects(first: FirstAxes, output: Backfit) -> bool:
    """Returns whether any has changed notably."""
    has_changed = False
    for term in filter(lambda term: term.weights.any(), output.terms):
        term.group_effect = _group_effect(first, output, term)
        before = term.design_effect
        term.design_effect = output.design_effect_of(term)
        has_changed |= not 1 / _NOTABLE_CHANGE < term.design_effect / before < _NOTABLE_CHANGE
    return has_changed


def _finer_curve(sample: SampleFit, first: FirstAxes, at: int) -> Curve | None:
    terms = [output.terms[at] for output in sample.outputs]
    (axis,) = terms[0].block.axes
    choice = first.refinable.get(axis.key)
    if not isinstance(axis, Curve) or not choice or not 1 < len(axis.knots) < choice.n_values:
        return None
    is_busy = max(term.fine_support() for term in terms) > _CLEAR_SUPPORT
    most = min(MOST_KNOTS, int(sample.outputs[0].n_rows / _ROWS_A_KNOT))
    n_knots = min(most, _REFINEMENT * len(axis.knots))
    if choice.is_counted or choice.is_continuous:
        # What neighbouring rows share is then the column's effect, and no error of a group.
        is_busy |= max(term.group_effect for term in terms) > _NOTABLE_CHANGE
    if not is_busy or n_knots <= len(axis.knots):
        return None
    finer = choice.curve(n_knots)
    is_complete = len(finer.knots) == choice.n_values
    return finer if is_complete or len(finer.knots) > 1.5 * len(axis.knots) else None


def _refine(sample: SampleFit, first: FirstAxes) -> bool:
    """Give more knots to the curves that use those they have. Returns whether there were any."""
    found = ((at, _finer_curve(sample, first, at)) for at in range(len(sample.outputs[0].terms)))
    if not (curves := {at: curve for at, curve in found if curve is not None}):
        return False
    blocks = dict(zip(curves, sample.blocks([(curve,) for curve in curves.values()])))

    def refit(output: Backfit) -> None:
        for at, block in blocks.items():
            coarse = output.terms[at]
            fine = output.refine(at, block)
            if block.size < first.choices[block.axes[0].key].n_values:
                fine.design_effect = coarse.design_effect
            output.sweep([fine], Stopping(2, SETTLED.tolerance), 2)

    sample.for_each_output(refit)
    return True


def fit_columns(sample: SampleFit, first: FirstAxes) -> None:
    blocks = sample.blocks([(axis,) for axis in first.axes])
    n_columns = len(first.axes)

    def start(output: Backfit) -> None:
        output.start_with(blocks)
        solve_overlaps(output)
        bars = selection_bars(output, n_columns)
        output.sweep(output.terms, Stopping(2, 0), 2, bars)
        settle(output, n_columns)

    def weigh(output: Backfit) -> None:
        for _ in range(3):  # Less wiggle leaves more of the shared error to be seen.
            if not _measure_design_effects(first, output):
                return
            settle(output, n_columns)

    sample.for_each_output(start)
    sample.for_each_output(weigh)
    while _refine(sample, first):
        sample.for_each_output(lambda output: settle(output, n_columns))
        sample.for_each_output(weigh)
