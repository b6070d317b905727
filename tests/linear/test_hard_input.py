import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import LeaveOneOut

import fastml
from fastml import FastmlWarning, Ridge, RidgeCV, fit_batches
from fastml.linear._primal import Primal
from fastml.linear.design._gram import Gram
from tests import reference
from tests.linear.test_iteration import scattered
from tests.linear.test_ridge import INTERCEPTS
from tests.linear.test_ridge_cv import hashed_splits
from tests.samples import chunks, houses, numbers, one_hot


def refitted_rmse(X, y, splits):
    errors = [Ridge().fit(X[train], y[train]).predict(X[test]) - y[test] for train, test in splits]
    return np.sqrt(np.mean(np.concatenate(errors) ** 2))


@pytest.mark.parametrize("size", [1, 50, 200])
@pytest.mark.parametrize("row", [0, 170])
@pytest.mark.parametrize("cv", [5, None])
def test_one_huge_cell_is_scored_as_by_refitting(size, row, cv):
    X, y = numbers(0, 200, 3)
    X[row, 1] = 9_999_999_999
    expected = refitted_rmse(X, y, hashed_splits(0, 5, 200) if cv else LeaveOneOut().split(X))
    assert expected > 1e7
    assert_allclose(fit_batches(RidgeCV([1], cv=cv), chunks(size, X, y)).cv_rmse_, expected, 1e-6)


def test_the_end_of_the_grid_is_named_while_the_score_improves():
    for seconds in 50, 1:
        X = {"t": np.datetime64("2024-01-01") + np.arange(50) * np.timedelta64(20 * seconds, "ms")}
        with pytest.warns(FastmlWarning, match="1e-05, is the smallest of alphas"):
            RidgeCV([1e-5, 1e-4, 1e-3]).fit(X, np.arange(50.0))
        assert RidgeCV().fit(X, np.arange(50.0)).score(X, np.arange(50.0)) > 0.9999
    X = numbers(0, 30, 20)[0]
    with pytest.warns(FastmlWarning, match="largest of alphas"):
        RidgeCV([0.1, 1, 10], cv=3).fit(X, np.random.default_rng(0).normal(size=30))
    assert RidgeCV([1e-5, 1e-4, 1e-3]).fit(X, X[:, 0]).alpha_ == 1e-5  # Nothing is left to gain.


@pytest.mark.parametrize("options", INTERCEPTS)
@pytest.mark.parametrize("size", [300, 70])
def test_levels_without_a_penalty_are_the_limit_of_a_small_one(options, size):
    frame, price, _ = houses()
    frame["country"] = frame.city.map({"bern": "ch", "oslo": "no"}).fillna("eu")
    model = Ridge(0, **options)
    model = (
        model.fit(frame, price) if size == 300 else fit_batches(model, chunks(size, frame, price))
    )
    design = np.column_stack(
        [one_hot(frame.drop(columns="country")), pd.get_dummies(frame.country)]
    )
    weights, intercept = reference.ridge(design, price, 1e-9, **options)
    assert_allclose(model.coef_, weights, atol=1e-4)
    assert_allclose(model.intercept_, intercept, atol=1e-4)


def test_importances_are_shares_of_each_columns_spread(tmp_path):
    frame, price, _ = houses()
    frame = frame[["heating", "city", "lift", "area", "rooms"]]
    for rows in slice(300), slice(8):  # Tall and wide.
        model, design = Ridge().fit(frame[rows], price[rows]), one_hot(frame[rows])
        owners = np.array([name.replace("=", " ").split()[0] for name in model.coef_names_])
        spreads = np.array([(design @ (model.coef_ * (owners == name))).std() for name in frame])
        fastml.save(model, tmp_path / "m")
        assert_allclose(fastml.load(tmp_path / "m").feature_importances_, spreads / spreads.sum())
    selector = SelectFromModel(Ridge(), importance_getter="feature_importances_", threshold=0.1)
    assert selector.fit(frame, price).get_feature_names_out().tolist() == ["city", "area", "rooms"]


def test_sparse_input_too_large_to_factorise_is_solved():
    X, y = scattered(100_000, 100_000, 10)
    model = Ridge().fit(X, y)
    assert_allclose(X.T @ (y - model.predict(X)), model.coef_, atol=1e-10)


def test_an_iteration_that_does_not_converge_is_refused(monkeypatch):
    monkeypatch.setattr("fastml.linear.ridge._fitting._MOST_STEPS", 20)
    X, y = scattered(100_000, 100_000, 3)
    with pytest.raises(ValueError, match="did not converge.*raise alpha"):
        Ridge(1e-9).fit(sparse.csr_array(X), y)


def count_calls(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(1) or original(*args))
    return calls


@pytest.mark.parametrize("options", INTERCEPTS)
@pytest.mark.parametrize("size", [90, 40])
def test_heavy_rows_with_levels_of_their_own_are_not_refitted_one_by_one(
    monkeypatch, options, size
):
    X, y = numbers(0, 90, 2)
    levels, weights = np.minimum(np.arange(90), 30 + np.arange(90) % 3), np.full(90, 2e5)
    frame = pd.DataFrame(X).assign(k=[f"v{level:02}" for level in levels])
    solves = count_calls(monkeypatch, Primal, "solve")
    model = fit_batches(
        RidgeCV([1e-4], weighting="counts", **options), chunks(size, frame, y, weights)
    )
    design, splits = np.hstack([X, np.eye(33)[levels]]), LeaveOneOut().split(X)
    expected = reference.ridge_cv_rmse(design, y, 1e-4, splits, weights, **options)
    assert_allclose(model.cv_rmse_, expected, rtol=1e-5)
    assert len(solves) < 10


def test_work_grows_in_proportion_to_the_folds(monkeypatch):
    X, y = numbers(0, 400, 3)
    sums = count_calls(monkeypatch, Gram, "_plus")
    assert_allclose(
        fastml.cross_validate(Ridge(), X, y, cv=400).rmse, RidgeCV([1]).fit(X, y).cv_rmse_
    )
    assert len(sums) < 4 * 400


def test_a_pickle_is_near_the_size_of_the_model_file(tmp_path):
    X, y = numbers(0, 1600, 1500)
    fastml.save(model := Ridge().fit(X, y), tmp_path / "m")
    assert len(pickle.dumps(model)) < 2 * (tmp_path / "m").stat().st_size
    small = pickle.loads(pickle.dumps(Ridge().fit(X[:50, :9], y[:50])))
    assert_allclose(small.partial_fit(X[50:, :9], y[50:]).coef_, Ridge().fit(X[:, :9], y).coef_)
