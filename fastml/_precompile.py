"""Fill the cache of kernels ahead of time, by fitting small models of every kind."""

import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

import fastml
from fastml.data._inputs import TableLike
from fastml.runtime._cache import writable_directory
from fastml.runtime._limits import SetupError
from fastml.runtime._threads import parallel_map

_WORKER = """
import sys
sys.path[:] = sys.argv[2:]
from fastml._precompile import JOBS, run
run(JOBS[int(sys.argv[1])])
"""


def _table(n_rows: int = 200) -> dict[str, Any]:
    """Numbers with missing values, a 0/1 column and text."""
    numbers = np.random.default_rng(0).normal(size=(2, n_rows))
    numbers[1, ::7] = np.nan
    return {
        "a": numbers[0],
        "b": numbers[1],
        "c": numbers[0] > 0,
        "d": np.arange(n_rows).astype("U1"),
    }


def _bits() -> Iterator[Any]:
    cells = np.random.default_rng(0).random((200, 8)) < 0.5
    for dtype in "u1", "i4", "i8", "f4", "f8":
        yield from (cells.astype(dtype, order) for order in ("C", "F"))
    yield from (
        sparse.csr_array(cells),
        sparse.csr_array((np.ones(200), np.arange(200) % 8, np.arange(201))),
    )


def _use_trees(X: TableLike, **options: Any) -> None:
    labels = np.arange(len(X["a"]) if isinstance(X, dict) else X.shape[0]) % 3
    voting = fastml.OneVsRestTreeClassifier(resolver="probability", max_depth=3, **options)
    for model in fastml.TreeClassifier(**options), fastml.TreeRegressor(**options), voting:
        fastml.explain(fitted := model.fit(X, labels, 1 + labels), X)
        fitted.predict(X)
    fastml.TreeClassifier(max_depth=0, **options).fit(X, labels).predict(X)  # No sets of levels.
    for forest in fastml.ForestClassifier(20, **options), fastml.ForestRegressor(20, **options):
        _ = forest.fit(X, labels).predict(X), forest.oob_score_, forest.oob_importances_


def _trees_on_bits() -> None:
    packed, *_ = map(fastml.pack_bits, _bits())
    _use_trees(packed)
    for weights in None, np.arange(200) / 7:
        fastml.ForestClassifier(1, bootstrap=False).fit(np.eye(200), np.arange(200) % 2, weights)
    fastml.information_gain(next(_bits()), np.arange(200) % 2)


def _trees_on_bytes() -> None:
    _use_trees(X := _table())
    labels = np.arange(200) % 3
    large = np.random.default_rng(0).random((20_000, 1))
    fastml.fit_batches(fastml.TreeRegressor(max_depth=2), [(large, large[:, 0])] * 2)
    fastml.ForestRegressor(1, max_depth=1).fit(large, large[:, 0])
    fastml.TreeRegressor(max_depth=0).fit(_table(200_000), np.zeros(200_000))
    fastml.tune_beta(
        voting := fastml.OneVsRestTreeClassifier(resolver="probability"), X, labels, cv=2
    )
    fastml.pruning_curve(voting, X, labels, cv=2, scoring="brier")
    for model in fastml.TreeClassifier(), fastml.TreeRegressor():
        tree = fastml.pruning_curve(model, X, labels, cv=2).best_estimator()
        with tempfile.TemporaryDirectory() as folder:
            fastml.save(tree, Path(folder, "tree"))
            fastml.export_rules(fastml.load(Path(folder, "tree")))


def _trees_on_many_bins() -> None:
    _use_trees(_table(400), max_thresholds=None)


def _trees_without_levels() -> None:
    _use_trees(_table()["a"][:, None])


def _trees_on_sparse_rows() -> None:
    _use_trees(sparse.random_array((200, 8), density=0.3, format="csr"))


def _linear_models() -> None:
    X = _table()
    y = np.arange(200) % 3
    random = np.random.default_rng(0)
    wide = random.normal(size=(4000, 300))
    thin = sparse.random_array((3000, 3000), density=0.001, format="csr")
    for model in (
        fastml.Ridge(),
        fastml.Ridge(fit_intercept=False),
        fastml.RidgeCV(),
        fastml.RidgeCV(cv=2),
    ):
        model.fit(X, y).predict_interval(X)
    for rows in (
        wide,
        np.asfortranarray(wide),
        wide[:50],
        np.exp(3 * wide),
        thin,
        np.broadcast_to(wide[0], (40_000, 300)),
    ):
        fastml.Ridge().fit(rows, random.normal(size=rows.shape[0])).predict(rows)
    fastml.GeneralizedLinearRegressor(family="tweedie", exposure="c").fit(X, y * X["c"]).summary()
    fastml.LogisticRegression().fit(wide[:, :20].copy(), np.arange(4000) % 2)
    for table in X, thin[:200]:
        fastml.LogisticRegression(l1_ratio=1).fit(table, y)
    for labels in y, y == 0:
        fastml.LogisticRegression().fit(X, labels).summary()
        fastml.cross_validate(fastml.LogisticRegression(), thin[:200, :50], labels, cv=2)


def _additive_models() -> None:
    X = _table()
    for model in (
        fastml.AdditiveRegressor(),
        fastml.AdditiveClassifier(),
        fastml.AdditiveClassifier(pairs=[(0, 1)]),
    ):
        fastml.explain(model.fit(X, X["a"] * np.nan_to_num(X["b"]) > 0), X)


JOBS = (
    _trees_on_bytes,
    _trees_without_levels,
    _trees_on_bits,
    _trees_on_sparse_rows,
    _trees_on_many_bins,
    _linear_models,
    _additive_models,
)


def run(job: Callable[[], None]) -> None:
    with warnings.catch_warnings(action="ignore"):
        job()


def precompile() -> Path:
    """Compile the kernels of every model on all cores, and return the folder of the cache.

    Run it when building an image, or once on each machine of a cluster, so that no fit waits for
    the compiler. Machine code suits one kind of CPU, so run it on the kind that will use it.
    """
    directory = writable_directory()

    def compile_apart(job: int) -> None:  # A process compiles one function at a time.
        done = subprocess.run(
            [sys.executable, "-c", _WORKER, str(job), *sys.path], capture_output=True, text=True
        )
        if done.returncode:
            raise SetupError(
                f"compiling failed: {done.stderr.strip().splitlines()[-1:] or done.returncode}"
            )

    parallel_map(compile_apart, range(len(JOBS)))
    return directory
