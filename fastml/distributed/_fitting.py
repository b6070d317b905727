"""Fit any of the estimators on partitions, and choose λ there."""

import contextlib
import functools
import inspect
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from distributed import Client, LocalCluster, get_client
from numpy.typing import ArrayLike

from fastml.data._arguments import check_integer
from fastml.data._inputs import ColumnLike, Model, Seed, TableLike
from fastml.distributed._collections import Collections, whole_rows
from fastml.distributed._forests import ClusterForestGrower
from fastml.distributed._growth import ClusterGrower
from fastml.distributed._partitions import MisalignedError, Partitions
from fastml.io._batches import check_own_model
from fastml.runtime._threads import use_threads
from fastml.selection._alpha_search import AlphaSearch, check_search, search_parts
from fastml.tree.table._block import Block
from fastml.tree.table._preparation import Plan
from fastml.tree.table._storage import count_bytes

_LOCAL_BYTES = 2**28
_LEAST_LOCAL_ROWS = 2**14
_SHARD_BYTES = 2**32
_SCRATCH_BYTES = 48  # For each row, on each thread that grows a forest's tree.


@contextlib.contextmanager
def connected(client: Client) -> Iterator[Any]:
    """The client, or the current one, or one for a local cluster that lasts for the block."""
    with contextlib.ExitStack() as stack:
        if isinstance(client, str):
            client = stack.enter_context(Client(client, set_as_default=False))
        with contextlib.suppress(ValueError):
            client = client or get_client()
        if client is None:  # Threads will do, because kernels release the GIL.
            cluster = LocalCluster(
                processes=False,
                protocol="tcp",
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            )
            client = stack.enter_context(Client(stack.enter_context(cluster), set_as_default=False))
        yield client


def _grower(max_local_rows: int | None, blocks: Partitions, plan: Plan) -> ClusterGrower:
    if max_local_rows is None:
        share = plan.census.n_rows // max(4, 2 * sum(blocks.client.nthreads().values()))
        max_local_rows = min(max(share, _LEAST_LOCAL_ROWS), _LOCAL_BYTES // _row_bytes(blocks))
    return ClusterGrower(blocks.client, blocks.items, plan, max_local_rows)


def _workers(client: Client) -> list[dict[str, Any]]:
    """Newer versions of Dask list five unless they are asked for all, and older ones cannot be."""
    can_ask = "n_workers" in inspect.signature(client.scheduler_info).parameters
    return list(client.scheduler_info(**{"n_workers": -1} if can_ask else {})["workers"].values())


def _forest_grower(
    max_local_rows: int | None, blocks: Partitions, plan: Plan
) -> ClusterForestGrower:
    if max_local_rows is None:
        workers = _workers(blocks.client)
        room = min(
            (each["memory_limit"] or _SHARD_BYTES * 4 for each in workers), default=_SHARD_BYTES
        )
        threads = max((each["nthreads"] for each in workers), default=1)
        max_local_rows = min(_SHARD_BYTES, room // 4) // (
            _row_bytes(blocks) + _SCRATCH_BYTES * threads
        )
    return ClusterForestGrower(
        blocks.client, blocks.items, -(-plan.census.n_rows // max(1, max_local_rows))
    )


def _sizes(block: Block) -> Any:
    return np.array([count_bytes([*block.bins, *block.targets]), block.n_rows])


def _row_bytes(blocks: Partitions) -> int:
    n_bytes, n_rows = blocks.reduce(_sizes, operator.add).tolist()
    return -(-n_bytes // n_rows)


def fit_partitions(
    model: Model,
    client: Client,
    batches: Sequence[Any],
    count_lengths: Callable[[], Sequence[int]],
    max_local_rows: int | None = None,
) -> Any:
    """Lengths are counted only where the model needs each row's position."""
    numbered = model._uses_row_numbers()
    first_rows = [0, *itertools.accumulate(count_lengths())] if numbered else [0] * len(batches)
    parts = Partitions(client, batches, model._reader(), first_rows)
    with use_threads(model.n_jobs):
        if model._growth is None:
            model._fit_parts(parts)
        else:
            grower = {"tree": _grower, "forest": _forest_grower}[model._growth]
            model._fit_parts(parts, grower_of=functools.partial(grower, max_local_rows))
    return model


def on_partitions(
    X: TableLike, y: ColumnLike, weights: Any, client: Client, work: Callable[..., Any]
) -> Any:
    """`work` takes the client, the batches, and a function that counts their rows."""
    X = whole_rows(X)
    with connected(client) as client:
        collections = Collections(X, y, weights, client)
        with contextlib.suppress(MisalignedError):  # Counting costs a pass, and is rarely needed.
            return work(client, collections.batches(trusting=True), collections.lengths)
        return work(client, collections.batches(trusting=False), collections.lengths)


def fit(
    model: Model,
    X: TableLike,
    y: ColumnLike,
    client: Client | None = None,
    *,
    sample_weight: ColumnLike = None,
    max_local_rows: int | None = None,
) -> Any:
    """Fit `model` on data that stay on the workers, and return it.

    Parameters
    ----------
    model : any of fastml's estimators
    X : Dask array or data frame
    y, sample_weight : Dask arrays or series, in the order of X's rows
    client : distributed.Client, optional
        By default the current one, or else a local cluster that is closed afterwards.
    max_local_rows : int, optional
        A tree's node with at most this many rows is finished on one worker. The default keeps
        every worker busy, within 256 MB of rows a task. It does not change the tree. A forest
        with more rows than this is grown on shards; by default they take a quarter of a worker's
        memory, and at most 4 GB.

    Examples
    --------
    >>> import dask.array as da
    >>> from fastml import Ridge
    >>> X = da.arange(100.0, chunks=25)[:, None]
    >>> fit(Ridge(alpha=0), X, 2 * X[:, 0] + 1).coef_.round(9).tolist()
    [2.0]
    """
    check_own_model(model, "fit")
    model._check_arguments()
    if max_local_rows is not None:
        check_integer("max_local_rows", max_local_rows, 1)
    return on_partitions(
        X,
        y,
        sample_weight,
        client,
        functools.partial(fit_partitions, model, max_local_rows=max_local_rows),
    )


def tune_alpha(
    model: Model,
    X: TableLike,
    y: ColumnLike,
    client: Client | None = None,
    *,
    alphas: ArrayLike | None = None,
    cv: int = 10,
    rule: str = "min",
    random_state: Seed = 0,
    sample_weight: ColumnLike = None,
) -> AlphaSearch:
    """`fastml.tune_alpha` on data that stay on the workers, as in `fit`.

    The normal family takes one pass, after one that counts the rows. Any other takes a pass for
    each Newton step of each λ and fold, so give it few `alphas`.
    """
    given = check_search(model, alphas, rule)
    reader = model._reader()

    def search(client: Client, batches: Sequence[Any], count: Callable[[], Sequence[int]]) -> Any:
        parts = Partitions(client, batches, reader, [0, *itertools.accumulate(count())])
        with use_threads(model.n_jobs):
            return search_parts(model, parts, given, cv, rule, random_state)

    return on_partitions(X, y, sample_weight, client, search)
