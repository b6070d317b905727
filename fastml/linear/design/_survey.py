"""One pass that finds what the columns hold, for every model that then goes on in several."""

import functools
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastml.base._metrics import ratio
from fastml.data._inputs import NumberBlock
from fastml.data._level_review import LevelCounts
from fastml.data._levels import Ordered, merge_orders
from fastml.data._schema import LevelWeights, Schema, merge_level_weights
from fastml.data._table import as_floats, as_strided, take_rows
from fastml.data._targets import are_whole
from fastml.data._weighting import declared_copies
from fastml.linear._settings import Settings
from fastml.linear.design._accumulation import sample_shift
from fastml.linear.design._features import Features, columns_to_flag
from fastml.linear.families._family import Family
from fastml.linear.families._observations import Observations
from fastml.linear.solvers._cholesky import VANISHING
from fastml.runtime._jit import Array, Floats, kernel
from fastml.runtime._threads import parallel_map, slices

_CHUNK_CELLS = 2**19
_BAND = 32
_LONG_ROW, _MANY_CELLS = 16, 2**16  # From these on, vectors along the rows pay.


@kernel
def _add_row_moments(cells: Floats, weights: Floats, shift: Floats, sums: Floats) -> None:
    """The lines of `sums`: the missing weight, the sum, the squares, the least and the most."""
    missing = sums[0]
    total = sums[1]
    squares = sums[2]
    lowest = sums[3]
    highest = sums[4]
    for row in range(len(cells)):
        weight, values = weights[row], cells[row]
        for at in range(len(values)):
            value = values[at]
            shifted = value - shift[at] if value == value else 0.0
            missing[at] += weight if value != value else 0.0
            total[at] += weight * shifted
            squares[at] += weight * shifted * shifted
        for at in range(len(values)):
            lowest[at] = values[at] if values[at] < lowest[at] else lowest[at]
            highest[at] = values[at] if values[at] > highest[at] else highest[at]


@kernel
def _add_column_moments(
    cells: Floats, steps: tuple[int, int], weights: Floats, shift: Floats, sums: Floats
) -> None:
    """The same sums, in any layout. A column's five stay in registers over a band of rows."""
    for first in range(0, len(weights), _BAND):
        band = weights[first : first + _BAND]
        for at in range(len(shift)):
            missing = sums[0, at]
            total = sums[1, at]
            squares = sums[2, at]
            lowest = sums[3, at]
            highest = sums[4, at]
            place = first * steps[0] + at * steps[1]
            for row in range(len(band)):
                value = cells[np.uint64(place + row * steps[0])]
                weight = band[row]
                if value != value:
                    missing += weight
                    continue
                shifted = value - shift[at]
                total += weight * shifted
                squares += weight * shifted * shifted
                lowest = value if value < lowest else lowest
                highest = value if value > highest else highest
            sums[0, at] = missing
            sums[1, at] = total
            sums[2, at] = squares
            sums[3, at] = lowest
            sums[4, at] = highest


@kernel
def _add_entry_moments(
    entries: tuple[Array, Array, Floats], weights: Floats, shift: Floats, sums: Floats
) -> None:
    """Of a CSR block. For each column, `sums` has those five, and its entries' weight and count."""
    starts, columns, values = entries
    for row in range(len(starts) - 1):
        weight = weights[row]
        for at in range(starts[row], starts[row + 1]):
            value = values[at]
            own = sums[columns[at]]
            shifted = value - shift[columns[at]] if value == value else 0.0
            own[0] += weight if value != value else 0.0
            own[1] += weight * shifted
            own[2] += weight * shifted * shifted
            own[3] = value if value < own[3] else own[3]
            own[4] = value if value > own[4] else own[4]
            own[5] += weight
            own[6] += 1


class Moments(NamedTuple):
    """Of some columns, each field with one value for each. Missing values are left out."""

    observed: Floats  # The weight of the rows that have a value,
    missing: Floats  # and of those that have none.
    means: Floats
    squares: Floats  # About the mean.
    lowest: Floats
    highest: Floats
    middles: Floats  # One of the column's values near its median, which no outlier moves.

    @classmethod
    def _of_sums(cls, sums: Floats, total: float, shift: Floats) -> "Moments":
        missing, shifted, squares, lowest, highest = sums
        observed = np.where(lowest <= highest, total - missing, 0)
        with np.errstate(all="ignore"):
            offsets = ratio(shifted, observed)
            left = squares - shifted * offsets
            squares = np.where(left < VANISHING * squares, 0, left)
        return cls(observed, missing, shift + offsets, squares, lowest, highest, shift)

    @classmethod
    def _of_chunk(cls, block: NumberBlock, weights: Floats | None, shift: Floats) -> "Moments":
        total = block.shape[0] if weights is None else weights.sum()
        weights = as_floats(np.ones(block.shape[0]) if weights is None else weights)
        sums = np.zeros((len(shift), 8)).T if sparse.issparse(block) else np.zeros((5, len(shift)))
        sums[3] = np.inf
        sums[4] = -np.inf
        if not sparse.issparse(block):
            block = np.asarray(block, np.float64)
            shift = as_floats(shift)
            if block.flags.c_contiguous and len(shift) >= _LONG_ROW and block.size >= _MANY_CELLS:
                _add_row_moments(as_floats(block), weights, shift, sums)
            else:
                _add_column_moments(*as_strided(block), weights, shift, sums)
            return cls._of_sums(sums, total, shift)
        entries = (
            block.indptr.astype(np.uint64),
            block.indices.astype(np.uint32),
            as_floats(block.data),
        )
        _add_entry_moments(entries, weights, shift, sums.T)
        has_zeros = sums[6] < block.shape[0]
        sums[1:3] += has_zeros * (total - sums[5]) * np.array([-shift, shift**2])
        sums[3, has_zeros] = sums[3, has_zeros].clip(max=0)
        sums[4, has_zeros] = sums[4, has_zeros].clip(0)
        return cls._of_sums(sums[:5], total, shift)

    @classmethod
    def of(cls, block: NumberBlock, weights: Floats | None) -> "Moments":
        """Of a table's block of numbers. Chunks depend on the data alone, and merge in order."""
        shift = sample_shift(block)[0]
        if sparse.issparse(block):
            return cls._of_chunk(block, weights, shift)

        def of_chunk(rows: slice) -> Moments:
            return cls._of_chunk(
                take_rows(block, rows), None if weights is None else weights[rows], shift
            )

        chunks = slices(block.shape[0], _CHUNK_CELLS // max(1, block.shape[1]))
        return functools.reduce(Moments.merge, parallel_map(of_chunk, chunks))

    def merge(self, other: "Moments") -> "Moments":
        observed = self.observed + other.observed
        with np.errstate(all="ignore"):
            share = ratio(other.observed, observed)
            distance = other.means - self.means
            between = self.observed * share * distance * distance
            means = np.where(self.observed > 0, self.means + share * distance, other.means)
        return Moments(
            observed,
            self.missing + other.missing,
            means,
            self.squares + other.squares + between,
            np.minimum(self.lowest, other.lowest),
            np.maximum(self.highest, other.highest),
            np.where(self.observed >= other.observed, self.middles, other.middles),
        )

    def spread_over(self, columns: Array, width: int) -> "Moments":
        """For all of a table's columns, of which these are some."""
        every = np.zeros((len(self), width))
        every[self._fields.index("lowest")] = np.inf
        every[self._fields.index("highest")] = -np.inf
        every[:, columns] = self
        return Moments(*every)

    def take(self, columns: Array) -> "Moments":
        return Moments(*(field[columns] for field in self))

    def filled(self, fill: float | None) -> tuple[Floats, Floats, Floats]:
        """The fills, which by default are the means; and the means and variances with them in."""
        fills = self.means if fill is None else np.full(len(self.means), fill)
        total = self.observed + self.missing
        nothing = np.zeros(len(fills))
        whole = self.merge(Moments(self.missing, nothing, fills, nothing, fills, fills, fills))
        return fills, whole.means, ratio(whole.squares, total)


class ColumnSurvey(NamedTuple):
    """Of the rows that have weight."""

    schema: Schema
    n_rows: int
    given_total: float  # The sum of the user's own weights.
    are_whole: bool  # Whether those are all whole numbers.
    numbers: Moments  # For each column, also if it is a category.
    targets: Moments  # For y alone.
    seen_levels: LevelCounts
    orders: dict[int, Ordered]  # Of the categories that declare one.

    @classmethod
    def of(cls, rows: Observations, weighting: str) -> "ColumnSurvey":
        table, y, weights, given = rows
        schema = table.schema
        numbers = Moments.of(table.numbers, weights)
        if (numbers.lowest == -np.inf).any() or (numbers.highest == np.inf).any():
            table.find_missing()  # It names the column.
        return cls(
            schema,
            len(table),
            len(table) if given is None else float(given.sum()),
            are_whole(given),
            numbers.spread_over(schema.number_columns, len(schema.kinds)),
            Moments.of(y[:, None], weights),
            LevelCounts.of(table, weights, declared_copies(weighting, given)),
            table.level_orders(),
        )

    def merge(self, other: "ColumnSurvey") -> "ColumnSurvey":
        return ColumnSurvey(
            self.schema.merge(other.schema),
            self.n_rows + other.n_rows,
            self.given_total + other.given_total,
            self.are_whole and other.are_whole,
            self.numbers.merge(other.numbers),
            self.targets.merge(other.targets),
            self.seen_levels.merge(other.seen_levels),
            merge_orders(self.orders, other.orders),
        )

    @property
    def total(self) -> float:
        return float(self.targets.observed[0])

    @property
    def counts(self) -> LevelCounts:
        """A batch that had only missing values in a category took it for numbers.

        Here they count too.
        """
        missing = self.numbers.missing
        seen = self.seen_levels
        lacking: LevelWeights = {at: {None: missing[at]} for at in seen.weights if missing[at]}
        return (
            seen._replace(weights=merge_level_weights(seen.weights, lacking)) if lacking else seen
        )

    @property
    def levels(self) -> LevelWeights:
        return self.counts.weights

    def check_targets(self, family: Family) -> None:
        """Whether some constant score fits them."""
        with np.errstate(all="ignore"):
            start = family.start(self.targets.means)
        if not np.isfinite(start).all():
            raise ValueError(
                f"there is nothing for the {family.name} family to learn: every y is 0"
            )

    def features(self, settings: Settings) -> Features:
        """Centred on a middle value, if there is an intercept to take that up."""
        levels = self.levels
        schema = self.counts.choose(self.schema, settings.cap, settings.declared)
        numbers = self.numbers.take(schema.number_columns)
        fills, number_means, number_variances = numbers.filled(settings.fill)
        for column in schema.number_columns[~np.isfinite(number_variances)]:
            name = schema.name(column)
            raise ValueError(f"column {name!r} holds numbers too large to square; rescale it")
        middles = np.where(numbers.observed > 0, numbers.middles, fills)
        flagged = columns_to_flag(numbers.observed, numbers.missing * settings.flags_missing)
        features = Features(schema, middles * settings.fit_intercept, fills, flagged)
        means = np.zeros(len(features))
        missing_shares = numbers.missing / self.total
        for column, kept in schema.levels.items():
            own = slice(features.starts[column], features.starts[column + 1])
            means[own] = [levels[column][level] / self.total for level in kept]
        means[features.of_flags] = missing_shares[flagged]
        variances = (means * (1 - means)).clip(0)
        means[features.of_numbers] = number_means
        variances[features.of_numbers] = number_variances
        return features.with_spread(means, variances, missing_shares)
