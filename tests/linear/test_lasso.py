"""Every inner solver reaches the one optimum, and the lasso's zeros are exact."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn import linear_model
from sklearn.base import clone
from sklearn.model_selection import KFold

import fastml
from fastml import FastmlWarning, LogisticRegression, tune_alpha
from fastml import GeneralizedLinearRegressor as Regressor
from fastml.cli._main import main
from tests.samples import chunks, houses

FRAME, PRICE, GRADE = houses()
POWERS = {"normal": 0, "poisson": 1, "tweedie": 1.5, "gamma": 2}


@pytest.fixture(params=[True, False], ids=["hessian", "no hessian"])
def either_way(request, monkeypatch):
    monkeypatch.setattr("fastml.linear.glm._solving._wants_hessian", lambda _: request.param)


def awkward(seed, kind, n_rows, width):
    """Columns that overlap and differ in scale, with a twin, a constant and an empty one."""
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n_rows, width)) + rng.normal(size=(n_rows, 1))) * (
        rng.random((n_rows, width)) < 0.7
    )
    scores = X[:, :3] @ rng.normal(0, 0.5, (3, 3))
    X = np.column_stack([X * rng.lognormal(size=width), np.full(n_rows, 7), np.zeros(n_rows)])
    X[:, 3] = X[:, 0]
    if kind in POWERS:
        y = rng.gamma(2, np.exp(scores[:, 0] / 2))
    else:
        y = np.append([0, 1, 2], (scores + rng.gumbel(size=(n_rows, 3))).argmax(axis=1)[3:]) % kind
    return X, y, rng.uniform(0.2, 3, n_rows)


def violation(model, X, y, weights):
    """Of the optimality conditions, as a share of λ."""
    W, weights = np.atleast_2d(model.coef_), weights / weights.mean()
    scores = X @ W.T + model.intercept_
    if isinstance(model, Regressor):
        power = POWERS[model.family]
        means = np.exp(scores) if power else scores
        residuals = (means - y[:, None]) * (means ** (1 - power) if power else 1)
    elif len(W) == 1:
        residuals = special.expit(scores) - y[:, None]
    else:
        residuals = special.softmax(scores, axis=1) - np.eye(len(W))[y]
    variances = np.average((X - np.average(X, 0, weights)) ** 2, 0, weights)
    scales = np.sqrt(np.where(model.standardize & (variances > 1e-20), variances, 1))
    gradient = (residuals.T * weights) @ X / scales / model.alpha + (
        1 - model.l1_ratio
    ) * W * scales
    own = np.where(
        W != 0, abs(gradient + model.l1_ratio * np.sign(W)), abs(gradient) - model.l1_ratio
    )
    return max(own.max(), model.fit_intercept * abs(weights @ residuals).max() / model.alpha)


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("kind", [*POWERS, 2, 3])
@settings(max_examples=8, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 999),
    shape=st.sampled_from([(80, 6), (25, 40)]),
    l1_ratio=st.sampled_from([0, 0.5, 1]),
    standardize=st.booleans(),
    fit_intercept=st.booleans(),
    layout=st.sampled_from([np.asarray, sparse.csr_array]),
)
def test_the_optimality_conditions_hold(
    kind, seed, shape, l1_ratio, standardize, fit_intercept, layout
):
    X, y, weights = awkward(seed, kind, *shape)
    model = Regressor(family=kind) if kind in POWERS else LogisticRegression()
    model.set_params(
        alpha=3, l1_ratio=l1_ratio, standardize=standardize, fit_intercept=fit_intercept
    )
    assert violation(model.fit(layout(X), y, weights), X, y, weights) < 1e-4
    assert not np.atleast_2d(model.coef_)[:, -1].any()


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("l1_ratio", [0.3, 1])
def test_weights_and_zeros_are_scikit_learns(l1_ratio):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(1, 1, (300, 12)), rng.uniform(0.5, 2, 300)
    y, options = X[:, :3] @ [1, -1, 0.5] + rng.normal(size=300), {"tol": 1e-13, "max_iter": 10**5}
    ours = Regressor(40, l1_ratio=l1_ratio, standardize=False).fit(X, y, weights)
    theirs = linear_model.ElasticNet(40 / 300, l1_ratio=l1_ratio, **options).fit(X, y, weights)
    assert_allclose([*ours.coef_, ours.intercept_], [*theirs.coef_, theirs.intercept_], atol=1e-6)
    assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)
    assert 0 < np.count_nonzero(ours.coef_) < 12


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("l1_ratio", [0, 0.9])
def test_batches_give_the_model_of_fit(l1_ratio):
    model = LogisticRegression(2, l1_ratio=l1_ratio, class_weight="balanced")
    weights = (np.arange(300) // 100 != 1) * 1.5
    expected = clone(model).fit(FRAME, GRADE, weights).predict_proba(FRAME)
    fastml.fit_batches(model, chunks(100, FRAME, GRADE, weights))
    assert_allclose(model.predict_proba(FRAME), expected, atol=1e-5)


def test_many_classes_need_no_hessian_until_the_summary(monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(900, 3)), np.arange(900) % 9
    X[:, 0] += y
    model = LogisticRegression().fit(kept := X.copy(), y)
    kept[:] = 0
    pickled = pickle.dumps(model)
    assert len(pickled) < X.nbytes
    monkeypatch.setattr("fastml.linear.glm._solving._MANY_CLASSES", 100)
    expected = LogisticRegression().fit(X, y).summary()
    for summary in model.summary(), pickle.loads(pickled).summary():
        assert_allclose(summary.coef, expected.coef, atol=1e-5)
        assert_allclose(summary.standard_error, expected.standard_error, rtol=1e-4)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_solver_that_converges_badly_gives_way_to_a_hessian(monkeypatch, l1_ratio):
    X, y = np.random.default_rng(0).normal(size=(900, 3)).cumsum(axis=1), np.arange(900) % 9
    monkeypatch.setattr("fastml.linear.glm._solving._PRODUCTS_BEFORE_GIVING_UP", 1)
    monkeypatch.setattr("fastml.linear.solvers._columnwise._MOST_SWEEPS", 1)
    model = LogisticRegression(0.1, l1_ratio=l1_ratio).fit(X, y)
    assert violation(model, X, y, np.ones(900)) < 1e-4


def test_a_fit_that_stops_short_is_refused_unless_that_was_asked_for(monkeypatch):
    X, y = np.random.default_rng(0).normal(size=(900, 3)).cumsum(axis=1), np.arange(900) % 9
    with pytest.warns(FastmlWarning, match="did not converge in 1 steps; raise max_iter"):
        LogisticRegression(0.1, l1_ratio=1, max_iter=1).fit(X, X[:, 0] > 0)
    monkeypatch.setattr("fastml.linear.solvers._columnwise._MOST_SWEEPS", 1)
    monkeypatch.setattr("fastml.linear.solvers._columnwise._MOST_DIRECT_UNKNOWNS", 0)
    with pytest.raises(ValueError, match="did not converge in 100 steps; raise max_iter"):
        LogisticRegression(0.1, l1_ratio=1).fit(X, y)


@pytest.mark.parametrize(
    ("n_rows", "width", "n_classes"),
    [
        (60, 500, 0),
        (60, 501, 0),
        (1749, 3, 8),
        (1750, 3, 8),
        (400, 3, 7),
        (400, 3, 40),
        pytest.param(300, 1501, 0, marks=pytest.mark.slow),
        pytest.param(50_000, 5, 8, marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize("l1_ratio", [0.5, 1])
def test_the_lasso_converges_on_both_sides_of_each_route(n_rows, width, n_classes, l1_ratio):
    rng = np.random.default_rng(width)
    X, model = rng.normal(size=(n_rows, width)), Regressor(0.1, l1_ratio=l1_ratio)
    y = X[:, :3].sum(axis=1) + rng.normal(size=n_rows)
    if n_classes:
        y = np.argsort(np.argsort(y)) * n_classes // n_rows
        model = LogisticRegression(1, l1_ratio=l1_ratio)
    assert violation(model.fit(X, y), X, y, np.ones(n_rows)) < 1e-2
    assert model.n_iter_ < 30


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_wide_sparse_table_is_fitted(l1_ratio):
    rng = np.random.default_rng(0)
    X = sparse.random_array((600, 200_000), density=1e-4, format="csr", random_state=rng)
    X = sparse.hstack([X, (y := np.arange(600) % 2)[:, None]], "csr")
    model = LogisticRegression(l1_ratio=l1_ratio, standardize=False).fit(X, y)
    assert model.score(X, y) == 1
    assert (np.count_nonzero(model.coef_) == 1) == l1_ratio


def test_a_sparse_model_reads_short(tmp_path):
    fastml.save(Regressor(2000, l1_ratio=1).fit(FRAME, PRICE), tmp_path / "m")
    model = fastml.load(tmp_path / "m")
    assert model.coef_names_[model.coef_ != 0].tolist() == ["area", "rooms"]
    summary = model.summary()
    assert np.isnan(summary.standard_error).all() and "chose these columns" in repr(summary)
    for text in repr(summary), fastml.export_sql(model):
        assert "rooms" in text and "city" not in text and "lift" not in text
    assert b"LabelEncoder" not in fastml.export_onnx(model)


@pytest.mark.parametrize(
    ("model", "score"),
    [
        (Regressor(l1_ratio=1), lambda report: report.rmse**2),
        (Regressor(l1_ratio=0.5, fit_intercept=False), lambda report: report.rmse**2),
        (Regressor(), lambda report: report.rmse**2),
        (Regressor(l1_ratio=0.9, family="gamma", exposure="area"), lambda report: report.deviance),
        (LogisticRegression(l1_ratio=0.9), lambda report: report.log_loss),
    ],
)
@pytest.mark.parametrize("cv", [3, KFold(3)])
@pytest.mark.filterwarnings("ignore:the best alpha")
def test_the_search_is_that_of_separate_fits(model, score, cv):
    y, alphas = GRADE if isinstance(model, LogisticRegression) else PRICE, [3, 300, 0.1]
    options = {"cv": cv, "sample_weight": np.linspace(0.5, 2, 300)}
    search = tune_alpha(model, FRAME, y, alphas=alphas, **options)
    for alpha, ours, coef in zip(alphas, search.scores, search.coefs):
        own = clone(model).set_params(alpha=alpha)
        assert ours == pytest.approx(score(fastml.cross_validate(own, FRAME, y, **options)), 1e-5)
        assert_allclose(
            coef[..., 0], own.fit(FRAME, y, options["sample_weight"]).coef_[..., 0], 1e-5
        )
        if alpha == search.best_alpha:
            assert_allclose(search.best_estimator.score(FRAME, y), own.score(FRAME, y))
    assert search.best_alpha == search.best_estimator.alpha == alphas[search.scores.argmin()]


@pytest.mark.parametrize("family", ["normal", "poisson"])
def test_the_default_path_and_the_two_rules(family, pyplot):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(400, 8)), columns=[*"abcdefg", "$\\frac$"])
    model, y = Regressor(l1_ratio=1, family=family), rng.poisson(np.exp(X.a / 2 - X.b / 3))
    search = tune_alpha(model, X, y, cv=4, rule="1se")
    assert (len(search.alphas), *search.n_weights[[0, 1, -1]]) == (100, 0, 1, 8)
    least = search.scores.argmin()
    if family == "normal":
        folds = fastml.cross_validate(model.set_params(alpha=search.alphas[least]), X, y, cv=4)
        assert search.standard_errors[least] == pytest.approx(
            np.std(folds.fold_scores**2, ddof=1) / 2
        )
    near = search.scores <= search.scores[least] + search.standard_errors[least]
    assert search.best_alpha == search.alphas[near].max() > search.alphas[least]
    assert len(pd.DataFrame(search.to_dict())) == 100 and "one standard error" in repr(search)
    search.plot().figure.canvas.draw()
    (ax := search.plot(kind="path")).figure.canvas.draw()
    assert [text.get_text() for text in ax.get_legend().get_texts()[:2]] == ["a", "b"]


def test_batches_are_read_once_for_the_normal_family():
    model = Regressor(l1_ratio=1)
    expected, search = (
        tune_alpha(model, FRAME, PRICE),
        tune_alpha(model, iter(chunks(70, FRAME, PRICE))),
    )
    assert_allclose(search.scores, expected.scores)
    assert_allclose(search.best_estimator.predict(FRAME), expected.best_estimator.predict(FRAME))
    options = {"model": Regressor(l1_ratio=1, family="gamma"), "alphas": [0, 0.01, 1], "cv": 2}
    in_batches = tune_alpha(X=chunks(70, FRAME, PRICE), **options)
    assert_allclose(in_batches.scores, tune_alpha(X=FRAME, y=PRICE, **options).scores, 1e-6)


@pytest.mark.parametrize("tool", [tune_alpha, fastml.cross_validate])
def test_a_fold_without_a_claim_is_named(tool):
    with pytest.raises(ValueError, match=r"training rows of fold \d of 5: .*every y is 0"):
        tool(Regressor(family="poisson"), FRAME, np.arange(300) == 7, cv=5)


def test_wrong_arguments_are_named():
    with pytest.raises(ValueError, match="l1_ratio"):
        Regressor(l1_ratio=2).fit(FRAME, PRICE)
    with pytest.raises(ValueError, match="RidgeCV tunes ridge"):
        tune_alpha(fastml.Ridge(), FRAME, PRICE)
    with pytest.raises(ValueError, match="rule"):
        tune_alpha(Regressor(), FRAME, PRICE, rule="best")
    with pytest.raises(ValueError, match="needs y"):
        tune_alpha(Regressor(), FRAME)


def test_the_command_line_tunes_the_lasso(tmp_path, capsys, pyplot):
    FRAME.assign(price=PRICE).to_csv(data := tmp_path / "d.csv", index=False)
    flags = f"--model glm --l1-ratio 1 --rule 1se --json --output {tmp_path}/m --plots {tmp_path}"
    assert main(f"tune {data} --target price {flags}".split()) == 0
    expected = tune_alpha(Regressor(l1_ratio=1), FRAME, PRICE, rule="1se").best_alpha
    assert json.loads(capsys.readouterr().out)["best_alpha"] == pytest.approx(expected)
    assert fastml.load(tmp_path / "m").alpha == pytest.approx(expected)
    assert (tmp_path / "paths.png").exists()
