"""A tree estimator's arguments, checked, and what they make of some training rows."""

import math
from collections.abc import Mapping
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastml.data._arguments import check_choice, check_integer, check_number, check_numbers
from fastml.data._level_review import LevelCounts
from fastml.data._parts import Parts
from fastml.data._schema import Schema
from fastml.data._targets import warn_about_classes
from fastml.data._weighting import WEIGHTINGS, check_class_weight
from fastml.runtime._jit import Array, Floats
from fastml.tree.growth._rules import Rules
from fastml.tree.growth._statistic import Statistic
from fastml.tree.table._block import WeightRange
from fastml.tree.table._preparation import Options, Plan, make_plan
from fastml.tree.table._survey import Census

CATEGORY_SPLITS = ("one", "subset")
GAP_SIDES = ("no", "best")
MOST_THRESHOLDS = 65_534
_FEW_ROWS = 5


def check_betas(name: str, betas: ArrayLike | None) -> Floats:
    values = check_numbers(name, betas, high=1)
    if not values.all():
        raise ValueError(f"{name} must be above 0 and at most 1, got {betas!r}")
    return values


class Recipe(NamedTuple):
    options: Options
    max_depth: int
    min_samples_leaf: float
    min_weight_fraction_leaf: float
    min_gain: float
    tries_missing: bool
    shrinkage: float

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> "Recipe":
        def optional(check: Any, name: str, default: float, *limits: int) -> Any:
            return default if arguments[name] is None else check(name, arguments[name], *limits)

        check_class_weight(class_weight := arguments.get("class_weight"))
        options = Options(
            class_weight,
            optional(check_integer, "max_thresholds", MOST_THRESHOLDS, 1),
            check_integer("max_categories", arguments["max_categories"], 1),
            arguments["categorical_features"],
            arguments["attributes"],
            check_choice("category_splits", arguments["category_splits"], CATEGORY_SPLITS)
            == "subset",
            check_choice("weighting", arguments["weighting"], WEIGHTINGS),
        )
        return cls(
            options,
            optional(check_integer, "max_depth", 2**62, 0),
            optional(check_number, "min_samples_leaf", 0.0),
            check_number("min_weight_fraction_leaf", arguments["min_weight_fraction_leaf"], 0, 0.5),
            check_number("min_gain", arguments["min_gain"]),
            check_choice("gap_side", arguments["gap_side"], GAP_SIDES) == "best",
            check_number("shrinkage", arguments["shrinkage"]),
        )

    def plan(self, parts: Parts, all_classes: Array | None, quiet: bool) -> Plan:
        """In a fold, `all_classes` also has those that only other rows have."""
        plan = make_plan(parts, self.options)
        check_class_weight(
            self.options.class_weight, plan.census.classes if all_classes is None else all_classes
        )
        if not quiet:
            self.review(plan.binner.layout.schema, plan.levels, plan.census)
        return plan

    def rules(self, weights: WeightRange, plan: Plan) -> Rules:
        """For rows of these `weights`."""

        def in_units(weight: float) -> int:
            if weight <= weights.unit:
                return 1
            units = Fraction(weight * (1 - 1e-13)) / Fraction(weights.unit)  # 0.07 × 100 is 7.
            return min(max(1, math.ceil(units)), 2**62)

        least = self.min_samples_leaf * plan.row_weight
        lightest = max(self.min_weight_fraction_leaf * weights.total, least)
        row = plan.row_weight if weights.whole else weights.total / plan.census.n_rows
        row *= max([1, *(plan.factors or {}).values()])
        few = in_units(_FEW_ROWS * row) if self.options.follows_orders else 0
        centred = not len(plan.census.classes)
        return Rules(
            1.0, self.max_depth, in_units(lightest), self.min_gain, few, self.tries_missing, centred
        )

    def review(self, schema: Schema, levels: LevelCounts, census: Census) -> None:
        """Refuse what has two readings, and warn of what is surprising."""
        self.options.review(schema, levels)
        warn_about_classes(census.classes, census.n_rows)
        least = self.min_samples_leaf
        weights = census.weights
        if 0 < least < 1 and weights.whole and weights.lowest >= 1:
            raise ValueError(
                f"min_samples_leaf={least:g} is a number of rows, and every row counts at least 1; "
                "for a share of the rows, use min_weight_fraction_leaf"
            )


def statistic_of(plan: Plan) -> Statistic:
    census = plan.census
    unit = plan.weights.unit
    if len(census.classes):
        return Statistic(len(census.classes), plan.rows_a_count)
    n_counts = float(np.float64(plan.weights.total) / unit)
    return Statistic.of_targets(
        plan.rows_a_count, census.spread.centre, census.spread.distance, n_counts, census.n_rows
    )
