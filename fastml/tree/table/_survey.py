"""What a first pass over the rows learns, so that all parts are binned alike."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastml.data._bits import BitMatrix
from fastml.data._level_review import LevelCounts
from fastml.data._levels import Ordered, merge_orders
from fastml.data._parts import Part
from fastml.data._schema import Schema
from fastml.data._sketch import Run, Sketch, exact_run, sketch_block, sketch_size
from fastml.data._table import Table
from fastml.data._targets import Labels, merge_class_totals
from fastml.data._thresholds import Tally, tally_entries
from fastml.runtime._jit import Array, Floats
from fastml.tree.table._block import WeightRange
from fastml.tree.table._grouping import count_ones

_NO_CLASSES = np.empty(0, np.int64)
_LARGEST_TARGET = 1e150


def is_all_bits(table: Table) -> bool:
    """Whether a packed table needs no thresholds or levels."""
    return isinstance(table.numbers, BitMatrix) and not table.categories


class TargetSpread(NamedTuple):
    """Of numeric targets: their range, and their weighted mean distance from `centre`."""

    low: float = np.inf
    high: float = -np.inf
    distance: float = 0.0

    @classmethod
    def of(cls, y: Floats, weights: Floats | None) -> "TargetSpread":
        if not len(y):
            return cls()
        spread = cls(float(y.min()), float(y.max()))
        if (largest := max(-spread.low, spread.high)) > _LARGEST_TARGET:
            raise ValueError(f"y holds {largest:g} in size, too large to square; rescale it")
        distances = y - spread.centre
        shares = None if weights is None else weights / weights.sum()
        return spread._replace(distance=np.average(np.abs(distances, distances), weights=shares))

    @property
    def centre(self) -> float:
        """The point of the range nearest to 0. Parts agree on it, and lie on one side of it."""
        return min(max(0.0, self.low), self.high)

    def merge(self, other: "TargetSpread", share: float) -> "TargetSpread":
        """`share` is that of the other's weight."""
        both = TargetSpread(min(self.low, other.low), max(self.high, other.high))
        distance = sum(
            weight * (side.distance + abs(side.centre - both.centre))
            for side, weight in [(self, 1 - share), (other, share)]
            if side.low <= side.high
        )
        return both._replace(distance=distance)


class Census(NamedTuple):
    """The rows of positive weight. `class_totals` may only tell which classes have any."""

    n_rows: int
    classes: Array
    class_totals: Floats
    spread: TargetSpread
    weights: WeightRange

    @classmethod
    def of(cls, part: Part, count_classes: bool = True) -> "Census":
        table, y, weights, _ = part
        weight_range = WeightRange.of(weights, len(table))
        if not isinstance(y, Labels):
            return cls(
                len(table), _NO_CLASSES, np.empty(0), TargetSpread.of(y, weights), weight_range
            )
        totals = np.ones(len(y.classes))
        if count_classes or weights is not None:
            totals = np.bincount(y.codes, weights, len(totals)).astype(np.float64)
        return cls(len(table), y.classes, totals, TargetSpread(), weight_range)

    def merge(self, other: "Census") -> "Census":
        classes, totals = merge_class_totals(*((c.classes, c.class_totals) for c in (self, other)))
        weights = self.weights.merge(other.weights)
        spread = self.spread.merge(other.spread, other.weights.total / (weights.total or 1))
        return Census(self.n_rows + other.n_rows, classes, totals, spread, weights)


def _sketch_bits(bits: BitMatrix, weights: Floats | None) -> Run:
    width = bits.shape[1]
    weight_range = WeightRange.of(weights, len(bits))
    total, ones = count_ones(bits, weight_range.in_units(weights, len(bits)))
    amounts = np.concatenate([total - ones, ones]) * weight_range.unit
    values = np.repeat([0.0, 1.0], width)
    return exact_run(tally_entries(width, np.tile(np.arange(width), 2), values, amounts))


def _over_all_columns(run: Run, schema: Schema) -> Run:
    width = len(schema.kinds)
    numbers = schema.number_columns
    halvings = np.zeros(width, np.int64)
    totals = np.zeros(width)
    halvings[numbers] = run.halvings
    totals[numbers] = run.totals
    starts = run.starts[np.searchsorted(numbers, np.arange(width + 1))]
    return Run(starts, run.values, run.weights, halvings, totals)


@dataclass(frozen=True)
class Survey:
    """`sketch` and `incomplete` cover all columns, since an empty one may yet become a category."""

    schema: Schema
    census: Census
    levels: LevelCounts
    orders: dict[int, Ordered]
    sketch: Sketch
    incomplete: Array
    any_sparse: bool

    @classmethod
    def of(
        cls, part: Part, max_thresholds: int, copies: Floats | None, count_classes: bool = True
    ) -> "Survey":
        """`part` is weighed and packed. It may have lost all its rows to zero weights."""
        table, _, weights, _ = part
        schema = table.schema
        size = sketch_size(max_thresholds)
        block = table.numbers
        incomplete = np.zeros(len(schema.kinds), bool)
        if not len(table):
            run = exact_run(tally_entries(block.shape[1], *np.empty((3, 0))))
        elif isinstance(block, BitMatrix):
            run = _sketch_bits(block, weights)
        else:
            run, incomplete[schema.number_columns] = sketch_block(table, weights, size)
        sketch = Sketch((_over_all_columns(run, schema),), size)
        levels = LevelCounts.of(table, weights, copies)
        census = Census.of(part, count_classes)
        return cls(
            schema, census, levels, table.level_orders(), sketch, incomplete, sparse.issparse(block)
        )

    def merge(self, other: "Survey") -> "Survey":
        schema = self.schema.merge(other.schema)
        levels = self.levels.merge(other.levels)
        incomplete = self.incomplete | other.incomplete
        for column in schema.category_columns:
            # Some part had only missing values here, and took them for numbers.
            if incomplete[column]:
                levels.weights[column].setdefault(None, 1.0)
        orders = merge_orders(self.orders, other.orders)
        census = self.census.merge(other.census)
        sketch = self.sketch.merge(other.sketch)
        any_sparse = self.any_sparse or other.any_sparse
        return Survey(schema, census, levels, orders, sketch, incomplete, any_sparse)

    def number_tally(self) -> Tally:
        tally = self.sketch.tally()
        starts = np.append(tally.starts[self.schema.number_columns], tally.starts[-1])
        return tally._replace(starts=starts)
