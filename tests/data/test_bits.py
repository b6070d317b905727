import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from fastml import BitMatrix, pack_bits
from tests import reference
from tests.samples import bits, seeds

layouts = st.sampled_from([np.ascontiguousarray, np.asfortranarray, sparse.csr_array])


@given(seeds, st.integers(1, 80), st.integers(1, 200), st.sampled_from("?Bqfd"), layouts)
def test_packing_equals_reference(seed, n_rows, n_columns, dtype, layout):
    X = bits(seed, n_rows, n_columns)[0]
    packed = pack_bits(layout(X.astype(dtype)))
    assert packed._words.tolist() == [reference.words(row) for row in X]
    assert_array_equal(packed.to_numpy(), X)


@given(seeds, st.integers(1, 200), st.sampled_from(["big", "little"]))
def test_from_packed_ignores_padding(seed, n_columns, order):
    X = bits(seed, 9, n_columns)[0]
    padded = np.pad(X, [(0, 0), (0, -n_columns % 8)], constant_values=1)
    packed = BitMatrix.from_packed(np.packbits(padded, axis=1, bitorder=order), n_columns, order)
    assert packed._words.tolist() == [reference.words(row) for row in X]


@given(st.integers(0, 39), st.integers(0, 69), st.sampled_from([2, -1, 0.5, np.nan, 256]), layouts)
def test_a_stray_cell_is_named(row, column, value, layout):
    X = np.zeros((40, 70))
    X[row, column] = value
    with pytest.raises(ValueError, match=f"'x{column}' holds .* in row {row}"):
        pack_bits(layout(X))
