"""A new process that imports a library, fits a small model and predicts."""

import os
import subprocess
import sys
import tempfile
import time

_SCRIPT = """
import numpy as np
from {} as Model
X = np.random.default_rng(0).integers(0, 2, (1000, 40), np.uint8)
Model().fit(X, X[:, 0] ^ X[:, 1]).predict(X)
"""
_IMPORTS = {
    ("tree", "fastml"): "fastml import TreeClassifier",
    ("tree", "scikit-learn"): "sklearn.tree import DecisionTreeClassifier",
    ("ridge", "fastml"): "fastml import Ridge",
    ("ridge", "scikit-learn"): "sklearn.linear_model import Ridge",
}


def seconds(model, library, cache):
    command = [sys.executable, "-c", _SCRIPT.format(_IMPORTS[model, library])]
    start = time.perf_counter()
    subprocess.run(command, env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True)
    return time.perf_counter() - start


def measure(model):
    """Seconds with an empty cache, with a warm one, and for scikit-learn."""
    with tempfile.TemporaryDirectory() as cache:
        cold = seconds(model, "fastml", cache)
        turns = [
            [seconds(model, name, cache) for name in ("fastml", "scikit-learn")] for _ in range(5)
        ]
    return cold, *map(min, zip(*turns))
