"""Rows of bits are sorted by group and counted as NumPy would, however the work is shared out."""

import itertools
from unittest import mock

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fastml.runtime._jit import frozen
from fastml.runtime._threads import use_threads
from fastml.tree.table import _grouping
from fastml.tree.table._grouping import SKIPPED, Packed, group_and_count
from tests.samples import seeds


@given(seeds, st.integers(1, 5), st.booleans(), st.integers(1, 3), st.sampled_from([1, 30, 1024]))
def test_groups_keep_the_order_of_their_rows(seed, n_words, weighted, n_threads, rows_a_group):
    rng = np.random.default_rng(seed)
    n_rows, n_groups = rng.integers(1, 700), rng.integers(1, 6)
    words = rng.integers(0, 2**64, (n_rows, n_words), np.uint64)
    codes, weights = rng.integers(0, 7, n_rows, np.int32), rng.integers(1, 99, n_rows)
    group_of_code = rng.integers(SKIPPED, n_groups, 7, np.int32)
    whole = Packed(*map(frozen, (words, codes, weights if weighted else weights[:0])))
    ends = [0, *np.sort(rng.integers(0, n_rows + 1, 3)), n_rows]
    blocks = [whole.take(slice(start, stop)) for start, stop in itertools.pairwise(ends)]
    small = mock.patch.multiple(_grouping, _CHUNK_WORDS=100, _ROWS_A_GROUP=rows_a_group)
    with small, use_threads(n_threads):
        rows, (spans, totals, table) = group_and_count(blocks, group_of_code, n_groups)

    bits = np.unpackbits(words.view(np.uint8), axis=1, bitorder="little")
    amounts = weights if weighted else np.ones(n_rows, int)
    expected = np.column_stack([words, weights.astype(np.uint64)]) if weighted else words
    assert len(rows.words) == (group_of_code[codes] != SKIPPED).sum()
    for group, (start, stop) in enumerate(spans):
        own = group_of_code[codes] == group
        assert_array_equal(rows.words[start:stop], expected[own])
        assert totals[group] == amounts[own].sum()
        assert_array_equal(table[group], amounts[own] @ bits[own])
