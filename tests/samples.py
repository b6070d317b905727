"""Seeded inputs, and assertions that several test modules share."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from hypothesis import strategies as st
from numba.core.caching import NullCache
from numpy.testing import assert_allclose, assert_array_equal

from fastml.runtime._jit import kernel
from tests import reference

ROOT = Path(__file__).parent.parent
seeds = st.integers(0, 2**32 - 1)


def bits(seed, n_rows=200, n_columns=12, n_classes=3, noise=0.15):
    """A 0/1 table whose first columns decide the class. Every class occurs if there is room."""
    rng = np.random.default_rng(seed)
    X = (rng.random((n_rows, n_columns)) < rng.uniform(0.1, 0.7, n_columns)).astype(np.uint8)
    y = X[:, :5] @ rng.integers(0, 7, min(5, n_columns)) % n_classes
    y = np.where(rng.random(n_rows) < noise, rng.integers(0, n_classes, n_rows), y)
    y[:n_classes] = np.arange(n_classes)[:n_rows]
    return X, y


def numbers(seed, n_rows=60, n_columns=5, n_targets=None):
    rng = np.random.default_rng(seed)
    X = rng.normal(rng.normal(0, 2, n_columns), rng.uniform(0.5, 3, n_columns), (n_rows, n_columns))
    shape = () if n_targets is None else (n_targets,)
    return X, X @ rng.normal(size=(n_columns, *shape)) + rng.normal(3, 1, (n_rows, *shape))


def houses(seed=0, n_rows=300):
    """A frame of few-valued numbers, text and gaps, with a price and a grade."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "area": rng.integers(4, 40, n_rows) * 2.5,
            "city": rng.choice(["bern", "oslo", "rome", "riga"], n_rows, p=[0.4, 0.3, 0.2, 0.1]),
            "rooms": np.where(rng.random(n_rows) < 0.15, np.nan, rng.integers(1, 6, n_rows)),
            "heating": rng.choice(np.array(["gas", "wood", None]), n_rows),
            "lift": rng.random(n_rows) < 0.3,
        }
    )
    price = 2 * frame.area + 30 * (frame.city == "oslo") + 9 * frame.rooms.fillna(1)
    price = price.to_numpy() + rng.normal(0, 8, n_rows)
    return frame, price, np.array(["low", "mid", "top"])[np.digitize(price, [110, 170])]


def one_hot(frame, like=None, fill=None):
    """The explicit design of `houses`, with the levels and the fills of the rows `like`."""
    like, columns = frame if like is None else like, []
    for name, cells in frame.items():
        if name in ("city", "heating"):
            columns += [cells == level for level in sorted(like[name].dropna().unique())]
            columns += [cells.isna()] * bool(like[name].isna().any())
        else:
            columns.append(cells.astype(float).fillna(like[name].mean() if fill is None else fill))
            columns += [cells.isna()] * bool(fill is None and like[name].isna().any())
    return np.column_stack(columns).astype(float)


def chunks(size, *arrays):
    return [tuple(a[at : at + size] for a in arrays) for at in range(0, arrays[0].shape[0], size)]


def partitioned(frame, cuts):
    import dask.dataframe as dd

    pieces = [frame.iloc[start:stop] for start, stop in zip([0, *cuts], [*cuts, None])]
    return dd.from_map(lambda at: pieces[at], range(len(pieces)), meta=frame[:0])


def views(model):
    return model.trees_ if hasattr(model, "trees_") else [model.tree_]


def assert_same_trees(ours, theirs):
    assert_array_equal(getattr(ours, "classes_", 0), getattr(theirs, "classes_", 0))
    for one, other in zip(views(ours), views(theirs), strict=True):
        assert one.test.tolist() == other.test.tolist()
        assert_allclose(one.counts, other.counts, rtol=1e-9)
        assert_allclose(one.gain, other.gain, atol=1e-11)
        assert_allclose(one.value, other.value, rtol=1e-9)


def assert_matches(view, root):
    nodes = reference.breadth_first(root)
    assert view.column.tolist() == [node.attribute for node in nodes]
    assert view.depth.tolist() == [node.depth for node in nodes]
    assert_allclose(view.counts, [node.counts for node in nodes], rtol=1e-9)
    assert_allclose(view.gain, [node.gain for node in nodes], atol=1e-10)


def start_python(code, *arguments, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", code, *map(str, arguments)],
        env=os.environ | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process):
    try:
        output = process.communicate(timeout=240)[0]
    finally:
        process.kill()
    assert process.returncode == 0, output
    return output


def raw_columns(frame):
    """As the naive trees take them."""
    return [
        cells.to_numpy(float)
        if cells.dtype.kind in "biuf"
        else np.array([None if pd.isna(cell) else cell for cell in cells], object)
        for _, cells in frame.items()
    ]


def uncached_kernel(function):
    """The cache watches only the package's own modules, so a test's kernel must stay out of it."""
    dispatcher = kernel(function)
    dispatcher._cache = NullCache()
    return dispatcher
