"""Path-dependent Shapley values of trees, in time linear in their depth.

For a leaf of value v, let z_j be the share of the training weight that passes its path's tests of
column j, and o_j be 1 if the row passes them and else 0. The Shapley weights are beta integrals,
so the leaf gives column i

    v · (o_i − z_i) · ∫₀¹ Π_{j ≠ i} f_j(t) dt,      with f_j(t) = z_j + (o_j − z_j)·t.

The integrand is a polynomial, which Gauss's rule integrates exactly. One walk carries the products
down at Gauss's points, and their sums over the leaves back up. An edge then credits its column
with what its test changes of (o − z) / f. A run of rows walks together, so the loops vectorise.
"""

import functools
from typing import NamedTuple

import numpy as np
from scipy import special

from fastml.runtime._jit import Array, Counts, Floats, frozen, kernel, step
from fastml.runtime._limits import check_memory
from fastml.tree.fitted._traversal import COLUMN, ONWARD, Routes, next_node
from fastml.tree.table._storage import Bins

RUN = 64
_NODE, _EARLIER, _SIDES_DONE = range(3)


class Walk(NamedTuple):
    """Scratch, with a line for each level of the path. The last axis is the rows of a run."""

    path: Counts  # Levels × (node, the last level above with the same column, sides done).
    shares: Floats  # z
    passes: Floats  # o
    products: Floats  # Levels × points × rows.
    sums: Floats  # Levels × outputs × points × rows.
    last_level: Counts  # By column; 0 if the path does not test it.
    credits: Floats  # (rows,)

    @classmethod
    def blank(cls, depth: int, n_columns: int, n_outputs: int, n_rows: int) -> "Walk":
        n_points = len(gauss_rule(min(depth, n_columns))[0])
        n_levels = depth + 1
        size = 8 * n_levels * n_points * n_rows * (n_outputs + 1)
        check_memory(size, f"explaining a tree of depth {depth:,}", "prune it")
        products = np.ones((n_levels, n_points, n_rows))
        sums = np.empty((n_levels, n_outputs, n_points, n_rows))
        path = np.empty((n_levels, 3), np.int64)
        last_level = np.zeros(n_columns, np.int64)
        return cls(
            path,
            np.ones(n_levels),
            np.ones((n_levels, n_rows)),
            products,
            sums,
            last_level,
            np.empty(n_rows),
        )


@functools.cache
def gauss_rule(n_factors: int) -> Floats:
    """Points and weights on [0, 1] for a product of one factor fewer."""
    points, weights = special.roots_legendre(max(1, (n_factors + 1) // 2))
    return frozen(np.array([(points + 1) / 2, weights / 2]))


@step
def _descend(walk: Walk, level: int, rule: Floats) -> None:
    earlier = walk.path[level, _EARLIER]
    before = walk.shares[earlier]
    after = walk.shares[level]
    passed = walk.passes[earlier]
    passes = walk.passes[level]
    for point in range(rule.shape[1]):
        t = rule[0, point]
        above = walk.products[level - 1, point]
        own = walk.products[level, point]
        old = before + (1 - before) * t
        if_passes = (after + (1 - after) * t) / old
        if_fails = after * (1 - t) / old
        if_failed = after / before
        for row in range(len(own)):
            own[row] = above[row] * (
                if_passes if passes[row] else if_fails if passed[row] else if_failed
            )


@step
def _ascend(walk: Walk, level: int, rule: Floats, is_first: bool, credits: Floats) -> None:
    """Credit an edge's column, as outputs × rows, and hand the sums to the level above."""
    earlier = walk.path[level, _EARLIER]
    before = walk.shares[earlier]
    after = walk.shares[level]
    passed = walk.passes[earlier]
    passes = walk.passes[level]
    for point in range(rule.shape[1]):
        t = rule[0, point]
        weight = rule[1, point]
        factors = walk.credits
        old = (1 - before) / (before + (1 - before) * t)
        if_passes = weight * ((1 - after) / (after + (1 - after) * t) - old)
        if_fails = -weight * (1 / (1 - t) + old)
        for row in range(len(factors)):
            factors[row] = passes[row] * if_passes + (passed[row] - passes[row]) * if_fails
        for output in range(len(credits)):
            own = walk.sums[level, output, point]
            above = walk.sums[level - 1, output, point]
            credit = credits[output]
            for row in range(len(own)):
                credit[row] += factors[row] * own[row]
                above[row] = own[row] if is_first else above[row] + own[row]


@kernel
def add_shapley_values(
    routes: Routes,
    nodes: tuple[Floats, Floats],
    bins: Bins,
    rows: Array,
    rule: Floats,
    walk: Walk,
    credits: Floats,
) -> None:
    """Of the first tree of `routes`.

    `nodes` has sizes and values; `credits` is columns × outputs × rows.
    """
    sizes, values = nodes
    path = walk.path
    level = 0
    path[0, _NODE] = routes.roots[0]
    path[0, _SIDES_DONE] = 0
    while True:
        node = np.uint32(path[level, _NODE])
        side = path[level, _SIDES_DONE]
        is_leaf = routes.steps[node, ONWARD] == node
        if not is_leaf and side < 2:
            column = routes.steps[node, COLUMN]
            child = routes.steps[node, ONWARD] + side
            path[level, _SIDES_DONE] = side + 1
            level = level + 1
            earlier = walk.last_level[column]
            path[level, _NODE] = child
            path[level, _EARLIER] = earlier
            path[level, _SIDES_DONE] = 0
            walk.last_level[column] = level
            walk.shares[level] = walk.shares[earlier] * sizes[child] / sizes[node]
            for at in range(len(rows)):
                follows = next_node(bins, routes, node, rows[at], routes.levels) == child
                walk.passes[level, at] = walk.passes[earlier, at] * follows
            _descend(walk, level, rule)
            continue
        if not level:
            return
        for output in range(values.shape[1] if is_leaf else 0):
            for point in range(rule.shape[1]):
                own = walk.sums[level, output, point]
                products = walk.products[level, point]
                value = values[node, output]
                for at in range(len(own)):
                    own[at] = value * products[at]
        column = routes.steps[path[level - 1, _NODE], COLUMN]
        _ascend(walk, level, rule, path[level - 1, _SIDES_DONE] == 1, credits[column])
        walk.last_level[column] = path[level, _EARLIER]
        level = level - 1
