"""A 95% interval covers at least 90% in a seeded simulation, or is not given."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, special, stats

import fastml
from fastml import GeneralizedLinearRegressor as Regressor
from fastml import LogisticRegression, Ridge, RidgeCV, fit_batches
from tests import reference
from tests.samples import chunks, houses, numbers, seeds


def covered(summary, truth):
    """For each listed weight after the intercept: 1 or 0, or NaN where no interval is given."""
    lower, upper = summary.lower[..., 1:], summary.upper[..., 1:]
    return np.where(np.isnan(lower), np.nan, (lower <= truth) & (truth <= upper))


def coverage(simulate, n_runs=200):
    runs = np.array([covered(*simulate(np.random.default_rng(seed))) for seed in range(n_runs)])
    return np.nanmean(runs, axis=0)


@settings(max_examples=15)
@given(seeds, st.sampled_from([None, 1, 3]), st.booleans(), st.booleans())
def test_least_squares_give_statsmodels_hc3(seed, n_targets, weighted, fit_intercept):
    X, y = numbers(seed, 40, 4, n_targets)
    weights = np.random.default_rng(seed).lognormal(size=40) if weighted else np.ones(40)
    summary = Ridge(0, fit_intercept=fit_intercept).fit(X, y, weights).summary()
    design = sm.add_constant(X) if fit_intercept else X
    roots = np.sqrt(weights)
    for ours, own in zip(np.atleast_2d(summary.standard_error), y.reshape(40, -1).T):
        assert_allclose(ours, sm.OLS(own * roots, design * roots[:, None]).fit().HC3_se, 1e-7)
    assert summary.errors == "robust"


@pytest.mark.parametrize("kind", ["poisson", "gamma", "tweedie", 2, 3, 9])
@pytest.mark.parametrize("alpha", [0, 2])
def test_the_sandwich_equals_the_naive_one(kind, alpha):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(300, 2)), rng.uniform(0.5, 1.5, 300)
    weights, design = weights / weights.mean(), sm.add_constant(X)
    if isinstance(kind, str):
        y = rng.gamma(2, np.exp(X[:, 0] / 2))
        model = Regressor(alpha, family=kind, standardize=False).fit(X, y, weights)
        means, power = model.predict(X), {"poisson": 1, "gamma": 2, "tweedie": 1.5}[kind]
        gradients = ((means - y) * means ** (1 - power))[:, None]
        informations, shown = (means ** (2 - power))[:, None, None], np.eye(1)
    else:
        y = (X[:, :1] * rng.normal(0, 0.5, kind) + rng.gumbel(size=(300, kind))).argmax(axis=1)
        model = LogisticRegression(alpha, standardize=False).fit(X, y, weights)
        shares = model.predict_proba(X)[:, 1:]
        gradients = shares - np.eye(kind)[y, 1:]
        informations = np.array([np.diag(own) - np.outer(own, own) for own in shares])
        shown = np.eye(1) if kind == 2 else np.eye(kind)[:, 1:] - 1 / kind
    penalty = np.kron(shown.T @ shown, np.diag([0, alpha, alpha]))
    covariance = reference.sandwich(design, gradients, informations, weights, penalty)
    shown = np.kron(shown, np.eye(3))
    expected = np.sqrt((shown @ covariance @ shown.T).diagonal())
    assert_allclose(model.summary().standard_error.ravel(), expected, rtol=2e-4)


def overdispersed_counts(rng):
    X = rng.normal(size=(500, 2))
    y = rng.poisson(np.exp(2 + 0.3 * X[:, 0]) * rng.gamma(1, size=500))
    return Regressor(family="poisson").fit(X, y).summary(), [0.3, 0]


def noise_that_grows_with_x(rng):
    x = rng.lognormal(size=500)
    return Ridge().fit(x[:, None], 2 * x + x * rng.normal(size=500)).summary(), [2]


def twelve_rows(rng):
    X = rng.normal(size=(12, 2))
    y = X[:, 0] + (0.3 + np.abs(X[:, 0])) * rng.normal(size=12)
    return Ridge().fit(X, y).summary(), [1, 0]


def a_rate_under_the_penalty(rng):
    rate = rng.normal(0.04, 0.01, 1000)
    return Ridge().fit({"rate": rate}, 200 * rate + rng.normal(size=1000)).summary(), [200]


def small_noisy_levels(rng):
    codes, effects = np.repeat(np.arange(5), [2, 3, 5, 50, 200]), np.array([3, -3, 1, -1, 0])
    y = effects[codes] + np.array([3, 3, 3, 1, 1])[codes] * rng.normal(size=len(codes))
    return Ridge().fit({"k": np.array([*"abcde"])[codes]}, y).summary(), effects


def levels_with_few_events(rng):
    codes, effects = np.repeat(np.arange(4), [25, 60, 400, 400]), np.array([-0.3, 0.3, 0.5, -0.5])
    y = effects[codes] - 2 > rng.logistic(size=len(codes))
    return LogisticRegression().fit({"k": np.array([*"abcd"])[codes]}, y).summary(), effects


def skewed_costs(rng):
    X = rng.normal(size=(300, 2))
    y = np.exp(X[:, 0] / 2) * rng.gamma(0.5, 2, 300)
    return Regressor(family="gamma").fit(X, y).summary(), [0.5, 0]


def three_classes(rng):
    X, weights = rng.normal(size=(300, 1)), np.array([[1.0], [0], [-1]])
    y = (X @ weights.T + rng.gumbel(size=(300, 3))).argmax(axis=1)
    return LogisticRegression(5).fit(X, y).summary(), weights


def a_searched_penalty(rng):
    X, weights = rng.normal(size=(60, 10)), np.append(1.5, np.zeros(9))
    return RidgeCV().fit(X, X @ weights + 3 * rng.normal(size=60)).summary(), weights


@pytest.mark.parametrize(
    "simulate",
    [
        overdispersed_counts,
        noise_that_grows_with_x,
        twelve_rows,
        a_rate_under_the_penalty,
        small_noisy_levels,
        levels_with_few_events,
        skewed_costs,
        three_classes,
        a_searched_penalty,
    ],
)
def test_intervals_cover(simulate):
    shares = coverage(simulate)
    assert shares.min() >= 0.9
    assert shares.mean() < 0.995 or simulate in (twelve_rows, small_noisy_levels)


def test_strata_that_are_also_a_column_get_no_floor():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 3, 3000)
    X, weights = np.eye(3)[codes, 1:], np.array([1.5, 2.5, 150.5])[codes]
    y = rng.logistic(size=3000) < X @ [0.5, -0.5]
    theirs = sm.GLM(y, sm.add_constant(X), sm.families.Binomial(), var_weights=weights)
    ours = LogisticRegression(0).fit(X, y, weights).summary()
    assert_allclose(ours.standard_error, theirs.fit(cov_type="HC0").bse, rtol=0.005)


def test_an_interval_is_that_of_the_weight_without_the_penalty():
    X, y = numbers(0, 200, 3)
    plain = Ridge(0).fit(X, y)
    for errors in "robust", "classical":
        ours, theirs = Ridge(300).fit(X, y).summary(errors=errors), plain.summary(errors=errors)
        assert_allclose(ours.lower, np.minimum(theirs.lower, ours.coef))
        assert_allclose(ours.upper, np.maximum(theirs.upper, ours.coef))


def test_what_the_rows_do_not_determine_has_no_interval():
    X, y = numbers(0, 200, 3)
    summary = Ridge().fit(np.column_stack([X, X[:, 0]]), y).summary()
    assert np.isnan(summary.lower[1:]).tolist() == [True, False, False, True]
    assert "do not determine" in repr(summary)
    shop = np.arange(200) % 5
    frame = pd.DataFrame({"area": shop**2, "x": X[:, 0], "shop": shop.astype(str)})
    assert np.isnan(Ridge().fit(frame, y).summary().lower[1:3]).tolist() == [True, False]
    assert np.isnan(Ridge(50).fit(*numbers(0, 20, 40)).summary().lower).all()
    labels = (X[:, 0] + np.random.default_rng(0).logistic(size=200) > X[:, 0].mean()) & (shop > 0)
    with pytest.warns(fastml.FastmlWarning, match="separated"):
        separated = LogisticRegression(0).fit(frame[["x", "shop"]], labels).summary()
    assert np.isnan(separated.standard_error[1:]).tolist() == [False, *[True] * 5]


def test_a_level_of_one_row_has_the_noise_of_all():
    X, y = numbers(0, 400, 1)
    frame = {"x": X[:, 0], "k": ["lone", *["a", "b", "c"] * 133]}
    model = Ridge(0).fit(frame, y)
    robust, classical = model.summary(), model.summary(errors="classical")
    assert_allclose(robust.upper - robust.lower, classical.upper - classical.lower, rtol=0.15)


def large_table(n_rows=150_000):
    """Its noise is large on a rare flag, a rare level, the gaps and a skewed column's tail."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"skewed": rng.lognormal(size=n_rows), "plain": rng.normal(size=n_rows)})
    frame["flag"] = rng.random(n_rows) < 2e-4
    frame["k"] = np.where(rng.random(n_rows) < 2e-4, "rare", rng.choice(["a", "b"], n_rows))
    frame["incomplete"] = np.where(rng.random(n_rows) < 2e-4, np.nan, rng.normal(size=n_rows))
    is_odd = frame.flag | (frame.k == "rare") | frame.incomplete.isna()
    noise = (1 + frame.skewed / 2 + 9 * is_odd) * rng.normal(size=n_rows)
    return frame, (20 * frame.plain + noise).to_numpy()


@pytest.mark.parametrize("route", ["fit", "batches", "partial_fit", "weights", "sparse", "poisson"])
def test_a_sample_gives_the_errors_of_all_rows(route, monkeypatch):
    X, y = large_table()
    weights = np.random.default_rng(1).lognormal(size=len(y)) if route == "weights" else None
    if route == "sparse":
        X = sparse.csr_array(np.column_stack([X.plain, X.flag, X.skewed * (X.skewed > 3)]))

    def errors():
        if route == "batches":
            return fit_batches(Ridge(), iter(chunks(1500, X, y))).summary().standard_error
        if route == "poisson":
            counts = np.abs(y - 20 * X.plain)
            return Regressor(family="poisson").fit(X, counts).summary().standard_error
        model = Ridge()
        for batch in chunks(50_000, X, y) if route == "partial_fit" else [(X, y, weights)]:
            model.partial_fit(*batch) if route == "partial_fit" else model.fit(*batch)
        return model.summary().standard_error

    monkeypatch.setattr("fastml.linear.design._row_sample._WHOLE_ROWS", 2**13)
    sampled = errors()
    monkeypatch.setattr("fastml.linear.design._row_sample._SAMPLED_ROWS", (10**6, 10**6))
    exact = errors()
    assert_allclose(sampled, exact, rtol=0.2)
    assert not np.allclose(sampled, exact, rtol=1e-6)


def test_the_sample_of_a_stream_is_bounded():
    batches = (numbers(seed, 5000, 3) for seed in range(400))
    kept = fit_batches(Ridge(), batches)._gram.sample
    assert sum(len(piece.stands_for) for piece in kept) < 100_000
    assert sum(piece.stands_for.sum() for piece in kept) == pytest.approx(2e6, rel=0.05)


@pytest.mark.parametrize(
    "model", [Ridge(), Regressor(family="gamma"), LogisticRegression()], ids=str
)
def test_errors_outlive_the_rows_and_no_row_is_stored(model, tmp_path):
    X, y = numbers(0, 3000, 4)
    y = y > np.median(y) if isinstance(model, LogisticRegression) else np.exp(y / 10)
    expected = fastml.load(fastml.save(model.fit(X, y), tmp_path / "m") or tmp_path / "m").summary()
    model.fit(own := X.copy(), y)
    own[:] = 0
    pickled = pickle.dumps(model)
    assert len(pickled) < X.nbytes / 10
    for summary in model.summary(), pickle.loads(pickled).summary():
        assert summary.errors == expected.errors == "robust"
        assert_allclose([summary.lower, summary.upper], [expected.lower, expected.upper])


def test_without_the_rows_the_errors_are_classical_and_say_so():
    X, y = numbers(0, 100)
    model = pickle.loads(pickle.dumps(Ridge().partial_fit(X[:50], y[:50])))
    summary = model.partial_fit(X[50:], y[50:]).summary()
    assert summary.errors == "classical"
    assert "classical standard error" in repr(summary)
    expected = Ridge().fit(X, y).summary(errors="classical")
    assert_allclose(summary.standard_error, expected.standard_error)
    with pytest.raises(ValueError, match="errors must be one of"):
        model.summary(errors="HC3")


def share_inside(model, X, y):
    lower, upper = model.predict_interval(X)
    return np.mean((lower <= y) & (y <= upper))


@pytest.mark.parametrize("trained_with_gaps", [False, True])
@pytest.mark.parametrize("fill", ["auto", "mean", 0])
def test_a_missing_number_widens_the_interval(trained_with_gaps, fill):
    rng = np.random.default_rng(0)
    X = rng.normal(2, 1, (4000, 3))
    X[:, 1] = X[:, 0] + rng.normal(size=4000)
    y = X @ [5, 3, 1] + rng.normal(size=4000)
    X[1800 if trained_with_gaps else 2000 :, :2] = np.nan
    model = Ridge(fill_missing=fill).fit(X[:2000], y[:2000])
    assert share_inside(model, X[2000:], y[2000:]) >= 0.9


@pytest.mark.parametrize("n_levels", [3, 30])
def test_an_unseen_level_widens_the_interval(n_levels):
    shares = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        codes = np.append(np.arange(300) % n_levels, n_levels + np.arange(100))
        y = 4 * rng.normal(size=codes.max() + 1)[codes] + rng.normal(size=400)
        frame = pd.DataFrame({"k": np.char.add("k", codes.astype(str))})
        model = Ridge().fit(frame[:300], y[:300])
        shares.append(share_inside(model, frame[300:315], y[300:315]))
    assert 0.9 <= np.mean(shares) < 0.99


@pytest.mark.parametrize("width", [20, 45, 70, 99, 200])
def test_a_wide_table_covers_or_refuses(width):
    shares = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(600, width))
        y = X @ rng.normal(0, 0.3, width) + rng.normal(size=600)
        try:
            shares.append(share_inside(RidgeCV().fit(X[:100], y[:100]), X[100:], y[100:]))
        except ValueError as error:
            assert "weights for so few rows" in str(error)
    assert np.mean(shares or [1]) >= 0.9
    assert len(shares) == 20 or width > 45


def test_few_rows_behind_an_error_widen_its_interval():
    y = np.random.default_rng(0).normal(size=2004)
    summary = Ridge(0).fit({"flag": np.arange(2004) < 4}, y).summary()
    multiple = (summary.upper - summary.coef) / summary.standard_error
    assert_allclose(multiple, [special.ndtri(0.975), stats.t.ppf(0.975, 3)], rtol=0.01)


def test_intervals_are_drawn_where_they_lie(pyplot):
    frame, price, _ = houses()
    summary = Ridge(3000).fit(frame, price).summary()
    (bars,) = summary.plot(top=1).containers[0].lines[2]
    largest = np.abs(summary.effect).argmax()
    ends = np.array([summary.lower, summary.upper])[:, largest] * summary._deviations[largest]
    assert_allclose(bars.get_segments()[0][:, 0], ends)
