"""Trees on numbers and categories, and regression trees, binning included."""

import warnings

import numpy as np
from sklearn.tree import DecisionTreeRegressor

import fastml
from benches import peers
from benches.registry import Contest, add
from benches.workloads import binary_table, curved_regression, mixed_regression
from fastml import TreeClassifier, TreeRegressor

MILLION, HELD_OUT = 1_000_000, 50_000
SECTION = "Regression trees, numbers and levels"


def held_out(make, n_rows):
    X, y = make(n_rows + HELD_OUT)
    return X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]


def curved_classes(n_rows):
    X, y = curved_regression(n_rows)
    return X, (y > np.median(y)).astype(int)


def bits_and_amounts(n_rows):
    X, y = binary_table(n_rows)
    return X, y + np.random.default_rng(1).standard_normal(n_rows)


def no_worse(rows, targets, classes, margin=1.02):
    """Our error on new rows may be at most `margin` times the peer's."""

    def error(predicted):
        return (
            np.mean(np.rint(predicted) != targets) if classes else fastml.rmse(targets, predicted)
        )

    return lambda ours, theirs: error(ours.predict(rows)) <= margin * error(theirs(rows))


def against_histograms(make, classes=False):
    """On classes the peers split by variance, which at this depth errs about 5% less often."""
    X, y, rows, targets = held_out(make, MILLION)
    model = (TreeClassifier if classes else TreeRegressor)(max_depth=10, max_thresholds=254)

    def fit():
        with warnings.catch_warnings(action="ignore"):  # One column has more levels than are kept.
            return model.fit(X, y)

    return Contest(
        fit,
        peers.binned_trees(X, y, 10, 255, classes),
        no_worse(rows, targets, classes, 1.06 if classes else 1.02),
    )


def against_exact(make, n_rows, **options):
    X, y, rows, targets = held_out(make, n_rows)
    return Contest(
        lambda: TreeRegressor(**options).fit(X, y),
        {"scikit-learn": lambda: DecisionTreeRegressor(**options).fit(X, y).predict},
        no_worse(rows, targets, False),
        {"bytes": X.nbytes},
    )


def in_batches():
    X, y = curved_regression(10_000, 1000)
    batches = [(X[at : at + 500], y[at : at + 500]) for at in range(0, len(y), 500)]
    return Contest(
        lambda: fastml.fit_batches(TreeRegressor(max_depth=6), batches),
        {"`fit`": lambda: TreeRegressor(max_depth=6).fit(X, y)},
        lambda ours, whole: ours.tree_.test.tolist() == whole.tree_.test.tolist(),
    )


add(
    "curved",
    SECTION,
    "1M × 20 numbers, depth 10, 255 bins",
    4,
    against_histograms,
    curved_regression,
)
add(
    "curved_classes",
    SECTION,
    "the same as two classes",
    4,
    against_histograms,
    curved_classes,
    True,
)
add(
    "level_sets",
    SECTION,
    "1M rows of 6 numbers and 485 levels",
    4,
    against_histograms,
    mixed_regression,
)
add(
    "leaves_of_20",
    SECTION,
    "200k × 20, leaves of 20, against exact cuts",
    60,
    against_exact,
    curved_regression,
    200_000,
    min_samples_leaf=20,
)
add(
    "bit_regression",
    SECTION,
    "1M × 128 bits, depth 10",
    200,
    against_exact,
    bits_and_amounts,
    MILLION,
    max_depth=10,
)
add("wide_batches", SECTION, "10,000 × 1000 numbers in 20 batches", 1 / 3, in_batches)
