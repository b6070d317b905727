"""The lasso, and logistic regression that is wide or has many classes.

A peer counts if it reaches the same objective, to within 1e-6 of it.
"""

import warnings

import numpy as np
from scipy import special
from sklearn import linear_model
from sklearn.base import clone

from benches.family_cases import motor
from benches.registry import Contest, add
from benches.workloads import dense_regression, text_regression
from fastml import GeneralizedLinearRegressor, LogisticRegression, tune_alpha


def _fit(model, X, y):
    with warnings.catch_warnings(action="ignore"):
        return model.fit(X, y)


def path():
    """`LassoCV`'s loss is a mean, so its λ is ours over the number of rows. glum takes minutes."""
    X, y = dense_regression(200_000, 100)
    model = GeneralizedLinearRegressor(l1_ratio=1, standardize=False)

    def ours():
        with warnings.catch_warnings(action="ignore"):
            return tune_alpha(model, X, y, cv=5)

    alphas = ours().alphas / len(y)

    def objective(fitted, alpha):
        return np.square(y - fitted.predict(X)).sum() / 2 + alpha * np.abs(fitted.coef_).sum()

    def agree(_, theirs):
        alpha = theirs.alpha_ * len(y)
        own = clone(model).set_params(alpha=alpha).fit(X, y)
        return abs(objective(theirs, alpha) / objective(own, alpha) - 1) < 1e-6

    def by_scikit_learn(tol):
        return _fit(linear_model.LassoCV(alphas=alphas, cv=5, tol=tol), X, y)

    peers = {f"scikit-learn, `tol={t:g}`": lambda t=t: by_scikit_learn(t) for t in (1e-4, 1e-7)}
    return Contest(ours, peers, agree, may_fall_short=True)


def _logistic(X, y, l1_ratio, peers):
    def objective(model):
        scores = X @ model.coef_.T + model.intercept_
        scores = np.hstack([0 * scores, scores]) if scores.shape[1] == 1 else scores
        penalty = np.abs(model.coef_).sum() if l1_ratio else np.square(model.coef_).sum() / 2
        return penalty - special.log_softmax(scores, axis=1)[np.arange(len(y)), y].sum()

    return Contest(
        lambda: LogisticRegression(l1_ratio=l1_ratio, standardize=False).fit(X, y),
        {name: lambda make=make: _fit(make(), X, y) for name, make in peers.items()},
        lambda ours, theirs: abs(objective(theirs) / objective(ours) - 1) < 1e-6,
        may_fall_short=True,
    )


def _scikit_learn(solvers, tolerances, **options):
    return {
        f"scikit-learn, {solver}, `tol={tol:g}`": lambda solver=solver, tol=tol: (
            linear_model.LogisticRegression(solver=solver, tol=tol, max_iter=1000, **options)
        )
        for solver in solvers
        for tol in tolerances
    }


def text(l1_ratio):
    X, scores = text_regression(20_000, 50_000)
    y = (scores > np.median(scores)).astype(int)

    def by_skglm(tol):
        from skglm import SparseLogisticRegression

        return SparseLogisticRegression(alpha=1 / len(y), tol=tol)

    if not l1_ratio:
        return _logistic(X, y, 0, _scikit_learn(["lbfgs", "newton-cg"], [1e-4, 1e-5, 1e-6]))
    # liblinear penalises the intercept, unless that is scaled up.
    peers = _scikit_learn(["liblinear"], [1e-4, 1e-5], l1_ratio=1, intercept_scaling=10)
    peers |= {f"skglm, `tol={tol:g}`": lambda tol=tol: by_skglm(tol) for tol in (1e-7,)}
    return _logistic(X, y, 1, peers)


def many_classes():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 5))
    y = (X @ rng.normal(size=(5, 100)) + rng.gumbel(size=(2000, 100))).argmax(axis=1)
    y[:100] = np.arange(100)
    return _logistic(X, y, 0, _scikit_learn(["lbfgs", "newton-cg"], [1e-4, 1e-5, 1e-6]))


_SECTION = "The lasso, and wide logistic regression"
add("lasso_path", _SECTION, "100 values of λ in 5 folds, 200k × 100", 15, path)
add("elastic_net", _SECTION, "Poisson elastic net, French motor policies", 4, motor, 1, 30.0, 0.5)
add("text_ridge", _SECTION, "logistic, 20k × 50k TF-IDF", 1, text, 0)
add("text_lasso", _SECTION, "the same with the lasso", 1, text, 1)
add("many_classes", _SECTION, "logistic, 100 classes on 2000 × 5", 1, many_classes)
