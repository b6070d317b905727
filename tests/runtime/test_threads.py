import multiprocessing
import operator
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from sklearn.base import clone
from threadpoolctl import threadpool_info, threadpool_limits

import fastml
from fastml import OneVsRestTreeClassifier, Ridge, RidgeCV, TreeClassifier
from fastml.runtime._threads import parallel_map, parallel_reduce, thread_count, use_threads
from tests.samples import bits, finish, numbers, start_python

pytestmark = pytest.mark.slow

NEWER = [
    fastml.TreeRegressor(),
    fastml.ForestClassifier(6),
    fastml.LogisticRegression(),
    fastml.AdditiveRegressor(pairs=1),
    fastml.GeneralizedLinearRegressor(family="poisson", l1_ratio=0.5),
    fastml.AdditiveClassifier(pairs=0, shapes={0: "up"}),
]
N_MODELS = 4 + len(NEWER)


def fit_and_predict(seed):
    """Large enough for every model to use the pool, and ridge to limit BLAS."""
    if seed >= 4:
        X, y = numbers(seed, 20_000, 5)
        model, y = clone(NEWER[seed - 4]).set_params(n_jobs=2), np.sin(y / 3) > 0
        return getattr(model.fit(X, y), "predict_proba", model.predict)(X).round(6).tolist()
    X, y = bits(seed, 40_000, 70) if seed < 2 else numbers(seed, 3000, 280)
    kind = [TreeClassifier, OneVsRestTreeClassifier, Ridge, RidgeCV][seed]
    return kind(n_jobs=2).fit(X, y).predict(X).round(6).tolist()


@pytest.fixture(scope="module")
def expected():
    return [fit_and_predict(seed) for seed in range(N_MODELS)]


def test_eight_threads_at_once_leave_blas_as_it_was(expected):
    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(fit_and_predict, [*range(N_MODELS)] * 2)) == expected * 2
        assert threadpool_info() == before


OVERLAPPING = """
import threading
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import threadpool_info, threadpool_limits
from fastml.runtime._blas import serial_blas

def counts():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

has_begun, has_joined, has_left = (threading.Event() for _ in range(3))

def first():
    with serial_blas():
        has_begun.set()
        has_joined.wait(60)
        print(counts())
    has_left.set()

def second():
    has_begun.wait(60)
    with serial_blas():
        has_joined.set()
        has_left.wait(60)

with ThreadPoolExecutor(2) as pool:  # Its threads stay alive.
    for task in [pool.submit(first), pool.submit(second)]:
        task.result()
    print(counts())
    with threadpool_limits(1, "blas"):
        print(counts())
    print(counts())
"""


@pytest.mark.skipif(joblib.cpu_count() < 2, reason="BLAS needs two threads")
def test_fits_that_overlap_leave_blas_and_the_users_limits_working():
    output = finish(start_python(OVERLAPPING, OPENBLAS_NUM_THREADS=2))
    assert output.split() == ["{1}", "{2}", "{1}", "{2}"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_fork_after_a_fit(expected):
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(fit_and_predict, range(N_MODELS)).get(120) == expected


def test_joblib_workers(expected):
    assert joblib.Parallel(2)(map(joblib.delayed(fit_and_predict), range(N_MODELS))) == expected


def test_work_is_shared_and_errors_come_back():
    barrier = threading.Barrier(2, timeout=60)
    with use_threads(2):
        assert sorted(parallel_map(lambda _: barrier.wait(), range(2))) == [0, 1]
        with pytest.raises(np.linalg.LinAlgError):
            parallel_map(np.linalg.inv, [np.eye(2), np.zeros((2, 2))] * 9)


def test_results_merge_in_the_items_order_when_they_finish_in_another():
    third_has_begun = threading.Event()

    def spell(letter):
        if letter == "c":
            third_has_begun.set()
        assert letter != "a" or third_has_begun.wait(60)
        return letter

    with use_threads(2):
        assert parallel_reduce(spell, "abcdef", operator.add) == "abcdef"


def test_few_tasks_run_ahead_of_one_that_is_held_up():
    begun, last_has_begun = [], threading.Event()

    def count_begun(item):
        begun.append(item)
        if item == 99:
            last_has_begun.set()
        if item == 0:
            last_has_begun.wait(0.3)
        return [len(begun)]

    with use_threads(2):
        counts = parallel_reduce(count_begun, range(100), operator.add)
    assert counts[0] <= 8
    assert sorted(begun) == [*range(100)]


def test_a_result_is_merged_before_the_next_task_begins():
    events = []
    with use_threads(1):
        parallel_reduce(events.append, range(3), lambda *_: events.append("merge"))
    assert events == [0, 1, "merge", 2, "merge"]


def test_omp_num_threads_is_honoured(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert thread_count() == 1


INTERRUPTED = """
import os, signal, sys, threading, time
import numpy as np
import fastml

signal.signal(signal.SIGINT, signal.default_int_handler)
rng = np.random.default_rng(0)
if sys.argv[1] == "OneVsRestTreeClassifier":
    y = rng.integers(0, 100, 1_000_000)
    X = fastml.BitMatrix.from_packed(rng.integers(0, 256, (len(y), 32), np.uint8), 256)
elif sys.argv[1] == "Ridge":
    y = rng.random(3_000_000)
    X = np.broadcast_to(rng.random(2000), (len(y), 2000))
else:
    n_rows = 4_000_000 if "poisson" in sys.argv[2] else 1_500_000  # A fit must outlast the timer.
    y = rng.integers(0, 2 if "shapes" in sys.argv[2] else 4, n_rows)
    X = np.lib.stride_tricks.sliding_window_view(rng.random(len(y) + 59), 60)
make = lambda: eval("fastml." + sys.argv[2])
model = make()
model.fit(X[:3000], y[:3000]) if X.shape[1] > 60 else model.fit(X[:20_000, :2], y[:20_000])
model, sent = make(), []
interrupt = lambda: (sent.append(time.time()), os.kill(os.getpid(), signal.SIGINT))
threading.Timer(0.7, interrupt).start()
try:
    model.fit(X, y)
except KeyboardInterrupt:
    print(time.time() - sent[0], hasattr(model, "n_features_in_"))
print(model.fit([[0], [1]] * 9, [0, 1] * 9).predict([[1]])[0] > 0.5)
"""


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
@pytest.mark.parametrize(
    "model", [OneVsRestTreeClassifier(), Ridge(), *NEWER], ids=lambda model: type(model).__name__
)
def test_ctrl_c(model):
    process = start_python(INTERRUPTED, type(model).__name__, " ".join(repr(model).split()))
    delay, half_fitted, next_fit_works = finish(process).split()
    assert (float(delay) < 1, half_fitted, next_fit_works) == (True, "False", "True")


AT_EVERY_STEP = """
import faulthandler, itertools, sys, time
from fastml.runtime._threads import parallel_map, parallel_reduce, thread_count, use_threads

faulthandler.dump_traceback_later(60, exit=True)

def interrupt_at(step):
    steps = itertools.count()
    def profile(frame, event, _):
        if event in ("call", "c_return") and next(steps) == step:  # Where signals are seen.
            raise KeyboardInterrupt
    return profile

with use_threads(2):
    parallel_map(time.sleep, [0.01] * 4)
    interrupted = 0
    for step in range(200):
        try:
            sys.setprofile(interrupt_at(step))
            parallel_reduce(time.sleep, [0.001] * 4, lambda *_: None)
            sys.setprofile(None)
        except KeyboardInterrupt:
            interrupted += 1
        assert thread_count() == 2 and parallel_map(abs, [-1, -2]) == [1, 2]
print(interrupted)
"""


def test_ctrl_c_at_any_step_of_a_job_leaves_the_pool_working():
    assert 20 < int(finish(start_python(AT_EVERY_STEP))) < 200


AFTER_MAIN = """
import threading
import numpy as np
import fastml

def fit():
    threading.main_thread().join()
    X = np.random.default_rng(0).integers(0, 2, (200_000, 70), np.uint8)
    print(fastml.TreeClassifier(n_jobs=2).fit(X, X[:, 3]).get_n_leaves())

threading.Thread(target=fit).start()
"""


def test_a_fit_outlives_the_main_thread():
    assert finish(start_python(AFTER_MAIN)) == "2\n"
