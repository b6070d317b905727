import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.metrics import accuracy_score, f1_score
from sklearn.model_selection import KFold

from fastml import OneVsRestTreeClassifier, TreeClassifier, cross_validate, tune_beta
from tests.samples import assert_same_trees, bits, houses, seeds
from tests.tree.test_votes import RESOLVERS

BETAS = [0.9, 0.6, 1.0, 0.75, 0.8]
MODELS = [
    TreeClassifier(),
    TreeClassifier(prune_alpha=0.01, class_weight="balanced"),
    *(OneVsRestTreeClassifier(resolver=resolver) for resolver in RESOLVERS),
    OneVsRestTreeClassifier(resolver=lambda votes: votes.gain.argmin(axis=1)),
    OneVsRestTreeClassifier(prune_alpha=0.02, prune_risk="entropy"),
]


def refit(model, beta, X, y, scoring="accuracy", weights=None):
    report = cross_validate(clone(model).set_params(beta=beta), X, y, cv=3, sample_weight=weights)
    if scoring == "accuracy":
        return report.accuracy
    return f1_score(y, report.predictions, average="macro", sample_weight=weights)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("scoring", ["accuracy", "f1_macro"])
@settings(max_examples=6)
@given(seeds)
def test_search_equals_refitting(model, scoring, seed):
    X, y = bits(seed, 120, 8)
    y[5] = 3  # Absent from one fold's training rows.
    weights = np.random.default_rng(seed).uniform(0.5, 2, 120) if seed % 2 else None
    search = tune_beta(model, X, y, betas=BETAS, cv=3, scoring=scoring, sample_weight=weights)
    expected = [refit(model, beta, X, y, scoring, weights) for beta in BETAS]
    assert_allclose(search.scores, expected, rtol=1e-12)
    assert search.best_beta == min(b for b, s in zip(BETAS, expected) if s > max(expected) - 1e-12)
    assert_same_trees(
        search.best_estimator, clone(model).set_params(beta=search.best_beta).fit(X, y, weights)
    )


def test_default_grid_on_a_frame():
    frame, _, grade = houses()
    search = tune_beta(model := OneVsRestTreeClassifier(), frame, grade, cv=3)
    assert search.betas.tolist() == [step / 100 for step in range(75, 101)]
    assert search.scores.tolist() == [refit(model, beta, frame, grade) for beta in search.betas]
    assert f"best beta {search.best_beta:g}" in str(search)


@pytest.mark.parametrize("model", [MODELS[3], MODELS[5], MODELS[7]])
@pytest.mark.parametrize("seed", range(3))
def test_per_class_search_ends_where_no_single_change_helps(model, seed):
    X, y = bits(seed, 150, 8, noise=0.3)
    y[5] = 3
    search = tune_beta(model, X, y, betas=BETAS, cv=3, per_class=True)
    assert search.best_score == refit(model, search.best_beta, X, y) >= search.scores.max()
    for label in range(4):
        for beta in BETAS:
            changed = np.where(np.arange(4) == label, beta, search.best_beta)
            assert refit(model, changed, X, y) <= search.best_score


@pytest.mark.parametrize("per_class", [False, True])
def test_held_out_score_repeats_the_whole_search(per_class):
    (X, y), predicted = bits(7, noise=0.3), np.empty(200, int)
    model, options = OneVsRestTreeClassifier(), {"cv": 3, "per_class": per_class}
    for train, test in KFold(4).split(X):
        predicted[test] = tune_beta(model, X[train], y[train], **options).best_estimator.predict(
            X[test]
        )
    search = tune_beta(model, X, y, outer_cv=KFold(4), **options)
    assert search.held_out_score == pytest.approx(accuracy_score(y, predicted))
