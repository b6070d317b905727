"""Time this code beside an earlier release, which is taken from the repository's history."""

import contextlib
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benches import startup

VERSION, _COMMIT = "0.2.0", "39b9b0c"
_ROOT = Path(__file__).parent.parent
_TURNS = 15
_FITTER = """
import sys, time
from benches.workloads import binary_table
from fastml import TreeClassifier

X, y = binary_table(1_000_000)
for line in sys.stdin:
    times = []
    for _ in range(5):
        start = time.perf_counter()
        model = TreeClassifier(max_depth=int(line) or None).fit(X, y)
        times.append(time.perf_counter() - start)
    print(sorted(times)[2], model.get_n_leaves(), flush=True)
"""


@contextlib.contextmanager
def folders(commit=_COMMIT):
    """That of the release, and ours. Python imports the fastml of the folder that it runs in."""
    archive = subprocess.check_output(["git", "archive", commit, "fastml", "benches"], cwd=_ROOT)
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        yield folder, _ROOT


def _fit(process, depth):
    print(depth, file=process.stdin, flush=True)
    seconds, n_leaves = process.stdout.readline().split()
    return float(seconds), n_leaves


def trees():
    """Median seconds of the release and of this code, which take turns and must agree."""
    results, pipes = {}, {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with folders() as both, contextlib.ExitStack() as stack:
        processes = [
            stack.enter_context(
                subprocess.Popen([sys.executable, "-c", _FITTER], cwd=each, **pipes)
            )
            for each in both
        ]
        for work, depth in ("fit 1M × 128 bits, depth 10", 10), ("the same, unlimited", 0):
            if len({_fit(process, depth)[1] for process in processes}) > 1:
                raise AssertionError(f"the tree differs from that of {VERSION}")
            turns = [[_fit(process, depth)[0] for process in processes] for _ in range(_TURNS)]
            results[work] = [*map(statistics.median, zip(*turns))]
    return results


def demo():
    """The better seconds of two turns, of the release and of this code."""

    def cold(folder):
        with tempfile.TemporaryDirectory() as cache:
            return startup.seconds(["-m", "fastml", "demo"], cache, folder)

    with folders() as both:
        turns = [[*map(cold, both)] for _ in range(2)]
    return {"`fastml demo` with an empty cache": [*map(min, zip(*turns))]}
