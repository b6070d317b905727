"""From parts to binned rows, by the same steps in memory, on batches and on a cluster.

    balance the classes, if asked  →  survey the weighed rows  →  bin them

Each step is a pass. Rows that are all 0/1 are kept as bits by the first, so they are read once.
"""

import copy
import functools
import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastml.data._cells import as_list
from fastml.data._inputs import ClassWeight, ColumnChoice
from fastml.data._level_review import NO_LEVELS, LevelCounts
from fastml.data._parts import Held, InMemory, Part, Parts, need_second_pass
from fastml.data._schema import Schema
from fastml.data._targets import Labels, refuse_weightless
from fastml.data._thresholds import choose_cuts
from fastml.data._weighting import (
    Weighting,
    balancing_factors,
    declared_copies,
    is_balanced,
    weigh,
    with_factors,
)
from fastml.runtime._jit import frozen
from fastml.tree.table._binning import Binner
from fastml.tree.table._block import NO_CODES, NO_VALUES, Block, Targets, WeightRange
from fastml.tree.table._layout import Layout
from fastml.tree.table._storage import Bits, Dense, Sparse
from fastml.tree.table._survey import Census, Survey, is_all_bits


class Options(NamedTuple):
    """The estimator's arguments that decide what the bins are.

    A forest `keeps_weightless` rows, so that each row has its out-of-bag prediction.
    """

    class_weight: Any
    max_thresholds: int
    cap: int
    declared: ColumnChoice
    attributes: ColumnChoice
    follows_orders: bool
    weighting: str
    keeps_weightless: bool = False

    def allowed(self, schema: Schema) -> list[int] | None:
        return None if self.attributes is None else schema.find("attributes", self.attributes)

    def review(self, schema: Schema, levels: LevelCounts) -> None:
        if (allowed := self.allowed(schema)) is not None:
            weights = {at: levels.weights[at] for at in allowed if at in levels.weights}
            levels = levels._replace(weights=weights)
        levels.review(schema, self.cap, self.declared)

    def survey(self, part: Part, count_classes: bool = True) -> Survey:
        copies = declared_copies(self.weighting, part.weights)
        return Survey.of(part, self.max_thresholds, copies, count_classes)

    def layout(self, survey: Survey) -> Layout:
        schema = survey.levels.choose(survey.schema, self.cap, self.declared)
        levels = dict(schema.levels)
        ordered = []
        for column, order in survey.orders.items() if self.follows_orders else ():
            places = {level: place for place, level in enumerate(order)} | {None: len(order)}
            if places.keys() >= set(levels[column]):
                levels[column] = tuple(sorted(levels[column], key=places.__getitem__))
                ordered.append(column)
        cuts = choose_cuts(survey.number_tally(), self.max_thresholds)
        incomplete = survey.incomplete[schema.number_columns]
        allowed = self.allowed(schema)
        layout = Layout.build(replace(schema, levels=levels), cuts, incomplete, allowed)
        return replace(layout, ordered=tuple(sorted(ordered)))


class Plan(NamedTuple):
    """How to bin the `parts`, which still lack the `factors` of `class_weight`."""

    parts: Parts
    factors: Mapping[Any, float] | None
    census: Census
    levels: LevelCounts
    binner: Binner
    storage: type
    weights: WeightRange
    keeps_weightless: bool
    row_weight: float = 1.0  # The weight that counts as one row.

    @property
    def rows_a_count(self) -> float:
        """What one of the integers that growth adds up is worth, to the fitted tree."""
        return self.weights.unit / self.row_weight

    def without_rows(self) -> "Plan":
        return self._replace(parts=Held([]), levels=NO_LEVELS)

    def bin(self) -> Parts:
        """A Block for each part, or None where it has no rows."""
        bin_part = functools.partial(_bin_part, self.without_rows())
        total, blocks = self.parts.reduce_and_keep(bin_part, operator.add)
        if not math.isclose(total, self.census.weights.total, rel_tol=1e-9):  # Counts could wrap.
            raise ValueError("the passes over the data differ in the weights of the classes")
        return blocks


def _bin_part(plan: Plan, part: Part) -> tuple[float, Block | None]:
    part = with_factors(part, plan.factors)
    table, y, weights, _ = part if plan.keeps_weightless else part.without_weightless()
    units = frozen(plan.weights.in_units(weights, len(table)))
    if isinstance(y, Labels):
        targets = Targets(frozen(y.among(plan.census.classes).codes), NO_VALUES, units)
    else:  # A stream may use its buffers again, and a forest outlives the user's array.
        targets = Targets(NO_CODES, frozen(y.copy()), units)
    if not len(table):
        return 0, None
    bins = plan.binner.bin(table.conformed(plan.binner.layout.schema), plan.storage)
    return len(table) if weights is None else weights.sum(), Block(bins, targets)


class _Look(NamedTuple):
    """What a pass found of some parts."""

    value: Any
    all_bits: bool
    any_weightless: bool
    given: WeightRange  # The user's own weights,
    n_given: int  # and the rows that have any.

    def merge(self, other: "_Look") -> "_Look":
        flags = self.all_bits and other.all_bits, self.any_weightless or other.any_weightless
        given = self.given.merge(other.given), self.n_given + other.n_given
        return _Look(self.value.merge(other.value), *flags, *given)


def _look(
    measure: Callable[[Part], Any], options: Options, parts: tuple[bool, bool], part: Part
) -> tuple[_Look, Part | None]:
    """`parts` says whether they can be read again, and whether they are in memory."""
    restartable, in_memory = parts
    if not options.keeps_weightless:
        part = part.without_weightless()
    if len(part.table):
        part = part._replace(table=part.table.packed(always=not restartable))
    weighed = weigh(part, options.class_weight)
    all_bits = is_all_bits(part.table) or not len(part.table)
    if not all_bits:
        need_second_pass(restartable, "a tree over columns that are not all 0/1")
    n_given = len(part.table) if part.weights is None else int(np.count_nonzero(part.weights))
    given = WeightRange.of(part.weights, n_given)
    look = _Look(measure(weighed), all_bits, len(weighed.table) < len(part.table), given, n_given)
    if in_memory or not all_bits:
        return look, part if in_memory else None
    return look, part._replace(y=copy.copy(part.y), weights=copy.copy(part.weights))


class _Bare(NamedTuple):
    """All that 0/1 columns in memory need of a survey."""

    schema: Schema
    census: Census
    levels: LevelCounts


def _survey_in_memory(options: Options, part: Part) -> Survey | _Bare:
    if is_all_bits(part.table) and options.attributes is None:
        return _Bare(part.table.schema, Census.of(part, count_classes=False), NO_LEVELS)
    return options.survey(part, count_classes=False)


def make_plan(parts: Parts, options: Options) -> Plan:
    in_memory = isinstance(parts, InMemory)

    def look(measure: Callable[[Part], Any], class_weight: ClassWeight) -> _Look:
        nonlocal parts
        given = options._replace(class_weight=class_weight), (parts.restartable, in_memory)
        found, kept = parts.reduce_and_keep(functools.partial(_look, measure, *given), _Look.merge)
        parts = kept if found.all_bits or in_memory else parts
        return found

    if is_balanced(factors := options.class_weight):
        census = look(Census.of, None).value
        refuse_weightless(census.n_rows)
        balancing = balancing_factors(census.class_totals)
        factors = dict(zip(as_list(census.classes), balancing.tolist()))
    survey, all_bits, any_weightless, given, n_given = look(
        functools.partial(_survey_in_memory, options) if in_memory else options.survey, factors
    )
    refuse_weightless((census := survey.census).n_rows)
    layout = Layout.of_bits(survey.schema) if isinstance(survey, _Bare) else options.layout(survey)
    storage = Bits if all_bits else Sparse if getattr(survey, "any_sparse", False) else Dense
    weights = census.weights
    if options.keeps_weightless and any_weightless:
        weights = weights._replace(lowest=0.0)
    keeps = options.keeps_weightless
    unit = Weighting.of(options.weighting, given.whole, given.total, n_given).unit
    return Plan(
        parts, factors, census, survey.levels, Binner(layout), storage, weights, keeps, unit
    )
