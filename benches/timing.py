"""Time one case against its peers, and measure what the machine can do at best."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np

_ROUNDS = 3
_SECONDS_A_ROUND = 0.5
_SECONDS_IN_ALL = 8


def _sample(work):
    time.sleep(0.3)  # The last library's threads stop spinning.
    times = []
    while sum(times) < _SECONDS_A_ROUND:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return times


def _blas_peak():
    """Floating-point operations a second in the quickest of some large products."""
    left, right = np.ones((2, 3000, 3000))
    return 2 * 3000**3 / min(_sample(lambda: left @ right))


def race(contest):
    """Median seconds by contestant, the peers that were timed once, and limits measured here.

    They take turns, so that noise falls on all alike. Where the work has a floor of flops, BLAS
    takes turns too, and its best is the limit.
    """
    everyone, times, results = {"fastml": contest.ours, **contest.peers}, {}, {}
    if contest.ready_peers:
        contest.ready_peers()
    for name, work in everyone.items():
        start = time.perf_counter()
        results[name] = work()
        first = time.perf_counter() - start
        times[name] = [first] if first > _SECONDS_IN_ALL and name != "fastml" else []
    short = [name for name in contest.peers if not contest.agree(results["fastml"], results[name])]
    if short and (not contest.may_fall_short or len(short) == len(contest.peers)):
        raise AssertionError(f"the answer of {short[0]} differs from fastml's")
    for name in short:
        del everyone[name], times[name]
    peaks = []
    for _ in range(_ROUNDS):
        if "flops" in contest.floor:
            peaks.append(_blas_peak())
        for name, work in everyone.items():
            if sum(times[name]) < _SECONDS_IN_ALL:
                times[name] += _sample(work)
    once = [name for name, each in times.items() if len(each) == 1]
    seconds = {name: statistics.median(each) for name, each in times.items()}
    return seconds, once, {"flops": max(peaks)} if peaks else {}


def machine_limits():
    """Bytes read and floating-point operations a second, on all cores."""
    parts = np.ones((joblib.cpu_count(), 2**26 // joblib.cpu_count()))
    with ThreadPoolExecutor(len(parts)) as pool:
        reading = min(_sample(lambda: list(pool.map(np.max, parts))))
    return {"bytes": parts.nbytes / reading, "flops": max(_blas_peak(), _blas_peak())}
