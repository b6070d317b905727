"""A 0/1 array is packed and grouped a chunk at a time, which must change no result."""

from unittest import mock

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fastml import TreeClassifier, pack_bits
from fastml.tree.table import _grouping
from tests import reference
from tests.samples import assert_matches, assert_same_trees, bits, seeds

widths = st.sampled_from([1, 5, 63, 64, 65, 128, 130])


@given(seeds, widths, st.sampled_from(["u1", "?", "i8", "f8", ">f8"]), st.booleans())
def test_tree_equals_reference(seed, n_columns, dtype, in_class_order):
    X, y = bits(seed, 150, n_columns)
    y[-1] = 3  # A class of one row.
    order = np.argsort(y) if in_class_order else np.arange(len(y))
    cells = X[order].astype(dtype)
    with mock.patch.multiple(_grouping, _CHUNK_WORDS=40, _ROWS_A_GROUP=8):
        model = TreeClassifier(min_samples_leaf=2).fit(cells, y[order])
    assert_matches(model.tree_, reference.grow(X, y, 4, min_samples_leaf=2))
    assert_array_equal(cells, X[order])


@given(seeds, widths, st.sampled_from([2, -1, 0.5]), st.integers(1, 119))
def test_a_late_cell_that_is_no_bit_is_read_as_a_number(seed, n_columns, stray, row):
    X = bits(seed, 120, n_columns)[0].astype(float)
    X[row, seed % n_columns] = stray
    y = np.arange(120) == row
    assert_array_equal(TreeClassifier().fit(X, y).predict(X), y)


def test_a_large_array_gives_the_tree_of_its_packed_bits():
    X, y = bits(0, 70_000, 70)
    assert_same_trees(TreeClassifier().fit(X, y), TreeClassifier().fit(pack_bits(X), y))
