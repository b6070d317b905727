"""Logistic regression against the fastest peer that reaches the same objective."""

import warnings

import numpy as np
from sklearn import linear_model
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from benches.registry import Contest, add
from benches.workloads import dense_regression, mixed_regression, raw_classification
from fastml import LogisticRegression

MILLION = 1_000_000


def _onedal(**options):
    from sklearnex.linear_model import LogisticRegression

    return LogisticRegression(**options)


def _glum(n_rows):
    from glum import GeneralizedLinearRegressor

    return GeneralizedLinearRegressor(family="binomial", alpha=1 / n_rows, l1_ratio=0)


def _objective(model, X, y):
    scores = getattr(model, "decision_function", None) or model.linear_predictor
    weights = model[-1].coef_ if hasattr(model, "steps") else model.coef_
    return np.logaddexp(0, scores(X) * (1 - 2 * y)).sum() + np.square(weights).sum() / 2


def contest(X, y):
    """Iterative peers run at their defaults, and again with a tighter tolerance."""
    tight = {"tol": 1e-6, "max_iter": 200}
    makers = {
        "scikit-learn, L-BFGS": linear_model.LogisticRegression,
        "scikit-learn, L-BFGS, `tol=1e-6`": lambda: linear_model.LogisticRegression(**tight),
        "scikit-learn, Newton": lambda: linear_model.LogisticRegression(solver="newton-cholesky"),
        "oneDAL": _onedal,
        "oneDAL, `tol=1e-6`": lambda: _onedal(**tight),
    }

    def fit(model):
        if hasattr(X, "columns"):
            levels = list(X.select_dtypes("category"))
            encoder = make_column_transformer((OneHotEncoder(), levels), remainder="passthrough")
            model = make_pipeline(encoder, model)
        with warnings.catch_warnings(action="ignore"):
            return model.fit(X, y)

    peers = {name: lambda make=make: fit(make()) for name, make in makers.items()}
    return Contest(
        lambda: LogisticRegression(standardize=False).fit(X, y),
        peers | {"glum": lambda: _glum(len(y)).fit(X, y)},
        lambda ours, theirs: abs(_objective(theirs, X, y) / _objective(ours, X, y) - 1) < 1e-6,
        may_fall_short=True,
    )


def _labels(scores):
    return (scores > np.random.default_rng(1).logistic(size=len(scores))).astype(int)


def raw():
    return contest(*raw_classification(MILLION))


def scaled():
    X, scores = dense_regression(MILLION, 50)
    return contest(X, _labels(scores / 3))


def mixed():
    X, scores = mixed_regression(MILLION)
    return contest(X, _labels(scores - scores.mean()))


add("logistic_raw", "Logistic regression", "1M × 50, correlated and of unlike scales", 4, raw)
add("logistic_scaled", "Logistic regression", "1M × 50, well scaled", 1.5, scaled)
add("logistic_mixed", "Logistic regression", "1M rows of 6 numbers and 485 levels", 3, mixed)
