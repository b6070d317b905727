import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import KFold

from fastml import Ridge, RidgeCV, cross_validate
from fastml.data._parts import Part
from fastml.data._reading import read_table
from fastml.linear.ridge._iteration import Iteration
from tests import reference
from tests.samples import numbers, seeds


def scattered(n_rows, width, per_row):
    rng = np.random.default_rng(0)
    places = np.arange(n_rows).repeat(per_row), rng.integers(0, width, n_rows * per_row)
    X = sparse.csr_array((rng.uniform(0.1, 0.5, n_rows * per_row), places), (n_rows, width))
    return X, X @ rng.normal(size=width) + rng.normal(size=n_rows) + 3


@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"penalize_intercept": True}])
@given(seeds, st.integers(1, 50), st.integers(1, 40), st.integers(1, 3), st.booleans())
def test_iteration_equals_reference(options, seed, n_rows, width, n_targets, weighted):
    rng = np.random.default_rng(seed)
    X, y = numbers(seed, n_rows, width, n_targets)
    X *= rng.random(X.shape) < rng.random(width)
    alpha, weights = 10 ** rng.uniform(-2, 2), rng.uniform(0.1, 3, n_rows) if weighted else None
    part = Part(read_table(sparse.csr_array(X)), y, weights)
    equation = Iteration(part, Ridge(**options)._settings()).solve(alpha, steps=1000)
    coefficients, intercept = reference.ridge(X, y, alpha, reference.relative(weights), **options)
    assert_allclose(equation.weights, coefficients, atol=1e-8)
    assert_allclose(equation.intercept, intercept, atol=1e-7)


@pytest.mark.parametrize("shape", [(4000, 6000), (40_000, 4000)])
def test_wide_sparse_input_needs_no_square_matrix(shape):
    X, y = scattered(*shape, 10)
    Ridge().fit(X, y)
    tracemalloc.start()
    model = Ridge(n_jobs=2).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    residuals = y - model.predict(X)
    assert_allclose(X.T @ residuals, model.coef_, atol=1e-11)  # The gradient is zero.
    assert abs(residuals.mean()) < 1e-13
    assert peak < 20e6
    assert_array_equal(Ridge(n_jobs=1).fit(X, y).coef_, model.coef_)


@pytest.mark.parametrize(
    "trouble", ["none", "gap", "offset", "slow", "tiny_y", "constant_y", "weights", "long_indices"]
)
def test_wide_sparse_input_equals_its_dense_copy(trouble):
    X, y = scattered(1000, 1200, 5)
    dense, unit, weights = X.toarray(), 1e-170 if trouble == "tiny_y" else 1, None
    if trouble == "gap":
        dense[3, 7] = np.nan
    elif trouble == "offset":
        dense[:, 0] += 1e6
    elif trouble == "slow":
        dense *= np.logspace(-2, 2, len(y))[:, None]
    elif trouble == "constant_y":
        y[:] = 2
    elif trouble == "weights":
        weights = np.arange(len(y)) % 3
    X = sparse.csr_array(dense)
    if trouble == "long_indices":
        X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    model, expected = (Ridge().fit(each, y * unit, weights) for each in (X, dense))
    assert_allclose(model.coef_ / unit, expected.coef_ / unit, atol=1e-9)
    dense[:, 5] = np.nan
    assert_allclose(model.predict(dense) / unit, expected.predict(dense) / unit, atol=1e-7)


@pytest.mark.filterwarnings("ignore:the best alpha")
def test_folds_of_wide_sparse_input_equal_those_of_its_dense_copy():
    X, y = scattered(1500, 1600, 5)
    ours, dense = (RidgeCV([30, 1, 3], cv=KFold(3)).fit(each, y) for each in (X, X.toarray()))
    assert_allclose(ours.cv_rmse_, dense.cv_rmse_, rtol=1e-11)
    assert_allclose(cross_validate(Ridge(), X, y, cv=KFold(3)).rmse, dense.cv_rmse_[1])


def test_infinity_in_wide_sparse_input_is_named():
    X, y = scattered(1000, 1200, 5)
    X.data[0] = np.inf
    with pytest.raises(ValueError, match=f"'x{X.indices[0]}' of X contains infinity"):
        Ridge().fit(X, y)
