"""The features of a linear model: a line for each number column, and a weight for each level.

A number column that is *flagged* has a second feature, which is 1 where it has a missing value.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastml.data._schema import Schema
from fastml.data._table import Table, as_floats
from fastml.runtime._jit import Array, Counts, Floats, frozen
from fastml.runtime._limits import warn


class FeatureSpread(NamedTuple):
    """Of each feature over the training rows, with missing values filled. Both are (features,)."""

    means: Floats
    variances: Floats


def _no_columns() -> Counts:
    return np.empty(0, np.int64)


def columns_to_flag(observed: Floats, missing: Floats) -> Counts:
    """Those with both values and missing values, from the weight of the rows that have each."""
    return np.flatnonzero((observed > 0) & (missing > 0))


@dataclass(frozen=True, eq=False)
class Features:
    """The columns that the weights belong to: each number, and each level, in the table's order."""

    schema: Schema
    centre: Floats  # (numbers,)
    fills: Floats  # (numbers,)
    flagged: Counts = field(default_factory=_no_columns)  # Places among the numbers, ascending.
    known_spread: FeatureSpread | None = None  # A model file of version 1 lacks it.
    missing_shares: Floats | float = 0.0  # (numbers,), of the training rows. Only a fit knows them.

    def with_spread(
        self, means: Floats, variances: Floats, missing_shares: Floats | float = 0.0
    ) -> "Features":
        spread = replace(
            self, known_spread=FeatureSpread(means, variances), missing_shares=missing_shares
        )
        vars(spread).update(starts=self.starts, of_numbers=self.of_numbers)
        return spread

    def spread(self) -> FeatureSpread:
        if self.known_spread is None:
            raise AttributeError("the file of this model lacks its columns' spread; fit it again")
        return self.known_spread

    @cached_property
    def starts(self) -> Counts:
        sizes = np.ones(len(self.schema.kinds) + 1, np.int64)
        for column, levels in self.schema.levels.items():
            sizes[column + 1] = len(levels)
        sizes[self.schema.number_columns[self.flagged] + 1] = 2
        return np.cumsum(sizes) - 1

    @cached_property
    def of_numbers(self) -> Counts:
        return self.starts[self.schema.number_columns]

    @cached_property
    def of_flags(self) -> Counts:
        return self.of_numbers[self.flagged] + 1

    @cached_property
    def is_indicator(self) -> Array:
        """The levels, the flags, and the columns of 0 and 1, for which x² − x has the mean 0."""
        means, variances = (each[self.of_numbers] for each in self.spread())
        with np.errstate(all="ignore"):
            of_missing = self.missing_shares * self.fills * (self.fills - 1)
            excess = variances + means * (means - 1) - of_missing
        is_indicator = self.is_level.copy()
        is_indicator[self.of_numbers] = np.abs(excess) <= 1e-9 * variances + 1e-14 * means.clip(
            0, 1
        )
        return is_indicator

    @cached_property
    def is_level(self) -> Array:
        """A flag counts as one."""
        levels = np.ones(len(self), bool)
        levels[self.of_numbers] = False
        return levels

    def __len__(self) -> int:
        return int(self.starts[-1])

    def names(self) -> list[str]:
        names = []
        for column in range(len(self.schema.kinds)):
            name = self.schema.name(column)
            levels = self.schema.levels.get(column)
            if levels is None:
                n_features = self.starts[column + 1] - self.starts[column]
                names += [name, f"{name} is missing"][:n_features]
            else:
                names += [f"{name} is missing" if at is None else f"{name}={at}" for at in levels]
        return names

    def of_levels(self, table: Table) -> list[Counts]:
        """For each category, the feature of each row, or -1."""
        return [
            cells.positions_in(self.schema.levels[column], self.starts[column]).take(cells.codes)
            for column, cells in table.categories.items()
        ]

    def of_missing(self, table: Table) -> tuple[Counts, Counts]:
        """The row and the feature of each missing value in a flagged column, row by row."""
        if not len(self.flagged):
            return self.flagged, self.flagged
        cells = table.numbers[:, self.flagged] if sparse.issparse(table.numbers) else None
        if cells is None:
            is_missing = np.isnan(np.asarray(table.numbers)[:, self.flagged], order="C")
            rows, places = np.divmod(np.flatnonzero(is_missing), len(self.flagged))
        else:
            entries = cells.tocoo()
            rows, places = (each[np.isnan(entries.data)] for each in (entries.row, entries.col))
        return rows, self.of_flags[places]

    def filled(self, table: Table) -> Any:
        """The table's numbers as floats without missing values. An infinity is refused."""
        block = table.numbers
        if not sparse.issparse(block):
            cells = as_floats(block)
            if not np.isfinite(cells).all() and table.find_missing().any():
                return frozen(np.where(np.isnan(cells), self.fills, cells))
            return cells
        if not table.find_missing().any():
            return block
        values = np.where(np.isnan(block.data), self.fills[block.indices], block.data)
        return sparse.csr_array((values, block.indices, block.indptr), block.shape)

    def design(self, table: Table) -> Floats:
        """A few rows written out: (rows, features)."""
        design = np.zeros((len(table), len(self) + 1))
        numbers = self.filled(table)
        design[:, self.of_numbers] = numbers.toarray() if sparse.issparse(numbers) else numbers
        for features in self.of_levels(table):
            design[np.arange(len(table)), features] = 1
        design[self.of_missing(table)] = 1
        return design[:, :-1]


def warn_about_dependent(features: Features, dependent: Counts) -> None:
    if len(dependent):
        names = features.names()
        listed = ", ".join(repr(names[at]) for at in dependent[:10])
        more = f" and {len(dependent) - 10} more" if len(dependent) > 10 else ""
        warn(
            f"the column {listed}{more} depends on earlier columns or the intercept, to within "
            "rounding, and gets weight 0; drop it, or raise alpha"
        )
