"""Trees with their default splits against the naive ones, on both sides of each size at which the
code changes route. The sizes are listed in docs/architecture.md.
"""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fastml import ForestClassifier, ForestRegressor, TreeClassifier, TreeRegressor
from tests import reference
from tests import reference_trees as naive
from tests.samples import assert_matches, bits, raw_columns, seeds

WEIGHTS = {
    "none": lambda rng, n: np.ones(n),
    "whole": lambda rng, n: rng.integers(1, 4, n).astype(float),
    "relative": lambda rng, n: rng.dirichlet(np.full(n, 3)),
}


def as_counted(weights):
    return weights if (weights % 1 == 0).all() else reference.relative(weights)


def check_splits(tree, columns, y, weights, n_classes):
    reached = naive.rows_of_nodes(tree, columns)
    assert_allclose(tree.counts.sum(axis=1), [weights[rows].sum() for rows in reached])
    for node in np.flatnonzero(tree.column >= 0):
        rows = reached[node]
        own = y[rows], weights[rows], n_classes
        best = naive.best_gain([cells[rows] for cells in columns], *own, True, True)
        assert tree.gain[node] == pytest.approx(best, abs=1e-9)
        assert naive.gain(reached[tree.children[node, 1]][rows], *own) == pytest.approx(best)


def check_raw_table(seed, n_rows, n_values, n_numbers, n_classes, weighting, in_forest=False):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.integers(0, 3, (n_rows, n_numbers)).astype(float)).add_prefix("x")
    frame["x0"] = np.where(rng.random(n_rows) < 0.1, np.nan, rng.permutation(n_rows) % n_values)
    frame["k"] = rng.choice(np.array(["a", "b", "c", None]), n_rows)
    frame["j"] = rng.choice(["p", "q", "r"], n_rows)
    y = np.sin(frame.x0.fillna(9) / 40) + frame.k.isin(["a", "c"]) + rng.normal(size=n_rows)
    y = (y > y.median()).to_numpy(int) if n_classes else y.to_numpy()
    weights, options = WEIGHTS[weighting](rng, n_rows), {"max_depth": 2, "max_thresholds": None}
    if in_forest:
        kind = ForestClassifier if n_classes else ForestRegressor
        forest = kind(1, bootstrap=False, max_features=None, **options)
        (tree,) = forest.fit(frame, y, weights).trees_
    else:
        kind = TreeClassifier if n_classes else TreeRegressor
        tree = kind(**options).fit(frame, y, weights).tree_
    check_splits(tree, raw_columns(frame), y, as_counted(weights), n_classes)


@pytest.mark.parametrize("n_values", [63, 64, 65, 254, 255, 256, 257])
@settings(max_examples=4)
@given(seeds, st.sampled_from([0, 2]), st.sampled_from(list(WEIGHTS)), st.booleans())
def test_bins_around_a_word_and_a_byte(n_values, seed, n_classes, weighting, in_forest):
    check_raw_table(seed, 1000, n_values, 1, n_classes, weighting, in_forest)


@pytest.mark.parametrize(
    "n_rows",
    [8, 9, 255, 256, 1024, 1025, 4095, 4096, 4097, pytest.param(70_000, marks=pytest.mark.slow)],
)
@settings(max_examples=5)
@given(
    seed=seeds,
    n_numbers=st.sampled_from([2, 3, 15]),
    n_classes=st.sampled_from([0, 2]),
    weighting=st.sampled_from(list(WEIGHTS)),
    in_forest=st.booleans(),
)
def test_rows_around_each_kind_of_node(n_rows, **drawn):
    check_raw_table(n_rows=n_rows, n_values=7, **drawn)


@pytest.mark.parametrize("n_columns", [64, 65, 128, 129, 256, 257, 384, 385])
@settings(max_examples=4)
@given(
    seeds,
    st.sampled_from([31, 32, 33, 255, 256, 257, 600]),
    st.sampled_from([2, 3, 16, 17]),
    st.sampled_from(list(WEIGHTS)),
)
def test_bits_around_each_width_of_row(n_columns, seed, n_rows, n_classes, weighting):
    X, y = bits(seed, n_rows, n_columns, n_classes)
    weights = WEIGHTS[weighting](np.random.default_rng(seed), n_rows)
    tree = TreeClassifier(max_depth=2).fit(X, y, weights).tree_
    assert_matches(tree, reference.grow(X, y, n_classes, as_counted(weights), max_depth=2))
