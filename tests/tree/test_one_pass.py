"""A large 0/1 array is packed and grouped in one pass, which must change no result."""

from unittest import mock

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fastml import FastmlWarning, TreeClassifier, pack_bits
from fastml.runtime._jit import frozen
from fastml.runtime._threads import use_threads
from fastml.tree import _one_pass
from fastml.tree.growth.bits._unpacked import Unpacked
from fastml.tree.table import _grouping
from tests import reference
from tests.samples import assert_matches, assert_same_trees, bits, seeds

widths = st.sampled_from([1, 5, 63, 64, 65, 128, 130])


def small_chunks():
    return mock.patch.multiple(_grouping, _CHUNK_WORDS=40, _ROWS_A_GROUP=8)


def assert_same_model(ours, theirs):
    assert_same_trees(ours, theirs)
    assert str(ours) == str(theirs)
    assert joblib.hash(ours) == joblib.hash(theirs)


def fit_as_if_large(X, y, weights=None, **arguments):
    """The model, and whether it came from the one pass."""
    with (
        small_chunks(),
        mock.patch.object(_one_pass, "_LEAST_CELLS", 0),
        mock.patch.object(_one_pass, "Finished", wraps=_one_pass.Finished) as finished,
    ):
        return TreeClassifier(**arguments).fit(X, y, weights), finished.of.called


@given(seeds, widths, st.integers(1, 3))
def test_cells_are_packed_into_their_groups_in_order(seed, n_columns, n_threads):
    rng = np.random.default_rng(seed)
    n_rows, group_of_code = rng.integers(1, 400), rng.integers(0, 4, 7, np.int32)
    X, codes = rng.integers(0, 2, (n_rows, n_columns), np.uint8), rng.integers(0, 7, n_rows, "i4")
    with small_chunks(), use_threads(n_threads):
        rows, counted = _grouping.group_and_count([Unpacked(X, frozen(codes))], group_of_code, 4)

    cells = np.unpackbits(rows.words.view(np.uint8), axis=1, bitorder="little")
    assert not cells[:, n_columns:].any()
    for group, (start, stop) in enumerate(counted.spans):
        own = X[group_of_code[codes] == group]
        assert_array_equal(cells[start:stop, :n_columns], own)
        assert_array_equal(counted.table[group, :n_columns], own.sum(axis=0))


@given(seeds, widths, st.sampled_from(["u1", "?", "i8", "f8", ">f8"]), st.booleans())
def test_tree_equals_reference(seed, n_columns, dtype, in_class_order):
    X, y = bits(seed, 150, n_columns)
    y[-1] = 3  # A class of one row.
    order = np.argsort(y) if in_class_order else np.arange(len(y))
    cells = X[order].astype(dtype)
    model, in_one_pass = fit_as_if_large(cells, y[order], min_samples_leaf=2)
    assert in_one_pass
    assert_matches(model.tree_, reference.grow(X, y, 4, min_samples_leaf=2))
    assert_array_equal(cells, X[order])


@given(seeds, widths, st.sampled_from([2, -1, 0.5, np.nan]), st.integers(1, 119))
def test_a_late_cell_that_is_no_bit_is_read_as_a_number(seed, n_columns, stray, row):
    X, y = bits(seed, 120, n_columns)
    X = X.astype(float)
    X[row, seed % n_columns] = stray
    model, in_one_pass = fit_as_if_large(X, y)
    assert not in_one_pass
    assert_same_model(model, TreeClassifier().fit(X, y))


@pytest.mark.parametrize(
    "arguments",
    [
        {"beta": 0.8, "gap_side": "best", "category_splits": "subset"},
        {"prune_alpha": 0.01, "shrinkage": 3.0, "min_weight_fraction_leaf": 0.02},
        {"costs": {"a": 1, "b": 5, "c": 1}},
    ],
)
def test_arguments_and_names_give_the_same_model(arguments):
    X, y = bits(0)
    frame, labels = pd.DataFrame(X, copy=False).add_prefix("has "), np.array([*"abc"])[y]
    for cells in X, frame:
        model, in_one_pass = fit_as_if_large(cells, labels, **arguments)
        assert in_one_pass or cells is frame  # pandas chooses its own order in memory.
        assert_same_model(model, TreeClassifier(**arguments).fit(cells, labels))


@pytest.mark.parametrize(
    ("weights", "arguments"),
    [
        (np.arange(200) % 4, {}),
        (None, {"class_weight": "balanced"}),
        (None, {"attributes": [1, 4, 7]}),
        (None, {"categorical_features": [0, 1]}),
    ],
)
def test_what_the_pass_cannot_do_is_not_ignored(weights, arguments):
    X, y = bits(0)
    model, _ = fit_as_if_large(X, y, weights, **arguments)
    assert_same_model(model, TreeClassifier(**arguments).fit(X, y, weights))


@pytest.mark.parametrize("last_cell", [1, 2])
def test_a_warning_comes_once(last_cell):
    X, _ = bits(0)
    X[-1, -1] = last_cell
    with pytest.warns(FastmlWarning, match="distinct numbers") as caught:
        fit_as_if_large(X, 7 * np.arange(200))
    assert len(caught) == 1


def test_a_large_array_gives_the_tree_of_its_packed_bits():
    X, y = bits(0, 70_000, 70)
    with mock.patch.object(_one_pass, "Unpacked", wraps=Unpacked) as unpacked:
        assert_same_trees(TreeClassifier().fit(X, y), TreeClassifier().fit(pack_bits(X), y))
    assert unpacked.call_count == 1
