import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastml
from fastml import TreeClassifier
from tests import reference
from tests.samples import assert_matches, assert_same_trees, bits, seeds

rules = st.fixed_dictionaries(
    {},
    optional={
        "beta": st.sampled_from([0.5, 0.75, 0.9, 1.0]),
        "max_depth": st.integers(0, 5),
        "min_samples_leaf": st.integers(1, 9),
        "min_gain": st.sampled_from([0.01, 0.1, 0.5]),
    },
)


@given(seeds, st.integers(5, 150), st.integers(1, 70), st.integers(1, 5), rules)
def test_tree_equals_reference(seed, n_rows, n_columns, n_classes, rules):
    X, y = bits(seed, n_rows, n_columns, n_classes)
    model, root = TreeClassifier(**rules).fit(X, y), reference.grow(X, y, n_classes, **rules)
    assert_matches(model.tree_, root)
    unseen = bits(seed + 1, 300, n_columns)[0]
    assert_array_equal(model.predict(unseen), reference.predict(root, unseen))
    counts = np.array([reference.path(root, row)[-1].counts for row in unseen])
    assert_allclose(model.predict_proba(unseen), counts / counts.sum(axis=1, keepdims=True))
    assert_array_equal(model.tree_.counts[model.apply(unseen)], counts)


@given(seeds, rules)
def test_weighted_tree_equals_reference(seed, rules):
    X, y = bits(seed, 90, 66)
    weights = np.random.default_rng(seed).uniform(0.1, 3, 90)
    model = TreeClassifier(**rules).fit(X, y, weights)
    assert_matches(model.tree_, reference.grow(X, y, 3, reference.relative(weights), **rules))


@given(seeds, st.integers(1, 130), st.booleans())
def test_gain_and_entropy_equal_reference(seed, n_columns, weighted):
    X, y = bits(seed, 700, n_columns)
    weights = np.random.default_rng(seed).uniform(0, 2, 700) if weighted else np.ones(700)
    expected = [reference.gain(column, y, weights, 3) for column in X.T]
    assert_allclose(fastml.information_gain(X, y, sample_weight=weights), expected, atol=1e-12)
    entropy = reference.entropy(np.bincount(y, weights))
    assert fastml.entropy(y, sample_weight=weights) == pytest.approx(entropy)


@pytest.mark.parametrize("weighted", [False, True])
def test_gain_counted_in_chunks_equals_reference(monkeypatch, weighted):
    monkeypatch.setattr("fastml.tree.table._grouping._CHUNK_WORDS", 1)
    X, y = bits(0, 7000, 70)
    X, y = X[np.argsort(y)], np.sort(y)  # So that chunks lack classes.
    weights = np.random.default_rng(0).uniform(0, 2, 7000) if weighted else np.ones(7000)
    gains = fastml.information_gain(X, y, sample_weight=weights if weighted else None)
    assert_allclose(gains, [reference.gain(column, y, weights, 3) for column in X.T], atol=1e-12)


@pytest.mark.parametrize("n_rows", [1, 63, 64, 65])
@pytest.mark.parametrize("n_columns", [1, 63, 64, 65])
def test_sizes_around_a_word(n_rows, n_columns):
    X, y = bits(0, n_rows, n_columns, n_classes := min(3, n_rows))
    X = X[:, ::-1]
    assert_matches(TreeClassifier().fit(X, y).tree_, reference.grow(X, y, n_classes))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n_words", range(1, 9))
def test_long_spans_of_rows_of_any_width_are_partitioned(n_words, weighted):
    X, y = bits(n_words, 900, 64 * n_words - 5, 2)
    X = np.roll(X, 64 * (n_words // 2), axis=1)  # So that the best columns are in a middle word.
    weights = np.random.default_rng(0).uniform(0.5, 2, 900) if weighted else None
    model = TreeClassifier(max_depth=3).fit(X, y, weights)
    assert_matches(model.tree_, reference.grow(X, y, 2, reference.relative(weights), max_depth=3))


@pytest.mark.parametrize("weight", [1, 3, 2**40])
@pytest.mark.parametrize("seed", range(5))
def test_the_best_of_many_nearly_equal_gains_wins(seed, weight):
    rng = np.random.default_rng(seed)
    X, y = rng.random((3000, 100)) < rng.uniform(0.1, 0.9, 100), rng.integers(0, 3, 3000)
    weights = np.full(3000, weight) + np.arange(3000) % 2
    gains = [reference.gain(column, y, weights, 3) for column in X.T]
    assert TreeClassifier(max_depth=1).fit(X, y, weights).tree_.column[0] == np.argmax(gains)


@pytest.mark.parametrize("size", [15, 16, 17, 254, 255, 256, 257, 511, 4080, 4097, 40_000, 70_000])
def test_counters_do_not_wrap(size):
    y = np.repeat([0, 1], size)
    X = np.column_stack([np.ones(2 * size), y, np.arange(2 * size) % 3 == 0]).astype(np.uint8)
    assert_matches(TreeClassifier().fit(X, y).tree_, reference.grow(X, y, 2))


@pytest.mark.parametrize("name", ["german-credit", "kr-vs-kp", "splice-1", "tic-tac-toe", "vote"])
def test_real_tables_equal_reference(data, name):
    table = np.loadtxt(data / "binary" / f"{name}.txt", dtype=int)
    X, y = table[:, 1:], table[:, 0]
    assert_matches(TreeClassifier().fit(X, y).tree_, reference.grow(X, y, 2))


@pytest.mark.slow
def test_fingerprints_equal_reference(data):
    table = np.loadtxt(data / "binary" / "qsar_androgen_receptor.csv", str, delimiter=";")
    X, y = table[:, :-1].astype(int), np.unique(table[:, -1], return_inverse=True)[1]
    assert_matches(TreeClassifier().fit(X, y).tree_, reference.grow(X, y, 2))


def test_large_tree_equals_reference_on_any_threads():
    X, y = bits(1, 300_000, 20)
    assert_matches(
        TreeClassifier(max_depth=4).fit(X, y).tree_, reference.grow(X, y, 3, max_depth=4)
    )
    one = TreeClassifier(n_jobs=1).fit(X, y)
    for n_jobs in 2, 5:
        assert_same_trees(one, many := TreeClassifier(n_jobs=n_jobs).fit(X, y))
        assert_array_equal(one.apply(X), many.apply(X))
    assert_array_equal(
        np.bincount(one.apply(X)), one.tree_.counts.sum(axis=1) * (one.tree_.column < 0)
    )


@pytest.mark.parametrize(
    "convert",
    [
        *(
            lambda X, dtype=dtype: X.astype(dtype)
            for dtype in ["?", "i1", "i8", "f2", "f4", "f8", ">i4", "O"]
        ),
        np.asfortranarray,
        lambda X: np.asfortranarray(X, float),
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        np.ndarray.tolist,
        sparse.csc_array,
        fastml.pack_bits,
    ],
)
def test_any_dtype_and_layout(convert):
    X, y = bits(2, 130, 70)
    model, plain = TreeClassifier().fit(convert(X), y), TreeClassifier().fit(X, y)
    assert_same_trees(model, plain)
    assert_array_equal(model.predict(convert(X)), plain.predict(X))


@pytest.mark.parametrize(
    "labels",
    [
        ["b", "a"],
        [True, False],
        [-5, 10**12],
        [2.0, 1.0],
        np.array(["2020", "2021"], "M8[Y]"),
        [b"x", b"y"],
    ],
)
def test_labels_of_any_type_come_back(labels):
    assert list(TreeClassifier().fit([[0], [1]], labels).predict([[0], [1]])) == list(labels)


def test_first_of_identical_columns_wins():
    y = np.array([0, 1, 1, 0, 1])
    assert TreeClassifier().fit(np.column_stack([y, y]), y).tree_.column.tolist() == [0, -1, -1]


def test_xor_is_learnt():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    model = TreeClassifier().fit(X, y)
    assert (model.get_n_leaves(), model.predict(X).tolist()) == (4, y)


@pytest.mark.parametrize(("beta", "n_leaves"), [(0.95, 1), (0.96, 1), (0.97, 2)])
def test_beta_at_its_boundary(beta, n_leaves):
    y = np.arange(100) < 4
    assert TreeClassifier(beta=beta).fit(y[:, None], y).get_n_leaves() == n_leaves


def test_very_deep_tree_does_everything(tmp_path):
    X, y = np.eye(2200, dtype=np.uint8), np.arange(2200) % 2
    model = TreeClassifier().fit(X, y)
    assert model.get_depth() == 1100
    assert model.prune(max_leaves=500).get_n_leaves() == 1
    fastml.save(model, tmp_path / "deep")
    assert_array_equal(fastml.load(tmp_path / "deep").predict(X), y)
    assert fastml.export_rules(model).count("\n") == 1101
    assert fastml.export_text(model).count("support") == 1101
    assert fastml.export_dot(model).count("->") == 2200


def test_whole_weights_are_repeated_rows():
    X, y, weights = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 0, 1]), [1, 9, 8, 2]
    weighted = TreeClassifier(min_samples_leaf=5).fit(X, y, weights)
    repeated = TreeClassifier(min_samples_leaf=5).fit(X.repeat(weights, 0), y.repeat(weights))
    assert_same_trees(weighted, repeated)


def test_equal_weights_that_sum_to_one():
    X, y = bits(3)
    weighted, plain = TreeClassifier().fit(X, y, np.full(200, 1 / 200)), TreeClassifier().fit(X, y)
    assert weighted.tree_.test.tolist() == plain.tree_.test.tolist()


def test_class_weights_are_row_weights():
    X, y = bits(4)
    for class_weight, factors in (
        ({0: 3, 2: 0.5}, [3, 1, 0.5]),
        ("balanced", 200 / 3 / np.bincount(y)),
    ):
        by_rows = TreeClassifier(weighting="counts").fit(X, y, np.take(factors, y))
        assert_same_trees(TreeClassifier(class_weight=class_weight).fit(X, y), by_rows)


def test_attributes_and_leaf_fraction():
    X, y = bits(5)
    model = TreeClassifier(attributes=[1, 4, 7], min_weight_fraction_leaf=0.07).fit(X, y)
    allowed = X * np.isin(np.arange(12), [1, 4, 7])
    assert_matches(model.tree_, reference.grow(allowed, y, 3, min_samples_leaf=14))
    assert np.flatnonzero(model.feature_importances_).tolist() == [1, 4, 7]
    assert model.feature_importances_.sum() == pytest.approx(1)


def test_counts_past_32_bits():
    X, y = bits(6)
    heavy = TreeClassifier().fit(X, y, 2**33 + 2**33 * (np.arange(200) % 2))
    assert heavy.tree_.counts[0].sum() == 300 * 2**33
    assert (
        heavy.tree_.test.tolist()
        == TreeClassifier().fit(X, y, 1 + np.arange(200) % 2).tree_.test.tolist()
    )


@pytest.mark.slow
def test_more_than_2_to_the_31_cells():
    y = np.arange(2**21 + 9) % 2
    packed = np.zeros((len(y), 128), np.uint8)
    packed[:, -1] = y
    tree = TreeClassifier().fit(fastml.BitMatrix.from_packed(packed, 1024), y).tree_
    assert (tree.column[0], tree.counts[0].tolist()) == (1023, [2**20 + 5, 2**20 + 4])
