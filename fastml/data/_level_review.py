"""Which levels a model keeps, and what is doubtful about them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastml.data._inputs import ColumnChoice
from fastml.data._near_levels import as_known
from fastml.data._schema import Level, LevelWeights, Schema, merge_level_weights
from fastml.data._table import Table
from fastml.data._written_values import FEW_LEVELS, refuse_misread
from fastml.runtime._jit import Floats
from fastml.runtime._limits import warn

MOST_LONE_LEVELS = 20
_LEAST_SHARED = 5  # Rows. A level of an id that has so many is a placeholder, such as "unknown".
_SIZEABLE_BATCH = 20


def lone_levels(rows: dict[Level, float]) -> set[Level]:
    """Those that just one row has."""
    return {level for level, count in rows.items() if count < 1.5} - {None}


def _is_id(rows: dict[Level, float]) -> bool:
    n_lone = len(lone_levels(rows)) if len(rows) > MOST_LONE_LEVELS else 0
    return n_lone > MOST_LONE_LEVELS and 2 * n_lone > len(rows)


class LevelCounts(NamedTuple):
    """Each level's weight, and its number of rows."""

    weights: LevelWeights
    rows: LevelWeights

    @classmethod
    def of(cls, table: Table, weights: Floats | None, copies: Floats | None) -> "LevelCounts":
        """`copies` are the weights that the user has declared to be counts of rows, if any."""
        weighed = table.level_weights(weights)
        if not weighed or (weights is None and copies is None):
            return cls(weighed, weighed)
        rows = np.ones(len(table)) if copies is None else copies.clip(1)
        return cls(weighed, table.level_weights(rows if weights is None else rows * (weights > 0)))

    def merge(self, other: "LevelCounts") -> "LevelCounts":
        return LevelCounts(*map(merge_level_weights, self, other))

    def marking_ids(self, schema: Schema, declared: ColumnChoice) -> Schema:
        """An id is a category most of whose many levels have one row each."""
        found = {column for column, rows in self.rows.items() if _is_id(rows)} | schema.ids
        if not found:
            return schema
        return replace(schema, ids=frozenset(found.difference(schema.declared(declared))))

    def is_kept(self, schema: Schema, column: int, level: Level) -> bool:
        """The levels of an id would carry training rows into the model, and tell of no others."""
        if column not in schema.ids or level is None:
            return True
        return self.rows.get(column, {}).get(level, 0) >= _LEAST_SHARED

    def kept(self, schema: Schema) -> "LevelCounts":
        """Without the levels of the schema's ids."""
        if not schema.ids:
            return self

        def of(tally: LevelWeights) -> LevelWeights:
            kept = dict(tally)
            for column in schema.ids & kept.keys():
                seen = tally[column].items()
                kept[column] = {at: count for at, count in seen if self.is_kept(schema, column, at)}
            return kept

        return LevelCounts(*map(of, self))

    def choose(self, schema: Schema, cap: int, declared: ColumnChoice) -> Schema:
        """The schema with its ids marked, and with the levels that a model keeps."""
        schema = self.marking_ids(schema, declared)
        return schema.with_levels(self.kept(schema).weights, cap)

    def review(self, schema: Schema, cap: int, declared: ColumnChoice) -> None:
        """Refuse the columns that may be misread, and name those that lose levels to the cap."""
        if not self.weights:
            return
        meant = schema.declared(declared)
        schema = self.marking_ids(schema, declared)
        for column, kept in self.kept(schema).weights.items():
            name = schema.name(column)
            seen = self.weights[column]
            if column not in meant and (
                len(seen.keys() - {None}) > FEW_LEVELS or column in schema.ids
            ):
                refuse_misread(name, seen, column in schema.categorical)
            if len(kept) - (None in kept) > cap:
                warn(
                    f"column {name!r} has more than max_categories={cap} levels: the most frequent "
                    "are kept and the rest count as unseen; raise max_categories to keep them"
                )


NO_LEVELS = LevelCounts({}, {})


def _warn_about_unseen(table: Table, column: int, schema: Schema, cap: int) -> None:
    """Of a column that was cut to `cap` levels, many rows are expected to be unseen."""
    category = table.categories[column]
    known = schema.levels[column]
    unseen = category.positions_in(known) < 0
    unseen &= np.array([level is not None for level in category.levels], bool)
    rows = np.bincount(category.codes, minlength=len(unseen)) * unseen
    are_all = rows.sum() == len(table) >= 100
    are_most = 2 * rows.sum() > len(table)
    if are_most if len(known) < cap else are_all:
        warn(
            f"in most rows, column {schema.name(column)!r} holds levels that training did not "
            f"see, such as {category.levels[int(rows.argmax())]!r} where it saw {known[0]!r}; if "
            "they are not new, spell them as in training"
        )


def with_known_levels(table: Table, schema: Schema, cap: int) -> Table:
    """New rows, with the levels that fit one of a fitted model's spelt as it spells them."""
    categories = {
        column: as_known(category, schema.levels[column], f"column {schema.name(column)!r}")
        for column, category in table.categories.items()
    }
    own = table.schema if table.schema.ids == schema.ids else replace(table.schema, ids=schema.ids)
    table = Table(own, table.numbers, categories)
    if len(table) >= _SIZEABLE_BATCH:
        for column, category in categories.items():
            has_others = not set(category.levels) <= set(schema.levels[column])
            if has_others and schema.levels[column] and column not in schema.ids:
                _warn_about_unseen(table, column, schema, cap)
    return table
