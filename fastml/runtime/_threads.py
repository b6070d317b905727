"""Run serial kernels on one pool of threads.

The calling thread works too, and pool threads only help, so a busy pool slows a job down but
cannot block it. A job started from inside another runs inline.

Ctrl-C can land between any two bytecodes, also inside `threading.Condition`, which then keeps its
lock. So threads meet only through queues and plain locks, which are written in C. That rules out
`ThreadPoolExecutor`, which also refuses work once the main thread has ended.
"""

import contextlib
import functools
import numbers
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

import joblib

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_RESULTS_A_THREAD = 4


class _ThreadState(threading.local):
    n_jobs: int | None = None
    job: "Job[Any] | None" = None


class _ThreadPool:
    """Helper threads, started as they are needed. They hold no work when no job is running."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._calls: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._idle: list[None] = []
        self._room = os.cpu_count() or 1

    def submit(self, call: Callable[[], None]) -> None:
        try:
            self._idle.pop()
        except IndexError:
            if self._room > 0:
                with contextlib.suppress(RuntimeError):  # No thread to be had: the caller works.
                    threading.Thread(target=self._serve, name="fastml", daemon=True).start()
                    self._room -= 1
        self._calls.put(call)

    def _serve(self) -> None:
        while True:
            self._calls.get()()
            if self._calls.empty():
                self._idle.append(None)


_STOP: Any = object()
_state, _pool = _ThreadState(), _ThreadPool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)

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
        self._queue: SimpleQueue[_Item] = SimpleQueue()
        self._unfinished: list[None] = []  # A counter whose steps are atomic.
        self._threads = 0  # Until it runs on several, when one may be idle.
        self._task: Any = None
        for item in items:
            self.add(item)

    def wants_work(self) -> bool:
        """Whether some thread has nothing to do."""
        return len(self._unfinished) < self._threads

    def add(self, item: _Item) -> None:
        self._unfinished.append(None)
        self._queue.put(item)

    def run(self, task: Callable[[_Item], None], threads: int) -> None:
        if threads == 1 or not self._unfinished:
            while not self._queue.empty():
                checkpoint()
                task(self._queue.get())
            return
        self._threads = threads
        self._task = task
        tickets = [threading.Lock() for _ in range(threads - 1)]
        try:
            for ticket in tickets:
                _pool.submit(functools.partial(self._help, ticket))
            self._work()
        except BaseException as error:
            _state.job = None
            self._fail(error)
        for ticket in tickets:  # Waits for a helper that has begun, and turns away any other.
            ticket.acquire()
        self._task = None
        if self.error is not None:
            try:
                raise self.error
            finally:  # Its traceback holds this job, and the cycle would keep all that tasks made.
                self.error = CancelledError()

    def _help(self, ticket: Any) -> None:
        if ticket.acquire(blocking=False):
            try:
                self._work()
            except BaseException as error:
                self._fail(error)
            finally:
                _state.job = None
                ticket.release()

    def _fail(self, error: BaseException) -> None:
        if self.error is None or isinstance(error, KeyboardInterrupt):
            self.error = error
        self._queue.put(_STOP)

    def _work(self) -> None:
        """Each thread that leaves wakes the next."""
        _state.job = self
        while self._unfinished and (item := self._queue.get()) is not _STOP and self.error is None:
            self._task(item)
            self._unfinished.pop()
        self._queue.put(_STOP)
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


def parallel_reduce(
    task: Callable[[_Item], _Result],
    items: Sequence[_Item],
    merge: Callable[[_Result, _Result], _Result],
) -> _Result:
    """`task` of each item, merged in the items' order, which makes sums round alike on any threads.

    A result is merged as soon as all before it are, and that lets one more task begin. So few are
    in memory at once, even while one thread is held up.
    """
    threads = min(thread_count(), len(items))
    n_open = min(_RESULTS_A_THREAD * threads, len(items))
    job = Job(range(n_open))
    lock = threading.Lock()
    waiting: dict[int, _Result] = {}
    merged: Any = None
    n_merged = 0

    def run(index: int) -> None:
        nonlocal merged, n_merged
        waiting[index] = task(items[index])
        with lock:
            while n_merged in waiting:
                result = waiting.pop(n_merged)
                merged = merge(merged, result) if n_merged else result
                if n_merged + n_open < len(items):
                    job.add(n_merged + n_open)
                n_merged += 1

    job.run(run, threads)
    return merged


def slices(length: int, size: int) -> list[slice]:
    """Cut `range(length)` into pieces of `size`, the last one shorter."""
    if length <= size:
        return [slice(0, length)]
    size = max(1, size)
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
