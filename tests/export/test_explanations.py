import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, special
from sklearn.base import clone

import fastml
from fastml import explain
from tests.reference_trees import Game
from tests.samples import bits, houses, numbers, raw_columns, seeds, views

FRAME, PRICE, GRADE = houses()
NEW = houses(1, 70)[0].replace({"rome": "new"})
TREES = [
    fastml.TreeClassifier(max_depth=5),
    fastml.TreeRegressor(max_depth=6, shrinkage=3),
    fastml.ForestClassifier(2, max_depth=4),
]


@settings(max_examples=12)
@given(seeds, st.sampled_from(TREES))
def test_trees_equal_brute_force_shapley_values(seed, model):
    frame, price, grade = houses(seed, 80)
    model = clone(model).fit(
        frame, grade if hasattr(model, "costs") else price, np.arange(80) % 3 + 1
    )
    reasons, columns = explain(model, NEW), raw_columns(NEW)
    for row in 0, 69:
        games = [Game(tree, [cells[[row]] for cells in columns]) for tree in views(model)]
        assert_allclose(
            reasons.values[row], np.mean([g.shapley_values() for g in games], axis=0), atol=1e-10
        )
        assert_allclose(reasons.base, np.mean([game.worth(()) for game in games], axis=0))


@pytest.mark.parametrize("model", [fastml.TreeRegressor(), fastml.ForestClassifier(3)], ids=str)
def test_trees_equal_shaps(model):
    shap = pytest.importorskip("shap")
    X, y = numbers(0, 400, 12)
    X = X.astype(np.float32).astype(float)
    y = np.digitize(y, np.quantile(y, [0.3, 0.7])) if hasattr(model, "costs") else y
    trees = [
        {
            "children_left": tree.children[:, 0],
            "children_right": tree.children[:, 1],
            "children_default": tree.children[:, 0],
            "features": tree.column,
            "thresholds": np.nan_to_num(tree.threshold),
            "values": tree.value.reshape(len(tree), -1) / len(views(model)),
            "node_sample_weight": tree.counts.sum(axis=1),
        }
        for tree in views(model.fit(X, y))
    ]
    assert_allclose(
        explain(model, X).values, shap.TreeExplainer({"trees": trees}).shap_values(X), atol=1e-9
    )


@pytest.mark.parametrize(
    ("model", "y", "finish"),
    [
        (fastml.TreeRegressor(target_transform="log1p"), PRICE, np.expm1),
        (fastml.TreeRegressor(max_depth=0), PRICE, None),
        (fastml.ForestRegressor(9), PRICE, None),
        (fastml.ForestClassifier(9), GRADE, None),
        (
            fastml.OneVsRestTreeClassifier(resolver="probability"),
            GRADE,
            lambda s: special.softmax(s, axis=1),
        ),
        (fastml.Ridge(fit_intercept=False), PRICE, None),
        (fastml.Ridge(), np.column_stack([PRICE, -PRICE]), None),
        (fastml.LogisticRegression(), GRADE == "top", special.expit),
        (fastml.LogisticRegression(), GRADE, lambda scores: special.softmax(scores, axis=1)),
        (fastml.AdditiveRegressor(pairs=[("area", "rooms"), ("city", "area")]), PRICE, None),
        (fastml.AdditiveClassifier(pairs=0), GRADE == "top", special.expit),
    ],
    ids=lambda value: type(value).__name__,
)
def test_explanations_add_up(model, y, finish):
    reasons = explain(model.fit(FRAME, y), NEW)
    totals = reasons.base + reasons.values.sum(axis=1)
    assert_allclose(
        finish(totals) if finish else totals,
        getattr(model, "predict_proba", model.predict)(NEW),
        atol=1e-9,
    )
    assert reasons.names.tolist() == [
        *FRAME,
        *["area × rooms", "area × city"] * bool(getattr(model, "pairs", 0)),
    ]
    assert explain(model, NEW[:0]).values.shape == (0, *reasons.values.shape[1:])
    if not hasattr(model, "apply"):
        assert_allclose(explain(model, FRAME).values.mean(axis=0), 0, atol=1e-7)


def test_a_linear_term_is_its_weight_times_the_distance_from_the_mean():
    X, y = numbers(0)
    model = fastml.Ridge().fit(X, y)
    assert_allclose(explain(model, sparse.csr_array(X)).values, (X - X.mean(axis=0)) * model.coef_)


def test_deep_trees_of_bits_and_sparse_rows():
    X, y = np.eye(300), np.arange(300) % 2
    for rows, labels in (X, y), (sparse.csr_array(2 * X), y), bits(0, 300, 70):
        reasons = explain(model := fastml.TreeClassifier().fit(rows, labels), rows[:9])
        assert_allclose(
            reasons.base + reasons.values.sum(axis=1), model.predict_proba(rows[:9]), atol=1e-10
        )


@pytest.mark.parametrize(
    "model", [fastml.TreeClassifier, fastml.LogisticRegression, fastml.AdditiveClassifier]
)
def test_the_base_is_the_mean_under_the_weights_of_the_fit(model):
    y, weights = GRADE == "top", np.arange(300) % 3 + 1
    reasons = explain(
        model(class_weight={True: 4}, weighting="counts").fit(FRAME, y, weights), FRAME
    )
    predicted = reasons.base + reasons.values.sum(axis=1)
    assert_allclose(reasons.base, np.average(predicted, 0, weights * np.where(y, 4, 1)), atol=1e-7)


def test_a_forests_base_is_the_mean_of_its_trees_draws():
    forest = fastml.ForestRegressor(5).fit(FRAME, PRICE)
    assert_allclose(explain(forest, NEW).base, np.mean([tree.value[0] for tree in forest.trees_]))
