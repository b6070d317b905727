"""Run serial kernels on one pool of threads.

The calling thread works too, and pool threads only help, so a busy pool slows a job down but
cannot block it. A job started from inside another runs inline.
"""

import functools
import numbers
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from typing import Any, Generic, TypeVar

import joblib

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class _ThreadState(threading.local):
    n_jobs: int | None = None
    job: "Job[Any] | None" = None


_state = _ThreadState()
_pool: ThreadPoolExecutor


def _start_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="fastml")


_start_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_pool)

_usable_cores = functools.cache(joblib.cpu_count)


class use_threads:
    """Apply an estimator's `n_jobs` to the jobs that this thread starts within the block."""

    def __init__(self, n_jobs: int | None) -> None:
        if n_jobs is not None and (not isinstance(n_jobs, numbers.Integral) or n_jobs == 0):
            raise ValueError(f"n_jobs must be None or a non-zero integer, got {n_jobs!r}")
        self._n_jobs = n_jobs

    def __enter__(self) -> None:
        self._outer = _state.n_jobs
        if self._n_jobs is not None:
            _state.n_jobs = int(self._n_jobs)

    def __exit__(self, *_: object) -> None:
        _state.n_jobs = self._outer


def thread_count() -> int:
    """The number of threads that a job started here would get."""
    if _state.job is not None:
        return 1
    if _state.n_jobs is not None:
        return _state.n_jobs if _state.n_jobs > 0 else max(1, _usable_cores() + 1 + _state.n_jobs)
    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0]
    return max(1, min(_usable_cores(), int(limit))) if limit.isdecimal() else _usable_cores()


def checkpoint() -> None:
    """Stop a long task between two kernel calls if its job has failed or was interrupted."""
    if _state.job is not None and _state.job.error is not None:
        raise CancelledError


class Job(Generic[_Item]):
    """A queue of items, to which the task that handles them may add more."""

    def __init__(self, items: Iterable[_Item]) -> None:
        self.error: BaseException | None = None
        self._queue = deque(items)
        self._running = 0
        self._threads = 0  # Until it runs on several, when one may be idle.
        self._changed = threading.Condition()

    def wants_work(self) -> bool:
        """Whether some thread has nothing to do."""
        return self._running + len(self._queue) < self._threads

    def add(self, item: _Item) -> None:
        with self._changed:
            self._queue.append(item)
            self._changed.notify()

    def run(self, task: Callable[[_Item], None], threads: int) -> None:
        if threads == 1:
            while self._queue:
                checkpoint()
                task(self._queue.popleft())
            return
        self._threads = threads
        helpers = []
        try:
            helpers += [_pool.submit(self._work, task) for _ in range(threads - 1)]
            self._work(task)
        except BaseException as error:
            self._fail(error)
        wait([helper for helper in helpers if not helper.cancel()])
        if self.error is not None:
            raise self.error

    def _fail(self, error: BaseException) -> None:
        with self._changed:
            if self.error is None or isinstance(error, KeyboardInterrupt):
                self.error = error
            self._changed.notify_all()

    def _work(self, task: Callable[[_Item], None]) -> None:
        try:
            _state.job = self
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._queue or not self._running or self.error)
                    if self.error is not None or not self._queue:
                        self._changed.notify_all()
                        return
                    item = self._queue.popleft()
                    self._running += 1
                task(item)
                with self._changed:
                    self._running -= 1
        except BaseException as error:
            self._fail(error)
        finally:
            _state.job = None


def parallel_map(
    task: Callable[[_Item], _Result], items: Sequence[_Item], worthwhile: bool = True
) -> list[_Result]:
    """`task` of each item, in order. Work that is not `worthwhile` stays on this thread."""
    if len(items) <= 1:
        return [task(item) for item in items]
    results: list[Any] = [None] * len(items)

    def run(index: int) -> None:
        results[index] = task(items[index])

    Job(range(len(items))).run(run, min(thread_count(), len(items)) if worthwhile else 1)
    return results


def slices(length: int, size: int) -> list[slice]:
    """Cut `range(length)` into pieces of `size`, the last one shorter."""
    if length <= size:
        return [slice(0, length)]
    size = max(1, size)
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
