"""Regression, sets of levels, the side of gaps and shrinkage, against brute force."""

import tracemalloc

import numba
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.tree import DecisionTreeRegressor

import fastml
from fastml import OneVsRestTreeClassifier, TreeClassifier, TreeRegressor
from fastml.cli._main import main
from fastml.forest.bits._builder import BaggedBuilder, SortedBits
from fastml.runtime._jit import frozen
from fastml.runtime._vectors import load, store, to_floats
from fastml.tree.growth._rules import Rules
from fastml.tree.table._block import Block, Targets
from fastml.tree.table._storage import Bits, Columns
from tests import reference_trees as naive
from tests.samples import assert_same_trees, bits, chunks, houses, numbers, raw_columns, seeds


@given(seeds, st.sampled_from([0, 2]), st.booleans(), st.booleans(), st.booleans())
def test_every_split_is_the_best_of_all(seed, n_classes, subsets, best_gaps, weighted):
    frame, price, _ = houses(seed, 50)
    rng, columns = np.random.default_rng(seed), raw_columns(frame)
    price = price + rng.normal(0, 40, 50)
    y = (price > np.median(price)).astype(int) if n_classes else price
    weights = rng.uniform(0.2, 3, 50) if weighted else np.ones(50)
    model = (TreeClassifier if n_classes else TreeRegressor)(
        max_depth=3,
        category_splits="subset" if subsets else "one",
        gap_side="best" if best_gaps else "no",
        weighting="counts",
    ).fit(frame, y, weights)
    tree, reached = model.tree_, naive.rows_of_nodes(model.tree_, columns)
    assert_allclose(tree.counts.sum(axis=1), [weights[rows].sum() for rows in reached])
    for node, rows in enumerate(reached):
        own = y[rows], weights[rows], n_classes
        best = naive.best_gain([cells[rows] for cells in columns], *own, subsets, best_gaps)
        if tree.column[node] >= 0:
            assert tree.gain[node] == pytest.approx(best, abs=1e-9)
            assert naive.gain(reached[tree.children[node, 1]][rows], *own) == pytest.approx(best)
        else:
            assert tree.depth[node] == 3 or best is None or len(set(y[rows])) == 1
            assert (model.apply(frame[rows]) == node).all()
        if not n_classes:
            assert tree.value[node] == pytest.approx(np.average(y[rows], weights=weights[rows]))
            assert 0 <= tree.error[node] == pytest.approx(naive.impurity(*own), abs=1e-9)


@given(seeds, st.integers(2, 9), st.sampled_from([0, 2]))
def test_a_set_of_levels_equals_brute_force(seed, n_levels, n_classes):
    rng = np.random.default_rng(seed)
    codes = np.append([0, 1], rng.integers(0, n_levels, 60))
    y, cells = rng.normal(rng.normal(size=n_levels)[codes]), codes.astype(str).astype(object)
    y = np.append([0, 1], y[2:] > 0) if n_classes else y
    kind = TreeClassifier if n_classes else TreeRegressor
    tree = kind(max_depth=1, category_splits="subset").fit({"k": cells}, y).tree_
    assert tree.gain[0] == pytest.approx(
        naive.best_gain([cells], y, np.ones(62), n_classes, True, True)
    )
    assert tree.counts[2].sum() <= tree.counts[1].sum()  # Unseen levels say "no".


def test_many_classes_try_each_ones_order():
    levels, y = np.tile(list("abcdef"), 20), np.tile([0, 2, 1, 2, 0, 2], 20)
    tree = TreeClassifier(category_splits="subset").fit({"k": levels}, y).tree_
    assert tree.levels[0] in [("a", "c", "e"), ("b", "d", "f")]
    assert len(tree) == 5


@pytest.mark.parametrize("class_weight", [None, {True: 5}, "balanced"])
def test_an_id_cannot_win(class_weight):
    rng = np.random.default_rng(0)
    X = {"id": [f"c{row}" for row in range(200)], "x": rng.normal(size=200)}
    model = TreeClassifier(category_splits="subset", class_weight=class_weight)
    assert model.fit(X, X["x"] + rng.normal(size=200) > 1).feature_importances_.tolist() == [0, 1]


SIZES = ["xs", "s", "m", "l", "xl", "xxl", "huge", "vast"]


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, pa.table, lambda f: pl.from_pandas(f).cast(pl.Enum(SIZES))]
)
def test_an_ordered_category_is_cut_in_its_order(convert, tmp_path):
    codes = np.arange(90) % 8
    frame = pd.DataFrame({"size": pd.Categorical.from_codes(codes, SIZES, ordered=True)})
    model = TreeClassifier(category_splits="subset").fit(convert(frame), codes >= 4)
    assert model.tree_.test.tolist() == ["size in {xl, xxl, huge, vast}", None, None]
    assert model.predict({"size": ["new", None]}).tolist() == [False, False]
    assert TreeClassifier(category_splits="one").fit(convert(frame), codes >= 4).get_n_leaves() == 5
    assert clone(model).fit(convert(frame), codes % 2).get_n_leaves() == 8
    assert_same_trees(fastml.fit_batches(clone(model), chunks(3, frame, codes >= 4)), model)
    frame.assign(y=codes >= 4).to_parquet(tmp_path / "d.parquet")
    flags = ["--target", "y", "--model", "tree", "--category-splits", "subset", "--output"]
    assert main(["train", str(tmp_path / "d.parquet"), *flags, str(tmp_path / "m")]) == 0
    assert fastml.load(tmp_path / "m").tree_.test[0] == model.tree_.test[0]


def test_gaps_of_an_ordered_category_take_their_best_side():
    cells = pd.Categorical(["s", "s", "s", "m", "l", None], ["s", "m", "l"], ordered=True)
    model = TreeRegressor().fit({"size": cells}, [0, 0, 0, 0, 1, 1])
    assert model.tree_.test.tolist() == ["(size = l or missing)", None, None]


@pytest.mark.parametrize("X", [[[1], [2], [3], [4]], [[0], [1], [1], [1]]])
@pytest.mark.parametrize("kind", [TreeRegressor, TreeClassifier])
def test_gaps_that_training_never_saw_follow_the_larger_side(X, kind):
    sides = [
        kind(gap_side=side).fit(X, [0, 1, 1, 1]).predict([[np.nan]])[0] for side in ("no", "best")
    ]
    assert sides == [0, 1]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("seed", range(2))
def test_exact_thresholds_give_scikit_learns_tree_and_path(seed, weighted):
    X, y = numbers(seed, 700, 4)
    X = X.astype(np.float32)
    weights = np.random.default_rng(seed).uniform(1, 1.1, 700) if weighted else None
    ours = TreeRegressor(max_thresholds=None, max_depth=5)
    theirs = DecisionTreeRegressor(max_depth=5)
    assert_allclose(ours.fit(X, y, weights).predict(X), theirs.fit(X, y, weights).predict(X))
    path = theirs.cost_complexity_pruning_path(X, y, weights)
    curve = fastml.pruning_curve(ours, X, y, cv=2, sample_weight=weights)
    assert_allclose(curve.alphas, path.ccp_alphas, atol=1e-11)
    assert_allclose(curve.train_error**2, path.impurities)
    alpha = path.ccp_alphas[10:12].mean()
    assert_allclose(
        ours.prune(alpha=alpha).predict(X),
        theirs.set_params(ccp_alpha=alpha).fit(X, y, weights).predict(X),
    )


@given(seeds, st.booleans())
def test_the_scale_and_the_offset_of_y_change_no_test(seed, whole):
    frame, price, _ = houses(seed, 120)
    y = (price // 20) if whole else price.round(2)
    tests = [
        TreeRegressor().fit(frame, own).tree_.test.tolist()
        for own in (y, 1e-9 * y, y + 1e9, y * 1e100)
    ]
    assert tests[0] == tests[1] == tests[2] == tests[3]


def test_equal_targets_come_back_exactly_beside_a_huge_one():
    y = np.append(np.repeat([0.1, 0.7, -3.3], 50), 1e15)
    assert_array_equal(
        TreeRegressor().fit(np.arange(151)[:, None], y).predict(np.arange(151)[:, None]), y
    )
    with pytest.raises(ValueError, match="too large to square"):
        TreeRegressor().fit([[0], [1]], [0, 1e200])


@pytest.mark.parametrize("kind", [TreeRegressor, TreeClassifier])
def test_shrinkage(kind):
    frame, price, grade = houses()
    y, weights = grade if kind is TreeClassifier else price, np.arange(300) % 3 + 0.5
    plain, model = (kind(shrinkage=m, max_depth=6).fit(frame, y, weights) for m in (0, 7))
    sizes = plain.tree_.counts.sum(axis=1)
    parents = np.flatnonzero(plain.tree_.column >= 0).repeat(2)
    expected = naive.shrunk((plain.tree_.value.T * sizes).T, sizes, [0, *parents], 7)[
        plain.apply(frame)
    ]
    assert_allclose(getattr(model, "predict_proba", model.predict)(frame), expected)
    if kind is TreeClassifier:
        assert_array_equal(model.predict(frame), model.classes_[expected.argmax(axis=1)])


MODELS = [
    TreeRegressor(),
    TreeClassifier(gap_side="best"),
    fastml.ForestClassifier(3),
    fastml.ForestClassifier(2, bootstrap=False),
    fastml.ForestRegressor(3),
]
AROUND_A_BYTE = np.arange(900) % 7 * 51.0


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("weights", [None, np.arange(900) % 7 / 3 + 0.1, AROUND_A_BYTE])
def test_bits_bytes_and_sparse_rows_give_one_tree(model, weights, monkeypatch):
    X, y = bits(0, 900, 70, 9)
    expected = clone(model).fit(X, y, weights)
    for large in 16, 2**40:  # With histograms, and without.
        for module in "tree.growth._growth", "forest._growers":
            monkeypatch.setattr(f"fastml.{module}.least_large", lambda *_, large=large: large)
        for rows in X, 3.0 * X, sparse.csr_array(3.0 * X):
            fitted = clone(model).fit(rows, y, weights)
            assert_array_equal(fitted.apply(rows), expected.apply(X))
            assert_array_equal(fitted.feature_importances_, expected.feature_importances_)


@pytest.mark.parametrize("heaviest", [1, 3, 130, 600])
def test_a_table_of_bits_equals_plain_sums(heaviest):
    rng = np.random.default_rng(heaviest)
    X, codes = rng.random((2000, 70)) < np.linspace(0, 1, 70), rng.integers(0, 3, 2000, np.int32)
    weights, rows = rng.integers(0, heaviest + 1, 2000), rng.permutation(2000)[:1500]
    block = Block(Bits(fastml.pack_bits(X)._words), Targets(codes, np.empty(0), weights))
    columns = Columns(np.arange(71), np.zeros(70, np.uint8), np.arange(70, dtype=np.int32))
    table = SortedBits.of(block, rows.astype(np.uint32), columns, 3)
    builder = BaggedBuilder(table, Rules(beta=1.0, max_depth=0, min_leaf=1, min_gain=0.0), np.int64)
    builder.grow(frozen(weights), 0)
    expected = (X.T * weights)[:, rows] @ np.eye(3)[codes[rows]]
    assert_array_equal(builder.stack.tables[0, :, :70].T, expected)


@pytest.mark.parametrize("model", [TreeRegressor(), OneVsRestTreeClassifier(max_depth=4)], ids=str)
def test_sparse_rows_with_gaps_negatives_and_a_category(model):
    rng = np.random.default_rng(0)
    X, y = rng.integers(-4, 5, (400, 6)) * (rng.random((400, 6)) < 0.4) / 1, rng.integers(0, 3, 400)
    X[::9, 4] = np.nan
    dense, compressed = (
        clone(model).set_params(categorical_features=[2]).fit(r, y)
        for r in (X, sparse.csr_array(X))
    )
    assert_same_trees(dense, compressed)
    assert_array_equal(compressed.predict(sparse.csr_array(X)), dense.predict(X))


def test_wide_sparse_rows_take_memory_in_proportion_to_their_entries():
    rng = np.random.default_rng(0)
    X = sparse.random_array((20_000, 100_000), density=1e-4, format="csr", random_state=rng)
    y = X[:, :3000].sum(axis=1) > 0
    TreeClassifier().fit(X[:50, :500], y[:50])
    tracemalloc.start()
    model = TreeClassifier(max_depth=5, n_jobs=1).fit(X, y)
    predicted, peak = model.predict(X), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert y[predicted].all()
    assert predicted.sum() > 20
    assert peak < 400 * X.nnz


@pytest.mark.parametrize(
    "model", [TreeRegressor(min_samples_leaf=30), TreeClassifier(max_depth=9)], ids=str
)
def test_the_same_tree_for_any_threads_batches_and_order(model):
    X, y = numbers(0, 70_000, 4)
    X[::11, 1], X[:, 2] = np.nan, X[:, 2].clip(0)
    y = y > np.median(y) if hasattr(model, "beta") else y
    order = np.random.default_rng(0).permutation(70_000)
    expected = clone(model).set_params(n_jobs=1).fit(X, y)
    assert_same_trees(
        clone(model).set_params(n_jobs=5).fit(np.asfortranarray(X[order]), y[order]), expected
    )
    for size in 3000, 40_000:
        assert_same_trees(fastml.fit_batches(clone(model), chunks(size, X, y)), expected)


@pytest.mark.parametrize("depth", [0, 1, 9])
def test_a_regression_nodes_range_and_error_are_those_of_its_rows(depth):
    rng = np.random.default_rng(depth)
    X, y = rng.random((70_000, 3)), rng.normal(size=70_000)
    model = TreeRegressor(max_depth=depth).fit(X, y := y + 5 * X[:, 0])
    extent, leaves = model._model.trees[0].extent, model.apply(X)
    for leaf in np.unique(leaves):
        own = y[leaves == leaf]
        assert_allclose(extent[leaf], [own.min(), own.max(), own.var()], atol=1e-12)


def test_vectors_of_integers_become_the_nearest_floats():
    @numba.njit
    def convert(integers, floats):
        for at in range(0, len(integers), 4):
            store(floats, at, to_floats(load(integers, at, 4)))

    rng = np.random.default_rng(0)
    integers = rng.integers(-(2**63), 2**63, 4000) >> rng.integers(0, 64, 4000)
    integers[:4] = -(2**63), 2**63 - 1, 2**53 + 1, -(2**53) - 3
    convert(integers, floats := np.empty(4000))
    assert floats.tolist() == [float(integer) for integer in integers.tolist()]
