import itertools
import sys
import tracemalloc

import numpy as np
import pytest

import fastml
from fastml.runtime._limits import cgroup_limits
from tests.samples import finish, numbers, start_python

UNDER_A_CAP = """
import resource, sys
import numpy as np
from scipy import sparse
import fastml
from fastml import Ridge, TreeClassifier

with open(sys.argv[1], "wb") as file:
    file.truncate(2**36 + 1)
pages = int(open("/proc/self/statm").read().split()[0])
resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + 2**31,) * 2)
rng, zeros = np.random.default_rng(0), lambda *shape: np.broadcast_to(np.uint8(0), shape)
for work in [
    lambda: TreeClassifier().fit(zeros(2**40 + 1, 1), zeros(2**40 + 1)),
    lambda: Ridge().fit(zeros(2, 2**24 + 1), [0, 1]),
    lambda: TreeClassifier().fit(zeros(70_000, 1), np.arange(70_000)),
    lambda: Ridge(0).fit(sparse.eye_array(10**6, format="csr"), np.ones(10**6)),
    lambda: Ridge(0).fit(sparse.eye_array(9, 10**6, format="csr"), np.ones(9)),
    lambda: fastml.pack_bits(sparse.eye_array(10**6, format="csr")),
    lambda: TreeClassifier().fit(rng.random((60_000, 10), np.float32), np.arange(60_000) // 2),
    lambda: fastml.ForestRegressor(2**20 + 1).fit([[0]], [0]),
    lambda: fastml.LogisticRegression().fit(rng.random((60_000, 5)), np.arange(60_000) // 2),
    lambda: fastml.AdditiveRegressor().fit(zeros(2, 2001), [0, 1]),
    lambda: fastml.load(sys.argv[1]),
]:
    try:
        work()
    except ValueError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
@pytest.mark.slow
def test_too_much_is_refused_with_its_size_and_a_remedy(tmp_path):
    messages = finish(start_python(UNDER_A_CAP, tmp_path / "huge")).splitlines()
    expected = [
        "rows are past the limit of 1,099,511,627,776; use a sample",
        "columns are past the limit of 16,777,216; use fewer",
        "70,000 classes are past the limit of 65,536",
        "Gram matrix of 1,000,001 columns would need 32,000.1 GB",
        "lower max_categories",
        "1,000,000 rows of 1,000,000 bits would need 125.0 GB",
        "GB are left; set max_depth",
        "trees are past the limit of 1,048,576",
        "GB of memory",
        "2,001 columns in an additive model",
        "bytes in a model file are past the limit",
    ]
    for words, message in zip(expected, messages, strict=True):
        assert words in message


BESIDE_WHAT_IS_HELD = """
import resource
import numpy as np
from fastml.runtime._limits import check_memory

pages = int(open("/proc/self/statm").read().split()[0])
resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + 2**30,) * 2)
check_memory(700 * 2**20, "the first", "")
held = np.empty(700 * 2**20, np.uint8)
try:
    check_memory(700 * 2**20, "the second", "")
except ValueError as error:
    print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
@pytest.mark.slow
def test_memory_that_is_held_counts():
    assert "0.7 GB of memory, and 0.3 GB are left" in finish(start_python(BESIDE_WHAT_IS_HELD))


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": 500, "memory.max": 900}),
        ("0::/", {"memory.max": 500}),
        ("5:cpu:/\n4:memory:/a", {"memory/a/memory.limit_in_bytes": 500}),
        ("4:memory:/outside/the/container", {"memory/memory.limit_in_bytes": 500}),
    ],
)
def test_the_limit_of_any_enclosing_control_group_is_found(groups, files, tmp_path):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert min(cgroup_limits(tmp_path)) == 500


UNSUITABLE = """
import sys, scipy.__config__
scipy.__config__.CONFIG["Build Dependencies"]["blas"]["cython blas ilp64"] = sys.argv[1] == "wide"
try:
    import fastml
    fastml.Ridge().fit([[0], [1]], [0, 1])
except (ImportError, RuntimeError) as error:
    print(error)
"""


@pytest.mark.slow
def test_an_unsuitable_setup_is_named():
    assert "64-bit integers (ILP64)" in finish(start_python(UNSUITABLE, "wide"))
    assert "NUMBA_DISABLE_JIT" in finish(start_python(UNSUITABLE, "", NUMBA_DISABLE_JIT=1))


MODELS = [
    fastml.TreeRegressor(max_depth=6),
    fastml.ForestClassifier(3, max_depth=6),
    fastml.LogisticRegression(),
    fastml.AdditiveRegressor(pairs=0),
    fastml.GeneralizedLinearRegressor(family="tweedie", l1_ratio=1),
    fastml.AdditiveClassifier(pairs=0, shapes={0: "up"}),
]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_ten_times_the_rows_take_at_most_ten_times_the_memory_and_the_calls(model):
    def work(n_rows):
        (X, y), calls = numbers(0, n_rows, 4), itertools.count()
        tracemalloc.start()
        sys.setprofile(lambda *_: next(calls))
        try:
            model.set_params(n_jobs=1).fit(X, np.sin(y) > 0)
            return np.array([tracemalloc.get_traced_memory()[1], next(calls)])
        finally:
            sys.setprofile(None)
            tracemalloc.stop()

    X, y = numbers(0, 200_000, 4)
    for n_rows in 20_000, 200_000:  # So that nothing is left to compile.
        model.fit(X[:n_rows], np.sin(y[:n_rows]) > 0)
    assert (work(200_000) < 11 * work(20_000)).all()


@pytest.mark.filterwarnings("ignore::fastml.FastmlWarning")
def test_many_classes_and_columns_take_memory_in_proportion_to_the_scores():
    n_rows, n_columns, n_classes = 2000, 200, 500
    X, y = numbers(0, n_rows, n_columns)[0], np.arange(n_rows) % n_classes
    (model := fastml.LogisticRegression(max_iter=1, n_jobs=2)).fit(X[:1000], y[:1000])
    tracemalloc.start()
    try:
        model.fit(X, y)
        assert tracemalloc.get_traced_memory()[1] < 8 * 8 * n_rows * n_classes
    finally:
        tracemalloc.stop()
