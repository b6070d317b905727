"""A classifier's state in a model file. Kernels trust what is read, so all of it is checked."""

import numpy as np

from fastml.data._layout import Layout
from fastml.data._schema import Schema
from fastml.io.model_files._archive import Archive, Contents, require
from fastml.io.model_files._classes import read_classes, write_classes
from fastml.runtime._limits import MAX_BITS, MAX_NODES
from fastml.tree._base import BaseTreeClassifier
from fastml.tree._one_vs_rest import OneVsRestTreeClassifier
from fastml.tree.fitted._tree import Tree
from fastml.tree.growth.bits._gain import LEAF


def write_trees(model: BaseTreeClassifier, contents: Contents) -> None:
    layout, trees = model._layout, model._trees
    write_classes(model.classes_, contents)
    contents.add(
        "bits", {}, starts=layout.starts, thresholds=layout.thresholds, binary=layout.binary
    )
    nodes = {
        name: np.concatenate([getattr(tree, name) for tree in trees])
        for name in ("attribute", "gain", "counts")
    }
    contents.add("trees", {"unit": float(trees[0].unit), "sizes": [*map(len, trees)]}, **nodes)
    if isinstance(model, OneVsRestTreeClassifier):
        contents.add("votes", {"seed": model._seed}, prototypes=model._prototypes)


def _read_layout(archive: Archive, schema: Schema) -> Layout:
    width = len(schema.kinds)
    starts = archive.array("starts", np.int64, width + 1)
    ordered = starts[0] == 0 and (starts[:-1] <= starts[1:]).all()
    require(ordered and starts[-1] <= MAX_BITS, "the columns' bits are out of order")
    thresholds = archive.array("thresholds", np.float64, int(starts[-1]))
    layout = Layout(schema, starts, thresholds, archive.array("binary", bool, width) != 0)
    for column, levels in schema.levels.items():
        own = thresholds[starts[column] : starts[column + 1]]
        require(len(own) == len(levels) and np.isnan(own).all(), "levels and bits do not match")
    columns = layout.column_of_bit
    inner = (columns[:-1] == columns[1:]) & np.isin(columns[1:], schema.number_columns)
    low, high = thresholds[:-1][inner], thresholds[1:][inner]
    sound = not np.isinf(thresholds).any() and not (np.isnan(low) | (low >= high)).any()
    require(sound, "a column's thresholds are not finite and ascending")
    return layout


def _check_tree(tree: Tree, n_bits: int) -> None:
    splits, counts = np.flatnonzero(~tree.is_leaf), tree.counts
    require(tree.attribute.min() >= LEAF and tree.attribute.max() < n_bits, "a test is unknown")
    linked = len(tree) == 2 * len(splits) + 1 and (tree.first_child[splits] > splits).all()
    require(linked, "the nodes do not form a tree")
    sizes = counts.sum(axis=1, dtype=np.float64)
    require(counts.min() >= 0 and sizes.min() > 0 and sizes.max() < 2**62, "a count is impossible")
    require(0 < tree.unit < 1e308 / sizes.max(), "the unit of weight is impossible")
    require((counts[splits] == counts[1::2] + counts[2::2]).all(), "the counts do not add up")
    possible = (tree.gain >= 0) & (tree.gain <= 64 * ~tree.is_leaf)
    require(possible.all(), "a gain is impossible")


def read_trees(archive: Archive, schema: Schema, model: BaseTreeClassifier) -> None:
    state, voting = archive.manifest["state"], isinstance(model, OneVsRestTreeClassifier)
    layout, classes, sizes = (
        _read_layout(archive, schema),
        read_classes(archive),
        state["sizes"],
    )
    n_trees, n_answers = (len(classes), 2) if voting else (1, len(classes))
    positive = all(type(size) is int and size > 0 for size in sizes)
    require(positive and len(sizes) == n_trees and sum(sizes) <= MAX_NODES, "a size is wrong")
    require(type(state["unit"]) is float, "the unit of weight is not a number")
    arrays = (
        archive.array("attribute", np.int32, sum(sizes)),
        archive.floats("gain", sum(sizes)),
        archive.array("counts", np.int64, sum(sizes), n_answers),
    )
    pieces = zip(*(np.split(array, np.cumsum(sizes[:-1], dtype=int)) for array in arrays))
    trees = [Tree(attribute, gain, counts, state["unit"]) for attribute, gain, counts in pieces]
    for tree in trees:
        _check_tree(tree, len(layout.thresholds))
    extras = {}
    if voting:
        prototypes, seed = (
            archive.floats("prototypes", n_trees, len(layout.thresholds)),
            state["seed"],
        )
        require(((prototypes >= 0) & (prototypes <= 1)).all(), "a prototype is impossible")
        require(type(seed) is int and 0 <= seed < 2**32, "the seed is impossible")
        extras = {"_prototypes": prototypes, "_seed": seed}
    model._adopt(layout, classes, trees, **extras)
