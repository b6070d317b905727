"""Poisson, gamma and Tweedie regression, with exposure, on every route."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model, metrics
from sklearn.base import clone
from sklearn.model_selection import KFold, cross_val_predict

import fastml
from fastml import AdditiveRegressor, FastmlWarning, GeneralizedLinearRegressor
from fastml.cli._main import main
from fastml.linear.families._amounts import FAMILIES
from tests.export.test_exports import check_onnx
from tests.samples import chunks, seeds

POWERS = {"normal": 0, "poisson": 1, "tweedie": 1.3, "gamma": 2}
LOG = sm.families.links.Log()
PEERS = {
    "normal": sm.families.Gaussian(),
    "poisson": sm.families.Poisson(),
    "tweedie": sm.families.Tweedie(LOG, 1.3),
    "gamma": sm.families.Gamma(LOG),
}
every_family = pytest.mark.parametrize("family", FAMILIES)
both_models = pytest.mark.parametrize("kind", [GeneralizedLinearRegressor, AdditiveRegressor])


def policies(family="poisson", n_rows=600, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.uniform(18, 80, n_rows),
            "years": rng.uniform(0.1, 2, n_rows),
            "owner": rng.integers(0, 2, n_rows),
            "town": rng.choice(["oslo", "rome", "riga"], n_rows),
        }
    )
    means = (X.years * np.exp(1 - X.age / 50 + X.owner / 2 + (X.town == "rome") / 3)).to_numpy()
    counts = np.ones(n_rows) if family == "gamma" else rng.poisson(means)
    sizes = (
        1
        if family == "poisson"
        else rng.gamma(2, 500 * (means if family == "gamma" else 1), n_rows)
    )
    return X, counts * sizes


@every_family
@given(seeds, st.floats(1.01, 1.99))
def test_derivatives_are_those_of_the_deviance(family, seed, power):
    rng, ours = np.random.default_rng(seed), FAMILIES[family](power)
    y, scores, power = (
        rng.gamma(1, size=5),
        rng.normal(size=5),
        power if family == "tweedie" else POWERS[family],
    )

    def half_deviances(scores):
        means = np.exp(scores) if power else scores
        return np.array(
            [metrics.mean_tweedie_deviance([a], [b], power=power) / 2 for a, b in zip(y, means)]
        )

    below, here, above = (half_deviances(scores + step) for step in (-1e-3, 0, 1e-3))
    losses, gradient, curvature = ours.derivatives(y, scores)
    assert_allclose(ours.deviance(y, ours.link.to_means(scores)), 2 * here, atol=1e-9)
    assert_allclose(ours.derivatives(y, scores + 1e-3).losses - losses, above - here, atol=1e-9)
    assert_allclose(gradient, (above - below) / 2e-3, rtol=1e-5, atol=1e-5)
    assert_allclose(curvature, (above - 2 * here + below) / 1e-6, rtol=1e-4, atol=1e-5)
    at_the_mean = ours.derivatives(ours.link.to_means(scores), scores)
    assert_allclose(ours.information(y, scores), at_the_mean.curvature)


@every_family
@pytest.mark.parametrize(("n_rows", "digits"), [(600, 1e-7), (40_000, 3e-5)])
@pytest.mark.parametrize("weighted", [False, True])
def test_weights_and_errors_equal_statsmodels(family, n_rows, digits, weighted):
    (X, y), counts = policies(family, n_rows), 1 + weighted * np.arange(n_rows) % 3
    model = GeneralizedLinearRegressor(
        0, family=family, power=1.3, exposure="years", weighting="counts"
    )
    ours = model.fit(X.drop(columns="town"), y, counts).summary(errors="classical")
    design = sm.add_constant(X[["age", "owner"]])
    theirs = sm.GLM(
        y / X.years, design, PEERS[family], var_weights=X.years, freq_weights=counts
    ).fit(tol=1e-13)
    assert ours.names.tolist() == ["(intercept)", "age", "owner"]
    assert_allclose(ours.coef, theirs.params, rtol=1e-7)
    assert_allclose(ours.standard_error, theirs.bse, rtol=digits)
    assert_allclose(model.predict(X), theirs.predict(design) * X.years, rtol=1e-6)


@every_family
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_penalised_optimum_is_scikit_learns(family, layout, fit_intercept):
    (X, y), weights = policies(family), np.arange(600) % 4 / 3
    X, options = X.iloc[:, :3].to_numpy(), {"power": POWERS[family], "fit_intercept": fit_intercept}
    ours = GeneralizedLinearRegressor(
        30, family=family, power=1.3, standardize=False, fit_intercept=fit_intercept
    )
    theirs = linear_model.TweedieRegressor(
        alpha=30 / np.count_nonzero(weights), solver="newton-cholesky", tol=1e-11, **options
    )
    assert_allclose(
        ours.fit(layout(X), y, weights).coef_, theirs.fit(X, y, weights).coef_, rtol=1e-6
    )


@both_models
def test_poisson_predictions_add_up_and_follow_the_exposure(kind):
    X, y = policies()
    X.loc[:5, "years"], y[:6] = 0, 0
    model = kind(family="poisson", exposure="years").fit(X, y)
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=1e-9)
    assert_allclose(model.predict(X.assign(years=3 * X.years)), 3 * model.predict(X))
    assert_allclose(clone(model).fit(X[6:], y[6:]).predict(X), model.predict(X))
    assert model.feature_importances_[1] == 0


@both_models
@every_family
def test_every_route_gives_one_model(kind, family, tmp_path):
    X, y = policies(family)
    model = kind(family=family, power=1.3, exposure=1).fit(X, y)
    fastml.save(model, tmp_path / "m")
    for other in fastml.load(tmp_path / "m"), fastml.fit_batches(clone(model), chunks(170, X, y)):
        assert_allclose(other.predict(X), model.predict(X), rtol=1e-7)
    reasons = fastml.explain(model, X)
    scores = reasons.base + reasons.values.sum(axis=1)
    assert_allclose(scores if family == "normal" else np.exp(scores), model.predict(X), atol=1e-9)
    check_onnx(model, X.assign(years=X.years.round()))


@both_models
def test_a_report_gives_the_deviance(kind):
    (X, y), model = policies(), kind(family="poisson", exposure="years")
    report, predicted = (
        fastml.cross_validate(model, X, y, cv=KFold(3)),
        cross_val_predict(model, X, y, cv=KFold(3)),
    )
    constant = np.hstack(
        [X.years[test] * y[train].sum() / X.years[train].sum() for train, test in KFold(3).split(X)]
    )
    assert report.deviance == pytest.approx(metrics.mean_poisson_deviance(y, predicted))
    assert report.baselines["deviance"] == pytest.approx(metrics.mean_poisson_deviance(y, constant))
    assert report.actual_over_expected == pytest.approx(y.sum() / predicted.sum())
    assert repr(report).startswith("mean deviance")


def test_a_log_link_shows_relativities(pyplot):
    X, y = {"town": ["a", "b"] * 200, "years": [1, 2] * 200}, [4, 10] * 200
    summary = GeneralizedLinearRegressor(0, family="poisson", exposure="years").fit(X, y).summary()
    assert summary.relativity[2] / summary.relativity[1] == pytest.approx(1.25)
    assert "×1.12" in repr(summary)
    model = AdditiveRegressor(family="poisson", exposure="years").fit(X, y)
    (term,) = model.terms_
    assert term.relativity[1] / term.relativity[0] == pytest.approx(1.25)
    assert "y per unit of years = 4.642 ×" in fastml.export_text(model)
    for ax in model.plot("town"), summary.plot():
        ax.figure.canvas.draw()
        assert "×1" in [label.get_text() for label in ax.get_xticklabels()]
    assert fastml.Ridge().fit(X, y).summary().relativity is None


@both_models
@pytest.mark.parametrize(
    ("family", "years", "target", "cause"),
    [
        ("poisson", 1, -1, "needs the target 'claims' to be at least 0"),
        ("gamma", 1, 0, "needs the target 'claims' to be above 0"),
        ("poisson", np.nan, 1, "column 'years', is missing"),
        ("normal", -1, 1, "column 'years', is negative"),
        ("tweedie", 0, 1, "column 'years', is 0 where the target 'claims' is not"),
    ],
)
def test_impossible_rows_are_named(kind, family, years, target, cause):
    X, y = policies("gamma")
    X.loc[7, "years"], y[7] = years, target
    for use in kind.fit, fastml.cross_validate:
        with pytest.raises(ValueError, match=f"{cause}.* first in row 7;"):
            use(kind(family=family, exposure="years"), X, pd.Series(y, name="claims"))


@both_models
def test_impossible_arguments_are_named(kind):
    X, y = policies()
    for arguments, cause in [
        ({"family": "binomial"}, "family must be one of"),
        ({"family": "tweedie", "power": 3}, "power must be"),
        ({"exposure": "months"}, "exposure holds 'months'"),
        ({"exposure": "town"}, "'town', must hold numbers"),
        ({"exposure": X.years}, "add the exposures to X"),
        ({"weighting": "survey"}, "weighting must be"),
    ]:
        with pytest.raises(ValueError, match=cause):
            kind(**arguments).fit(X, y)
    with pytest.raises(ValueError, match="every y is 0"):
        kind(family="poisson").fit(X, 0 * y)
    with pytest.raises(ValueError, match="target_transform='log1p' cannot go with family='gamma'"):
        AdditiveRegressor(family="gamma", target_transform="log1p").fit(X, y)


@both_models
@pytest.mark.parametrize("family", ["poisson", "tweedie"])
@pytest.mark.parametrize("trouble", ["no claims", "huge count", "far outlier", "tiny", "vast"])
def test_hard_tables_converge(kind, family, trouble):
    X, y = policies()
    if trouble == "no claims":
        y[X.town == "riga"] = 0
    elif trouble == "huge count":
        y[0] = 1e9
    elif trouble == "far outlier":
        X.loc[0, "age"] = 1e10
    else:
        y = y * (1e-12 if trouble == "tiny" else 1e12)
    predicted = kind(family=family, exposure="years").fit(X, y).predict(X)
    assert np.isfinite(predicted).all()
    assert predicted.sum() == pytest.approx(y.sum(), rel=1e-6 if family == "poisson" else 0.7)


@pytest.mark.parametrize("power", [1.05, 1.5, 1.9, 1.99])
@pytest.mark.parametrize("in_batches", [False, True])
def test_tweedie_errors_equal_statsmodels_where_few_rows_have_claims(power, in_batches):
    X, y = policies("tweedie", 3000)
    X, y = X.drop(columns="years"), y * (np.arange(3000) > 2400)  # The first batches have none.
    X["town"] = (X.town == "rome").astype(float)
    model = GeneralizedLinearRegressor(0, family="tweedie", power=power)
    batches = [(X[at : at + 1000], y[at : at + 1000]) for at in (0, 1000, 2000)]
    ours = (fastml.fit_batches(model, batches) if in_batches else model.fit(X, y)).summary(
        errors="classical"
    )
    theirs = sm.GLM(y, sm.add_constant(X), sm.families.Tweedie(LOG, power)).fit(tol=1e-13)
    assert_allclose(ours.standard_error, theirs.bse, rtol=1e-6)


def test_a_level_without_claims_is_named_at_no_penalty():
    X, y = policies()
    with pytest.warns(FastmlWarning, match="only targets of 0, chiefly by the column 'town=riga'"):
        GeneralizedLinearRegressor(0, family="poisson").fit(X, y * (X.town != "riga"))


@both_models
def test_a_step_that_overshoots_is_halved(kind):
    """From the mean rate, a full step would send the rare level's score past 100."""
    X, y = {"k": ["rare"] * 10 + ["usual"] * 1990}, [10_000] * 10 + [1] * 1990
    model = kind(family="poisson", **{"alpha": 0, "max_iter": 25} if hasattr(kind, "coef_") else {})
    assert_allclose(model.fit(X, y).predict({"k": ["rare", "usual"]}), [10_000, 1], rtol=1e-3)


def test_an_additive_fit_that_stops_short_is_refused(monkeypatch):
    monkeypatch.setattr(
        "fastml.additive._joint._STOPPING", fastml.linear.solvers._newton.Stopping(1, 0)
    )
    with pytest.raises(ValueError, match="additive fit did not converge"):
        AdditiveRegressor(family="poisson").fit(*policies())


@pytest.mark.parametrize("model", ["glm", "additive"])
def test_the_command_line(model, tmp_path, capsys):
    X, y = policies()
    X.assign(claims=y).to_csv(path := tmp_path / "d.csv", index=False)
    flags = f"{path} --target claims --model {model} --family poisson --exposure YEARS".split()
    assert main(["cv", *flags, "--json", "--cv", "3"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["deviance"] < report["baselines"]["deviance"]
    assert main(["train", *flags, "--output", str(tmp_path / "m")]) == 0
    assert fastml.load(tmp_path / "m").predict(X).sum() == pytest.approx(y.sum())
    assert main(["show", str(tmp_path / "m")]) == 0
    assert "×" in capsys.readouterr().out
