import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.ensemble import VotingClassifier

from fastml import OneVsRestTreeClassifier, Ridge, RidgeCV, TreeClassifier, fit_batches
from fastml.tree.fitted._votes import RESOLVERS
from tests.io.test_batches import peak_bytes
from tests.samples import assert_same_trees, bits, chunks, numbers

IRIS, KINDS = load_iris(return_X_y=True)


@pytest.mark.parametrize("binary", [False, True])
def test_balanced_classes_give_one_tree_in_memory_and_in_batches(binary):
    X = np.random.default_rng(0).normal(size=(2000, 3))
    y, X = (X[:, 0] + X[:, 1] ** 2 > 3) * 1, X > 0 if binary else X
    batches = chunks(300, X, y)
    batched = fit_batches(
        TreeClassifier(class_weight="balanced"), iter(batches) if binary else batches
    )
    assert_same_trees(batched, TreeClassifier(class_weight="balanced").fit(X, y))


def test_a_class_of_weight_zero_stays():
    weights = (KINDS != 0) * 1.0

    voting = VotingClassifier([("tree", TreeClassifier())], voting="soft").fit(
        IRIS, KINDS, sample_weight=weights
    )
    assert voting.score(IRIS, KINDS, weights) == 1
    for model in TreeClassifier(), OneVsRestTreeClassifier(resolver="probability"):
        fit_batches(model, chunks(50, IRIS, KINDS, weights))
        assert (model.classes_.tolist(), model.predict_proba(IRIS)[:, 0].max()) == ([0, 1, 2], 0)


@pytest.mark.parametrize("resolver", RESOLVERS)
@pytest.mark.parametrize("beta", [[0.9, 0.8], [1, 0.9, 0.8]])
def test_a_class_of_weight_zero_wins_no_vote(resolver, beta):
    X, y = bits(0)
    model = OneVsRestTreeClassifier(resolver=resolver, beta=beta, class_weight={0: 0}).fit(X, y)
    without = OneVsRestTreeClassifier(resolver=resolver, beta=beta[-2:]).fit(X[y > 0], y[y > 0])
    assert_array_equal(model.predict(X), without.predict(X))


@pytest.mark.parametrize("model", [TreeClassifier(), RidgeCV()], ids=str)
@pytest.mark.parametrize("name", ["X", "y", "sample_weight"])
def test_passes_that_differ_are_refused(model, name):
    rng, (X, y) = np.random.default_rng(0), numbers(0, 200)
    fixed = {"X": X, "y": (y > y.mean()) * 1, "sample_weight": np.ones(200)}
    draw = {
        "X": lambda: rng.normal(size=X.shape),
        "y": lambda: rng.integers(0, 2, 200),
        "sample_weight": lambda: rng.lognormal(0, 5, 200),
    }[name]
    with pytest.raises(ValueError, match=f"passes over the data differ in {name}"):
        fit_batches(model, lambda: [tuple((fixed | {name: draw()}).values())])


def test_passes_may_shuffle_and_cut_the_rows_anew():
    rng, (X, y) = np.random.default_rng(0), numbers(0, 200)

    def batches():
        order = rng.permutation(200)
        return chunks(rng.integers(9, 90), X[order], y[order])

    assert_allclose(
        fit_batches(RidgeCV(), batches).predict(X),
        Ridge(RidgeCV().fit(X, y).alpha_).fit(X, y).predict(X),
    )


@pytest.mark.parametrize("resolver", ["prototype", lambda votes: votes.depth.argmax(axis=1)])
def test_many_classes_are_predicted_a_chunk_at_a_time(resolver):
    X = bits(0, 60_000, 16)[0]
    model = OneVsRestTreeClassifier(resolver=resolver, max_depth=1, n_jobs=1)
    model.fit(X[:1200], np.arange(1200) % 400)
    assert peak_bytes(lambda: model.predict(X)) < 8 * 400 * len(X) * (
        0.2 if resolver == "prototype" else 0.6
    )
