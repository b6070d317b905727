"""The layout of a row's terms, whose products a Gram matrix sums.

    | values − shift | targets − shift | 1 | indicators |

An indicator is (column, level), and (column, None) marks a gap, whose value term is 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastml.data._schema import CATEGORY, Level, LevelWeights, Schema, heaviest
from fastml.runtime._jit import Counts

Indicator = tuple[int, Level]


class Gaps(NamedTuple):
    """The places of the values that have gaps, and of their indicators. Both are (gappy,)."""

    values: Counts
    indicators: Counts


@dataclass(frozen=True, eq=False)
class GramLayout:
    schema: Schema
    n_targets: int
    indicators: Sequence[Indicator]

    @cached_property
    def n_values(self) -> int:
        return len(self.schema.number_columns)

    @cached_property
    def one(self) -> int:
        """The place of the constant term, and so the number of shifted terms."""
        return self.n_values + self.n_targets

    def __len__(self) -> int:
        return self.one + 1 + len(self.indicators)

    @cached_property
    def place(self) -> dict[Indicator, int]:
        return {indicator: place for place, indicator in enumerate(self.indicators, self.one + 1)}

    @cached_property
    def gaps(self) -> Gaps:
        kinds = self.schema.kinds
        columns = [column for column, _ in self.indicators if kinds[column] != CATEGORY]
        indicators = np.array([self.place[column, None] for column in columns], np.int64)
        return Gaps(np.searchsorted(self.schema.number_columns, columns), indicators)

    def places_of(self, other: "GramLayout") -> Counts:
        """The place here of each of `other`'s terms, or -1. Its values are among these."""
        values = np.searchsorted(self.schema.number_columns, other.schema.number_columns)
        indicators = np.array([self.place.get(key, -1) for key in other.indicators], np.int64)
        return np.concatenate([values, np.arange(self.n_values, self.one + 1), indicators])


def list_indicators(levels: LevelWeights, cap: int) -> tuple[Indicator, ...]:
    """The gap and the `cap` heaviest levels of each column, in one fixed order."""
    indicators: list[Indicator] = []
    for column, weights in sorted(levels.items()):
        indicators += [(column, None)] * (None in weights)
        indicators += [(column, level) for level in sorted(heaviest(weights, cap))]
    return tuple(indicators)


def crowded_columns(levels: LevelWeights, tracked: int) -> frozenset[int]:
    return frozenset(at for at, seen in levels.items() if len(seen) - (None in seen) > tracked)
