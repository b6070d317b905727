"""Walk rows down a tree.

One row's walk is a chain of loads that each wait for the last. So a run of rows takes each step
together, and those that reach a leaf drop out of the run, all without a branch.
"""

from typing import NamedTuple

import numpy as np

from fastml.runtime._jit import Array, Codes, Floats, Words, frozen, kernel
from fastml.tree._gain import LEAF
from fastml.tree._nodes import Tree
from fastml.tree._partition import bit

_RUN = 256


class Values(NamedTuple):
    """Rows of numbers, and each node's threshold: NaN where it tests for a gap."""

    cells: Floats
    thresholds: Floats


@kernel
def _walk(
    links: Codes, words: Words | None, values: Values | None, leaves: Codes, walking: Array
) -> None:
    """Rows come as `words` or as `values`. The branch of the one that is None is not compiled."""
    for start in range(0, len(leaves), len(walking)):
        count = min(len(walking), len(leaves) - start)
        for at in range(count):
            walking[at], leaves[start + at] = start + at, 0
        while count and links[0, 0] != LEAF:
            remaining = 0
            for at in range(count):
                row = walking[at]
                node = np.uint32(leaves[row])
                if words is not None:
                    answer = bit(words[row], np.int64(links[node, 0]))
                if values is not None:
                    cell, limit = (
                        values.cells[row, np.uint32(links[node, 0])],
                        values.thresholds[node],
                    )
                    answer = np.int64((cell > limit) | ((cell != cell) & (limit != limit)))
                child = np.uint32(links[node, 1] + answer)
                leaves[row], walking[np.uint64(remaining)] = child, row
                remaining += links[child, 0] != LEAF
            count = remaining


def find_leaves(tree: Tree, words: Words) -> Codes:
    leaves = np.empty(len(words), np.int32)
    _walk(tree.links, frozen(words), None, leaves, np.empty(_RUN, np.uint64))
    return leaves


def find_leaves_by_value(links: Codes, thresholds: Floats, cells: Floats) -> Codes:
    """Here `links` names columns of `cells`, not bits."""
    leaves = np.empty(len(cells), np.int32)
    _walk(links, None, Values(cells, thresholds), leaves, np.empty(_RUN, np.uint64))
    return leaves
