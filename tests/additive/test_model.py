"""The stated model contains the linear one, fits the mean, keeps shapes, and carries trends on."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special
from sklearn.metrics import log_loss, mean_tweedie_deviance, r2_score

import fastml
from fastml import AdditiveClassifier, AdditiveRegressor, FastmlWarning, rmse
from tests.additive.test_additive import pairs_of
from tests.additive.test_evidence import share_covered

some_seeds = pytest.mark.parametrize("seed", range(3))
FAMILIES = ["normal", "poisson", "gamma", "binomial"]


def draw(rng, family, scores):
    if family == "normal":
        return scores + rng.normal(size=len(scores))
    if family == "binomial":
        return rng.random(len(scores)) < special.expit(2 * scores)
    means = 3 * np.exp(scores / 2)
    return rng.poisson(means) if family == "poisson" else means * rng.gamma(4, 1 / 4, len(means))


def additive(family, **arguments):
    if family == "binomial":
        return AdditiveClassifier(**arguments)
    return AdditiveRegressor(family=family, **arguments)


def error(model, family, X, y):
    if family == "binomial":
        return log_loss(y, model.predict_proba(X))
    power = {"normal": 0, "poisson": 1, "gamma": 2}[family]
    return np.sqrt(mean_tweedie_deviance(y, model.predict(X), power=power))


def close_columns(rng, n_rows, correlation):
    """Two columns whose difference matters, one that matters by itself, and two of noise."""
    own = rng.uniform(-1.7, 1.7, (n_rows, 5))
    X = own.copy()
    X[:, 1] = correlation * own[:, 0] + np.sqrt(1 - correlation**2) * own[:, 1]
    return X, own[:, 1] + own[:, 2] / 2


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("n_rows", [400, 3000])
@pytest.mark.parametrize("correlation", [0, 0.9, 0.99, 0.9999])
def test_a_linear_truth_costs_little_beside_the_linear_model(family, n_rows, correlation):
    linear = fastml.LogisticRegression(0)
    if family != "binomial":
        linear = fastml.GeneralizedLinearRegressor(0, family=family)
    ratios = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X, scores = close_columns(rng, n_rows + 5000, correlation)
        y = draw(rng, family, scores)
        ours, theirs = (
            error(model.fit(X[:n_rows], y[:n_rows]), family, X[n_rows:], y[n_rows:])
            for model in (additive(family), linear)
        )
        ratios.append(ours / theirs)
    assert np.mean(ratios) < 1.02
    assert max(ratios) < 1.04


@pytest.mark.parametrize("shapes", [None, {"start": "down", "end": "up"}])
@pytest.mark.parametrize("as_dates", [False, True])
def test_a_duration_is_found_from_its_ends(shapes, as_dates):
    rng = np.random.default_rng(0)
    start, length = rng.integers(0, 1500, 6000), rng.integers(1, 30, 6000)
    origin = np.datetime64("2020-01-01") if as_dates else 0
    X = pd.DataFrame({"start": origin + start, "end": origin + start + length})
    y = length + rng.normal(size=6000)
    model = AdditiveRegressor(shapes=shapes).fit(X[:3000], y[:3000])
    assert model.score(X[3000:], y[3000:]) > 0.98


def growth(n_rows, step="D", seed=0):
    """A line of dates over so many rows, and as many again."""
    X = pd.DataFrame({"time": pd.date_range("2001-01-01", periods=2 * n_rows, freq=step)})
    rng = np.random.default_rng(seed)
    X["noise"] = rng.normal(size=len(X))
    truth = 100 + ((X.time - X.time[0]) / pd.Timedelta("1D")).to_numpy()
    return X, truth, truth + rng.normal(0, 5, len(X))


@pytest.mark.parametrize(
    ("n_rows", "step"),
    [
        *((n_rows, "D") for n_rows in (200, 320, 365, 450, 640, 1095, 2000)),
        (450 * 24, "h"),
        (66, "W"),
        (200, "W"),
        (60, "MS"),
    ],
)
def test_growth_is_no_season_and_carries_on(n_rows, step):
    X, truth, y = growth(n_rows, step)
    model = AdditiveRegressor().fit(X[:n_rows], y[:n_rows])
    assert r2_score(truth[:n_rows], model.predict(X[:n_rows])) > 0.99
    assert pairs_of(model) == []
    assert_allclose(model.predict(X[n_rows:]), truth[n_rows:], rtol=0.04)


@pytest.mark.parametrize("n_days", [400, 500, 640, 725, 735, 1200])
@pytest.mark.parametrize("slope", [0, 0.2])
def test_a_season_is_no_trend(n_days, slope):
    day = np.arange(n_days + 180)
    X = pd.DataFrame({"time": np.datetime64("2015-01-01") + day})
    truth = 100 + slope * day + 20 * np.sin(2 * np.pi * day / 365.25)
    y = truth + np.random.default_rng(n_days).normal(0, 5, len(day))
    model = AdditiveRegressor().fit(X[:n_days], y[:n_days])
    assert rmse(truth[n_days:], model.predict(X[n_days:])) < 3


def test_a_trend_is_flat_after_another_span_and_where_it_is_ended_by_hand():
    X, _, y = growth(300)
    later = {"time": pd.to_datetime(["2003-01-01", "2030-01-01"]), "noise": [0, 0]}
    assert_allclose(AdditiveRegressor().fit(X[:300], y[:300]).predict(later), 698, atol=5)
    clipped = AdditiveRegressor(shapes={"time": {"clip": (None, "2001-10-27")}})
    assert_allclose(clipped.fit(X[:300], y[:300]).predict(later), 399, atol=3)


@some_seeds
@pytest.mark.parametrize(("event", "season"), [("step", 0), ("step", 20), ("dip", 0)])
def test_a_step_stays_and_a_dip_does_not_return(seed, event, season):
    day = np.arange(6 * 365)
    X, past = pd.DataFrame({"time": np.datetime64("2015-01-01") + day}), day < 5 * 365
    usual = 100 + season * np.sin(2 * np.pi * day / 365.25)
    noise = np.random.default_rng(seed).normal(0, 5, len(day))
    change = 50 * (day >= 5 * 365 - 91) if event == "step" else -70 * (abs(day - 850) < 53)
    model = AdditiveRegressor().fit(X[past], (usual + change + noise)[past])
    assert_allclose(model.predict(X[~past]), (usual + change)[~past], atol=7)


@pytest.mark.parametrize("week_is_a_date", [True, False])
def test_every_shop_has_its_own_growth(week_is_a_date):
    rng = np.random.default_rng(0)
    shop, week = np.divmod(np.arange(200 * 156), 156)
    means = rng.lognormal(4.5, 0.5, 200)[shop] * np.exp(rng.normal(0, 0.005, 200)[shop] * week)
    X = pd.DataFrame({"shop": np.char.add("s", shop.astype(str)), "week": week})
    if week_is_a_date:
        X["week"] = np.datetime64("2020-01-06") + 7 * week
    y, past = rng.poisson(means), week < 130
    model = AdditiveRegressor(family="poisson").fit(X[past], y[past])
    expected = means if week_is_a_date else means[shop * 156 + week.clip(max=129)]
    assert rmse(expected[~past], model.predict(X[~past])) < 7


@pytest.mark.parametrize("family", ["normal", "gamma", "tweedie"])
@pytest.mark.parametrize("n_large", [3, 4, 5, 6, 7])
def test_large_claims_stay_with_their_group(family, n_large):
    rng = np.random.default_rng(0)
    kind = np.where(np.arange(3000) < 120, "factory", "home")
    y = rng.gamma(4, 265, 3000)
    y[:n_large] = 500_000
    X = {"kind": kind, "age": rng.random(3000)}
    predicted = AdditiveRegressor(family=family).fit(X, y).predict(X)
    assert predicted[120:].mean() == pytest.approx(y[120:].mean(), rel=0.05)
    assert predicted[:120].mean() == pytest.approx(y[:120].mean(), rel=0.15)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    "effect", [lambda x: x, lambda x: x + np.sin(2 * x)], ids=["line", "curve"]
)
@pytest.mark.parametrize("distance", [0.014, 0.2, 1])
@pytest.mark.filterwarnings("ignore:shapes lets")
def test_a_direction_is_no_worse_than_dropping_its_column(family, effect, distance):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1.7, 1.7, 8000)
    X = pd.DataFrame({"x": x, "twin": x + distance * rng.normal(size=8000)})
    y = draw(rng, family, effect(x))
    ours, dropped = (
        error(model.fit(own[:3000], y[:3000]), family, own[3000:], y[3000:])
        for model, own in [
            (additive(family, shapes={"x": "down"}), X),
            (additive(family), X[["twin"]]),
        ]
    )
    assert ours < 1.01 * dropped


def test_a_direction_names_its_class_or_warns_of_what_it_erases():
    rng = np.random.default_rng(0)
    X = {"debt": rng.normal(size=2000)}
    y = np.where(X["debt"] > rng.logistic(size=2000), "bad", "good")
    with pytest.warns(FastmlWarning, match="class 'good' only rise with 'debt'.*'toward'"):
        AdditiveClassifier(shapes={"debt": "up"}).fit(X, y)
    named = AdditiveClassifier(shapes={"debt": {"direction": "up", "toward": "bad"}}).fit(X, y)
    plain = AdditiveClassifier(shapes={"debt": "down"}).fit(X, y)
    assert_allclose(named.predict_proba(X), plain.predict_proba(X))
    assert named.score(X, y) > 0.65
    with pytest.raises(ValueError, match="must be one of the classes"):
        AdditiveClassifier(shapes={"debt": {"direction": "up", "toward": "poor"}}).fit(X, y)
    with pytest.raises(ValueError, match="y is an amount"):
        AdditiveRegressor(shapes={"debt": {"direction": "up", "toward": 1}}).fit(X, X["debt"])
    with pytest.raises(ValueError, match="needs a 'direction'"):
        AdditiveClassifier(shapes={"debt": {"toward": "bad"}}).fit(X, y)


def test_a_pinned_level_is_a_base_and_a_pinned_point_is_refused():
    rng = np.random.default_rng(0)
    codes = np.where(rng.random(20_000) < 0.3, 0, rng.integers(1, 300, 20_000))
    X = {"region": np.char.add("r", codes.astype(str)), "age": rng.random(20_000)}
    y = rng.poisson(np.where(codes, 0.1, 0.15))
    model = AdditiveRegressor(family="poisson", shapes={"region": {"values": {"r0": 0}}})
    assert model.fit(X, y).predict(X)[codes == 0].sum() == pytest.approx(y[codes == 0].sum(), 0.02)
    with pytest.raises(ValueError, match="one point would erase it"):
        model.set_params(shapes={"age": {"values": {0.5: 0}}}).fit(X, y)


@pytest.mark.parametrize("n_rows", [100_000, 1_000_000])
def test_far_values_that_the_sample_lacks_get_their_own_knots(n_rows):
    x = np.zeros(n_rows)
    x[1:9] = [1, 2] * 4
    y = 5 * (x == 1) + np.random.default_rng(0).normal(0, 0.1, n_rows)
    predicted = AdditiveRegressor().fit({"x": x}, y).predict({"x": [0, 1, 2]})
    assert_allclose(predicted, [0, 5, 0], atol=0.25)


def test_too_many_classes_or_knots_are_refused():
    X = np.random.default_rng(0).random((120_000, 1))
    with pytest.raises(ValueError, match="60,000 classes in an additive model"):
        AdditiveClassifier().fit(X, np.arange(120_000) // 2)
    with pytest.raises(ValueError, match="lower max_knots"):
        AdditiveRegressor(max_knots=100_000).fit(X, X[:, 0])


def test_bands_of_weak_levels_cover():
    effects, covered = np.linspace(-0.08, 0.08, 6), []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        codes = rng.integers(0, 6, 20_000)
        y = rng.poisson(0.08 * np.exp(effects[codes]))
        (term,) = (
            AdditiveRegressor(family="poisson").fit({"k": np.take([*"abcdef"], codes)}, y).terms_
        )
        covered.append(share_covered(term, effects))
    assert np.mean(covered) >= 0.9


@pytest.mark.parametrize("size", [0.02, 0.05, 1])
def test_bands_cover_at_both_ends_of_unequal_noise(size):
    covered = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        x = rng.random(2000)
        y = size * np.sin(5 * x) + (0.1 + 3 * x**4) * rng.normal(size=2000)
        (term,) = AdditiveRegressor().fit({"x": x}, y).terms_
        (points,) = term.points
        truth = size * np.sin(5 * points)
        is_covered = abs(term.values - truth + truth @ term.share) <= 1.96 * term.standard_error
        covered.append([is_covered[points < 0.2].mean(), is_covered[points > 0.8].mean()])
    assert np.mean(covered, axis=0).min() >= 0.9


def largest_step(errors):
    return np.abs(np.diff(errors)).max()


@pytest.mark.parametrize("first", [305, 360, 545, 725, 925])
def test_one_more_day_is_no_cliff(first):
    X, _, y = growth(1000)
    errors = []
    for n_rows in range(first, first + 12):
        model, ahead = AdditiveRegressor().fit(X[:n_rows], y[:n_rows]), np.s_[n_rows : n_rows + 90]
        errors.append(rmse(y[ahead], model.predict(X[ahead])))
    assert largest_step(errors) < 0.5  # The noise is 5.


def test_one_more_row_is_no_cliff_where_the_sample_starts(monkeypatch):
    monkeypatch.setattr("fastml.additive._sample._SAMPLED_ROWS", 4000)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(9000, 20))
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.05 * X[:, 3:].sum(1) + rng.normal(size=9000)
    models = (AdditiveRegressor().fit(X[:n_rows], y[:n_rows]) for n_rows in range(3999, 4003))
    assert largest_step([rmse(y[5000:], model.predict(X[5000:])) for model in models]) < 0.03


def test_one_more_outlier_is_no_cliff():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (3000, 3))
    truth = 2 * X[:, 0] + np.sin(2 * X[:, 1])
    y, errors = truth + rng.normal(size=3000), []
    for count in range(10):
        model = AdditiveRegressor().fit(X, y + 30 * (np.arange(3000) < count))
        assert pairs_of(model) == []
        errors.append(rmse(truth, model.predict(X)))
    assert largest_step(errors) < 0.04


@pytest.mark.parametrize("first", [6, 31, 62])
def test_one_more_level_is_no_cliff(first):
    errors = []
    for n_levels in range(first, first + 5):
        rng = np.random.default_rng(0)
        heights, slopes = rng.normal(size=(2, 100))
        codes, x = np.arange(12_000) % n_levels, rng.uniform(-1, 1, 12_000)
        X, truth = (
            {"k": np.char.add("k", codes.astype(str)), "x": x},
            heights[codes] + slopes[codes] * x,
        )
        model = AdditiveRegressor().fit(X, truth + rng.normal(size=12_000))
        errors.append(rmse(truth, model.predict(X)))
    assert largest_step(errors) < 0.04
