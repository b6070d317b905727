"""Probabilities, their scores, and costs."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression as TheirLogistic
from sklearn.model_selection import KFold, ShuffleSplit, TimeSeriesSplit
from sklearn.pipeline import make_pipeline

import fastml
from fastml import (
    OneVsRestTreeClassifier,
    TreeClassifier,
    TreeRegressor,
    cross_validate,
    pruning_curve,
)
from fastml.cli._main import main
from tests.samples import bits, houses, numbers, seeds

CLASSIFIERS = [
    TreeClassifier(max_depth=3),
    OneVsRestTreeClassifier(resolver="probability", max_depth=3),
    fastml.ForestClassifier(5),
    fastml.LogisticRegression(),
    fastml.AdditiveClassifier(pairs=0),
]
every_classifier = pytest.mark.parametrize(
    "model", CLASSIFIERS, ids=lambda model: type(model).__name__
)
COSTS = np.array([[0, 1, 4], [6, -1, 2], [1, 3, 0.5]])


def refitted(model, X, y, weights, splits, method):
    fits = (
        clone(model).fit(X[train], y[train], sample_weight=weights[train]) for train, _ in splits
    )
    return np.concatenate([getattr(fit, method)(X[test]) for fit, (_, test) in zip(fits, splits)])


def their_scores(y, shares, predicted, weights):
    own, options = shares if shares.shape[1] > 2 else shares[:, 1], {"sample_weight": weights}
    return {
        "accuracy": metrics.accuracy_score(y, predicted, **options),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, predicted, **options),
        "roc_auc": metrics.roc_auc_score(y, own, multi_class="ovr", **options),
        "log_loss": metrics.log_loss(y, shares, **options),
        "brier": np.mean(
            [metrics.brier_score_loss(y == k, p, **options) for k, p in enumerate(shares.T)]
        )
        * (1 if own.ndim == 1 else shares.shape[1]),
    }


@pytest.mark.parametrize(
    "model", [*CLASSIFIERS, TheirLogistic()], ids=lambda model: type(model).__name__
)
@pytest.mark.parametrize(("n_classes", "weighted"), [(2, False), (2, True), (4, True)])
def test_scores_equal_scikit_learns(model, n_classes, weighted):
    (X, y), splits = bits(1, 150, 6, n_classes, 0.4), list(KFold(3).split(range(150)))
    weights = np.random.default_rng(0).uniform(0, 2, 150) if weighted else np.ones(150)
    report = cross_validate(model, X, y, cv=splits, sample_weight=weights if weighted else None)
    shares, predicted = (
        refitted(model, X, y, weights, splits, m) for m in ("predict_proba", "predict")
    )
    assert_allclose(report.probabilities, shares, atol=1e-9)
    for name, score in their_scores(y, shares, predicted, weights).items():
        assert getattr(report, name) == pytest.approx(score, rel=1e-6)
    priors = refitted(DummyClassifier(), X, y, weights, splits, "predict_proba")
    expected = their_scores(y, priors, priors.argmax(axis=1), weights)
    assert report.baselines == pytest.approx(
        expected | {"roc_auc": 0.5, "balanced_accuracy": 1 / n_classes}
    )
    assert (report.baseline, report.cost) == (report.baselines["accuracy"], None)


@given(seeds, st.sampled_from([KFold(4), ShuffleSplit(3, random_state=0), TimeSeriesSplit(3)]))
def test_regression_scores_and_baselines(seed, cv):
    (X, y), weights = numbers(seed), np.random.default_rng(seed).uniform(0.1, 2, 60)
    report = cross_validate(fastml.Ridge(), X, y, cv=cv, sample_weight=weights)
    splits = list(cv.split(X))
    rows = np.concatenate([test for _, test in splits])

    def score(metric, model):
        return metric(
            y[rows], refitted(model, X, y, weights, splits, "predict"), sample_weight=weights[rows]
        )

    assert report.mae == pytest.approx(score(metrics.mean_absolute_error, fastml.Ridge()))
    assert report.baseline == pytest.approx(
        score(metrics.root_mean_squared_error, DummyRegressor())
    )
    median = score(metrics.mean_absolute_error, DummyRegressor(strategy="median"))
    assert report.baselines["mae"] == pytest.approx(median)


def test_a_model_without_probabilities_has_no_scores_of_them():
    report = cross_validate(OneVsRestTreeClassifier(), *bits(0), cv=3)
    assert (report.probabilities, report.roc_auc, report.log_loss, report.brier) == (None,) * 4
    assert "AUC" not in repr(report)
    with pytest.raises(ValueError, match="predict_proba"):
        report.plot(kind="roc")


@every_classifier
def test_costs_choose_the_cheapest_class_and_leave_the_probabilities(model, tmp_path):
    X, y = bits(2, 200, 6, 3, 0.5)
    plain = clone(model).fit(X, y)
    for costs, matrix in (COSTS, COSTS), ({1: 4.3}, [[0, 1, 1], [4.3, 0, 4.3], [1, 1, 0]]):
        fastml.save(costed := clone(model).set_params(costs=costs).fit(X, y), tmp_path / "m")
        expected = (plain.predict_proba(X) @ matrix).round(11).argmin(axis=1)
        assert_array_equal(costed.predict_proba(X), plain.predict_proba(X))
        assert (expected != plain.predict(X)).any()
        for each in (
            costed,
            fastml.load(tmp_path / "m"),
            clone(model).fit(X, y).set_params(costs=costs),
        ):
            assert_array_equal(each.predict(X), expected)
        for each in costed, make_pipeline(costed):
            report = cross_validate(each, X, y, cv=3)
            assert report.cost == pytest.approx(np.mean(np.asarray(matrix)[y, report.predictions]))
            assert report.baselines["cost"] == pytest.approx(
                (np.bincount(y) @ matrix).min() / 200, rel=0.05
            )


@every_classifier
@pytest.mark.parametrize(
    "costs", [{7: 1}, {0: -1}, [1, 2, 3], np.ones((2, 2)), "high", np.full((3, 3), np.nan)]
)
def test_bad_costs_are_named(model, costs):
    with pytest.raises(ValueError, match="costs"):
        clone(model).set_params(costs=costs).fit(*bits(0, 30, 3))


def test_a_fold_may_lack_a_class_that_has_costs():
    X, y = bits(0, 60, 5, 2)
    y[0] = 2
    for costs in COSTS, {2: 9}:
        assert cross_validate(TreeClassifier(costs=costs), X, y, cv=3).probabilities[0, 2] == 0
        assert np.isfinite(pruning_curve(TreeClassifier(costs=costs), X, y, cv=3).cv_error).all()


def row_losses(model, X, y, scoring):
    if scoring == "rmse":
        return (model.predict(X) - y) ** 2
    if scoring in ("brier", "log_loss"):
        shares, truth = model.predict_proba(X), np.eye(3)[y]
        return (
            ((shares - truth) ** 2).sum(axis=1)
            if scoring == "brier"
            else -np.log(shares[truth > 0].clip(2.0**-52))
        )
    return model.predict(X) != y if scoring or model.costs is None else COSTS[y, model.predict(X)]


VOTING = OneVsRestTreeClassifier(resolver="probability", max_depth=3, costs={})


@pytest.mark.parametrize(
    ("model", "scoring"),
    [
        *(
            (m, s)
            for m in (TreeClassifier(shrinkage=2), VOTING)
            for s in ("balanced_accuracy", "brier", "log_loss")
        ),
        (TreeClassifier(class_weight={1: 5}), None),
        (TreeClassifier(class_weight={1: 5}), "error"),
        (OneVsRestTreeClassifier(class_weight={1: 5}, max_depth=3), None),
        (TreeClassifier(costs=COSTS), None),
        (clone(VOTING).set_params(costs=COSTS), None),
        (TreeRegressor(max_depth=4, shrinkage=1), "rmse"),
    ],
)
@settings(max_examples=3)
@given(seeds)
def test_curves_equal_refitting(model, scoring, seed):
    (X, y), splits = bits(seed, 90, 5, 3, 0.6), list(KFold(3).split(range(90)))
    given_weights = weights = np.random.default_rng(seed).uniform(0.5, 2, 90)
    curve = pruning_curve(model, X, y, cv=splits, scoring=scoring, sample_weight=weights)
    if scoring == "balanced_accuracy":
        weights = weights / np.bincount(y, weights)[y]
    elif scoring is None and model.class_weight:
        weights = weights * np.where(y == 1, 5, 1)
    fits = [clone(model).fit(X[t], y[t], given_weights[t]) for t, _ in splits]
    finish = np.sqrt if scoring == "rmse" else float
    whole = clone(model).fit(X, y, given_weights)
    middles = [*np.sqrt(curve.alphas[:-1] * curve.alphas[1:]), 1e9]
    for step, alpha in enumerate(middles):
        pruned = [fit.prune(alpha=alpha, risk=curve.risk) if step else fit for fit in fits]
        losses = np.concatenate(
            [row_losses(fit, X[t], y[t], scoring) for fit, (_, t) in zip(pruned, splits)]
        )
        mean = np.average(losses, weights=weights)
        assert curve.cv_error[step] == pytest.approx(finish(mean))
        error = (
            np.sqrt(np.average((losses - mean) ** 2, weights=weights) * (weights**2).sum())
            / weights.sum()
        )
        assert curve.cv_standard_error[step] == pytest.approx(
            error / (2 * mean**0.5 if scoring == "rmse" else 1)
        )
        own = whole.prune(alpha=curve.alphas[step], risk=curve.risk) if step else whole
        assert curve.train_error[step] == pytest.approx(
            finish(np.average(row_losses(own, X, y, scoring), weights=weights)), abs=1e-9
        )


def test_costs_keep_a_split_that_plain_error_would_cut():
    X, y = np.repeat([[0], [1]], 100, axis=0), np.isin(np.arange(200), range(99, 130))
    assert [
        TreeClassifier(costs=costs, prune_alpha=0.01).fit(X, y).get_n_leaves()
        for costs in (None, {True: 5})
    ] == [1, 2]


@pytest.mark.parametrize(
    "model",
    [TreeClassifier(costs=COSTS), clone(VOTING).set_params(costs=COSTS)],
    ids=["tree", "voting"],
)
def test_beta_is_tuned_for_the_costed_decisions(model):
    X, y = bits(3, 120, 6, 3, 0.4)
    scores = [
        cross_validate(clone(model).set_params(beta=beta), X, y, cv=3).accuracy
        for beta in (0.6, 0.8, 1)
    ]
    assert_allclose(fastml.tune_beta(model, X, y, betas=[0.6, 0.8, 1], cv=3).scores, scores)


def test_every_result_makes_a_frame_and_keeps_text_as_text():
    (frame, price, grade), nasty = houses(n_rows=90), "<b>'\" & ; --\\\n$x$"
    X, labels = frame.rename(columns={"area": nasty}), np.where(grade == "top", nasty, grade)
    tree = TreeClassifier(max_depth=2).fit(X, labels)
    results = [
        cross_validate(tree, X, labels, cv=3),
        fastml.LogisticRegression().fit(X, labels).summary(),
        fastml.AdditiveRegressor(pairs=0).fit(X, price).terms_[0],
        fastml.explain(tree, X),
        tree.tree_,
        cross_validate(fastml.Ridge(), X, price, cv=3),
        pruning_curve(tree, X, labels, cv=3),
        fastml.tune_beta(tree, X, labels, cv=3),
    ]
    for at, result in enumerate(results):
        page = result._repr_html_()
        assert len(pd.DataFrame(result.to_dict())) > 1
        assert "<table>" in page
        assert "<b>" not in page
        assert ("&lt;b&gt;" in page) == (at < 5)


def mean_cost(missed, flagged):
    return np.mean(5 * (missed & ~flagged) + (flagged & ~missed))


def test_churn_from_python(churn):
    (X, y), _, (rows, labels) = fastml.split(*churn, validation=0, test=0.25)
    missed = (labels == "Yes").to_numpy()
    model = TreeClassifier(costs={"Yes": 5}, min_samples_leaf=100)
    tree = pruning_curve(model, X, y, risk="entropy").best_estimator("min")
    assert tree.get_n_leaves() <= 30
    assert metrics.roc_auc_score(missed, tree.predict_proba(rows)[:, 1]) >= 0.83
    assert mean_cost(missed, tree.predict(rows) == "Yes") <= 0.44
    best = fastml.AdditiveClassifier(costs={"Yes": 5}).fit(X, y)
    assert mean_cost(missed, best.predict(rows) == "Yes") <= 0.42
    weighted = pruning_curve(TreeClassifier(class_weight={"Yes": 5}), *churn)
    assert weighted.best_estimator().get_n_leaves() < 30


def test_churn_from_the_command_line(data, tmp_path, capsys):
    frame = pd.read_csv(data / "tables" / "telco-churn.csv", dtype=str)
    frame = frame.sample(frac=1, random_state=0)
    train, test, model = (str(tmp_path / name) for name in ("train.csv", "test.csv", "m"))
    frame[:5283].to_csv(train, index=False)
    frame[5283:].to_csv(test, index=False)
    flags = ["--target", "Churn", "--drop", "customerID", "--costs", '{"Yes": 5}']
    search = "--model tree --min-samples-leaf 100 --prune-risk entropy --rule min --json".split()
    assert main(["tune", train, *flags, *search, "--output", model]) == 0
    curve = json.loads(capsys.readouterr().out)
    assert curve["n_leaves"][curve["best_index"]] <= 30
    assert main(["predict", model, test, "--probabilities", "--keep", "customerID", "Churn"]) == 0
    scored = pd.read_csv(io.StringIO(capsys.readouterr().out))
    missed, flagged = scored.Churn == "Yes", scored.prediction == "yes"
    assert scored.customerID.tolist() == frame.customerID[5283:].tolist()
    assert metrics.roc_auc_score(missed, scored.probability_yes) >= 0.83
    assert mean_cost(missed, flagged) <= 0.44
    assert main(["train", train, *flags, "--model", "logistic", "--output", model]) == 0
    assert main(["predict", model, test, "--output", str(tmp_path / "p.csv")]) == 0
    assert mean_cost(missed, pd.read_csv(tmp_path / "p.csv").prediction == "yes") <= 0.42
