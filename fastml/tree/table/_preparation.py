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

from fastml.data._cells import as_list
from fastml.data._class_weights import balancing_factors, is_balanced, weigh, with_factors
from fastml.data._level_review import warn_about_levels
from fastml.data._parts import Held, InMemory, Part, Parts, need_second_pass
from fastml.data._schema import LevelWeights, Schema
from fastml.data._targets import Labels, refuse_weightless
from fastml.data._thresholds import choose_cuts
from fastml.runtime._jit import frozen
from fastml.tree.table._binning import Binner
from fastml.tree.table._block import NO_CODES, NO_VALUES, Block, Targets
from fastml.tree.table._layout import Layout
from fastml.tree.table._storage import Bits, Dense, Sparse
from fastml.tree.table._survey import Census, Survey, is_all_bits
from fastml.tree.table._weights import WeightRange


class Options(NamedTuple):
    """The estimator's arguments that decide what the bins are.

    A forest `keeps_weightless` rows, so that each row has its out-of-bag prediction.
    """

    class_weight: Any
    max_thresholds: int
    cap: int
    declared: Any
    attributes: Any
    follows_orders: bool
    keeps_weightless: bool = False

    def allowed(self, schema: Schema) -> list[int] | None:
        return None if self.attributes is None else schema.find("attributes", self.attributes)

    def warn_about_levels(self, schema: Schema, levels: LevelWeights) -> None:
        if (allowed := self.allowed(schema)) is not None:
            levels = {column: levels[column] for column in allowed if column in levels}
        warn_about_levels(schema, levels, self.cap, self.declared)

    def layout(self, survey: Survey) -> Layout:
        schema = survey.schema.with_levels(survey.levels, self.cap)
        levels, ordered = dict(schema.levels), []
        for column, order in survey.orders.items() if self.follows_orders else ():
            places = {level: place for place, level in enumerate(order)} | {None: len(order)}
            if places.keys() >= set(levels[column]):
                levels[column] = tuple(sorted(levels[column], key=places.__getitem__))
                ordered.append(column)
        cuts = choose_cuts(survey.number_tally(), self.max_thresholds)
        gappy, allowed = survey.gappy[schema.number_columns], self.allowed(schema)
        layout = Layout.build(replace(schema, levels=levels), cuts, gappy, allowed)
        return replace(layout, ordered=tuple(sorted(ordered)))


class Plan(NamedTuple):
    """How to bin the `parts`, which still lack the `factors` of `class_weight`."""

    parts: Parts
    factors: Mapping[Any, float] | None
    census: Census
    levels: LevelWeights
    binner: Binner
    storage: type
    weights: WeightRange
    keeps_weightless: bool

    def without_rows(self) -> "Plan":
        return self._replace(parts=Held([]), levels={})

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

    def merge(self, other: "_Look") -> "_Look":
        flags = self.all_bits and other.all_bits, self.any_weightless or other.any_weightless
        return _Look(self.value.merge(other.value), *flags)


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
    look = _Look(measure(weighed), all_bits, len(weighed.table) < len(part.table))
    if in_memory or not all_bits:
        return look, part if in_memory else None
    return look, part._replace(y=copy.copy(part.y), weights=copy.copy(part.weights))


class _Bare(NamedTuple):
    """All that 0/1 columns in memory need of a survey."""

    schema: Schema
    census: Census
    levels: LevelWeights


def _survey_in_memory(options: Options, part: Part) -> Survey | _Bare:
    if is_all_bits(part.table) and options.attributes is None:
        return _Bare(part.table.schema, Census.of(part, count_classes=False), {})
    return Survey.of(part, options.max_thresholds, count_classes=False)


def make_plan(parts: Parts, options: Options) -> Plan:
    in_memory = isinstance(parts, InMemory)

    def look(measure: Callable[[Part], Any], class_weight: Any) -> _Look:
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
    measure: Any = functools.partial(Survey.of, max_thresholds=options.max_thresholds)
    survey, all_bits, any_weightless = look(
        functools.partial(_survey_in_memory, options) if in_memory else measure, factors
    )
    refuse_weightless((census := survey.census).n_rows)
    layout = Layout.of_bits(survey.schema) if isinstance(survey, _Bare) else options.layout(survey)
    storage = Bits if all_bits else Sparse if getattr(survey, "any_sparse", False) else Dense
    weights = census.weights
    if options.keeps_weightless and any_weightless:
        weights = weights._replace(lowest=0.0)
    keeps = options.keeps_weightless
    return Plan(parts, factors, census, survey.levels, Binner(layout), storage, weights, keeps)
