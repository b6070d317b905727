import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, ShuffleSplit, TimeSeriesSplit

import fastml
from fastml import Ridge, RidgeCV, rmse
from tests import reference
from tests.linear.test_ridge import INTERCEPTS
from tests.samples import houses, numbers, seeds

ALPHAS = [10.0, 1e-3, 0.3]
pytestmark = pytest.mark.filterwarnings("ignore:the best alpha")  # The grids here are short.


def hashed_splits(seed, n_folds, n_rows):
    folds = np.array([reference.fold_of_row(seed, n_folds, row) for row in range(n_rows)])
    return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(n_folds)]


@pytest.mark.parametrize("options", INTERCEPTS)
@pytest.mark.parametrize(
    "cv", [None, 4, KFold(3), ShuffleSplit(2, random_state=0), TimeSeriesSplit(3)]
)
@settings(max_examples=12)
@given(seeds, st.sampled_from([1, 6, 24, 40]), st.sampled_from([None, 2]), st.booleans())
def test_scores_equal_refitting(options, cv, seed, n_columns, n_targets, weighted):
    X, y = numbers(seed, 25, n_columns, n_targets)
    weights = (
        np.random.default_rng(seed).uniform(0.2, 3, 25) * (np.arange(25) != 9) if weighted else None
    )
    model = RidgeCV(ALPHAS, cv=cv, random_state=seed, weighting="counts", **options)
    model.fit(X, y, weights)
    splits = hashed_splits(seed, 4, 25) if cv == 4 else list((cv or LeaveOneOut()).split(X))
    expected = [
        reference.ridge_cv_rmse(X, y, alpha, splits, weights, **options) for alpha in ALPHAS
    ]
    assert_allclose(model.cv_rmse_, expected, rtol=1e-6)
    assert model.alpha_ == ALPHAS[np.argmin(expected)]
    assert_allclose(
        model.coef_, reference.ridge(X, y, model.alpha_, weights, **options)[0], atol=1e-7
    )


@pytest.mark.filterwarnings("ignore:column .* has more than")
@pytest.mark.parametrize("cap", [1, 3, 50])
@pytest.mark.parametrize("fill", ["mean", 7])
def test_folds_learn_fills_and_levels_from_training_rows(cap, fill):
    frame, price, _ = houses(3, 60)
    frame["street"] = [f"s{at % 23}" for at in range(60)]
    options, splits = {"max_categories": cap, "fill_missing": fill}, hashed_splits(0, 3, 60)
    expected = []
    for alpha in ALPHAS:
        predicted = np.empty(60)
        for train, test in splits:
            predicted[test] = (
                Ridge(alpha, **options)
                .fit(frame.iloc[train], price[train])
                .predict(frame.iloc[test])
            )
        expected.append(rmse(price, predicted))
    assert_allclose(
        RidgeCV(ALPHAS, cv=3, **options).fit(frame, price).cv_rmse_, expected, rtol=1e-8
    )


def test_leave_one_out_equals_scikit_learns():
    X, y = numbers(0, 9000, 70)
    peer = linear_model.RidgeCV(ALPHAS, store_cv_results=True).fit(X, y)
    assert_allclose(RidgeCV(ALPHAS).fit(X, y).cv_rmse_, np.sqrt(peer.cv_results_.mean(axis=0)))


@pytest.mark.filterwarnings("ignore:the column .* depends")
@pytest.mark.parametrize("options", INTERCEPTS)
def test_leave_one_out_on_awkward_columns(options):
    X, y = numbers(1, 30, 5)
    X[:, 0] *= 1e5
    X[:, 2], X[:, 3], X[:, 4] = X[:, 1], 1, np.arange(30) == 4
    alphas, splits = [0, 1e-4, 1, 1e6], list(LeaveOneOut().split(X))
    expected = [reference.ridge_cv_rmse(X, y, alpha, splits, **options) for alpha in alphas]
    assert_allclose(RidgeCV(alphas, **options).fit(X, y).cv_rmse_, expected, rtol=1e-6)


@pytest.mark.parametrize("cv", [None, 5])
def test_a_perfect_fit_scores_near_zero(cv):
    X = numbers(2, 100, 50)[0]
    scores = RidgeCV([0, 1e-15, 1e-14], cv=cv).fit(X, X @ np.arange(50.0) / 50).cv_rmse_
    assert ((scores >= 0) & (scores < 1e-11)).all()


def test_groups_stay_together():
    X, y = numbers(3)
    groups = np.arange(60) // 7
    splits = list(GroupKFold(3, shuffle=True, random_state=0).split(X, y, groups))
    expected = [reference.ridge_cv_rmse(X, y, alpha, splits) for alpha in ALPHAS]
    assert_allclose(RidgeCV(ALPHAS, cv=3).fit(X, y, groups=groups).cv_rmse_, expected)
    with pytest.raises(ValueError, match="takes no groups"):
        RidgeCV().fit(X, y, groups=groups)


@pytest.mark.parametrize("width", [3, 40])
@pytest.mark.parametrize("options", INTERCEPTS)
def test_each_fold_scales_relative_weights_as_a_fit_of_its_rows_would(width, options):
    (X, y), weights = numbers(0, 30, width), np.linspace(0.001, 0.05, 30)
    splits = list(KFold(3).split(X))
    refitted = [Ridge(5, **options).fit(X[i], y[i], weights[i]).predict(X[j]) for i, j in splits]
    model = RidgeCV([5], cv=splits, **options).fit(X, y, weights)
    assert model.cv_rmse_ == pytest.approx(
        fastml.rmse(y, np.hstack(refitted), sample_weight=weights)
    )
    each_out = list(LeaveOneOut().split(X))
    expected = reference.ridge_cv_rmse(X, y, 5, each_out, reference.relative(weights), **options)
    assert RidgeCV([5], **options).fit(X, y, weights).cv_rmse_ == pytest.approx(expected)


@pytest.mark.parametrize("shape", [(120, 80), (500, 5), (40, 90)])
@pytest.mark.parametrize("scale", [1e-6, 1, 1e4])
@pytest.mark.parametrize("cv", [None, 5])
def test_the_default_grid_holds_the_optimum_at_any_scale(shape, scale, cv):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape)
    y = X @ rng.normal(0, shape[1] ** -0.5, shape[1]) + rng.normal(size=len(X))
    model = RidgeCV(cv=cv).fit(X * scale, y)
    best = RidgeCV(10.0 ** (np.arange(-8, 16) / 2), cv=cv).fit(X, y)
    assert model.alpha_ == pytest.approx(best.alpha_ * scale**2)


@pytest.mark.parametrize("tune", [False, True])
def test_the_default_grid_reaches_down_to_two_close_columns(tune):
    rng = np.random.default_rng(0)
    start, wait = rng.normal(0, 1e4, 500), rng.normal(size=500)
    X, y = np.column_stack([start, start + wait]), wait + rng.normal(0, 0.1, 500)
    if tune:
        model = fastml.tune_alpha(fastml.GeneralizedLinearRegressor(), X, y).best_estimator
    else:
        model = RidgeCV().fit(X, y)
    assert model.score(X, y) > 0.98
