import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.tree import DecisionTreeClassifier

from fastml import OneVsRestTreeClassifier, TreeClassifier, pruning_curve
from tests import reference
from tests.samples import assert_matches, assert_same_trees, bits, seeds

risks = st.sampled_from(["error", "entropy"])


@given(seeds, risks)
def test_pruning_equals_reference(seed, risk):
    X, y = bits(seed, 80, 7)
    model, root = TreeClassifier().fit(X, y), reference.grow(X, y, 3)
    for alpha, subtree in reference.pruning_path(root, risk)[1:]:
        assert_matches(model.prune(alpha=alpha, risk=risk).tree_, subtree)
        fitting = model.prune(max_leaves=len(reference.leaves(subtree)), risk=risk)
        assert_matches(fitting.tree_, subtree)
        under = alpha * 0.999
        assert_matches(
            model.prune(alpha=under, risk=risk).tree_, reference.prune(root, under, risk)
        )


@pytest.mark.parametrize("kind", [TreeClassifier, OneVsRestTreeClassifier])
def test_a_clone_prunes_too(kind):
    X, y = bits(0)
    whole = kind().fit(X, y)
    pruned = whole.prune(max_leaves=12, risk="entropy")
    assert pruned.get_n_leaves() <= 12 < whole.get_n_leaves()
    assert_same_trees(clone(pruned).fit(X, y), pruned)


def test_mirror_images_go_together():
    X = np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], [9, 1, 9, 1], axis=0)
    model = TreeClassifier().fit(X, X[:, 0] ^ X[:, 1])
    leaves = [model.prune(alpha=0.05 * factor).get_n_leaves() for factor in (1 - 1e-9, 1, 1 + 1e-9)]
    assert leaves == [4, 2, 2]


def test_xor_jumps_to_the_root():
    model = TreeClassifier().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])
    assert [model.prune(max_leaves=most).get_n_leaves() for most in (3, 4)] == [1, 4]


def test_a_split_that_changes_no_prediction():
    model = TreeClassifier().fit([[0]] * 3 + [[1]] * 3, [0, 0, 0, 0, 0, 1])
    assert [model.prune(alpha=0, risk=risk).get_n_leaves() for risk in ("error", "entropy")] == [
        1,
        2,
    ]


@pytest.mark.parametrize("seed", range(3))
def test_entropy_path_equals_scikit_learns(seed):
    X, y = bits(seed, 3000, 9)
    weights = np.random.default_rng(seed).uniform(1, 2, 3000)  # These leave no ties.
    curve = pruning_curve(
        TreeClassifier(max_depth=5), X, y, cv=2, risk="entropy", sample_weight=weights
    )
    peer = DecisionTreeClassifier(criterion="entropy", max_depth=5)
    assert_allclose(
        curve.alphas, peer.cost_complexity_pruning_path(X, y, weights).ccp_alphas, atol=1e-12
    )
