"""Trees in a model file. Kernels trust what is read, so all of it is checked.

Only what cannot be derived is kept: the splits, and the sums of the leaves.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from fastml.data._arguments import check_choice, check_number
from fastml.data._costs import cost_matrix
from fastml.data._inputs import Model
from fastml.data._links import TRANSFORMS
from fastml.data._schema import Schema
from fastml.forest._base import BaseForest, out_of_bag_record
from fastml.io.model_files._archive import Archive, Contents, require
from fastml.io.model_files._target_files import read_classes, write_classes
from fastml.runtime._jit import Array, Counts
from fastml.runtime._limits import MAX_BITS, MAX_NODES, check_memory
from fastml.tree._base import BaseTrees, adopt, model_of
from fastml.tree.fitted._model import TreeModel
from fastml.tree.fitted._tree import HIGH, LOW, SQUARES, Tree
from fastml.tree.growth._nodes import ABOVE, ABOVE_OR_MISSING, AMONG, EQUAL, LEAF, Splits
from fastml.tree.growth._statistic import Statistic
from fastml.tree.table._binning import Binner
from fastml.tree.table._layout import Layout
from fastml.tree.table._storage import LEVELS, Dense


def write_layout(layout: Layout, contents: Contents) -> None:
    contents.add(
        "bits", {}, starts=layout.starts, thresholds=layout.thresholds, binary=layout.binary
    )


def read_layout(archive: Archive, schema: Schema) -> Layout:
    width = len(schema.kinds)
    ordered = tuple(archive.manifest["state"].get("ordered", ()))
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
    low = thresholds[:-1][inner]
    high = thresholds[1:][inner]
    sound = not np.isinf(thresholds).any() and not (np.isnan(low) | (low >= high)).any()
    require(sound, "a column's thresholds are not finite and ascending")
    return layout


def read_bit_trees(
    archive: Archive, layout: Layout, sizes: list[int], statistic: Statistic
) -> list[Tree]:
    """The section `trees`.

    A number's missing value bit follows its thresholds, so no value is above it.
    """
    bits = archive.array("attribute", np.int32, sum(sizes))
    counts = archive.array("counts", np.int64, sum(sizes), statistic.n_classes)
    require(bits.min() >= LEAF and bits.max() < len(layout.thresholds), "a test is unknown")
    totals = counts.sum(axis=1, dtype=np.float64)
    require(
        counts.min() >= 0 and totals.min() > 0 and totals.max() < 2**62, "a count is impossible"
    )
    columns = layout.column_of_bit
    forms = np.where(np.isnan(layout.thresholds), ABOVE_OR_MISSING, ABOVE)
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


def _narrow(values: Array) -> Array:
    """In the narrowest type of integer that holds them."""
    return values.astype(np.min_scalar_type(values.max(initial=0)))


def write_trees(estimator: BaseTrees, contents: Contents) -> None:
    model = model_of(estimator)
    trees = model.trees
    first = model.trees[0]

    def of_leaves(name: str) -> Array:
        return np.concatenate([getattr(tree, name)[tree.is_leaf] for tree in trees])

    write_layout(model.layout, contents)
    column, form, cut = (np.concatenate(each) for each in [*zip(*(t.splits for t in trees))][:3])
    sums = of_leaves("sums")
    sets = [tree.splits.levels for tree in trees if tree.splits.levels.size]
    state = {"sizes": [*map(len, trees)], "unit": float(first.unit), "shrinkage": first.shrinkage}
    contents.add(
        "nodes",
        state | {"ordered": list(model.layout.ordered)},
        column=_narrow(column + 1),
        form=form[column != LEAF],
        cut=_narrow(cut[column != LEAF]),
        sets=np.concatenate(sets) if sets else np.empty((0, 0), np.uint64),
        leaf_counts=_narrow(sums[:, : max(1, first.statistic.n_classes)]),
    )
    if model.classes is None:
        scales = np.array([tree.statistic.scale for tree in trees])
        contents.add("targets", {"target_shape": [], "transform": estimator._transform})
        contents.add(
            "means", {"centre": first.statistic.centre}, leaf_sums=sums[:, 1], scales=scales
        )
    else:
        write_classes(model.classes, contents)
    if first.rows is not None:
        contents.add("rows", {}, leaf_rows=_narrow(of_leaves("rows")))
    if first.extent is not None:
        contents.add("extent", {}, extent=first.extent)
    if model.prototypes is not None:
        contents.add("votes", {"seed": model.seed}, prototypes=model.prototypes)


def write_forest(forest: BaseForest, contents: Contents) -> None:
    write_trees(forest, contents)
    if model_of(forest).is_bagged:
        record = out_of_bag_record(forest)
        arrays = {"oob_score": np.array([record["score"]]), "oob_errors": record["errors"]}
        state = {"oob_rows": record["n_rows"], "oob_missed": record["missed"]}
        contents.add("bagging", state | ({"oob_stale": True} if record["stale"] else {}), **arrays)
        if "importances" in record:
            contents.add("importances", {}, oob_importances=record["importances"])


def _integers(archive: Archive, name: str, *shape: int) -> Counts:
    array = archive.array(name, None, *shape)
    require(array.dtype.kind == "u" and array.max(initial=0) < 2**62, f"{name} is out of range")
    return array.astype(np.int64)


def _check_splits(splits: Splits, binner: Binner) -> None:
    live = np.flatnonzero(splits.column != LEAF)
    linked = len(splits.column) == 2 * len(live) + 1 and (2 * np.arange(len(live)) >= live).all()
    require(linked, "the nodes do not form a tree")
    column, form, cut = (each[live] for each in splits[:3])
    require(np.diff(binner.layout.starts)[column].all(), "a test is of an unused column")
    n_bins = binner.n_bins[column]
    has_levels = binner.columns(Dense).kinds[column] == LEVELS
    suits = np.where(
        has_levels, (form == EQUAL) | (form == AMONG), (form == ABOVE) | (form == ABOVE_OR_MISSING)
    )
    last = n_bins - 1 - (form == ABOVE)
    require((suits & ((form == AMONG) | ((cut >= 1) & (cut <= last)))).all(), "a test is unknown")
    in_order = np.array_equal(cut[form == AMONG], np.arange(len(splits.levels)))
    wide = (n_bins[form == AMONG] <= 64 * splits.levels.shape[1]).all()
    require(
        in_order and wide and not (splits.levels[:, :1] & np.uint64(1)).any(),
        "a set of levels is wrong",
    )


def _from_leaves(tree: Tree, values: Counts) -> Counts:
    require(np.abs(values).sum(dtype=np.float64) < 2**62.5, "a count is impossible")
    every = np.zeros((len(tree), values.shape[1]), np.int64)
    every[tree.is_leaf] = values
    return tree.below(every)


def _read_splits(archive: Archive, binner: Binner, sizes: list[int]) -> list[Splits]:
    column = _integers(archive, "column", sum(sizes)) - 1
    require(column.max() < len(binner.n_bins), "a test is unknown")
    form = np.zeros(len(column), np.uint8)
    cut = np.zeros(len(column), np.int64)
    live = column != LEAF
    form[live] = archive.array("form", np.uint8, live.sum())
    cut[live] = _integers(archive, "cut", live.sum())
    require(cut.max() < 2**31, "a test is unknown")
    ends = np.cumsum(sizes)
    sets = archive.array("sets", np.uint64, (form == AMONG).sum(), None)
    arrays = [
        np.split(each, ends[:-1]) for each in (column.astype(np.int32), form, cut.astype(np.int32))
    ]
    return [*map(Splits, *arrays, np.split(sets, np.cumsum(form == AMONG)[ends[:-1] - 1]))]


def _read_nodes(
    archive: Archive, binner: Binner, sizes: list[int], statistic: Statistic
) -> list[Tree]:
    state = archive.manifest["state"]
    width = max(1, statistic.n_classes)
    check_memory(32 * sum(sizes) * (width + 2), "opening these trees", "use a larger machine")
    every = _read_splits(archive, binner, sizes)
    ends = np.cumsum([(size + 1) // 2 for size in sizes])
    sums = _integers(archive, "leaf_counts", ends[-1], width)
    scales = np.ones(len(sizes))
    require(sums.any(axis=1).all(), "a leaf is empty")
    if not statistic.n_classes:
        totals = archive.array("leaf_sums", np.int64, ends[-1])
        scales = archive.floats("scales", len(sizes))
        require(scales.min() > 1e-200 and totals.min() > -(2**62), "a sum is impossible")
        statistic = statistic._replace(
            centre=check_number("centre", state["centre"], -1e150, 1e150)
        )
        sums = np.column_stack([sums, totals])
    rows = _integers(archive, "leaf_rows", ends[-1], width) if archive.has("rows") else None
    require(rows is None or rows.any(axis=1).all(), "a leaf has no rows")
    shrinkage = check_number("shrinkage", state["shrinkage"])
    trees = []
    for splits, scale, start, stop in zip(every, scales.tolist(), [0, *ends], ends):
        _check_splits(splits, binner)
        tree = Tree(
            splits,
            np.empty((len(splits.column), 0), np.int64),
            statistic._replace(scale=scale),
            shrinkage,
        )
        counts = _from_leaves(tree, sums[start:stop, :width])
        own = (
            counts
            if statistic.n_classes
            else np.hstack([counts, _from_leaves(tree, sums[start:stop, 1:])])
        )
        trees.append(
            replace(
                tree, sums=own, rows=rows if rows is None else _from_leaves(tree, rows[start:stop])
            )
        )
    if archive.has("extent"):
        extent = archive.floats("extent", sizes[0], 3)
        require(
            (extent[:, LOW] <= extent[:, HIGH]).all() and extent[:, SQUARES].min() >= 0,
            "an error is impossible",
        )
        trees[0] = replace(trees[0], extent=extent)
    return trees


def _read_model(archive: Archive, schema: Schema, classifying: bool, voting: bool) -> TreeModel:
    state = archive.manifest["state"]
    classes = read_classes(archive) if classifying else None
    binner = Binner(read_layout(archive, schema))
    sizes = state["sizes"]
    positive = len(sizes) and all(type(size) is int and size > 0 for size in sizes)
    require(positive and sum(sizes) <= MAX_NODES, "a size is wrong")
    require(type(state["unit"]) is float, "the unit of weight is not a number")
    statistic = Statistic(0 if classes is None else 2 if voting else len(classes), state["unit"])
    if archive.has("nodes") or classes is None:
        trees = _read_nodes(archive, binner, sizes, statistic)
    else:
        trees = read_bit_trees(archive, binner.layout, sizes, statistic)
        for tree in trees:
            _check_splits(tree.splits, binner)
    largest = max(int(statistic.sizes(tree.sums[:1])[0]) for tree in trees)
    require(0 < statistic.unit < 1e308 / largest, "the unit of weight is impossible")
    return TreeModel(binner, trees, classes)


def _targets(archive: Archive, model: TreeModel) -> dict[str, Any]:
    if model.classes is not None:
        return {}
    return {
        "_transform": check_choice("transform", archive.manifest["state"]["transform"], TRANSFORMS)
    }


def read_tree(archive: Archive, schema: Schema, estimator: Model) -> None:
    model = _read_model(archive, schema, hasattr(estimator, "class_weight"), False)
    require(len(model.trees) == 1, "a size is wrong")
    adopt(estimator, model, **_targets(archive, model))


def read_voting_trees(archive: Archive, schema: Schema, estimator: Model) -> None:
    model = _read_model(archive, schema, True, True)
    seed = archive.manifest["state"]["seed"]
    require(model.classes is not None and len(model.trees) == len(model.classes), "a size is wrong")
    prototypes = archive.floats("prototypes", len(model.trees), len(model.layout.thresholds))
    require(((prototypes >= 0) & (prototypes <= 1)).all(), "a prototype is impossible")
    require(type(seed) is int and 0 <= seed < 2**32, "the seed is impossible")
    adopt(estimator, replace(model, prototypes=prototypes, seed=seed))


def read_forest(archive: Archive, schema: Schema, forest: Model) -> None:
    model = _read_model(archive, schema, hasattr(forest, "class_weight"), False)
    record: dict[str, Any] = {}
    if archive.has("bagging"):
        state = archive.manifest["state"]
        record = {
            "score": float(archive.array("oob_score", np.float64, 1)[0]),
            "errors": archive.array("oob_errors", np.float64, len(model.trees)),
            "n_rows": int(state["oob_rows"]),
            "missed": int(state["oob_missed"]),
        }
        if model.classes is not None:
            is_stale = bool(state.get("oob_stale"))
            record["costs"] = np.empty(0) if is_stale else cost_matrix(forest.costs, model.classes)
    if archive.has("importances"):
        record["importances"] = archive.array("oob_importances", np.float64, len(schema.kinds))
    model = replace(model, is_bagged=archive.has("bagging"))
    adopt(forest, model, _rows=None, _bagged=record, **_targets(archive, model))
