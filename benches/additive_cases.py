"""Additive models against LightGBM's default fit. Their held-out error must be the lower."""

import numpy as np
from sklearn.metrics import log_loss

from benches.registry import Contest, add
from benches.workloads import curved_regression
from fastml import AdditiveClassifier, AdditiveRegressor, rmse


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


add("additive", "Additive models", "1M × 20 of Friedman's first problem", 2, curved, False)
add("additive_classes", "Additive models", "the same as two classes", 1, curved, True)
