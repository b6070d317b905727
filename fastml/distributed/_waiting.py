"""Wait for a cluster's results. Dask itself would wait for ever for workers that have died."""

import asyncio
import concurrent.futures
import time
from typing import Any

import dask
from dask.utils import parse_timedelta
from distributed import Client

from fastml.runtime._limits import warn

_SETTING = "fastml.worker-timeout"
_USUAL_TIMEOUT = "30s"  # A nanny restarts its worker well within this.
_SECONDS_A_LOOK = 1


def _give_up_on_workers(client: Client, seconds: float) -> None:
    """A cluster that has never had a worker may be waiting in a queue, so that only warns."""
    events = (event for _, event in client.get_events("all"))
    if any(event.get("action") == "remove-worker" for event in events):
        raise TimeoutError(
            f"the cluster has lost all its workers, and none came back in {seconds:g} seconds; "
            f"see their logs, or wait longer with dask.config.set({{'{_SETTING}': '10m'}})"
        )
    warn("the cluster has no workers yet, and the fit is waiting for one; add some to go on")


def fetch(client: Client, futures: Any) -> Any:
    """The result of a future, or of each in a list.

    The wait runs on the client's own loop, so that looking for workers interrupts no transfer.
    """

    async def gather() -> Any:
        return await client.gather(futures, asynchronous=True)

    patience = parse_timedelta(dask.config.get(_SETTING, _USUAL_TIMEOUT))
    gathering = asyncio.run_coroutine_threadsafe(gather(), client.loop.asyncio_loop)
    try:
        last_seen = time.monotonic()
        while not concurrent.futures.wait([gathering], _SECONDS_A_LOOK).done:
            if client.nthreads():
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > patience:
                _give_up_on_workers(client, patience)
                last_seen = time.monotonic()
        return gathering.result()
    finally:
        gathering.cancel()


def compute(client: Client, delayed: Any) -> Any:
    """The value of a delayed object, or of each in a list."""
    return fetch(client, client.compute(delayed))
