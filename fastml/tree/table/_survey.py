"""What a first pass over batches or partitions learns, so that all are packed alike."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastml.data._bits import BitMatrix
from fastml.data._parts import Part
from fastml.data._schema import LevelWeights, Schema, merge_level_weights
from fastml.data._table import Table
from fastml.data._targets import merge_class_totals
from fastml.data._thresholds import Tally, tally_block, tally_entries, thin
from fastml.runtime._jit import Array, Floats
from fastml.tree.growth.bits._grouping import Block, count_block
from fastml.tree.table._weights import UNWEIGHTED, WeightRange

_SKETCH_SIZE = 4096


def is_all_bits(table: Table) -> bool:
    """Whether a packed table needs no thresholds or levels."""
    return isinstance(table.numbers, BitMatrix) and not table.categories


def _tally_bits(bits: BitMatrix, total: float) -> Tally:
    _, table = count_block(Block(bits._words, np.zeros(len(bits), np.int32), UNWEIGHTED), 1)
    width = bits.shape[1]
    ones = table[0, :width]
    weights = np.concatenate([len(bits) - ones, ones]) * total / len(bits)
    return tally_entries(width, np.tile(np.arange(width), 2), np.repeat([0.0, 1.0], width), weights)


class Census(NamedTuple):
    """The rows of positive weight. `class_totals` may only tell which classes have any."""

    n_rows: int
    classes: Array
    class_totals: Floats
    weights: WeightRange
    all_bits: bool

    @classmethod
    def of(cls, part: Part, count_classes: bool = True) -> "Census":
        table, labels, weights, _ = part
        totals = np.ones(len(labels.classes))
        if count_classes or weights is not None:
            totals = np.bincount(labels.codes, weights, len(totals)).astype(np.float64)
        all_bits = is_all_bits(table) or not len(table)
        return cls(
            len(table), labels.classes, totals, WeightRange.of(weights, len(table)), all_bits
        )

    def merge(self, other: "Census") -> "Census":
        classes, totals = merge_class_totals(*((c.classes, c.class_totals) for c in (self, other)))
        weights, all_bits = self.weights.merge(other.weights), self.all_bits and other.all_bits
        return Census(self.n_rows + other.n_rows, classes, totals, weights, all_bits)


@dataclass(frozen=True)
class Survey:
    """`tally` and `gappy` cover all columns, since an empty one may yet become a category."""

    schema: Schema
    census: Census
    levels: LevelWeights
    tally: Tally
    gappy: Array
    sketch_size: int

    @classmethod
    def of(cls, part: Part, max_thresholds: int) -> "Survey":
        """`part` is weighed and packed. It may have lost all its rows to zero weights."""
        table, _, weights, _ = part
        schema, size = table.schema, max(_SKETCH_SIZE, 4 * max_thresholds)
        census = Census.of(part)
        if isinstance(table.numbers, BitMatrix) and len(table):
            tally = _tally_bits(table.numbers, census.weights.total)
        else:
            block = table.numbers if len(table) else np.empty(table.numbers.shape)
            tally = thin(tally_block(block, weights), size)
        places = np.searchsorted(schema.number_columns, np.arange(len(schema.kinds) + 1))
        gappy = np.zeros(len(schema.kinds), bool)
        gappy[schema.number_columns] = table.find_gaps()
        tally = tally._replace(starts=tally.starts[places])
        levels = table.level_weights(weights)
        return cls(schema, census, levels, tally, gappy, size)

    def merge(self, other: "Survey") -> "Survey":
        schema = self.schema.merge(other.schema)
        ours, theirs = ((s.tally.columns(), *s.tally[1:]) for s in (self, other))
        tally = tally_entries(len(schema.kinds), *map(np.concatenate, zip(ours, theirs)))
        levels = merge_level_weights(self.levels, other.levels)
        gappy = self.gappy | other.gappy
        for column in schema.category_columns:
            if gappy[column]:  # Some part had only gaps here, and took them for numbers.
                levels[column].setdefault(None, 1.0)
        census, size = self.census.merge(other.census), self.sketch_size
        return Survey(schema, census, levels, thin(tally, size), gappy, size)

    def number_tally(self) -> Tally:
        starts = self.tally.starts
        return self.tally._replace(starts=np.append(starts[self.schema.number_columns], starts[-1]))
