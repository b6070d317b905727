"""What a first pass over batches or partitions learns, so that all are packed alike."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastml.data._bits import BitMatrix
from fastml.data._layout import Layout
from fastml.data._parts import Part
from fastml.data._schema import LevelWeights, Schema, merge_level_weights
from fastml.data._table import Table
from fastml.data._targets import class_positions, merge_classes
from fastml.data._thresholds import Tally, tally_block, tally_entries, thin
from fastml.runtime._jit import Array, Floats
from fastml.tree._grouping import Block, count_block
from fastml.tree._weights import UNWEIGHTED, WeightRange, listed_factors, scale

_SKETCH_SIZE = 4096


def weigh(part: Part, class_weight: Any) -> Part:
    """Apply listed class weights, and drop the rows whose weight is zero."""
    if isinstance(class_weight, Mapping):
        factors = listed_factors(class_weight, part.y.classes)
        part = part._replace(weights=scale(part.weights, factors, part.y.codes))
    return part.without_weightless()


def is_all_bits(table: Table) -> bool:
    """Whether a packed table needs no thresholds or levels."""
    return isinstance(table.numbers, BitMatrix) and not table.categories


def _tally_bits(bits: BitMatrix, total: float) -> Tally:
    _, table = count_block(Block(bits._words, np.zeros(len(bits), np.int32), UNWEIGHTED), 1)
    width = bits.shape[1]
    ones = table[0, :width]
    weights = np.concatenate([len(bits) - ones, ones]) * total / len(bits)
    return tally_entries(width, np.tile(np.arange(width), 2), np.repeat([0.0, 1.0], width), weights)


@dataclass(frozen=True)
class Survey:
    """`tally` and `gappy` cover all columns, since an empty one may yet become a category."""

    schema: Schema
    classes: Array
    class_totals: Floats
    weights: WeightRange
    levels: LevelWeights
    tally: Tally
    gappy: Array
    sketch_size: int

    @classmethod
    def of(cls, part: Part, max_thresholds: int) -> "Survey":
        """`part` is weighed and packed. It may have lost all its rows to zero weights."""
        table, labels, weights, _ = part
        schema, size = table.schema, max(_SKETCH_SIZE, 4 * max_thresholds)
        weight_range = WeightRange.of(weights, len(table))
        if isinstance(table.numbers, BitMatrix) and len(table):
            tally = _tally_bits(table.numbers, weight_range.total)
        else:
            block = table.numbers if len(table) else np.empty(table.numbers.shape)
            tally = thin(tally_block(block, weights), size)
        places = np.searchsorted(schema.number_columns, np.arange(len(schema.kinds) + 1))
        gappy = np.zeros(len(schema.kinds), bool)
        gappy[schema.number_columns] = table.find_gaps()
        totals = np.bincount(labels.codes, weights, len(labels.classes)).astype(np.float64)
        tally = tally._replace(starts=tally.starts[places])
        levels = table.level_weights(weights)
        return cls(schema, labels.classes, totals, weight_range, levels, tally, gappy, size)

    def merge(self, other: "Survey") -> "Survey":
        schema, classes = (
            self.schema.merge(other.schema),
            merge_classes(self.classes, other.classes),
        )
        totals = np.zeros(len(classes))
        for survey in self, other:
            totals[class_positions(survey.classes.tolist(), classes.tolist())] += (
                survey.class_totals
            )
        ours, theirs = ((s.tally.columns(), *s.tally[1:]) for s in (self, other))
        tally = tally_entries(len(schema.kinds), *map(np.concatenate, zip(ours, theirs)))
        levels = merge_level_weights(self.levels, other.levels)
        gappy = self.gappy | other.gappy
        for column in schema.category_columns:
            if gappy[column]:  # Some part had only gaps here, and took them for numbers.
                levels[column].setdefault(None, 1.0)
        weights, size = self.weights.merge(other.weights), self.sketch_size
        return Survey(schema, classes, totals, weights, levels, thin(tally, size), gappy, size)

    def number_tally(self) -> Tally:
        starts = self.tally.starts
        return self.tally._replace(starts=np.append(starts[self.schema.number_columns], starts[-1]))


class Packer(NamedTuple):
    """Turns a weighed part into a Block. `factors` balance the classes, where asked."""

    layout: Layout
    classes: Array
    factors: Floats | None
    weights: WeightRange

    def pack(self, part: Part) -> Block:
        table, labels, weights, _ = part
        codes = labels.codes
        if not np.array_equal(labels.classes, self.classes):
            codes = class_positions(labels.classes.tolist(), self.classes.tolist()).take(codes)
            if codes.min(initial=0) < 0:
                raise ValueError("y has a class that the first pass over the data did not see")
        if self.factors is not None:
            weights = scale(weights, self.factors, codes)
        words = self.layout.encode(table.conformed(self.layout.schema))
        return Block(words, codes, self.weights.in_units(weights, len(codes)))
