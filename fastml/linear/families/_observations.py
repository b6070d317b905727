"""Rows as a family sees them: with their exposure and their class's weight taken in."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastml.data._inputs import ColumnLike
from fastml.data._parts import Part
from fastml.data._schema import EMPTY, KIND_NAMES, NUMBER, Schema
from fastml.data._table import Selection, Table
from fastml.data._targets import refuse_rows
from fastml.data._weighting import with_factors
from fastml.linear.families._family import Family
from fastml.runtime._jit import Array, Floats


class Observations(NamedTuple):
    """Rows that have weight. None stands for weights of 1.

    `weights` multiply the loss. They are the `given` ones, which alone may stand for copies of a
    row, times the exposure or the class's weight.
    """

    table: Table
    y: Array  # (rows,), rates or amounts, or the codes of classes.
    weights: Floats | None
    given: Floats | None

    def take(self, rows: Selection) -> "Observations":
        weights, given = (None if own is None else own[rows] for own in (self.weights, self.given))
        return Observations(self.table.take(rows), self.y[rows], weights, given)

    @classmethod
    def concatenate(cls, pieces: Sequence["Observations"]) -> "Observations":
        def joined(each: list[Any]) -> Floats | None:
            if all(own is None for own in each):
                return None
            ones = (np.ones(len(piece.y)) for piece in pieces)
            return np.concatenate([plain if own is None else own for own, plain in zip(each, ones)])

        tables, y, weights, given = map(list, zip(*pieces))
        return cls(Table.concatenate(tables), np.concatenate(y), joined(weights), joined(given))

    def without_weightless(self) -> "Observations":
        if self.weights is None or self.weights.all():
            return self
        return self.take(np.flatnonzero(self.weights))


def observe_classes(
    classes: Array, factors: Mapping[Any, float] | None, part: Part
) -> Observations:
    """`classes` are those that have weight, and `factors` is `class_weight` as a dict."""
    weights = with_factors(part, factors).weights
    rows = Observations(part.table, part.y.codes, weights, part.weights).without_weightless()
    return rows._replace(y=part.y._replace(codes=rows.y).among(classes).codes)


class Response(NamedTuple):
    """How the y of a regression comes about: as its `exposure`, a column of X, times a rate."""

    family: Family
    exposure: Any = None  # The column's name or position, or None.

    def exposure_column(self, schema: Schema) -> int | None:
        return None if self.exposure is None else schema.find("exposure", [self.exposure])[0]

    def exposures(self, table: Table) -> Floats | None:
        if (column := self.exposure_column(table.schema)) is None:
            return None
        named = f"the exposure, column {table.schema.name(column)!r},"
        if (kind := table.schema.kinds[column]) not in (NUMBER, EMPTY):
            raise ValueError(f"{named} must hold numbers, but holds {KIND_NAMES[kind]}")
        exposures = table.column(column)
        refuse_rows(f"{named} is missing", np.isnan(exposures))
        refuse_rows(f"{named} is negative or infinite", (exposures < 0) | np.isinf(exposures))
        return exposures

    def check(self, part: Part, given_y: ColumnLike) -> None:
        """As the rows are read, so that a message can give their places."""
        name = getattr(given_y, "name", None)
        target = f"the target {name!r}" if isinstance(name, str) and name else "y"
        self.check_targets(part.y, self.exposures(part.table), target, part.table.schema)

    def check_targets(
        self, y: Floats, exposures: Floats | None, target: str, schema: Schema
    ) -> None:
        """`target` is what a message calls y."""
        impossible = self.family.is_impossible(y)
        if exposures is not None:
            column = schema.name(self.exposure_column(schema) or 0)
            unexposed = exposures == 0
            refuse_rows(
                f"the exposure, column {column!r}, is 0 where {target} is not",
                unexposed & (y != 0),
            )
            impossible &= ~unexposed
        needs = f"the {self.family.name} family needs {target} to be {self.family.targets}"
        refuse_rows(f"{needs}, and it is not", impossible)

    def observe(self, part: Part) -> Observations:
        """The rate is fitted, and weighs as much as its exposure."""
        rows = Observations(part.table, part.y, part.weights, part.weights)
        if (exposures := self.exposures(part.table)) is not None:
            rates = part.y / np.where(exposures > 0, exposures, 1)
            weights = exposures if part.weights is None else exposures * part.weights
            rows = rows._replace(y=rates, weights=weights)
        return rows.without_weightless()

    def totals(self, scores: Floats, table: Table) -> Floats:
        """From rows × 1 of scores to the predictions. A far outlier may give infinity."""
        exposures = self.exposures(table)
        with np.errstate(over="ignore"):
            rates = self.family.link.to_means(scores)
            if exposures is None:
                return rates
            return np.where(exposures[:, None] > 0, rates, 0) * exposures[:, None]

    def deviances(self, scores: Floats, part: Part) -> Floats:
        """Each row's is that of its rate, times its exposure."""
        exposures = self.exposures(part.table)
        with np.errstate(all="ignore"):
            rates = self.family.link.to_means(scores[:, 0])
            if exposures is None:
                return self.family.deviance(part.y, rates)
            own = exposures * self.family.deviance(part.y / exposures, rates)
        return np.where(exposures > 0, own, 0)
