"""Training on more rows than are held. `python -m benches.scale JOB ROWS PATH` prints JSON."""

import functools
import json
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

import fastml
from benches.workloads import binary_batch, curved_regression, mixed_regression
from fastml.cli._main import main

_BATCH = 250_000


class Job(NamedTuple):
    title: str
    n_rows: int
    most_bytes: float


JOBS = {
    "ridge": Job("ridge, 50M × 20 in batches", 50_000_000, 700e6),
    "logistic": Job("logistic regression, 50M × 20 in batches", 50_000_000, 700e6),
    "poisson": Job("Poisson regression, 50M × 20 in batches", 50_000_000, 700e6),
    "additive": Job("an additive model, 20M × 20 in batches", 20_000_000, 1e9),
    "parquet": Job("`fastml train`, ridge on a Parquet file of 10M mixed rows", 10_000_000, 700e6),
    "numbers": Job("depth 10, 20M × 20 numbers", 20_000_000, 1.5e9),
    "tree": Job("tree of depth 12, 50M × 128 bits in batches", 50_000_000, 2.5e9),
}


def _fit(model, make_batch, n_rows, again=False):
    """Returns the seconds that were not spent making batches."""
    making = 0

    def batches():
        nonlocal making
        for seed in range(n_rows // _BATCH):
            start = time.perf_counter()
            batch = make_batch(seed)
            making += time.perf_counter() - start
            yield batch

    start = time.perf_counter()
    fastml.fit_batches(model, batches if again else batches())
    return time.perf_counter() - start - making


def fit_ridge(n_rows):
    def make_batch(seed):
        rng = np.random.default_rng(seed)
        X = rng.random((_BATCH, 20))
        return X, X[:, 0] - X[:, 1] + rng.random(_BATCH)

    return _fit(fastml.Ridge(), make_batch, n_rows)


def fit_logistic(n_rows):
    def make_batch(seed):
        rng = np.random.default_rng(seed)
        X = rng.random((_BATCH, 20))
        return X, 3 * (X[:, 0] - X[:, 1]) > rng.logistic(size=_BATCH)

    return _fit(fastml.LogisticRegression(), make_batch, n_rows, again=True)


def fit_poisson(n_rows):
    def make_batch(seed):
        rng = np.random.default_rng(seed)
        X = rng.random((_BATCH, 20))
        return X, X[:, 2] * np.exp(X[:, 0] - X[:, 1]) > X[:, 3]

    model = fastml.GeneralizedLinearRegressor(family="poisson", exposure=2)
    return _fit(model, make_batch, n_rows, again=True)


def fit_additive(n_rows):
    make_batch = functools.partial(curved_regression, _BATCH, 20)
    return _fit(fastml.AdditiveRegressor(), make_batch, n_rows, again=True)


def fit_numbers(n_rows):
    make_batch = functools.partial(curved_regression, _BATCH, 20)
    return _fit(fastml.TreeRegressor(max_depth=10), make_batch, n_rows, again=True)


def fit_tree(n_rows):
    return _fit(
        fastml.TreeClassifier(max_depth=12), lambda seed: binary_batch(_BATCH, seed), n_rows
    )


def write_parquet(path, n_rows):
    import pyarrow as pa
    from pyarrow import parquet

    def table(seed):
        frame, y = mixed_regression(min(n_rows, 1_000_000), seed)
        return pa.Table.from_pandas(frame.assign(y=y))

    with parquet.ParquetWriter(path, table(0).schema) as writer:
        for seed in range(max(1, n_rows // 1_000_000)):
            writer.write_table(table(seed))


def fit_parquet(path):
    start = time.perf_counter()
    if main(
        ["train", str(path), "--target", "y", "--model", "ridge", "--output", f"{path}.fastml"]
    ):
        raise RuntimeError("fastml train failed")
    return time.perf_counter() - start


def peak_bytes():
    """Unlike getrusage's figure, this one starts anew when a process is executed."""
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


if __name__ == "__main__":
    job, n_rows, path = sys.argv[1], int(sys.argv[2]), sys.argv[3]
    if job == "parquet":
        seconds = min(fit_parquet(path) for _ in range(2))
    else:
        fits = {
            "ridge": fit_ridge,
            "logistic": fit_logistic,
            "poisson": fit_poisson,
            "additive": fit_additive,
            "tree": fit_tree,
            "numbers": fit_numbers,
        }
        fits[job](_BATCH)  # Loads the kernels.
        seconds = min(fits[job](n_rows) for _ in range(2 if job in ("ridge", "tree") else 1))
    print(json.dumps({"seconds": seconds, "peak": peak_bytes()}))
