"""Additive models against LightGBM's default fit. Their held-out error must be the lower."""

import numpy as np
from sklearn.metrics import log_loss

from benches.registry import Contest, add
from benches.workloads import curved_regression
from fastml import AdditiveClassifier, AdditiveRegressor, cross_validate, rmse


def curved(classes):
    (X, y), (X_test, y_test) = curved_regression(1_000_000), curved_regression(100_000, seed=1)
    if classes:
        y, y_test = (each > np.median(y) for each in (y, y_test))

    def boost():
        import lightgbm

        return (lightgbm.LGBMClassifier if classes else lightgbm.LGBMRegressor)(verbose=-1).fit(
            X, y
        )

    def error(model):
        return (
            log_loss(y_test, model.predict_proba(X_test))
            if classes
            else rmse(y_test, model.predict(X_test))
        )

    return Contest(
        lambda: (AdditiveClassifier if classes else AdditiveRegressor)().fit(X, y),
        {"LightGBM": boost},
        lambda ours, theirs: error(ours) < error(theirs),
    )


def many_classes():
    """Each class has a centre, and the rows scatter around theirs."""
    rng = np.random.default_rng(0)
    y = rng.integers(0, 26, 12_000)
    X = rng.normal(size=(26, 16))[y] + rng.normal(size=(12_000, 16))

    def boost():
        import lightgbm

        return lightgbm.LGBMClassifier(verbose=-1).fit(X[:6000], y[:6000])

    def error(model):
        return log_loss(y[6000:], model.predict_proba(X[6000:]))

    return Contest(
        lambda: AdditiveClassifier().fit(X[:6000], y[:6000]),
        {"LightGBM": boost},
        lambda ours, theirs: error(ours) < error(theirs),
    )


def folds():
    X, y = curved_regression(5000)
    return Contest(
        lambda: cross_validate(AdditiveRegressor(), X, y),
        {"one fit": lambda: AdditiveRegressor().fit(X, y)},
        lambda report, model: report.rmse < 1.1 * rmse(y, model.predict(X)),
    )


add("additive", "Additive models", "1M × 20 of Friedman's first problem", 5, curved, False)
add("additive_classes", "Additive models", "the same as two classes", 3, curved, True)
add("additive_many_classes", "Additive models", "26 classes on 6000 × 16", 0.5, many_classes)
add("additive_folds", "Additive models", "10-fold `cross_validate`, 5000 × 20", 1 / 7, folds)
