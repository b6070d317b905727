"""From parts to an additive model.

survey  →  sample  →  a term at a time: columns, then pairs  →  all terms, on all rows
"""

import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastml.additive._backfitting import Backfit
from fastml.additive._columns import SampleFit, fit_columns
from fastml.additive._first_axes import AxisRequest, first_axes
from fastml.additive._fitted import Additive, Presenter, Shown
from fastml.additive._imposing import without_rounding
from fastml.additive._joint import JointSolve, Pass, Posterior, surviving
from fastml.additive._joint_design import (
    JointDesign,
    Located,
    Sums,
    chunks_of,
    locate,
    merge_sums,
)
from fastml.additive._knots import MANY_COLUMNS
from fastml.additive._sample import Observe, draw_sample, sampled_share
from fastml.additive._search import MOST_ROUNDS, PairSearch
from fastml.additive._shapes import Shape
from fastml.additive.terms._curves import Curve
from fastml.additive.terms._layout import TermLayout
from fastml.data._inputs import ColumnChoice, Label
from fastml.data._links import IDENTITY
from fastml.data._parts import Part, Parts
from fastml.data._schema import LevelWeights
from fastml.linear.design._survey import ColumnSurvey
from fastml.linear.families._family import Family
from fastml.linear.families._observations import Observations
from fastml.linear.fitted._axes import Key
from fastml.runtime._blas import serial_blas
from fastml.runtime._limits import warn
from fastml.runtime._progress import Progress
from fastml.runtime._threads import parallel_map, parallel_reduce

_MOSTLY = 0.9


class Request(NamedTuple):
    """What the user asks of the terms."""

    axes: AxisRequest
    max_levels: int
    declared: ColumnChoice  # The `categorical_features`.
    pairs: int | Sequence[tuple[Key, Key]] | None  # Those to take, or the most to find, if limited.
    counts: bool  # Whether the given weights count rows.
    verbose: bool | None


class Target(NamedTuple):
    """What is fitted. Each of the `labels` is a class against the rest, or None for an amount."""

    family: Family
    observe: Observe
    labels: Sequence[int | None]
    means: Sequence[float]  # Of each output.
    total: float  # The weight of all rows.
    classes: Sequence[Label] = ()


@dataclass(frozen=True)
class _Scaled:
    """Observes rows in units in which weights are near 1, and so is the spread or the mean of y."""

    observe: Observe
    weight_unit: float
    centre: float = 0.0
    unit: float = 1.0

    def rescale(self, rows: Observations) -> Observations:
        if rows.weights is not None or self.weight_unit != 1:
            weights = np.ones(len(rows.y)) if rows.weights is None else rows.weights
            rows = rows._replace(weights=weights / self.weight_unit)
        return (
            rows
            if (self.centre, self.unit) == (0, 1)
            else rows._replace(y=(rows.y - self.centre) / self.unit)
        )

    def __call__(self, part: Part) -> Observations:
        return self.rescale(self.observe(part))


def _scaled(target: Target, survey: ColumnSurvey) -> _Scaled:
    scaled = _Scaled(target.observe, target.total / survey.n_rows)
    if target.labels[0] is not None:
        return scaled
    if target.family.link != IDENTITY:
        return replace(scaled, unit=target.means[0])
    (low,) = survey.targets.lowest
    (high,) = survey.targets.highest
    # A constant target becomes exactly 0.
    return replace(
        scaled, centre=low if low == high else target.means[0], unit=high / 2 - low / 2 or 1.0
    )


def _with_listed(levels: LevelWeights, shapes: Mapping[int, Shape]) -> LevelWeights:
    """A level that a shape names is always kept, also if no row has it."""
    return {
        column: seen | dict.fromkeys(shapes.get(column, Shape()).listed_levels, np.inf)
        for column, seen in levels.items()
    }


def _in_units(shape: Shape, unit: float) -> Shape:
    values = shape.values and {point: value / unit for point, value in shape.values.items()}
    return replace(shape, values=values)


def _sum_part(
    design: JointDesign, counts: bool, observe: Observe, arguments: Any, part: Part
) -> Sums | None:
    """None if the part has no rows."""
    rows = observe(part)
    schema = design.layout.schema
    rows = rows._replace(table=rows.table.conformed(schema).recoded(schema))
    chunks = chunks_of(design.layout, len(rows.y))

    def sum_chunk(some: slice) -> Sums:
        return design.sum(locate(design.layout, counts, rows.take(some)), *arguments)

    return parallel_reduce(sum_chunk, chunks, Sums.merge) if chunks else None


class _AdditiveFit:
    def __init__(
        self, parts: Parts, survey: ColumnSurvey, target: Target, request: Request
    ) -> None:
        self._parts = parts
        self._survey = survey
        self._target = target
        self._request = request
        self._scaled = _scaled(target, survey)
        self._share = sampled_share(survey.n_rows, len(survey.schema.kinds))
        shapes = request.axes.shapes
        self._levels = _with_listed(survey.levels, shapes)
        capped = survey.schema.with_levels(self._levels, request.max_levels)
        rows = draw_sample(parts, self._share, capped, self._scaled, survey)
        copies = rows.given if request.counts else None
        schema = survey.counts.marking_ids(survey.schema, request.declared)
        levels = survey.counts.kept(schema).weights
        schema = schema.with_levels(_with_listed(levels, shapes), request.max_levels)
        self._rows = rows = rows._replace(table=replace(rows.table, schema=schema).recoded(schema))
        outputs = []
        for label, mean in zip(target.labels, target.means):
            start = target.family.link.to_scores((mean - self._scaled.centre) / self._scaled.unit)
            y = rows.y if label is None else rows.y == label
            outputs.append(Backfit(target.family, y, rows.weights, copies, float(start)))
        unit = self._scaled.unit if target.family.link == IDENTITY else 1.0
        weights = np.ones(len(rows.y)) if rows.weights is None else rows.weights
        scaled = {column: _in_units(shape, unit) for column, shape in shapes.items()}
        self._sample = SampleFit(rows.table, weights, copies, outputs, scaled)

    def choose_terms(self, progress: Progress) -> None:
        sample = self._sample
        request = self._request
        numbers = self._survey.numbers
        fit_columns(
            sample, first_axes(sample.table, sample.copies, numbers, self._levels, request.axes)
        )
        progress.advance()
        search = PairSearch(sample)
        if isinstance(request.pairs, Sequence):
            search.add_given(request.pairs)
        else:
            search.add_found(request.pairs, progress.advance)

    def warn_about_directions(self) -> None:
        """One that erases a clear effect is probably meant the other way round."""
        classes = self._target.classes
        what = f"the odds of class {classes[-1]!r}" if classes else "y"
        remedy = ", or name the class with 'toward'" if classes else ""
        for term in self._sample.outputs[0].terms:
            if term.erased > _MOSTLY:
                name = self._rows.table.schema.name(term.block.axes[0].column)
                asked, seen = ("rise", "fall")[:: term.block.shape.direction]
                warn(
                    f"shapes lets {what} only {asked} with {name!r}, but the rows show a clear "
                    f"{seen}, so that column's effect is erased; check the direction{remedy}"
                )

    def _layout(self, used: set[int]) -> TermLayout:
        """A curve that no output and no pair uses keeps only its ends."""
        terms = [term.block.axes for term in self._sample.outputs[0].terms]
        layout = TermLayout.of(self._rows.table.schema, terms)
        used = used | {layout.place_of(axis) for pair in layout.pairs for axis in pair}
        columns = [
            axis
            if at in used or not isinstance(axis, Curve)
            else axis.coarser(np.ones(axis.size), 2)
            for at, axis in enumerate(layout.columns)
        ]
        return replace(layout, columns=columns)

    def _pass_over_all(self, design: JointDesign, *arguments: Any) -> Sums:
        of_part = functools.partial(
            _sum_part, design, self._request.counts, self._scaled, arguments
        )
        sums = self._parts.reduce(of_part, merge_sums)
        assert sums is not None
        return sums

    def _pass_over_sample(self, layout: TermLayout) -> Pass:
        """Where the sample is all the rows."""
        rows = self._rows
        located = Located(layout.slots(rows.table), rows.y, rows.weights, self._sample.copies)
        return lambda design, *arguments: design.sum(located, *arguments)

    def solve(self, progress: Progress) -> Additive:
        outputs = self._sample.outputs
        target = self._target
        share = self._share
        is_narrow = len(self._survey.schema.kinds) <= MANY_COLUMNS
        kept = [surviving(output, share, is_narrow) for output in outputs]
        layout = self._layout({at for own in kept for at in own})
        measure: Any = self._pass_over_all if share > 1 else self._pass_over_sample(layout)
        total = target.total / self._scaled.weight_unit

        def solve(at: int) -> tuple[Posterior, Any]:
            joint = JointSolve(outputs[at], layout, target.labels[at], kept[at])
            return joint.run(measure, total, share, spread=not at)

        def show(posterior: Posterior) -> tuple[Shown, bool]:
            progress.advance()
            return presenter.show(posterior), posterior.has_converged

        first, spreads = solve(0)
        shapes = self._request.axes.shapes
        presenter = Presenter(layout, spreads, shapes)
        results = [show(first)]
        results += parallel_map(lambda at: show(solve(at)[0]), range(1, len(outputs)), share == 1)
        if not all(has_converged for _, has_converged in results):
            raise ValueError(
                "the additive fit did not converge; look for extreme targets or weights, or lower "
                "pairs"
            )
        coefficients, errors, deviations = map(np.array, zip(*(shown for shown, _ in results)))
        imposed = {column: shape.imposed for column, shape in shapes.items() if shape.imposed}
        layout = presenter.shown_layout
        model = Additive(layout, coefficients, errors, presenter.shares, deviations, imposed)
        self._in_users_units(model)
        for line, at in itertools.product(coefficients, shapes):
            span = layout.spans[at]
            line[span] = without_rounding(layout.columns[at], shapes[at], layout.schema, line[span])
        return model

    def _in_users_units(self, model: Additive) -> None:
        centre = self._scaled.centre
        unit = self._scaled.unit
        if self._target.family.link == IDENTITY:
            for values in model.coefficients, model.errors, model.deviations:
                values *= unit
            model.coefficients[:, 0] += centre
        else:
            model.coefficients[:, 0] += np.log(unit)


def fit_additive(parts: Parts, survey: ColumnSurvey, target: Target, request: Request) -> Additive:
    n_steps = 1 + MOST_ROUNDS + len(target.labels)
    with serial_blas(), Progress(n_steps, "step", request.verbose) as progress:
        fit = _AdditiveFit(parts, survey, target, request)
        fit.choose_terms(progress)
        if not request.axes.quiet:
            fit.warn_about_directions()
        return fit.solve(progress)
