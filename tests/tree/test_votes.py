import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastml import OneVsRestTreeClassifier, cross_validate
from tests import reference
from tests.samples import assert_matches, bits, seeds

RESOLVERS = ["random", "depth", "gain", "prototype", "probability"]


@pytest.mark.parametrize("resolver", RESOLVERS)
@given(seeds, st.sampled_from([6, 70]), st.sampled_from([0.8, 1.0]), st.sampled_from([None, 3]))
def test_resolver_equals_reference(resolver, seed, n_columns, beta, size):
    X, y = bits(seed, 50, n_columns, 4)
    model = OneVsRestTreeClassifier(
        resolver=resolver, beta=beta, prototype_size=size, random_state=seed
    )
    roots = [reference.grow(X, (y == label) * 1, 2, beta=beta) for label in range(4)]
    for view, root in zip(model.fit(X, y).trees_, roots):
        assert_matches(view, root)
    prototypes = [X[y == label].mean(axis=0) for label in range(4)]
    rows = bits(seed + 1, 40, n_columns)[0]
    expected = [reference.resolve(roots, prototypes, row, resolver, size, seed) for row in rows]
    assert model.predict(rows).tolist() == expected


def test_a_column_of_many_thresholds_counts_once_in_the_nearest_prototype():
    """The row is nearer to "a" in nine bits of one column, and to "b" in two whole columns."""
    X = {"size": np.arange(20), "p": np.arange(20) >= 10, "q": np.arange(20) >= 10}
    model = OneVsRestTreeClassifier(resolver="prototype", max_depth=0, prototype_size=None)
    model.fit(X, ["a"] * 10 + ["b"] * 10)
    assert model.predict({"size": [0], "p": [True], "q": [True]}).tolist() == ["b"]


def test_votes_and_probabilities_equal_reference():
    X, y = bits(0)
    model = OneVsRestTreeClassifier(resolver="probability", beta=[0.8, 0.9, 1]).fit(X, y)
    roots = [reference.grow(X, (y == at) * 1, 2, beta=beta) for at, beta in enumerate(model.beta)]
    paths, votes = [[reference.path(root, row) for root in roots] for row in X], model.votes(X)

    def each(measure):
        return np.array([[*map(measure, row)] for row in paths])

    assert_array_equal(votes.answer, each(lambda nodes: nodes[-1].counts.argmax()))
    assert_array_equal(votes.depth, each(len) - 1)
    assert_allclose(votes.gain, each(lambda nodes: sum(node.gain for node in nodes)), atol=1e-10)
    shares = each(reference.smoothed_share)
    assert_allclose(model.predict_proba(X), shares / shares.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("resolver", [*RESOLVERS, lambda votes: votes.depth.argmax(axis=1)])
def test_two_yeses_and_none(resolver):
    model = OneVsRestTreeClassifier(resolver=resolver).fit(np.eye(3), ["a", "b", "c"])
    rows = [[1, 1, 0], [0, 0, 0]]
    both, neither = model.predict(rows)
    if callable(resolver):
        assert (both, neither) == ("a", "a")
    else:
        roots = [reference.grow(np.eye(3, dtype=int), own, 2) for own in np.eye(3, dtype=int)]
        codes = [reference.resolve(roots, np.eye(3), np.array(row), resolver) for row in rows]
        assert [both, neither] == ["abc"[code] for code in codes]
    if resolver == "probability":
        assert_allclose(model.predict_proba(rows).sum(axis=1), 1)
        assert model.classes_[model.predict_proba(rows).argmax(axis=1)].tolist() == [both, neither]
    else:
        with pytest.raises(AttributeError, match="resolver='probability'"):
            model.predict_proba(rows)


def test_a_wrong_answer_from_a_callable_is_refused():
    model = OneVsRestTreeClassifier(resolver=lambda votes: [7]).fit(np.eye(3), [0, 1, 2])
    with pytest.raises(ValueError, match="class index from 0 to 2"):
        model.predict([[0, 0, 0]])


@pytest.mark.parametrize(
    ("resolver", "size", "beta", "clean", "noisy"),
    [
        ("random", None, 1, 73.1, 59.5),
        ("gain", None, 1, 70.5, 56.7),
        ("gain", None, 0.97, 72.2, 58.6),
        ("depth", None, 1, 76.2, 63.1),
        ("depth", None, 0.98, 78.9, 65.7),
        ("prototype", 4, 1, 80.3, 68.9),
        ("prototype", None, 1, 83.7, 72.4),
        ("prototype", None, 0.98, 85.1, 73.3),
        ("prototype", None, 0.9, 84.9, 76.2),
    ],
)
def test_emotion_accuracies(emotions, resolver, size, beta, clean, noisy):
    model = OneVsRestTreeClassifier(resolver=resolver, prototype_size=size, beta=beta)
    for name, expected in ("clean", clean), ("noisy", noisy):
        runs = [cross_validate(model, *emotions[name], random_state=seed) for seed in range(5)]
        assert 100 * np.mean([run.accuracy for run in runs]) == pytest.approx(expected, abs=1.5)
