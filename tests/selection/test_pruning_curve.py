import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import KFold, StratifiedKFold

from fastml import OneVsRestTreeClassifier, TreeClassifier, cross_validate, pruning_curve
from tests import reference
from tests.samples import assert_same_trees, bits, houses, seeds


def between(alphas):
    return [None, *np.sqrt(alphas[1:-1] * alphas[2:]), 1e9][: len(alphas)]


@given(seeds, st.sampled_from(["error", "entropy"]))
def test_curve_equals_brute_force(seed, risk):
    X, y = bits(seed, 60, 4, 2, noise=0.2)
    curve = pruning_curve(TreeClassifier(), X, y, cv=KFold(3), risk=risk)
    alphas, subtrees = zip(*reference.pruning_path(reference.grow(X, y, 2), risk))
    assert_allclose(curve.alphas, alphas, atol=1e-12)
    assert curve.n_leaves.tolist() == [len(reference.leaves(tree)) for tree in subtrees]
    assert_allclose(
        curve.train_error, [np.mean(reference.predict(tree, X) != y) for tree in subtrees]
    )
    wrong = np.zeros(len(alphas))
    for train, test in KFold(3).split(X):
        root = reference.grow(X[train], y[train], 2)
        for at, alpha in enumerate(between(np.array(alphas))):
            tree = root if alpha is None else reference.prune(root, alpha, risk)
            wrong[at] += (reference.predict(tree, X[test]) != y[test]).sum()
    assert_allclose(curve.cv_error, error := wrong / 60)
    assert_allclose(curve.cv_standard_error, np.sqrt(error * (1 - error) / 60))


@pytest.mark.parametrize(
    "resolver", ["depth", "prototype", "probability", lambda v: v.depth.argmin(axis=1)]
)
def test_one_vs_rest_curve_equals_refitting(resolver):
    frame, _, grade = houses(n_rows=150)
    model, weights = OneVsRestTreeClassifier(resolver=resolver), np.arange(150) % 3 + 0.5
    curve = pruning_curve(model, frame, grade, cv=3, sample_weight=weights)
    for at, alpha in enumerate(between(curve.alphas)):
        report = cross_validate(
            clone(model).set_params(prune_alpha=alpha), frame, grade, cv=3, sample_weight=weights
        )
        assert curve.cv_error[at] == pytest.approx(1 - report.accuracy)
        whole = (
            clone(model)
            .set_params(prune_alpha=curve.alphas[at] if at else None)
            .fit(frame, grade, weights)
        )
        assert curve.n_leaves[at] == whole.get_n_leaves()
        assert curve.train_error[at] == pytest.approx(1 - whole.score(frame, grade, weights))


def test_rules_choose_the_smallest_tree_that_qualifies():
    X, y = bits(3, 500, noise=0.4)
    curve = pruning_curve(TreeClassifier(), X, y)
    least = curve.cv_error.min()
    for rule, bound in ("min", least), ("1se", least + np.sqrt(least * (1 - least) / 500)):
        best = curve.best_estimator(rule)
        assert best.get_n_leaves() == curve.n_leaves[curve.cv_error <= bound].min()
        assert_same_trees(clone(best).fit(X, y), best)
        assert rule in str(curve)


@pytest.mark.parametrize(
    ("name", "n_leaves", "errors"),
    [
        ("clean", 197, {197: 0.245, 60: 0.22, 25: 0.24}),
        ("noisy", 278, {278: 0.37, 50: 0.30, 20: 0.30}),
    ],
)
def test_emotion_curves(emotions, name, n_leaves, errors):
    curves = [
        pruning_curve(TreeClassifier(), *emotions[name], random_state=seed) for seed in range(5)
    ]
    assert curves[0].n_leaves[0] == pytest.approx(n_leaves, abs=3)
    mean = np.mean([curve.cv_error for curve in curves], axis=0)
    for leaves, error in errors.items():
        assert mean[np.abs(curves[0].n_leaves - leaves).argmin()] == pytest.approx(error, abs=0.015)
    if name == "clean":
        assert curves[0].train_error[0] == pytest.approx(1 / 1004)


def test_adult_from_the_raw_frame(adult):
    (X, y), scores = adult, []
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
        best = pruning_curve(TreeClassifier(), X.iloc[train], y.iloc[train]).best_estimator()
        scores.append(best.score(X.iloc[test], y.iloc[test]))
    assert np.mean(scores) >= 0.855


def test_the_risk_is_the_models_unless_one_is_passed():
    X, y = bits(0)
    model, plain = TreeClassifier(prune_risk="entropy").fit(X, y), TreeClassifier().fit(X, y)
    assert_same_trees(model.prune(alpha=0.02), plain.prune(alpha=0.02, risk="entropy"))
    assert_same_trees(model.prune(alpha=0.02, risk="error"), plain.prune(alpha=0.02))
    assert model.prune(alpha=0.02).get_n_leaves() != plain.prune(alpha=0.02).get_n_leaves()
    assert pruning_curve(model, X, y).risk == "entropy"
