import copy

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError

import fastml
from fastml import OneVsRestTreeClassifier, Ridge, RidgeCV, TreeClassifier
from tests.samples import bits

X, Y = bits(0, 40, 4)
TREES = [TreeClassifier, OneVsRestTreeClassifier]
ALL = [*TREES, Ridge, RidgeCV]


def spoilt(array, value):
    array = array.astype(type(value) if value is not None else object)
    array[7] = value
    return array


@pytest.mark.parametrize("kind", ALL)
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((X[:0], Y[:0]), "empty"),
        ((X[:, :0], Y), "empty"),
        ((X, Y[1:]), "inconsistent lengths"),
        ((X[:, 0], Y), "rows and columns"),
        (([[1, 2], [3]], [0, 1]), "same length"),
        ((spoilt(X, np.inf), Y), "'x0' of X contains infinity"),
        ((X, spoilt(Y, np.nan)), "missing .* row 7"),
        ((X, spoilt(Y, None)), "missing .* row 7"),
        ((X, None), "y is None"),
        ((X, Y, spoilt(np.ones(40), -1.0)), "negative"),
        ((X, Y, np.zeros(40)), "weight is zero"),
        ((X * 1j, Y), "Complex"),
    ],
)
def test_bad_data_names_its_cause_and_leaves_no_model(kind, arguments, cause):
    fresh, fitted = kind(), kind().fit(X, Y)
    before = fitted.predict(X)
    for model in fresh, fitted:
        with pytest.raises(ValueError, match=cause):
            model.fit(*arguments)
    with pytest.raises(NotFittedError):
        fresh.predict(X)
    assert_array_equal(fitted.predict(X), before)


@pytest.mark.parametrize("kind", ALL)
@pytest.mark.parametrize("scale", [1, 2.5])
def test_bad_rows_at_predict(kind, scale):
    model = kind().fit(X * scale, Y)
    for rows, cause in (X[:, :3], "3 features"), (spoilt(X, -np.inf), "infinity"):
        with pytest.raises(ValueError, match=cause):
            model.predict(rows)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        *((kind(beta=beta), "beta") for kind in TREES for beta in (0, 1.01, np.nan, "high")),
        *((Ridge(alpha), "alpha") for alpha in (-1, np.inf, np.nan, None)),
        (OneVsRestTreeClassifier(beta=[0.9, 1]), "2 values for 3 classes"),
        (OneVsRestTreeClassifier(resolver="best"), "resolver"),
        (TreeClassifier(max_depth=-1), "max_depth"),
        (TreeClassifier(attributes=["age"]), "'age'"),
        (TreeClassifier(class_weight={9: 2}), "class_weight"),
        (TreeClassifier(n_jobs=0), "n_jobs"),
        (Ridge(fill_missing="median"), "fill_missing"),
        (Ridge(target_transform="sqrt"), "target_transform"),
        (RidgeCV([]), "alphas"),
        (RidgeCV(cv=41), "more folds than rows"),
        (RidgeCV(cv=1), "cv"),
    ],
)
def test_bad_arguments_are_named(model, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(X, Y)


@pytest.mark.parametrize("kind", TREES)
def test_a_continuous_target_is_refused(kind):
    with pytest.raises(ValueError, match="continuous"):
        kind().fit(X, Y + 0.5)


@pytest.mark.parametrize(
    "function", [fastml.cross_validate, fastml.tune_beta, fastml.pruning_curve]
)
@pytest.mark.parametrize(
    ("cv", "cause"),
    [
        (41, "more folds than rows"),
        ([([0, 1], [40])], "names rows"),
        ("ten", "cv must be"),
        ([], "no splits"),
    ],
)
def test_bad_folds(function, cv, cause):
    with pytest.raises(ValueError, match=cause):
        function(TreeClassifier(), X, Y, cv=cv)


@pytest.mark.parametrize("kind", ALL)
def test_the_callers_arrays_are_unchanged_and_not_kept(kind):
    given = np.where(X[::-1] == X, X * 1.5, np.nan), Y.astype(float), np.linspace(0, 2, 40)
    kept = copy.deepcopy(given)
    before = (model := kind().fit(*given)).predict(given[0])
    for array, original in zip(given, kept):
        assert_array_equal(array, original)
        array[:] = 0
    assert_array_equal(model.predict(kept[0]), before)


@pytest.mark.parametrize("kind", ALL)
@pytest.mark.parametrize("scale", [1, 2.5])
def test_no_rows_give_no_predictions(kind, scale):
    model = kind().fit(X * scale, Y)
    assert_array_equal(model.predict(X[:0]), model.predict(X * scale)[:0], strict=True)
