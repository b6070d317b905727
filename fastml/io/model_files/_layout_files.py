"""A tree model's thresholds in a model file, and the older trees that name one bit a test."""

import numpy as np

from fastml.data._schema import Schema
from fastml.io.model_files._archive import Archive, Contents, require
from fastml.runtime._limits import MAX_BITS
from fastml.tree.fitted._tree import Tree
from fastml.tree.growth._nodes import ABOVE, ABOVE_OR_GAP, EQUAL, LEAF, Splits
from fastml.tree.growth._statistic import Statistic
from fastml.tree.table._layout import Layout


def write_layout(layout: Layout, contents: Contents) -> None:
    contents.add(
        "bits", {}, starts=layout.starts, thresholds=layout.thresholds, binary=layout.binary
    )


def read_layout(archive: Archive, schema: Schema) -> Layout:
    width, ordered = len(schema.kinds), tuple(archive.manifest["state"].get("ordered", ()))
    require(
        all(type(at) is int and at in schema.levels for at in ordered), "an order is of no category"
    )
    starts = archive.array("starts", np.int64, width + 1)
    ascending = starts[0] == 0 and (starts[:-1] <= starts[1:]).all()
    require(ascending and starts[-1] <= MAX_BITS, "the columns' bits are out of order")
    thresholds = archive.array("thresholds", np.float64, int(starts[-1]))
    layout = Layout(schema, starts, thresholds, archive.array("binary", bool, width) != 0, ordered)
    for column, levels in schema.levels.items():
        own = thresholds[starts[column] : starts[column + 1]]
        require(len(own) == len(levels) and np.isnan(own).all(), "levels and bits do not match")
    columns = layout.column_of_bit
    inner = (columns[:-1] == columns[1:]) & np.isin(columns[1:], schema.number_columns)
    low, high = thresholds[:-1][inner], thresholds[1:][inner]
    sound = not np.isinf(thresholds).any() and not (np.isnan(low) | (low >= high)).any()
    require(sound, "a column's thresholds are not finite and ascending")
    return layout


def read_bit_trees(
    archive: Archive, layout: Layout, sizes: list[int], statistic: Statistic
) -> list[Tree]:
    """The section `trees`. A number's gap bit follows its thresholds, so no value is above it."""
    bits = archive.array("attribute", np.int32, sum(sizes))
    counts = archive.array("counts", np.int64, sum(sizes), statistic.n_classes)
    require(bits.min() >= LEAF and bits.max() < len(layout.thresholds), "a test is unknown")
    totals = counts.sum(axis=1, dtype=np.float64)
    require(
        counts.min() >= 0 and totals.min() > 0 and totals.max() < 2**62, "a count is impossible"
    )
    columns = layout.column_of_bit
    forms = np.where(np.isnan(layout.thresholds), ABOVE_OR_GAP, ABOVE)
    forms[np.isin(columns, layout.schema.category_columns)] = EQUAL
    cuts = np.arange(len(columns)) - layout.starts[columns] + 1
    by_bit = (
        np.append(columns, LEAF).astype(np.int32),
        np.append(forms, 0).astype(np.uint8),
        np.append(cuts, 0).astype(np.int32),
    )
    trees = []
    for own, sums in zip(
        *(np.split(each, np.cumsum(sizes[:-1], dtype=int)) for each in (bits, counts))
    ):
        live = np.flatnonzero(own != LEAF)
        linked = len(own) == 2 * len(live) + 1 and (2 * np.arange(len(live)) >= live).all()
        require(linked, "the nodes do not form a tree")
        require((sums[live] == sums[1::2] + sums[2::2]).all(), "the counts do not add up")
        splits = Splits(by_bit[0][own], by_bit[1][own], by_bit[2][own], np.empty((0, 0), np.uint64))
        trees.append(Tree(splits, sums, statistic))
    return trees
