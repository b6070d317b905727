"""The sample from which a large fit takes its first steps."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fastml import GeneralizedLinearRegressor, fit_batches
from fastml.data._parts import InMemory
from fastml.linear.glm._rough_sample import rough_sample
from tests.samples import chunks

N_ROWS = 150_000


def claims():
    """One row in a hundred has a claim, and one in five hundred is on the island."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "age": rng.normal(size=N_ROWS),
            "region": np.where(rng.random(N_ROWS) < 0.002, "island", "mainland"),
        }
    )
    return X, (rng.random(N_ROWS) < 0.01) * rng.lognormal(5 + X.age.to_numpy() / 4, 1.5)


def sample_of(X, y, weights):
    model = GeneralizedLinearRegressor(family="tweedie")
    problem = model._problem(InMemory(model._reader().read_all(X, y, weights)), quiet=True)
    return rough_sample(problem, problem.parts.part, 16)


@pytest.mark.parametrize("sigma", [0, 1.5])
def test_a_sixteenth_of_the_rows_estimates_the_totals_of_rare_ones(sigma):
    (X, y), weights = claims(), np.random.default_rng(1).lognormal(0, sigma, N_ROWS)
    sample = sample_of(X, y, weights if sigma else None)
    codes, levels = sample.table.categories[1]
    on_island = codes == list(levels).index("island")
    assert len(sample.y) < N_ROWS / 15
    assert_allclose(sample.weights.sum(), weights.sum(), rtol=0.03)
    assert_allclose(sample.weights @ sample.y, weights @ y, rtol=0.03)
    assert_allclose(sample.weights @ on_island, weights @ (X.region == "island"), rtol=0.03)


def test_sorted_rows_with_vanishing_weights_reach_the_optimum_of_exact_steps():
    X, y = claims()
    order = np.argsort(y, kind="stable")
    X, y, weights = X.iloc[order].reset_index(drop=True), y[order], np.ones(N_ROWS)
    weights[:70_000] = 1e-320
    X.loc[:9, "region"] = "sunken"
    model = GeneralizedLinearRegressor(family="tweedie")
    exact = fit_batches(model, chunks(50_000, X, y, weights)).coef_.copy()
    assert_allclose(model.fit(X, y, weights).coef_, exact, atol=1e-6)
