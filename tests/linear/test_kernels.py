import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from fastml.data._folds import hashed_folds
from fastml.data._parts import Part
from fastml.data._reading import read_table
from fastml.linear.design._accumulation import _Pass, measure
from fastml.linear.design._row_sample import _add_powers, _weigh_squares
from fastml.linear.solvers._cholesky import Cholesky
from fastml.runtime._jit import frozen
from tests import reference
from tests.samples import numbers, seeds

widths = st.one_of(st.integers(1, 40), st.sampled_from([63, 64, 65, 191, 193, 254, 255, 300]))


def check_gram(seed, n_rows, width, weighted, layout):
    rng = np.random.default_rng(seed)
    X, y = numbers(seed, n_rows, width, 2)
    X *= rng.random(X.shape) < rng.random(width)
    X[rng.random(n_rows) < 0.2, 0] = np.nan
    weights, folds = rng.uniform(0.5, 2, n_rows) if weighted else None, rng.integers(0, 3, n_rows)
    gram = measure(Part(read_table(layout(X)), y, weights), [], folds, 3)
    gaps = [np.isnan(X[:, 0])] * bool(np.isnan(X).any())
    terms = np.column_stack([np.nan_to_num(np.hstack([X, y]) - gram.shift), np.ones(n_rows), *gaps])
    for fold, moments in enumerate(gram.moments):
        scale = (folds == fold) * (weights if weighted else 1)
        assert_allclose(moments, (terms.T * scale) @ terms, atol=1e-8)


@given(
    seeds,
    st.integers(1, 500),
    widths,
    st.booleans(),
    st.sampled_from([np.asarray, sparse.csr_array]),
)
def test_gram_equals_plain_products(seed, n_rows, width, weighted, layout):
    check_gram(seed, n_rows, width, weighted, layout)


def test_gram_is_right_for_every_shape_of_tile():
    """Which tiles are used depends on the width, in a cycle of 24 columns or fewer."""
    for width in range(1, 49):
        check_gram(width, 100, width, False, np.asarray)


@given(seeds, st.integers(2049, 2200), st.integers(1, 40))
def test_gram_of_columns_in_place_equals_plain_products(seed, n_rows, width):
    X, y = numbers(seed, n_rows, width)
    gram = measure(Part(read_table(np.asfortranarray(X)), y, None), [], None, 1)
    terms = np.column_stack([np.column_stack([X, y]) - gram.shift, np.ones(n_rows)])
    assert_allclose(gram.moments[0], terms.T @ terms, atol=1e-7)


@pytest.mark.parametrize("n_stripes", [1, 2], ids=["blas", "panels"])
@pytest.mark.parametrize("n_rows", [3, 2000])
@pytest.mark.parametrize("width", [254, 284, 285, 286, 319])
def test_wide_gram_equals_plain_products(monkeypatch, n_stripes, n_rows, width):
    monkeypatch.setattr(_Pass, "_count_stripes", lambda _: n_stripes)
    check_gram(width, n_rows, width, width % 2 == 0, np.asarray)


@given(seeds, widths, st.sampled_from([1, 2, 3, 32, 33]), st.booleans())
def test_cholesky_equals_lapack(seed, size, n_sides, extra_row):
    X, y = numbers(seed, 2 * size, size, n_sides)
    rows, row = np.hstack([X, y]), np.random.default_rng(seed).normal(size=size + n_sides)
    cholesky = Cholesky(X.T @ rows, 0.5, (X**2).sum(axis=0))
    if extra_row:
        missed, rows = cholesky.add_equation(row), np.vstack([rows, row])
    system = rows[:, :size].T @ rows
    expected = np.linalg.solve(system[:, :size] + 0.5 * np.eye(size), system[:, size:])
    assert_allclose(cholesky.solve(), expected.T, atol=1e-8)
    if extra_row:
        assert_allclose(missed, row[size:] - row[:size] @ expected, atol=1e-8)


@pytest.mark.parametrize("size", [8, 9, 31, 32, 33, 64, 65, 130, 192, 193, 257])
def test_null_vectors_combine_the_columns_to_zero(size):
    rng = np.random.default_rng(size)
    X, dependent = rng.normal(size=(2 * size, size)), [3, size // 2 + 1, size - 1]
    for column in dependent:
        X[:, column] = X[:, :column] @ rng.normal(size=column)
    products = X.T @ X
    cholesky = Cholesky(np.column_stack([products, np.ones(size)]), 0.0, products.diagonal())
    assert np.flatnonzero(cholesky.factor.diagonal == 0).tolist() == dependent
    vectors = cholesky.null_vectors(np.array(dependent))
    assert_allclose(vectors[:, dependent], np.eye(3))
    assert_allclose(X @ vectors.T, 0, atol=1e-7)


@given(seeds, st.integers(1, 50), st.sampled_from([1, 7, 8, 9, 16, 21]))
def test_the_samplers_kernels_equal_plain_sums(seed, n_rows, width):
    rng = np.random.default_rng(seed)
    X = np.where(rng.random((n_rows, width)) < 0.1, np.nan, rng.normal(size=(n_rows, width)))
    centre, factors, weights = rng.normal(size=width), rng.random(width), rng.random(n_rows)
    squares, sums, totals = np.nan_to_num(X - centre) ** 2, np.zeros((2, width)), np.empty(n_rows)
    _add_powers(frozen(X), frozen(weights), frozen(centre), sums)
    assert_allclose(sums, [weights @ squares, weights @ squares**2])
    _weigh_squares(frozen(X), frozen(centre), frozen(factors), totals)
    assert_allclose(totals, squares @ factors)


@pytest.mark.parametrize("first_row", [0, 5, 2**35 + 3])
def test_folds_follow_the_documented_hash(first_row):
    expected = [reference.fold_of_row(9, 7, first_row + row) for row in range(100)]
    assert hashed_folds(9, 7, 100, first_row).tolist() == expected
