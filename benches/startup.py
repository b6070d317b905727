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
_MODELS = {
    "tree": ("TreeClassifier", "tree import DecisionTreeClassifier"),
    "ridge": ("Ridge", "linear_model import Ridge"),
    "regression tree": ("TreeRegressor", "tree import DecisionTreeRegressor"),
    "forest": ("ForestClassifier", "ensemble import RandomForestClassifier"),
    "logistic": ("LogisticRegression", "linear_model import LogisticRegression"),
    "additive": ("AdditiveRegressor", "ensemble import HistGradientBoostingRegressor"),
}
TARGETS = dict.fromkeys(_MODELS, 6) | {"tree": 4, "ridge": 3}


def seconds(model, library, cache):
    ours, theirs = _MODELS[model]
    source = f"fastml import {ours}" if library == "fastml" else f"sklearn.{theirs}"
    command = [sys.executable, "-c", _SCRIPT.format(source)]
    start = time.perf_counter()
    subprocess.run(command, env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True)
    return time.perf_counter() - start


def measure(model):
    """Seconds with an empty cache, with a warm one, and for scikit-learn."""
    with tempfile.TemporaryDirectory() as cache:
        cold = seconds(model, "fastml", cache)
        turns = [
            [seconds(model, name, cache) for name in ("fastml", "scikit-learn")] for _ in range(3)
        ]
    return cold, *map(min, zip(*turns))
