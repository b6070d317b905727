"""Walk rows down a tree.

One row's walk is a chain of loads that each wait for the last. So a run of rows takes a few steps
together, and then those at a leaf drop out of the run, all without a branch.
"""

from typing import NamedTuple

import numpy as np

from fastml.runtime._jit import Array, Codes, Floats, Words, frozen, kernel
from fastml.tree.fitted._tree import Route, Tree

_RUN = 256
_STRIDE = 5


class Values(NamedTuple):
    """Rows of numbers, and each node's threshold: NaN where it tests for a gap."""

    cells: Floats
    thresholds: Floats


@kernel
def _walk(
    route: Route, words: Words | None, values: Values | None, leaves: Codes, scratch: Array
) -> None:
    """Rows come as `words` or as `values`. The branch of the one that is None is not compiled."""
    rows, nodes = scratch[0], scratch[1]
    for start in range(0, len(leaves), len(rows)):
        count = np.uint64(min(len(rows), len(leaves) - start))
        for at in range(count):
            rows[at], nodes[at] = np.uint64(start) + at, 0
        while count:
            for _ in range(_STRIDE if route.mask[0] else 0):
                for at in range(count):
                    row, node = rows[at], nodes[at]
                    if words is not None:
                        answer = words[row, route.place[node]] & route.mask[node] != 0
                    if values is not None:
                        cell, limit = values.cells[row, route.place[node]], values.thresholds[node]
                        answer = (cell > limit) | ((cell != cell) & (limit != limit))
                        answer &= route.mask[node] != 0
                    nodes[at] = route.onward[node] + np.uint64(answer)
            kept = np.uint64(0)
            for at in range(count):
                row, node = rows[at], nodes[at]
                leaves[row], rows[kept], nodes[kept] = node, row, node
                kept += np.uint64(route.mask[node] != 0)
            count = kept


def find_leaves(tree: Tree, words: Words) -> Codes:
    leaves = np.empty(len(words), np.int32)
    _walk(tree.route, frozen(words), None, leaves, np.empty((2, _RUN), np.uint64))
    return leaves


def find_leaves_by_value(route: Route, thresholds: Floats, cells: Floats) -> Codes:
    """Here the places of `route` are columns of `cells`."""
    leaves = np.empty(len(cells), np.int32)
    _walk(route, None, Values(cells, thresholds), leaves, np.empty((2, _RUN), np.uint64))
    return leaves
