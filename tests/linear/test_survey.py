"""What the columns hold, beside NumPy's sums."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastml.linear.design._survey import Moments
from tests.samples import seeds

LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "sparse": sparse.csr_array,
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(45, 1), (333, 6), (4001, 19)])
@settings(max_examples=5)
@given(seeds, st.booleans())
def test_moments_equal_numpys(layout, shape, seed, weighted):
    rng = np.random.default_rng(seed)
    X = rng.normal(3, 2, shape) * (rng.random(shape) < 0.8)
    X[rng.random(shape) < 0.1] = np.nan
    weights = rng.uniform(0.5, 2, len(X)) if weighted else np.ones(len(X))
    moments = Moments.of(LAYOUTS[layout](X), weights if weighted else None)
    observed = weights @ ~np.isnan(X)
    means = weights @ np.nan_to_num(X) / observed
    assert_allclose(moments.observed, observed)
    assert_allclose(moments.missing, weights @ np.isnan(X))
    assert_allclose(moments.means, means)
    assert_allclose(moments.squares, weights @ np.nan_to_num(X - means) ** 2)
    assert_array_equal(moments.lowest, np.nanmin(X, axis=0))
    assert_array_equal(moments.highest, np.nanmax(X, axis=0))
