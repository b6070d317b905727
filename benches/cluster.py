"""One worker against two, and what reaches the client. `python -m benches.cluster` prints JSON."""

import json
import time
from unittest import mock

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster
from distributed.comm import tcp
from distributed.utils import nbytes

import fastml
from benches.workloads import binary_batch, dense_regression

JOBS = {
    "tree of depth 12, 20M × 128 bits": (fastml.TreeClassifier(max_depth=12), 1_000_000, 128),
    "ridge, 4M × 100": (fastml.Ridge(), 200_000, 100),
}
_PARTITIONS = 20
_ROUNDS = 4


def generated(model, n_rows, width, n_partitions):
    """Each partition is made on the worker that reads it."""
    is_ridge, X, y = isinstance(model, fastml.Ridge), [], []
    for seed in range(n_partitions):
        if is_ridge:
            rows, targets = dask.delayed(dense_regression, nout=2)(n_rows, width, seed)
        else:
            rows, targets = dask.delayed(binary_batch, nout=2)(n_rows, seed)
        X.append(da.from_delayed(rows, (n_rows, width), float if is_ridge else np.uint8))
        y.append(da.from_delayed(targets, (n_rows,), float if is_ridge else int))
    return da.concatenate(X), da.concatenate(y)


def fit(client, job, n_partitions):
    """Seconds, and the bytes of all messages that this process's client received."""
    received, decode = [], tcp.from_frames

    async def counting(frames, *arguments, **options):
        message = await decode(frames, *arguments, **options)
        if isinstance(message, dict) and "op" not in message:  # Replies, not the scheduler's mail.
            received.append(sum(map(nbytes, frames)))
        return message

    data, start = generated(*job, n_partitions), time.perf_counter()
    with mock.patch.object(tcp, "from_frames", counting):
        fastml.distributed.fit(job[0], *data, client)
    return time.perf_counter() - start, sum(received)


def measure():
    """The best of some rounds. The two sizes take turns, so that noise falls on both alike."""
    results = {title: {} for title in JOBS}
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    for n_workers in [1, 2] * _ROUNDS:
        with (
            LocalCluster(n_workers=n_workers, **options) as cluster,
            Client(cluster.scheduler_address, direct_to_workers=True) as client,
        ):
            for title, job in JOBS.items():
                _, small = fit(client, job, _PARTITIONS // 10)
                seconds, large = fit(client, job, _PARTITIONS)
                result, key = results[title], f"seconds_{n_workers}"
                result |= {key: min(seconds, result.get(key, seconds)), "bytes": [small, large]}
    return results


if __name__ == "__main__":
    print(json.dumps(measure()))
