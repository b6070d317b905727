"""From parts to packed rows, by the same steps in memory, on batches and on a cluster.

    balance the classes, if asked  →  survey the weighed rows  →  pack them

Each step is a pass. Rows that are all 0/1 are kept as bits by the first, so they are read once.
"""

import copy
import functools
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from fastml.data._bits import check_bits
from fastml.data._class_weights import balancing_factors, is_balanced, weigh
from fastml.data._layout import Layout
from fastml.data._level_review import warn_about_levels
from fastml.data._parts import InMemory, Part, Parts, need_second_pass
from fastml.data._schema import LevelWeights, Schema
from fastml.data._targets import refuse_weightless
from fastml.data._thresholds import Cuts, choose_cuts, cut_block
from fastml.runtime._jit import Array
from fastml.tree.growth.bits._grouping import Block
from fastml.tree.table._survey import Census, Survey, is_all_bits


class Options(NamedTuple):
    """The estimator's arguments that decide what the bits are."""

    class_weight: Any
    max_thresholds: int
    cap: int
    declared: Any
    attributes: Any

    def allowed(self, schema: Schema) -> list[int] | None:
        return None if self.attributes is None else schema.find("attributes", self.attributes)

    def warn_about_levels(self, schema: Schema, levels: LevelWeights) -> None:
        if (allowed := self.allowed(schema)) is not None:
            levels = {column: levels[column] for column in allowed if column in levels}
        warn_about_levels(schema, levels, self.cap, self.declared)

    def layout(self, schema: Schema, levels: LevelWeights, cuts: Cuts, gappy: Array) -> Layout:
        return Layout.build(schema.with_levels(levels, self.cap), cuts, gappy, self.allowed(schema))


class Plan(NamedTuple):
    """How to pack the `parts`, which still lack the factors of `class_weight`."""

    parts: Parts
    class_weight: Any
    census: Census
    levels: LevelWeights
    layout: Layout

    def pack(self) -> Parts:
        """A Block for each part, or None where it has no rows."""
        pack = functools.partial(_pack, self.layout, self.census, self.class_weight)
        total, blocks = self.parts.reduce_and_keep(pack, operator.add)
        if not math.isclose(total, self.census.weights.total, rel_tol=1e-9):  # Counts could wrap.
            raise ValueError("the passes over the data differ in the weights of the classes")
        return blocks


def _pack(layout: Layout, census: Census, class_weight: Any, part: Part) -> tuple[float, Any]:
    table, labels, weights, _ = weigh(part, class_weight)
    codes = labels.among(census.classes).codes
    if not len(table):
        return 0, None
    words = layout.encode(table.conformed(layout.schema))
    block = Block(words, codes, census.weights.in_units(weights, len(codes)))
    return len(table) if weights is None else weights.sum(), block


def _look(
    measure: Callable[[Part], Any], class_weight: Any, restartable: bool, part: Part
) -> tuple[Any, Part | None]:
    part = weigh(part, class_weight)
    part = part._replace(table=part.table.packed()) if len(part.table) else part
    if is_all_bits(part.table) or not len(part.table):  # A stream may use its buffers again.
        return measure(part), part._replace(weights=copy.copy(part.weights))
    need_second_pass(restartable, "a tree over columns that are not all 0/1")
    return measure(part), None


def _balance(census: Census) -> Mapping[Any, float]:
    return dict(zip(census.classes.tolist(), balancing_factors(census.class_totals).tolist()))


def _plan_in_memory(part: Part, options: Options) -> Plan:
    """With all rows at hand, thresholds need no sketch."""
    class_weight = options.class_weight
    if is_balanced(class_weight):
        class_weight = _balance(Census.of(weigh(part, None)))
    part = weigh(part, class_weight)
    refuse_weightless(len(part.table))
    part = part._replace(table=(table := part.table.packed()))
    census, levels = Census.of(part, count_classes=False), table.level_weights(part.weights)
    if census.all_bits and options.attributes is None:
        return Plan(InMemory(part), None, census, levels, Layout.of_bits(table.schema))
    gappy, weights = table.find_gaps(), None if census.weights.equal else part.weights
    cuts = cut_block(table.numbers, weights, options.max_thresholds)
    layout = options.layout(table.schema, levels, cuts, gappy)
    check_bits(len(table), len(layout.thresholds), copies=2)  # Growth has a copy of its own.
    return Plan(InMemory(part), None, census, levels, layout)


def make_plan(parts: Parts, options: Options) -> Plan:
    if isinstance(parts, InMemory):
        return _plan_in_memory(parts.part, options)
    class_weight = options.class_weight
    if is_balanced(class_weight):
        count = functools.partial(_look, Census.of, None, parts.restartable)
        census, kept = parts.reduce_and_keep(count, Census.merge)
        refuse_weightless(census.n_rows)
        class_weight, parts = _balance(census), kept if census.all_bits else parts
    measure = functools.partial(Survey.of, max_thresholds=options.max_thresholds)
    look = functools.partial(_look, measure, class_weight, parts.restartable)
    survey, kept = parts.reduce_and_keep(look, Survey.merge)
    refuse_weightless(survey.census.n_rows)
    if survey.census.all_bits:
        parts, class_weight = kept, None
    cuts = choose_cuts(survey.number_tally(), options.max_thresholds)
    gappy = survey.gappy[survey.schema.number_columns]
    layout = options.layout(survey.schema, survey.levels, cuts, gappy)
    return Plan(parts, class_weight, survey.census, survey.levels, layout)
