"""The screen only saves time: no tree may depend on it."""

import random

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from fastml import ForestRegressor, TreeRegressor
from fastml.runtime._jit import frozen
from fastml.tree.growth._criterion import SquaredError, criterion_of
from fastml.tree.growth._histogram import Sample
from fastml.tree.growth._rules import Rules
from fastml.tree.growth._screen import Screen, rule_out
from fastml.tree.growth._statistic import Statistic
from fastml.tree.table._storage import Columns, Dense
from tests.samples import uncached_kernel


@uncached_kernel
def screen_rows(impurity, screen, sample, rules, totals, addends):
    criterion = criterion_of(impurity, sample.statistic, rules, totals)
    rule_out(impurity, screen, sample, rules, criterion, addends, sample.columns.usable)


def best_gain(bins, weights, amounts, min_leaf, tries_missing):
    """The largest fall in squared error, over every cut."""
    sides = [bins <= cut for cut in range(256)]
    sides += [side & (bins > 0) for side in sides if tries_missing]
    gains = [
        sum(amounts[part].sum() ** 2 / weights[part].sum() for part in (side, ~side))
        for side in sides
        if min(weights[side].sum(), weights[~side].sum()) >= min_leaf
    ]
    return max(gains) - amounts.sum() ** 2 / weights.sum()


@pytest.mark.parametrize("tries_missing", [False, True])
@pytest.mark.parametrize("n_rows", [9, 40, 300, 1900])
def test_it_keeps_the_best_column_and_drops_those_far_behind(n_rows, tries_missing):
    rng, width, min_leaf = np.random.default_rng(n_rows), 11, 1 + n_rows // 20
    cells = rng.integers(0, 256, (n_rows, width), np.uint8) * (rng.random((n_rows, width)) < 0.8)
    weights = rng.integers(1, 4, n_rows)
    amounts = weights * np.rint(1e6 * rng.normal(size=n_rows))
    columns = Columns(
        256 * np.arange(width + 1), np.zeros(width, "u1"), np.arange(width, dtype="i4")
    )
    sample, screen = (
        Sample.of(Dense(frozen(cells)), columns, None, Statistic(0, 1.0)),
        Screen.blank(columns),
    )
    addends = np.column_stack([weights, amounts, weights, width * np.arange(n_rows)]).astype(
        np.int64
    )
    rules = Rules(1.0, 9, min_leaf, 0.0, tries_missing=tries_missing)
    screen_rows(
        SquaredError(np.zeros(0)), screen, sample, rules, addends[:, :2].sum(axis=0), addends
    )
    gains = np.array(
        [best_gain(bins, weights, amounts, min_leaf, tries_missing) for bins in cells.T]
    )
    behind = gains < 0.6 * gains.max()
    assert behind.any()
    assert screen.is_out[behind].all()
    assert not screen.is_out[gains == gains.max()].any()
    assert not screen.sums.any()


def close_race(seed):
    """Columns that differ in a row or two, and targets on which rounding hides that."""
    rng, pick = np.random.default_rng(seed), random.Random(seed).choice
    n_rows = pick([30, 500, 4095, 4200])
    X = rng.integers(0, pick([3, 40, 254]), (n_rows, 3)).repeat(3, axis=1).astype(float)
    X[rng.random(X.shape) < 2 / n_rows] = 1
    X[rng.random(X.shape) < pick([0, 0, 0.01, 0.3])] = np.nan
    noise = rng.normal(size=n_rows)
    y = pick(
        [noise, noise > 1, noise**15, 1e15 + noise, 1e9 * (X[:, 0] > 1) + noise, 1e-200 * noise]
    )
    frame = pd.DataFrame(X).add_prefix("x")
    frame["x8"] = pd.Categorical(frame["x8"] % 9, ordered=pick([False, True]))
    frame["x7"] += pick([0, rng.random(n_rows)])
    options = {
        "min_samples_leaf": pick([1, 1, 6]),
        "gap_side": pick(["best", "no"]),
        "max_thresholds": pick([254, 254, None]),
    }
    model = pick([TreeRegressor(**options), ForestRegressor(2, max_features=5, **options)])
    return model, (frame, 1.0 * y, pick([None, None, 1 + np.arange(n_rows) % 3]))


@pytest.mark.filterwarnings("ignore::fastml.FastmlWarning")
@pytest.mark.parametrize("seed", range(40))
def test_trees_are_the_same_without_it(seed, monkeypatch):
    model, data = close_race(seed)
    monkeypatch.setattr("fastml.tree.growth._growth.least_large", lambda *_: 5000)
    screened = clone(model).fit(*data)
    monkeypatch.setattr("fastml.tree.growth._screen.can_screen", lambda columns: columns.kinds > 9)
    exact = clone(model).fit(*data)
    trees = (getattr(each, "trees_", None) or [each.tree_] for each in (screened, exact))
    for one, other in zip(*trees, strict=True):
        assert_array_equal(one.test, other.test)
        assert_array_equal(one.counts, other.counts)
