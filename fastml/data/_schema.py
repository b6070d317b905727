"""What each column of a table is: its name, its kind and, for a category, its levels."""

import heapq
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from fastml.data._inputs import ColumnChoice
from fastml.data._zones import joined_zones
from fastml.runtime._jit import Counts
from fastml.runtime._limits import MAX_TRACKED_LEVELS

# A column that holds only missing values is EMPTY: it is stored as a number, and another batch may
# still
# show it to be anything. Dates are numbers too, in days since 1970.
NUMBER, DATE, CATEGORY, EMPTY = "ndce"
KIND_NAMES = {
    NUMBER: "numbers",
    DATE: "dates",
    CATEGORY: "categories",
    EMPTY: "only missing values",
}

Level = str | None  # None is the missing value.
LevelWeights = dict[int, dict[Level, float]]  # By column position.

DECIMAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def tidy_text(text: str) -> str:
    return "_".join(unicodedata.normalize("NFC", text.lower()).split())


@dataclass(frozen=True)
class Schema:
    """`names` is None for an array. `levels` is empty until they have been learnt.

    `zones` has the time zone of each column of dates that names one. `categorical` has the columns
    whose type declares their levels, and `ids` those whose levels were found to name single rows.
    A frame `is_numbered` if its labels were integers, of which the `names` were made.
    """

    names: tuple[str, ...] | None
    kinds: str
    tidy: bool = False
    levels: Mapping[int, tuple[Level, ...]] = field(default_factory=dict)
    zones: Mapping[int, str] = field(default_factory=dict, compare=False)
    categorical: frozenset[int] = field(default=frozenset(), compare=False)
    ids: frozenset[int] = field(default=frozenset(), compare=False)
    is_numbered: bool = field(default=False, compare=False)

    @cached_property
    def number_columns(self) -> Counts:
        return np.flatnonzero(np.frombuffer(self.kinds.encode(), np.uint8) != ord(CATEGORY))

    @cached_property
    def category_columns(self) -> list[int]:
        return [found.start() for found in re.finditer(CATEGORY, self.kinds)]

    def name(self, column: int) -> str:
        if self.names is None:
            return f"x{column}"
        return tidy_text(self.names[column]) if self.tidy else self.names[column]

    def find(self, argument: str, wanted: Any) -> list[int]:
        """The positions of columns given by name, by position or as a boolean mask."""
        if isinstance(wanted, str) or not isinstance(wanted, Iterable):
            raise ValueError(f"{argument} must list column names or positions, got {wanted!r}")
        items = list(wanted)
        width = len(self.kinds)
        if len(items) == width and all(isinstance(item, bool | np.bool_) for item in items):
            return np.flatnonzero(items).tolist()
        named = any(isinstance(item, str) for item in items)
        positions = {self.name(column): column for column in range(width)} if named else {}
        found = set()
        for item in items:
            if isinstance(item, str):
                column = positions.get(tidy_text(item) if self.tidy else item, width)
            else:
                whole = isinstance(item, int | np.integer) and not isinstance(item, bool)
                column = int(item) if whole else width
            if not -width <= column < width:
                raise ValueError(f"{argument} holds {item!r}, not one of the {width} columns of X")
            found.add(column % width)
        return sorted(found)

    def declared(self, categorical_features: ColumnChoice) -> list[int]:
        """The columns that the user wants read as categories."""
        if categorical_features is None or str(categorical_features) == "auto":
            return []
        return self.find("categorical_features", categorical_features)

    def merge(self, other: "Schema") -> "Schema":
        """The schema that suits two batches of the same columns."""
        if self.kinds == other.kinds and self.zones == other.zones:
            return self
        zones = {
            column: str(joined_zones([self.zones.get(column), other.zones.get(column)]))
            for column in {*self.zones, *other.zones}
        }
        kinds = []
        for column, (ours, theirs) in enumerate(zip(self.kinds, other.kinds, strict=True)):
            if ours != theirs and EMPTY not in (ours, theirs):
                raise ValueError(
                    f"column {self.name(column)!r} holds {KIND_NAMES[ours]} in one batch and "
                    f"{KIND_NAMES[theirs]} in another; convert it, or list it in "
                    "categorical_features"
                )
            kinds.append(theirs if ours == EMPTY else ours)
        categorical = self.categorical | other.categorical
        return replace(self, kinds="".join(kinds), zones=zones, categorical=categorical)

    def with_levels(self, weights: LevelWeights, cap: int) -> "Schema":
        """Keep the `cap` heaviest levels of each category, sorted, and then None if it has that."""
        levels: dict[int, tuple[Level, ...]] = {}
        for column in self.category_columns:
            seen = weights.get(column, {})
            kept = sorted(heaviest(seen, cap))
            if all(map(DECIMAL.fullmatch, kept)):
                kept.sort(key=float)
            levels[column] = (*kept, None) if None in seen else tuple(kept)
        return replace(self, levels=levels)


def heaviest(weights: Mapping[Level, float], count: int) -> list[str]:
    """At most `count` levels, the missing value aside.

    Of equal weights the first in text order wins.
    """
    ranked = [(-weight, level) for level, weight in weights.items() if level is not None]
    return [level for _, level in heapq.nsmallest(count, ranked)]


def merge_level_weights(ours: LevelWeights, theirs: LevelWeights) -> LevelWeights:
    """Add two tallies. A column past the tracking limit forgets its lightest levels."""
    merged = {}
    for column in ours.keys() | theirs.keys():
        weights = dict(ours.get(column, {}))
        for level, weight in theirs.get(column, {}).items():
            weights[level] = weights.get(level, 0) + weight
        if len(weights) > MAX_TRACKED_LEVELS:
            kept = [*heaviest(weights, MAX_TRACKED_LEVELS // 2), None]
            weights = {level: weights[level] for level in kept if level in weights}
        merged[column] = weights
    return merged
