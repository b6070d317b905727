import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.model_selection import KFold, LeaveOneOut

import fastml
from fastml import Ridge, RidgeCV, fit_batches
from tests import reference
from tests.linear.test_iteration import scattered
from tests.linear.test_ridge import INTERCEPTS
from tests.samples import chunks, houses, numbers, one_hot, seeds

FRAME, PRICE, _ = houses()


@pytest.mark.parametrize("constant", ["fitted", "a column", "none"])
@settings(max_examples=10)
@given(seeds, st.booleans())
def test_least_squares_equal_statsmodels(constant, seed, weighted):
    X, y = numbers(seed)
    design, weights = X if constant == "none" else sm.add_constant(X), np.ones(60)
    weights = np.random.default_rng(seed).dirichlet(weights) if weighted else weights
    X, theirs = X if constant == "fitted" else design, sm.WLS(y, design, weights).fit()
    model = Ridge(0, fit_intercept=constant == "fitted").fit(X, y, weights)
    ours = model.summary(0.8, errors="classical")
    assert_allclose([ours.coef, ours.standard_error], [theirs.params, theirs.bse])
    assert_allclose(np.column_stack([ours.lower, ours.upper]), theirs.conf_int(0.2))
    expected = theirs.get_prediction(design, weights=weights.mean()).conf_int(obs=True, alpha=0.2)
    assert_allclose(np.column_stack(model.predict_interval(X, 0.8)), expected)


@pytest.mark.parametrize("options", INTERCEPTS)
@settings(max_examples=10)
@given(seeds, st.sampled_from([0.01, 5]), st.booleans(), st.sampled_from([9, 100]))
def test_a_penalty_gives_the_sandwich(options, seed, alpha, standardize, n_rows):
    frame = houses(seed, n_rows)[0].drop(columns="rooms")
    y = PRICE[:n_rows]
    weights = 2 + np.arange(n_rows) % 3
    model = Ridge(alpha, standardize=standardize, weighting="counts", **options).fit(
        frame, y, weights
    )
    X = one_hot(frame)
    variances = np.cov(X.T, aweights=weights, ddof=0).diagonal()
    scaled = standardize & np.isin(model.coef_names_, ["area"]) & (variances > 1e-20)
    penalties = alpha * np.where(scaled, variances, 1)
    if model.fit_intercept:
        X = np.column_stack([np.ones(n_rows), X])
        penalties = [alpha * model.penalize_intercept, *penalties]
    covariance, noise, freedom = reference.ridge_covariance(X, y, penalties, weights)
    assert_allclose(
        model.summary(errors="classical").standard_error ** 2, covariance.diagonal(), 1e-5, 1e-7
    )
    margins = stats.t.ppf(0.975, freedom) * np.sqrt(noise + np.diag(X @ covariance @ X.T))
    assert_allclose(model.predict_interval(frame)[1] - model.predict(frame), margins, 1e-6)


@pytest.mark.parametrize("options", INTERCEPTS)
@pytest.mark.parametrize("shape", [(60, 5), (8, 30), "sparse"])
def test_standardize_is_scaling_the_columns(options, shape):
    X, y = scattered(1000, 1200, 5) if shape == "sparse" else numbers(0, *shape)
    dense = X.toarray() if sparse.issparse(X) else X
    units = np.where(dense.std(axis=0) > 0, dense.std(axis=0), 1)
    model = Ridge(3, standardize=True, **options).fit(X, y)
    scaled = Ridge(3, **options).fit(dense / units, y)
    assert_allclose(model.coef_, scaled.coef_ / units, atol=1e-9)
    assert_allclose(model.predict(X), scaled.predict(dense / units))


@pytest.mark.filterwarnings("ignore:the best alpha")
@pytest.mark.parametrize("width", [4, 40])
def test_folds_standardize_by_their_training_rows_and_leave_one_out_by_all(width):
    X, y = numbers(0, 30, width)
    X *= 10.0 ** (np.arange(width) % 7 - 3)
    folded = RidgeCV([0.1, 9], cv=KFold(3), standardize=True).fit(X, y).cv_rmse_
    refitted = [
        np.hstack(
            [Ridge(a, standardize=True).fit(X[i], y[i]).predict(X[j]) for i, j in KFold(3).split(X)]
        )
        for a in (0.1, 9)
    ]
    assert_allclose(folded, [fastml.rmse(y, each) for each in refitted])
    splits = list(LeaveOneOut().split(X))
    expected = [reference.ridge_cv_rmse(X / X.std(axis=0), y, alpha, splits) for alpha in (0.1, 9)]
    assert_allclose(RidgeCV([0.1, 9], standardize=True).fit(X, y).cv_rmse_, expected)


@pytest.mark.parametrize("kind", [Ridge, RidgeCV])
def test_every_route_gives_the_summary_of_the_fit(kind, tmp_path):
    y = np.column_stack([PRICE, PRICE**2])
    model = kind(target_transform="log1p").fit(FRAME, y)
    expected, bounds = model.summary(), model.predict_interval(FRAME)
    fastml.save(model.set_params(fit_intercept=False), tmp_path / "m")  # Too late to matter.
    batched = fit_batches(kind(target_transform="log1p"), chunks(70, FRAME, y))
    for other in fastml.load(tmp_path / "m"), pickle.loads(pickle.dumps(model)), batched:
        assert_allclose(other.summary().upper, expected.upper)
        assert_allclose(other.predict_interval(FRAME), bounds)
    assert_allclose(np.log1p(bounds).mean(axis=0), np.log1p(model.predict(FRAME)))


def test_a_summary_prints_and_plots_by_effect(pyplot):
    summary = Ridge().fit(FRAME.rename(columns={"area": "$a^$"}), PRICE).summary()
    ranked = summary.names[np.argsort(-np.abs(summary.effect))].tolist()
    assert ranked[:2] == ["$a^$", "rooms"]
    assert [line.split()[0] for line in repr(summary).splitlines()[1:4]] == ranked[:3]
    (ax := summary.plot(top=4)).figure.canvas.draw()
    assert [label.get_text() for label in ax.get_yticklabels()] == ranked[:4]


def test_what_cannot_be_given_is_explained(tmp_path):
    with pytest.raises(ValueError, match="level must be above 0 and below 1"):
        Ridge().fit(FRAME, PRICE).summary(1)
    with pytest.raises(ValueError, match="no degrees of freedom"):
        Ridge(0).fit([[0], [1]], [0, 1]).summary()
    with pytest.raises(ValueError, match="too wide for a Gram matrix"):
        Ridge().fit(*numbers(0, 9, 600)).summary()
    X, y = numbers(0, 700, 600)
    fastml.save(model := Ridge().fit(X, y), tmp_path / "m")
    assert_allclose(fastml.load(tmp_path / "m").summary().lower, model.summary().lower)
    with pytest.raises(ValueError, match="over 512 weights lacks their covariance"):
        fastml.load(tmp_path / "m").predict_interval(X)


def test_intervals_that_would_be_too_narrow_are_refused():
    with pytest.raises(ValueError, match="'city' holds a new level, and had just one"):
        Ridge().fit(FRAME.assign(city="old"), PRICE).predict_interval(FRAME[:3])
    X, y = numbers(0, 100, 300)
    with pytest.raises(ValueError, match="300 weights for so few rows"):
        Ridge(10).fit(X, y).predict_interval(X)
