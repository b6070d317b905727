"""A new process that imports a library, fits a small model and predicts."""

import os
import subprocess
import sys
import tempfile
import time

_SCRIPT = """
import numpy as np
from {} as Model
X = np.random.default_rng(0).normal(size=(500, 5))
Model().fit(X, X[:, 0] + X[:, 1] > 0).predict(X)
"""
_MODELS = {
    "tree": ("TreeClassifier", "tree import DecisionTreeClassifier"),
    "ridge": ("Ridge", "linear_model import Ridge"),
    "regression tree": ("TreeRegressor", "tree import DecisionTreeRegressor"),
    "forest": ("ForestClassifier", "ensemble import RandomForestClassifier"),
    "logistic": ("LogisticRegression", "linear_model import LogisticRegression"),
    "additive": ("AdditiveRegressor", "ensemble import HistGradientBoostingRegressor"),
}
_IMPORT = "from sklearn.tree import DecisionTreeClassifier"
_TURNS = 4  # One run of a process may take a third longer than the next.
TARGETS = dict.fromkeys(_MODELS) | {"tree": 5}


def seconds(arguments, cache, folder=None):
    """Of a Python process with these arguments, which finds its kernels in `cache`."""
    environment, start = os.environ | {"NUMBA_CACHE_DIR": cache}, time.perf_counter()
    command = [sys.executable, *arguments]
    subprocess.run(command, env=environment, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start


def first_fit(model):
    """Python's arguments for fitting fastml's model of this kind."""
    return ["-c", _SCRIPT.format(f"fastml import {_MODELS[model][0]}")]


def measure(model):
    """The best seconds with an empty cache, with a warm one, of the import, and of scikit-learn."""
    ours, theirs = first_fit(model), ["-c", _SCRIPT.format(f"sklearn.{_MODELS[model][1]}")]
    turn, times = (ours, ours, ["-c", _IMPORT], theirs), []
    for _ in range(_TURNS):
        with tempfile.TemporaryDirectory() as cache:
            times.append([seconds(arguments, cache) for arguments in turn])
    return tuple(map(min, zip(*times)))
