"""The vector kernels for rows of a few words, against NumPy on the unpacked rows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fastml import TreeClassifier
from fastml.tree.growth.bits._short_rows import HELD_WORDS, partition_short_rows
from fastml.tree.table._bit_counts import GroupedRows, blank_carries, count_spans
from tests.samples import assert_same_trees, bits, seeds, uncached_kernel

densities = st.sampled_from([0.0, 0.02, 0.5, 0.98, 1.0])


def cells_and_words(seed, n_rows, width, density):
    cells = np.random.default_rng(seed).random((n_rows, 64 * width)) < density
    return cells, np.packbits(cells, axis=1, bitorder="little").view(np.uint64)


@uncached_kernel
def partition(words, attribute, held):
    partition_short_rows(words, attribute, held)


def check_split(seed, width, n_rows, share, is_reversed):
    attribute = seed % (64 * width)
    cells, _ = cells_and_words(seed, n_rows + 16, width, 0.5)
    has = np.random.default_rng(seed).random(len(cells)) < share
    cells[:, attribute] = np.sort(has)[::-1] if is_reversed else has
    words = np.packbits(cells, axis=1, bitorder="little").view(np.uint64)
    partition(words[8:-8], attribute, np.empty(HELD_WORDS, np.uint64))
    after = np.unpackbits(words.view(np.uint8), axis=1, bitorder="little")
    assert_array_equal(after[8:-8, attribute], np.sort(cells[8:-8, attribute]))
    assert sorted(after[8:-8].tolist()) == sorted(cells[8:-8].tolist())
    assert_array_equal(after[:8], cells[:8])
    assert_array_equal(after[-8:], cells[-8:])


@given(seeds, st.sampled_from([1, 2, 4]), st.integers(0, 400), densities, st.booleans())
def test_a_span_is_split_and_its_neighbours_are_left_alone(seed, width, extra, share, is_reversed):
    check_split(seed, width, 8 // width + extra, share, is_reversed)


@pytest.mark.parametrize("width", [1, 2, 4])
def test_spans_of_every_length_up_to_a_few_blocks_are_split(width):
    for n_rows in range(8 // width, 2 * HELD_WORDS // width):
        for share in 0.03, 0.5, 0.97:
            check_split(n_rows, width, n_rows, share, is_reversed=False)


@given(seeds, st.sampled_from([1, 2, 3, 4, 8]), st.integers(0, 4500), densities)
def test_counts_are_the_sums_of_the_columns(seed, width, n_rows, density):
    cells, words = cells_and_words(seed, n_rows + 5, width, density)
    spans = np.array([[0, 3], [3, 3 + n_rows]])
    table, totals = np.full((2, 64 * width), -1), np.empty(2, np.int64)
    count_spans(GroupedRows(words, width), spans, blank_carries(), table, totals)
    assert_array_equal(table, [cells[start:stop].sum(axis=0) for start, stop in spans])


@pytest.mark.parametrize("n_columns", [40, 100, 180, 250])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_tree_is_the_same_beside_empty_columns_that_make_its_rows_long(n_columns, weighted):
    X, y = bits(n_columns, 6000, n_columns)
    X, weights = X[:, ::-1], 1 + np.arange(6000) % 3 if weighted else None
    short, long = (
        TreeClassifier(max_depth=8).fit(table, y, weights)
        for table in (X, np.pad(X, [(0, 0), (0, 600 - n_columns)]))
    )
    assert_same_trees(short, long)
