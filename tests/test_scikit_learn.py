import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastml
from fastml import OneVsRestTreeClassifier, Ridge, RidgeCV, TreeClassifier
from tests.samples import bits, houses

FRAME, PRICE, GRADE = houses()


def not_for_draws(estimator):
    """scikit-learn's own forests are excused from the same two."""
    reason = "a weight makes a row likelier to be drawn, which equals repeating it only on average"
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(names if getattr(estimator, "bootstrap", False) else (), reason)


@parametrize_with_checks(
    [
        TreeClassifier(),
        OneVsRestTreeClassifier(),
        OneVsRestTreeClassifier(resolver="probability"),
        Ridge(),
        RidgeCV(),
        Ridge(standardize=True),
        fastml.LogisticRegression(),
        fastml.GeneralizedLinearRegressor(),
        fastml.GeneralizedLinearRegressor(family="poisson"),
        fastml.AdditiveRegressor(weighting="counts"),
        fastml.AdditiveRegressor(family="tweedie", pairs=0, weighting="counts"),
        fastml.AdditiveClassifier(pairs=0, weighting="counts"),
        fastml.TreeRegressor(),
        fastml.ForestClassifier(5),
        fastml.ForestRegressor(5),
        fastml.ForestRegressor(2, bootstrap=False),
    ],
    expected_failed_checks=not_for_draws,
)
@pytest.mark.slow
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("model", "y", "grid"),
    [
        (TreeClassifier(), GRADE, {"beta": [0.4, 0.9]}),
        (OneVsRestTreeClassifier(), GRADE, {"max_depth": [0, 3]}),
        (Ridge(), PRICE, {"alpha": [1e6, 1]}),
        (RidgeCV(), PRICE, {"alphas": [[1e6], [1]]}),
    ],
)
@pytest.mark.slow
def test_pipeline_in_a_search_on_worker_processes(model, y, grid):
    ((name, values),) = grid.items()
    pipeline = make_pipeline(FunctionTransformer(fastml.tidy), model)
    search = GridSearchCV(pipeline, {f"{pipeline.steps[1][0]}__{name}": values}, cv=3, n_jobs=2)
    expected = clone(model).set_params(**{name: values[1]}).fit(FRAME, y).predict(FRAME)
    assert_array_equal(pickle.loads(pickle.dumps(search.fit(FRAME, y))).predict(FRAME), expected)


@pytest.mark.parametrize("kind", [Ridge, RidgeCV])
def test_transformed_target(kind):
    wrapped = TransformedTargetRegressor(kind(), func=np.log1p, inverse_func=np.expm1)
    own = kind(target_transform="log1p").fit(FRAME, PRICE)
    assert_allclose(wrapped.fit(FRAME, PRICE).predict(FRAME), own.predict(FRAME))


@pytest.mark.parametrize("ensemble", [BaggingClassifier, AdaBoostClassifier])
@pytest.mark.parametrize("kind", [TreeClassifier, OneVsRestTreeClassifier])
def test_ensembles(ensemble, kind):
    X, y = bits(0, 600, noise=0)
    y[0] = 7
    assert ensemble(kind(max_depth=5), n_estimators=8, random_state=0).fit(X, y).score(X, y) > 0.9


def test_splitters_take_a_bit_matrix():
    X, y = bits(1)
    assert_array_equal(
        *(cross_val_score(TreeClassifier(), each, y) for each in (X, fastml.pack_bits(X)))
    )
