import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn import linear_model
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import fastml
from fastml import FastmlWarning, LogisticRegression, fit_batches
from fastml.cli._main import main
from fastml.data._parts import InMemory
from fastml.linear.solvers._direct import Direct
from fastml.linear.solvers._newton import Objective, Slope, Stopping, minimise
from fastml.selection._alpha_search import tune_alpha
from tests import reference
from tests.samples import chunks, houses, numbers, one_hot, seeds

FRAME, PRICE, GRADE = houses()
NOISY = np.where(np.random.default_rng(0).random(300) < 0.5, np.roll(GRADE, 1), GRADE)


def labelled(seed, n_rows=200, n_columns=4, n_classes=2):
    X, scores = numbers(seed, n_rows, n_columns, n_classes)
    scores = (scores - scores.mean(axis=0)) / scores.std(axis=0)
    y = (scores + np.random.default_rng(seed).gumbel(size=scores.shape)).argmax(axis=1)
    y[:n_classes] = range(n_classes)
    return X, y


@given(
    seeds,
    st.integers(1, 20),
    st.integers(2, 4),
    st.booleans(),
    st.sampled_from([np.asarray, sparse.csr_array]),
)
def test_loss_gradient_and_hessian_equal_reference(seed, width, n_classes, weighted, layout):
    rng, (X, y) = np.random.default_rng(seed), labelled(seed, 70, width, n_classes)
    X[:, 0], weights = rng.integers(0, 3, 70), rng.uniform(0.5, 2, 70) if weighted else np.ones(70)
    X[3, -1] = np.nan if width > 1 else 0
    model = LogisticRegression(categorical_features=[0], fill_missing=2)
    part = model._reader().read_all(layout(X), y, weights if weighted else None)
    problem = model._problem(InMemory(part), quiet=True)
    design = problem.design
    centred = np.nan_to_num(X[:, 1:], nan=2) - design.features.centre
    rows = np.column_stack([np.ones(70), X[:, :1] == range(3), centred])
    point = rng.normal(0, 0.3, (n_classes - 1, rows.shape[1]))
    for ours, theirs in zip(
        design.slope(point.ravel(), True, problem.parts.part),
        reference.log_loss_slope(rows, y, weights, point),
    ):
        assert_allclose(ours, theirs, atol=1e-9)


@pytest.mark.parametrize("fit_intercept", [True, False])
@settings(max_examples=15)
@given(seeds, st.integers(2, 5), st.sampled_from([0.01, 1, 30]), st.booleans(), st.booleans())
def test_the_optimum_is_scikit_learns(fit_intercept, seed, n_classes, alpha, weighted, standardize):
    X, y = labelled(seed, 120, 6, n_classes)
    weights = np.random.default_rng(seed).uniform(0, 3, 120) if weighted else np.ones(120)
    units = np.sqrt(np.cov(X.T, aweights=weights, ddof=0).diagonal()) if standardize else 1
    ours = LogisticRegression(alpha, standardize=standardize, fit_intercept=fit_intercept)
    options = {"solver": "newton-cg", "tol": 1e-12, "fit_intercept": fit_intercept}
    # Their penalty has two names, by version. Dividing the weights by it gives the same optimum.
    theirs = linear_model.LogisticRegression(**options).fit(
        X / units, y, reference.relative(weights) / alpha
    )
    assert_allclose(ours.fit(X, y, weights).coef_, theirs.coef_ / units, atol=1e-6)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-6)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X / units), atol=1e-6)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X / units), atol=1e-5)


@pytest.mark.parametrize(("n_rows", "digits"), [(500, 1e-7), (60_000, 1e-5)])
def test_raw_income_and_a_bit_give_statsmodels_summary(n_rows, digits):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"income": rng.lognormal(11, 0.6, n_rows), "owner": rng.integers(0, 2, n_rows)}
    )
    y = (X.income / 5e4 - X.owner - 1 > rng.logistic(size=n_rows)) * 1
    ours = LogisticRegression(0).fit(X, y).summary(0.9, errors="classical")
    theirs = sm.Logit(y, sm.add_constant(X)).fit(disp=0)
    assert ours.names.tolist() == ["(intercept)", "income", "owner"]
    assert_allclose(ours.coef, theirs.params, rtol=1e-8)
    assert_allclose(ours.standard_error, theirs.bse, rtol=digits)
    assert_allclose(np.column_stack([ours.lower, ours.upper]), theirs.conf_int(0.1), rtol=digits)
    assert_allclose(ours.effect[1:], ours.coef[1:] * X.std(ddof=0))


def test_many_classes_give_statsmodels_summary_about_their_mean():
    X, y = labelled(0, 400, 2, 3)
    ours = LogisticRegression(0).fit(X, y).summary(errors="classical")
    theirs = sm.MNLogit(y, sm.add_constant(X)).fit(disp=0)
    centring = np.kron((np.eye(3) - 1 / 3)[:, 1:], np.eye(3))
    assert_allclose(ours.coef.ravel(), centring @ theirs.params.T.ravel())
    assert_allclose(
        ours.standard_error.ravel() ** 2, np.diag(centring @ theirs.cov_params() @ centring.T)
    )


def test_a_penalty_gives_the_sandwich():
    model, design = LogisticRegression(3, standardize=False), sm.add_constant(one_hot(FRAME))
    shares = model.fit(FRAME, NOISY == "top").predict_proba(FRAME)[:, 1]
    hessian = (design.T * shares * (1 - shares)) @ design
    inverse = np.linalg.inv(hessian + np.diag([0] + [3] * model.coef_.size))
    assert_allclose(
        model.summary(errors="classical").standard_error ** 2,
        np.diag(inverse @ hessian @ inverse),
        1e-6,
    )
    assert "allows for what the penalty took" in repr(model.summary())


@pytest.mark.parametrize("y", [NOISY, NOISY == "top"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_levels_without_a_penalty_are_the_limit_of_a_small_one(y, fit_intercept):
    free, held = (
        LogisticRegression(a, fit_intercept=fit_intercept).fit(FRAME, y) for a in (0, 1e-6)
    )
    assert_allclose(free.coef_, held.coef_, atol=1e-5)
    assert_allclose(free.intercept_, held.intercept_, atol=1e-5)
    assert_allclose(free.summary().standard_error, held.summary().standard_error, rtol=1e-4)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_many_rows_reach_the_optimum_of_batches_on_any_threads(n_classes):
    X, y = labelled(1, 150_000, 6, n_classes)
    X = pd.DataFrame((X + 1e3) * 10.0 ** np.arange(-4, 8, 2))
    X["rare"] = np.where(
        np.arange(len(y)) % 9000 == 5, (np.arange(len(y)) % 7).astype(str), "usual"
    )
    model = LogisticRegression(n_jobs=2).fit(X, y)
    assert_allclose(
        model.coef_, fit_batches(LogisticRegression(), chunks(40_000, X, y)).coef_, 1e-6, 1e-13
    )
    assert_array_equal(model.coef_, LogisticRegression(n_jobs=1).fit(X, y).coef_)


def test_batches_take_a_pass_a_step():
    passes = []
    model = fit_batches(LogisticRegression(), lambda: passes.append(1) or chunks(90, FRAME, NOISY))
    assert len(passes) == 3 + model.n_iter_ < 12
    with pytest.raises(ValueError, match="logistic regression takes a second pass"):
        fit_batches(model, iter(chunks(90, FRAME, NOISY)))


def test_class_weights_are_row_weights_and_a_class_without_any_stays():
    counts = pd.Series(NOISY).value_counts()
    balanced = LogisticRegression(class_weight="balanced").fit(FRAME, NOISY)
    assert_allclose(
        balanced.coef_, LogisticRegression().fit(FRAME, NOISY, 100 / counts[NOISY].values).coef_
    )
    shares = LogisticRegression(class_weight={"low": 0}).fit(FRAME, NOISY).predict_proba(FRAME)
    others = LogisticRegression().fit(FRAME[NOISY != "low"], NOISY[NOISY != "low"])
    assert_allclose(shares, np.column_stack([np.zeros(300), others.predict_proba(FRAME)]))


@pytest.mark.parametrize(
    ("y", "column"),
    [(FRAME.area > 50, "area"), ((NOISY == "top") | (FRAME.city == "riga"), "city=riga")],
)
def test_separated_classes_name_the_column(y, column):
    with pytest.warns(
        FastmlWarning, match=f"separated, chiefly by the column '{column}',.* alpha above 0"
    ):
        assert np.isfinite(LogisticRegression(0).fit(FRAME, y).coef_).all()
    assert LogisticRegression(1e-6).fit(FRAME, y).n_iter_ < 50


def test_other_trouble_is_named():
    X, y = labelled(0)
    with pytest.warns(FastmlWarning, match="did not converge in 2 steps; raise max_iter"):
        LogisticRegression(max_iter=2).fit(X, y)
    with pytest.warns(FastmlWarning, match="'x4' depends on earlier"):
        model = LogisticRegression(0).fit(np.column_stack([X, X[:, 0]]), y)
    assert (model.coef_[0, 4], np.isnan(model.summary().standard_error).sum()) == (0, 1)
    with pytest.raises(ValueError, match="only one class with weight, 1"):
        LogisticRegression().fit(X, y, y)
    with pytest.raises(ValueError, match="Hessian of 2,000 classes × 300 features would need"):
        LogisticRegression(0).fit(numbers(0, 4000, 300)[0], np.arange(4000) % 2000)


def test_extreme_scores_keep_their_logarithms():
    model = LogisticRegression().fit([[0], [1]], [0, 1])
    score = model.decision_function([[5000]])[0]
    assert_allclose(model.predict_log_proba([[5000]]), [[-score, special.log_expit(score)]])


def test_cross_validation_and_tuning_equal_refitting():
    folds, alphas = StratifiedKFold(4, shuffle=True, random_state=0), [1, 1e-2, 30, 1e3]
    report = fastml.cross_validate(LogisticRegression(), FRAME, NOISY, cv=4)
    assert_array_equal(
        report.predictions, cross_val_predict(LogisticRegression(), FRAME, NOISY, cv=folds)
    )
    shares = (
        cross_val_predict(LogisticRegression(a), FRAME, NOISY, cv=folds, method="predict_proba")
        for a in alphas
    )
    search = tune_alpha(LogisticRegression(), FRAME, NOISY, alphas=alphas, cv=4)
    assert_allclose(search.scores, [log_loss(NOISY, each) for each in shares])
    assert search.best_estimator.alpha == alphas[search.scores.argmin()]


def test_churn_straight_from_the_file(data, tmp_path, capsys):
    path, flags = data / "tables" / "telco-churn.csv", "--target Churn --model logistic --json"
    assert main(["tune", str(path), "--drop", "customerID", "--cv", "3", *flags.split()]) == 0
    assert min(json.loads(capsys.readouterr().out)["scores"]) < 0.42
    X = pd.read_csv(path)
    y, folds = X.pop("Churn"), StratifiedKFold(3, shuffle=True, random_state=0)
    scores = cross_val_predict(LogisticRegression(), X, y, cv=folds, method="decision_function")
    assert roc_auc_score(y, scores) >= 0.84
    names = LogisticRegression().fit(X, y).coef_names_.tolist()
    assert [name for name in names if name.startswith(("customerID", "Total"))] == [
        "TotalCharges",
        "TotalCharges is missing",
    ]


def test_a_rough_hessian_is_corrected_so_that_exact_ones_wait_for_the_end():
    rng, errors_at_exact = np.random.default_rng(0), []
    hessian, optimum = np.diag(rng.uniform(0.7, 1.3, 50)), rng.uniform(-0.5, 0.5, 50)

    def slope_at(point, curved):
        if curved:
            errors_at_exact.append(np.abs(point - optimum).max())
        gradient = hessian @ (point - optimum)
        return Slope((point - optimum) @ gradient / 2, gradient, hessian if curved else None)

    solver = Direct(np.zeros(50), np.ones(50, bool))
    objective = Objective(slope_at, solver, lambda move: np.abs(move).max(), 1.0)
    assert_allclose(
        minimise(objective, np.zeros(50), Stopping(20, 1e-4), np.eye(50)).point, optimum
    )
    assert max(errors_at_exact) < 1e-3


def test_steps_are_halved_where_newtons_method_alone_diverges():
    """The loss is √(1 + x²), on which a full step takes x to −x³."""

    def slope_at(point, curved):
        root = np.sqrt(1 + point @ point)
        return Slope(root, point / root, np.array([[root**-3]]))

    solver = Direct(np.zeros(1), np.ones(1, bool))
    objective = Objective(slope_at, solver, lambda move: np.abs(move).max(), 1.0)
    assert_allclose(minimise(objective, np.array([3.0]), Stopping(20, 1e-8)).point, 0, atol=1e-9)


@pytest.mark.parametrize("outlier", [99999999, 9999999999, 1e30])
@pytest.mark.parametrize("in_batches", [False, True])
def test_a_far_outlier_hides_no_weight(outlier, in_batches):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 2))
    y = X.sum(axis=1) > rng.logistic(size=2000)
    X[0, 0], y[0], model = outlier, True, LogisticRegression(0)
    model = fit_batches(model, chunks(700, X, y)) if in_batches else model.fit(X, y)
    assert_allclose(model.coef_, LogisticRegression(0).fit(X[1:], y[1:]).coef_, rtol=1e-6)


@pytest.mark.parametrize("outlier", [99999999, 9999999999, 1e15])
def test_a_far_outlier_of_the_other_class_holds_its_weight_at_zero(outlier):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 2))
    y = X.sum(axis=1) > rng.logistic(size=2000)
    X[0, 0], y[0] = outlier, False
    assert -1e-6 < LogisticRegression(0).fit(X, y).coef_[0, 0] < 0
    X[0, 0] = 1e30  # No step that a double can hold is then short enough.
    with pytest.raises(ValueError, match="did not converge"):
        LogisticRegression(0).fit(X, y)
