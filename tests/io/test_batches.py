import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.model_selection import KFold

from fastml import (
    FastmlWarning,
    OneVsRestTreeClassifier,
    Ridge,
    RidgeCV,
    TreeClassifier,
    fit_batches,
)
from tests.samples import assert_same_trees, bits, chunks, houses, numbers, seeds


def sorted_houses(seed):
    """Early batches lack levels and classes, and hold columns that are all gaps."""
    frame, price, grade = houses(seed, 120)
    order = np.lexsort([grade, frame.rooms.notna(), frame.heating.notna()])
    weights = np.random.default_rng(seed).integers(0, 4, 120) if seed % 2 else np.ones(120)
    return frame.iloc[order], price[order], grade[order], weights


@pytest.mark.filterwarnings("ignore:column .* has more than")
@pytest.mark.parametrize(
    "model",
    [
        Ridge(),
        Ridge(fill_missing=9, max_categories=2, penalize_intercept=True),
        RidgeCV(),
        RidgeCV(cv=3, max_categories=2),
    ],
)
@settings(max_examples=8)
@given(seeds, st.integers(3, 70))
def test_ridge_batches_equal_one_fit(model, seed, size):
    frame, price, _, weights = sorted_houses(seed)
    whole, batches = clone(model).fit(frame, price, weights), chunks(size, frame, price, weights)
    once = isinstance(model, Ridge) or model.cv
    batched = fit_batches(clone(model), iter(batches) if once else batches)
    assert_array_equal(batched.coef_names_, whole.coef_names_)
    assert_allclose(batched.predict(frame), whole.predict(frame), rtol=1e-8)
    assert_allclose(getattr(batched, "cv_rmse_", 0), getattr(whole, "cv_rmse_", 0), rtol=1e-8)


@pytest.mark.parametrize(
    "model",
    [
        TreeClassifier(),
        TreeClassifier(class_weight={"top": 3}, min_samples_leaf=3),
        OneVsRestTreeClassifier(class_weight="balanced"),
    ],
)
@settings(max_examples=8)
@given(seeds, st.integers(3, 70))
def test_tree_batches_equal_one_fit(model, seed, size):
    frame, _, grade, weights = sorted_houses(seed)
    whole = clone(model).fit(frame, grade, weights)
    batched = fit_batches(clone(model), lambda: chunks(size, frame, grade, weights))
    assert_same_trees(batched, whole)
    assert_array_equal(batched.predict(frame), whole.predict(frame))


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_bits_need_one_pass(layout):
    X, y = bits(0, 1000, 70)
    assert_same_trees(
        fit_batches(TreeClassifier(), iter(chunks(77, layout(X), y))), TreeClassifier().fit(X, y)
    )


def test_continuous_columns_within_half_a_point():
    X, y = make_classification(80_000, 8, n_informative=6, n_classes=3, random_state=0)
    model, train, test = TreeClassifier(max_depth=10), slice(40_000), slice(40_000, None)
    order = np.argsort(X[train, 0])
    batched = fit_batches(clone(model), chunks(6000, X[order], y[order])).score(X[test], y[test])
    assert batched == pytest.approx(
        model.fit(X[train], y[train]).score(X[test], y[test]), abs=0.005
    )


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}])
def test_partial_fit_equals_one_fit(offset, options):
    X, y = numbers(0, 10, 2)
    X[:, 0] += offset
    model = Ridge(**options)
    for rows in slice(1), slice(1, 4), slice(4, 10):
        model.partial_fit(X[rows], y[rows])
    whole = Ridge(**options).fit(X, y)
    assert_allclose(model.coef_, whole.coef_, rtol=1e-9)
    assert_allclose(
        Ridge(**options).fit(X[:1], y[:1]).partial_fit(X[1:], y[1:]).predict(X), whole.predict(X)
    )


def test_a_bad_batch_loses_nothing():
    X, y = numbers(1)
    model = Ridge().partial_fit(X[:30], y[:30])
    for bad in (X[30:] * np.inf, y[30:]), (X[30:], X[30:, :2]):
        with pytest.raises(ValueError, match="infinity|number of targets"):
            model.partial_fit(*bad)
    assert_allclose(model.partial_fit(X[30:], y[30:]).coef_, Ridge().fit(X, y).coef_)


def test_the_way_out_is_named():
    X, y = numbers(2)
    batches = chunks(20, X, (y > 0) * 1)
    for model in TreeClassifier(), RidgeCV():
        with pytest.raises(ValueError, match="second pass.*pass a list"):
            fit_batches(model, iter(batches))
        spent = iter(batches)
        with pytest.raises(ValueError, match="60 rows on the first pass and 0"):
            fit_batches(model, lambda spent=spent: spent)
    with pytest.raises(ValueError, match="cv must be a number"):
        fit_batches(RidgeCV(cv=KFold()), batches)
    with pytest.raises(ValueError, match="at row 1: column 'k' must hold numbers, but holds 'a'"):
        fit_batches(Ridge(), [({"k": [1]}, [1]), ({"k": ["a"]}, [1])])
    with pytest.raises(ValueError, match="'k' holds categories in one batch and numbers"):
        fit_batches(Ridge(), [({"k": ["a"]}, [1]), ({"k": [1]}, [1])])


def test_an_id_column_is_tracked_within_a_limit():
    X, y = numbers(3, 6000, 1)
    frame = pd.DataFrame(
        {"x": X[:, 0], "id": [f"r{at}" if at < 5900 else "late" for at in range(6000)]}
    )
    model, batches = Ridge(max_categories=5), chunks(1500, frame, y)
    whole = clone(model).fit(frame, y)
    assert whole.coef_names_.tolist() == ["x", "id=late"]
    for source in batches, iter(batches):
        assert_allclose(fit_batches(model, source).predict(frame), whole.predict(frame), rtol=1e-8)
    model.set_params(categorical_features=["id"])
    with pytest.warns(FastmlWarning, match="max_categories"):
        whole, again = clone(model).fit(frame, y), fit_batches(clone(model), batches)
    assert_allclose(again.predict(frame), whole.predict(frame), rtol=1e-8)
    refusal = pytest.raises(ValueError, match="2,048 that one pass tracks")
    with pytest.warns(FastmlWarning, match="max_categories"), refusal:
        fit_batches(model, iter(batches))


def peak_bytes(work):
    work()
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize("model", [Ridge(n_jobs=2), TreeClassifier(max_depth=3, n_jobs=2)])
def test_memory_maps_and_batches_are_not_held(model, tmp_path):
    X, y = bits(0, 100_000, 200)
    np.save(tmp_path / "X.npy", X.astype(np.float32))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert peak_bytes(lambda: model.fit(mapped, y)) < mapped.nbytes / 4
    batches = chunks(5000, mapped, y)
    assert (
        peak_bytes(lambda: fit_batches(model, ((a.copy(), b) for a, b in batches)))
        < mapped.nbytes / 4
    )
