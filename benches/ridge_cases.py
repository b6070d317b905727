"""Fitting and tuning ridge."""

import functools

import numpy as np
import pandas as pd
import polars as pl
from scipy import linalg, sparse
from sklearn import linear_model
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from benches import peers
from benches.registry import Contest, NearLimit, add
from benches.workloads import dense_regression, mixed_regression, text_regression
from fastml import Ridge, RidgeCV, fit_batches
from fastml.linear.solvers._cholesky import Cholesky

ALPHAS = np.logspace(-3, 3, 20)


def same_weights(ours, theirs, tolerance=1e-9):
    """On 4M rows, a λ of 0 in place of 1 moves the weights by 2.5e-7 of their size."""
    return np.abs(ours - theirs).max() <= tolerance * np.abs(ours).max()


def gram_floor(X):
    return {"bytes": X.nbytes, "flops": X.size * (X.shape[1] + 1)}


def against_fastest(*shape):
    X, y = dense_regression(*shape)
    rivals = {
        "oneDAL": lambda: peers.onedal_ridge(X, y),
        "NumPy": lambda: peers.normal_equations(X, y),
    }
    bare = Ridge(fit_intercept=False).fit(X, y).coef_  # NumPy's normal equations have no intercept.

    def agree(ours, theirs):
        return same_weights(ours, theirs) or same_weights(bare, theirs)

    return Contest(lambda: Ridge().fit(X, y).coef_, rivals, agree, gram_floor(X))


def against_c_order(convert):
    X, y = dense_regression(1_000_000, 50)
    other = convert(X)
    rivals = {"fastml on C order": lambda: Ridge().fit(X, y).coef_}
    return Contest(lambda: Ridge().fit(other, y).coef_, rivals, same_weights, gram_floor(X))


def against_scikit_learn(shape, convert=np.asarray, weighted=False, alpha=1.0, tolerance=1e-9):
    """Where the peer is less exact, `alpha` is large enough to move the weights past
    `tolerance`.
    """
    X, y = dense_regression(*shape)
    X, weights = convert(X), np.linspace(0.5, 2, len(y)) if weighted else None
    return Contest(
        lambda: Ridge(alpha, weighting="counts").fit(X, y, weights).coef_,
        {"scikit-learn": lambda: linear_model.Ridge(alpha).fit(X, y, weights).coef_},
        functools.partial(same_weights, tolerance=tolerance),
        {} if sparse.issparse(X) or shape[0] < shape[1] else gram_floor(X),
    )


def text(tolerance):
    """scikit-learn iterates to `tolerance`. At its default, three or four digits are right."""
    X, y = text_regression(20_000, 50_000)
    theirs = linear_model.Ridge(tol=tolerance)
    return Contest(
        lambda: Ridge().fit(X, y).coef_,
        {f"scikit-learn, `tol={tolerance}`": lambda: theirs.fit(X, y).coef_},
        lambda ours, theirs: np.allclose(ours, theirs, rtol=0, atol=100 * tolerance),
    )


def mixed(peer):
    X, y = mixed_regression(1_000_000)
    encoder = make_column_transformer((OneHotEncoder(), list(X)[6:]), remainder="passthrough")
    rivals = {
        "glum": lambda: peers.glum_ridge(X, y),
        "scikit-learn, one-hot": lambda: make_pipeline(encoder, linear_model.Ridge()).fit(X, y),
    }
    return Contest(
        lambda: Ridge().fit(X, y),
        {peer: rivals[peer]},
        lambda ours, theirs: np.allclose(ours.predict(X[:999]), theirs.predict(X[:999]), atol=0.02),
        {"bytes": int(X.memory_usage().sum())},
    )


def search(cv):
    """Neighbouring λ score almost alike, so the two may choose different ones."""
    X, y = dense_regression(200_000, 100)

    def agree(ours, theirs):
        at_theirs = ours.cv_rmse_[np.argmin(np.abs(ALPHAS - theirs.alpha_))]
        same = same_weights(Ridge(theirs.alpha_).fit(X, y).coef_, theirs.coef_)
        return same and at_theirs <= ours.cv_rmse_.min() * (1 + 1e-5)

    return Contest(
        lambda: RidgeCV(ALPHAS, cv=cv).fit(X, y),
        {"scikit-learn": lambda: linear_model.RidgeCV(ALPHAS, cv=cv).fit(X, y)},
        agree,
        {"bytes": X.nbytes, "flops": X.size * (101 if cv else 101 + 200 + 80)},
    )


def cholesky(size):
    X, y = dense_regression(2 * size, size)
    matrix, side = X.T @ X, X.T @ y
    both, scale = np.column_stack([matrix, side]), matrix.diagonal().copy()
    return Contest(
        lambda: Cholesky(both, 0.0, scale).solve()[0],
        {"LAPACK `dposv`": lambda: linalg.lapack.dposv(matrix, side, lower=True)[1]},
        np.allclose,
        {"flops": size**3 / 3},
    )


def streaming():
    batches = [dense_regression(250_000, 20, seed) for seed in range(4)] * 10
    return Contest(
        lambda: fit_batches(Ridge(), batches).coef_,
        {"oneDAL `IncrementalRidge`": lambda: peers.onedal_incremental(batches)},
        same_weights,
        {"bytes": sum(X.nbytes for X, _ in batches)},
    )


def one_row():
    X, y = dense_regression(1000, 20)
    ours, theirs, row = Ridge().fit(X, y), linear_model.Ridge().fit(X, y), X[:1]
    return Contest(
        lambda: ours.predict(row), {"scikit-learn": lambda: theirs.predict(row)}, np.allclose
    )


def thinned(X):
    return sparse.csr_array(X * (np.abs(X) > 2.6))


add("ridge", "Ridge", "fit 1M × 100", 3, against_scikit_learn, (1_000_000, 100))
add("ridge_narrow", "Ridge", "fit 4M × 16", 2.5, against_fastest, 4_000_000, 16)
add("ridge_medium", "Ridge", "fit 1M × 100", NearLimit(1.3), against_fastest, 1_000_000, 100)
add("ridge_wide", "Ridge", "fit 100k × 1000", NearLimit(1.3), against_fastest, 100_000, 1000)
add("mixed_glum", "Ridge", "fit 1M rows of 6 numbers and 485 levels", 4, mixed, "glum")
add("mixed_one_hot", "Ridge", "the same", 15, mixed, "scikit-learn, one-hot")
add("streaming", "Ridge", "10M × 20 in 40 batches", 1, streaming)
add("cholesky_50", "Ridge", "Cholesky solve, 50 unknowns", 1, cholesky, 50)
add("cholesky_1000", "Ridge", "Cholesky solve, 1000 unknowns", 1, cholesky, 1000)
add("ridge_one_row", "Ridge", "predict one row", 3, one_row)
add("ridge_k_fold", "Tuning", "20 values of λ, 200k × 100, 5 folds", 250, search, 5)
add("ridge_leave_one_out", "Tuning", "the same, leave-one-out", 10, search, None)
for name, title, arguments in [
    ("float32", "1M × 50, float32", [(1_000_000, 50), np.float32, False, 1e4, 1e-3]),
    ("weights", "1M × 50, weighted", [(1_000_000, 50), np.asarray, True]),
    ("columns", "20k × 2048", [(20_000, 2048)]),
    ("dual", "1000 × 20k", [(1000, 20_000)]),
    ("sparse", "100k × 1000 sparse, 9 a row", [(100_000, 1000), thinned, False, 100, 1e-3]),
    ("tiny", "100 × 10", [(100, 10)]),
]:
    add(f"ridge_{name}", "Other shapes", f"ridge, {title}", 1, against_scikit_learn, *arguments)
add("ridge_text", "Other shapes", "ridge, 20k × 50k TF-IDF", 1, text, 1e-4)
add("ridge_text_exact", "Other shapes", "the same", 1, text, 1e-12)
for name, title, convert in [
    ("fortran", "in Fortran order", np.asfortranarray),
    ("pandas", "as a pandas frame", pd.DataFrame),
    ("polars", "as a polars frame", pl.DataFrame),
]:
    add(
        f"ridge_{name}",
        "Other shapes",
        f"ridge, 1M × 50 {title}",
        1 / 1.25,
        against_c_order,
        convert,
    )
