"""Growth, prediction and tuning of trees."""

import functools

import numpy as np
from scipy import sparse
from scipy.io import loadmat
from sklearn.datasets import make_classification
from sklearn.model_selection import cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.tree import DecisionTreeClassifier

import fastml
from benches import peers
from benches.registry import Contest, add, real_data
from benches.workloads import binary_table
from fastml import OneVsRestTreeClassifier, TreeClassifier

MILLION = 1_000_000


def their_tree(**options):
    return DecisionTreeClassifier(criterion="entropy", random_state=0, **options)


def growth(make, weighted=False, **options):
    """Ties fall differently in the two, so their training accuracies and sizes are compared."""
    X, y = make()
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y)) if weighted else None

    def agree(ours, theirs):
        sized = np.isclose(ours.get_n_leaves(), theirs.get_n_leaves(), rtol=0.05)
        return sized and abs(ours.score(X, y) - theirs.score(X, y)) < 1e-3

    return Contest(
        lambda: TreeClassifier(**options).fit(X, y, weights),
        {"scikit-learn": lambda: their_tree(**options).fit(X, y, weights)},
        agree,
        {"bytes": X.data.nbytes if sparse.issparse(X) else X.nbytes},
    )


def one_class(packed):
    """Some peers split by other criteria, so accuracy may differ by a few tenths of a point."""
    X, y = binary_table(MILLION)
    y, rows = (y == 0).astype(np.uint8), fastml.pack_bits(X) if packed else X

    def agree(ours, predict):
        return abs(ours.score(X, y) - np.mean(predict(X) == y)) < 0.005

    rivals, ready = (
        peers.prebuilt_xgboost(X, y, 10) if packed else (peers.single_trees(X, y, 10), None)
    )
    floor = {"bytes": X.nbytes / (8 if packed else 1)}
    return Contest(lambda: TreeClassifier(max_depth=10).fit(rows, y), rivals, agree, floor, ready)


def continuous():
    X, y = make_classification(250_000, 20, n_informative=10, n_classes=3, random_state=0)
    train, test = (X[:200_000], y[:200_000]), (X[200_000:], y[200_000:])
    return Contest(
        lambda: TreeClassifier().fit(*train),
        {"scikit-learn": lambda: their_tree().fit(*train)},
        lambda ours, theirs: ours.score(*test) >= theirs.score(*test) - 0.005,
        {"bytes": train[0].nbytes},
    )


def prediction(n_trained, n_predicted, **options):
    X, y = binary_table(n_trained)
    ours = TreeClassifier(**options).fit(X, y)
    theirs = their_tree(**options).fit(X, y)
    rows = X[:n_predicted]
    return Contest(
        lambda: ours.predict(rows),
        {"scikit-learn": lambda: theirs.predict(rows)},
        lambda one, other: np.mean(one == other) > 0.999,
        {"bytes": rows.nbytes} if n_predicted > 1 else {},
    )


def gains():
    X, y = binary_table(MILLION)

    def agree(ours, _):
        root = their_tree(max_depth=1).fit(X, y).tree_
        return np.isclose(ours.max(), root.compute_feature_importances(normalize=False).max())

    rivals = {"one NumPy pass, `X.max()`": X.max}
    return Contest(lambda: fastml.information_gain(X, y), rivals, agree, {"bytes": X.nbytes})


def tuning(model, tuner, unchanged):
    X, y = binary_table(200_000)
    return Contest(
        lambda: tuner(model, X, y),
        {"one `cross_validate`": lambda: fastml.cross_validate(model, X, y)},
        lambda result, report: np.isclose(unchanged(result), report.accuracy),
    )


def emotion_search():
    X, y = emotions()
    return Contest(
        lambda: fastml.tune_beta(OneVsRestTreeClassifier(resolver="depth"), X, y),
        {
            "scikit-learn, one 10-fold run": lambda: cross_val_score(
                OneVsRestClassifier(their_tree()), X, y, cv=10
            )
        },
        lambda search, scores: search.best_score >= scores.mean(),
    )


def emotions():
    arrays = loadmat(real_data("emotions/clean.mat"))
    return arrays["x"], arrays["y"].ravel()


def fingerprints():
    table = np.loadtxt(real_data("binary/qsar_androgen_receptor.csv"), str, delimiter=";")
    return table[:, :-1].astype(np.uint8), table[:, -1].astype(int)


def converted(convert):
    X, y = binary_table(200_000)
    return convert(X), y


def sparse_rows():
    rng = np.random.default_rng(0)
    X = sparse.random_array((100_000, 5000), density=0.001, format="csr", rng=rng).sign()
    return X.astype(np.float32), (X @ rng.normal(size=5000) > 0).astype(int)


def table(*shape):
    return functools.partial(binary_table, *shape)


add(
    "tree_depth_10",
    "Trees",
    "fit 1M × 128 bits, depth 10",
    None,
    growth,
    table(MILLION),
    max_depth=10,
)
add("tree_unlimited", "Trees", "the same, unlimited", None, growth, table(MILLION))
add("one_class", "Trees", "class 0 against the rest, depth 10", 60, one_class, packed=False)
add("one_class_packed", "Trees", "the same, from a `BitMatrix`", 4, one_class, packed=True)
add(
    "continuous",
    "Trees",
    "fit 200k × 20 numbers, unlimited: 64 bins against exact cuts on one thread",
    40,
    continuous,
)
add("fingerprints", "Trees", "fit the QSAR fingerprints, 1687 × 1024", 60, growth, fingerprints)
add("emotions", "Trees", "fit the emotion data, 1004 × 45", 8, growth, emotions)
add(
    "predict_depth_10",
    "Trees",
    "predict 1M rows, depth 10",
    10,
    prediction,
    MILLION,
    MILLION,
    max_depth=10,
)
add("predict_unlimited", "Trees", "the same, unlimited", 5, prediction, MILLION, MILLION)
add("predict_one_row", "Trees", "predict one row", 3, prediction, 20_000, 1, max_depth=10)
add("information_gain", "Trees", "`information_gain`, 1M × 128", 1 / 3, gains)

for resolver in "depth", "prototype":
    title = f"26 values of β, 200k rows, {resolver} resolver"
    model = OneVsRestTreeClassifier(resolver=resolver)
    add(
        f"beta_{resolver}",
        "Tuning",
        title,
        0.5,
        tuning,
        model,
        fastml.tune_beta,
        lambda search: search.scores[-1],
    )
add(
    "pruning_curve",
    "Tuning",
    "whole pruning curve, 200k rows",
    0.5,
    tuning,
    TreeClassifier(),
    fastml.pruning_curve,
    lambda curve: 1 - curve.cv_error[0],
)
add("beta_emotions", "Tuning", "26 values of β, emotion data", 1, emotion_search)

for name, title, make in [
    ("fortran", "200k × 128, Fortran order", functools.partial(converted, np.asfortranarray)),
    ("float64", "200k × 128, float64", functools.partial(converted, np.float64)),
    ("boolean", "200k × 128, boolean", functools.partial(converted, np.bool_)),
    ("wide", "20k × 2048", table(20_000, 2048)),
    ("classes", "200k × 128, 100 classes", table(200_000, 128, 100)),
    ("sparse", "100k × 5000 sparse, 5 a row", sparse_rows),
    ("tiny", "100 × 16", table(100, 16)),
]:
    add(f"tree_{name}", "Other shapes", f"tree of depth 10, {title}", 1, growth, make, max_depth=10)
add(
    "tree_weights",
    "Other shapes",
    "tree of depth 10, 200k × 128, weighted",
    1,
    growth,
    table(200_000),
    weighted=True,
    max_depth=10,
)
