"""The features of a linear model: a line for each number column, and a weight for each level."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastml.data._schema import Schema
from fastml.data._table import Table, as_floats
from fastml.runtime._jit import Array, Counts, Floats, frozen
from fastml.runtime._limits import warn


class Spread(NamedTuple):
    """Of each feature over the training rows, with gaps filled. Both are (features,)."""

    means: Floats
    variances: Floats


@dataclass(frozen=True, eq=False)
class Features:
    """The columns that the weights belong to: each number, and each level, in the table's order."""

    schema: Schema
    centre: Floats  # (numbers,)
    fills: Floats  # (numbers,)
    known_spread: Spread | None = None  # A model file of version 1 lacks it.

    def with_spread(self, means: Floats, variances: Floats) -> "Features":
        spread = replace(self, known_spread=Spread(means, variances))
        vars(spread).update(starts=self.starts, of_numbers=self.of_numbers)
        return spread

    def spread(self) -> Spread:
        if self.known_spread is None:
            raise AttributeError("the file of this model lacks its columns' spread; fit it again")
        return self.known_spread

    @cached_property
    def starts(self) -> Counts:
        sizes = np.ones(len(self.schema.kinds) + 1, np.int64)
        for column, levels in self.schema.levels.items():
            sizes[column + 1] = len(levels)
        return np.cumsum(sizes) - 1

    @cached_property
    def of_numbers(self) -> Counts:
        return self.starts[self.schema.number_columns]

    @cached_property
    def is_level(self) -> Array:
        levels = np.ones(len(self), bool)
        levels[self.of_numbers] = False
        return levels

    def __len__(self) -> int:
        return int(self.starts[-1])

    def names(self) -> list[str]:
        names = []
        for column in range(len(self.schema.kinds)):
            name, levels = self.schema.name(column), self.schema.levels.get(column)
            if levels is None:
                names.append(name)
            else:
                names += [f"{name} is missing" if at is None else f"{name}={at}" for at in levels]
        return names

    def of_levels(self, table: Table) -> list[Counts]:
        """For each category, the feature of each row, or -1."""
        return [
            cells.positions_in(self.schema.levels[column], self.starts[column]).take(cells.codes)
            for column, cells in table.categories.items()
        ]

    def filled(self, table: Table) -> Any:
        """The table's numbers as floats without gaps. An infinity is refused."""
        block = table.numbers
        if not sparse.issparse(block):
            cells = as_floats(block)
            if not np.isfinite(cells).all() and table.find_gaps().any():
                return frozen(np.where(np.isnan(cells), self.fills, cells))
            return cells
        if not table.find_gaps().any():
            return block
        values = np.where(np.isnan(block.data), self.fills[block.indices], block.data)
        return sparse.csr_array((values, block.indices, block.indptr), block.shape)

    def design(self, table: Table) -> Floats:
        """A few rows written out: (rows, features)."""
        design, numbers = np.zeros((len(table), len(self) + 1)), self.filled(table)
        design[:, self.of_numbers] = numbers.toarray() if sparse.issparse(numbers) else numbers
        for features in self.of_levels(table):
            design[np.arange(len(table)), features] = 1
        return design[:, :-1]


def warn_about_dependent(features: Features, dependent: Counts) -> None:
    if len(dependent):
        names = features.names()
        listed = ", ".join(repr(names[at]) for at in dependent[:10])
        more = f" and {len(dependent) - 10} more" * (len(dependent) > 10)
        warn(
            f"the column {listed}{more} depends on earlier columns or the intercept, to within "
            "rounding, and gets weight 0; drop it, or raise alpha"
        )
