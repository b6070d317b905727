"""Forests of 100 trees against the peers' on every core, at equal accuracy, binning included."""

import functools
import math

import numpy as np

from benches import peers
from benches.grower_cases import held_out, no_worse
from benches.registry import Contest, add
from benches.tree_cases import fingerprints
from benches.workloads import binary_table, curved_regression, fingerprint_table
from fastml import ForestClassifier, ForestRegressor, explain

SECTION = "Forests"


def qsar():
    X, y = fingerprints()
    return X, y, X, y


def setting(make, n_rows, classes, more_columns=1):
    X, y, rows, targets = held_out(make, n_rows) if n_rows else make()
    n_columns, leaf = (math.isqrt(X.shape[1]), 1) if classes else (6, 5)
    kind = ForestClassifier if classes else ForestRegressor
    model = kind(max_features=more_columns * n_columns, min_samples_leaf=leaf)
    agree = no_worse(rows, targets, classes, 1.05)
    if not n_rows:  # All its rows are fitted, and the tests hold its cross-validated AUC.
        agree = lambda ours, theirs: np.mean(ours.predict(X) == theirs(X)) > 0.98  # noqa: E731
    rivals = peers.forests(X, y, n_columns, leaf, classes)
    return X, y, model, rivals, agree


def growth(make, n_rows, classes=True):
    X, y, model, rivals, agree = setting(make, n_rows, classes)
    return Contest(lambda: model.fit(X, y), rivals, agree)


def sparse_bits():
    """With as many columns a node, oneDAL errs less here than scikit-learn and fastml."""
    X, y, model, rivals, agree = setting(fingerprint_table, 50_000, True, more_columns=2)
    del rivals["YDF"]  # It takes minutes, and is not the fastest.
    return Contest(lambda: model.fit(X, y), rivals, agree)


def prediction():
    X, y, model, rivals, _ = setting(curved_regression, 200_000, False)
    rows, fitted = curved_regression(200_000, seed=1)[0], {}
    model.fit(X, y)
    return Contest(
        lambda: model.predict(rows),
        {name: lambda name=name: fitted[name](rows) for name in rivals},
        lambda ours, theirs: np.corrcoef(ours, theirs)[0, 1] > 0.995,
        ready_peers=lambda: fitted.update({name: fit() for name, fit in rivals.items()}),
    )


def explanation():
    """shap is given the very same trees."""
    X, y = curved_regression(5000)
    X = X.astype(np.float32).astype(float)  # It compares in float32.
    model = ForestRegressor(min_samples_leaf=5).fit(X, y)

    @functools.cache
    def explainer():
        import shap

        trees = [
            {
                "children_left": tree.children[:, 0],
                "children_right": tree.children[:, 1],
                "children_default": tree.children[:, 0],
                "features": tree.column,
                "thresholds": np.nan_to_num(tree.threshold),
                "values": tree.value[:, None] / len(model.trees_),
                "node_sample_weight": tree.counts[:, 0],
            }
            for tree in model.trees_
        ]
        return shap.TreeExplainer({"trees": trees})

    return Contest(
        lambda: explain(model, X[:200]).values,
        {"`shap.TreeExplainer`, one thread": lambda: explainer().shap_values(X[:200])},
        lambda ours, theirs: np.allclose(ours, theirs, rtol=0, atol=1e-9),
        ready_peers=explainer,
    )


add("forest_bits", SECTION, "200k × 128 bits, 6 classes", 20, growth, binary_table, 200_000)
add("forest_qsar", SECTION, "the QSAR fingerprints, 1687 × 1024", 15, growth, qsar, None)
add("forest_fingerprints", SECTION, "50k × 2048 sparse bits", 15, sparse_bits)
add(
    "forest_curved",
    SECTION,
    "200k × 20 numbers, 6 a node, leaves of 5",
    5,
    growth,
    curved_regression,
    200_000,
    False,
)
add("forest_predict", SECTION, "predict 200k rows with that forest", 3, prediction)
add("forest_explain", SECTION, "explain 200 rows of a forest on 5000 × 20", 2, explanation)
