"""Score a whole sequence of ever smaller trees in one pass over the test rows.

Lowering β and raising alpha both only turn nodes into leaves. So each node has a `stop`, the
first step at which it no longer splits, and as the steps go on a row climbs from its leaf toward
the root. Its class is worked out only at the steps where it moves.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastml.runtime._jit import Array, Codes, Counts, Floats, kernel, step
from fastml.runtime._threads import parallel_map, slices
from fastml.tree.fitted._tree import Tree
from fastml.tree.fitted._votes import VotingRule, resolve
from fastml.tree.table._grouping import Packed

HITS, PREDICTED = 0, 1
_CHUNK_CELLS = 2**19


class Climb(NamedTuple):
    """A row at a node goes `to` another at step `at`; `first` is where it stands at step 0."""

    first: Codes
    to: Codes
    at: Codes


@kernel
def _plan_climb(parent: Codes, stop: Codes, offset: int, n_steps: int, climb: Climb) -> None:
    climb.first[offset], climb.to[offset], climb.at[offset] = offset, offset, n_steps
    for node in range(1, len(parent)):
        above = offset + parent[node]
        together = stop[node] == stop[parent[node]]
        climb.first[offset + node] = climb.first[above] if together else offset + node
        climb.to[offset + node], climb.at[offset + node] = climb.first[above], stop[parent[node]]


def plan_climb(trees: Sequence[Tree], stops: Sequence[Array], n_steps: int) -> Climb:
    """Over the nodes of all trees. A node's stop is at most its parent's."""
    climb, offset = Climb(*np.empty((3, sum(map(len, trees))), np.int32)), 0
    for tree, stop in zip(trees, stops):
        _plan_climb(tree.parent, stop.astype(np.int32), offset, n_steps, climb)
        offset += len(tree)
    return climb


@step
def climb_to(climb: Climb, here: Codes, now: int, n_steps: int) -> int:
    """Move a row in each tree to where it stands `now`. Returns the step of its next move."""
    until = n_steps
    for tree in range(len(here)):
        if now == 0:
            here[tree] = climb.first[np.uint32(here[tree])]
        if climb.at[np.uint32(here[tree])] == now:
            here[tree] = climb.to[np.uint32(here[tree])]
        until = min(until, climb.at[np.uint32(here[tree])])
    return until


@kernel
def _sweep_rows(
    vote_rule: VotingRule,
    voting: bool,
    climb: Climb,
    test: Packed,
    nodes: Codes,
    scratch: Floats,
    changes: Counts,
) -> None:
    n_steps = len(changes) - 1
    for row in range(len(nodes)):
        here, weight = nodes[row], test.weights[row] if len(test.weights) else 1
        scratch[0, 0], now = np.nan, 0
        while now < n_steps:
            until = climb_to(climb, here, now, n_steps)
            label = (
                resolve(vote_rule, here, test.words[row], scratch)
                if voting
                else vote_rule.verdict[here[0]]
            )
            hit = weight * (label == test.codes[row])
            changes[now, HITS, label] += hit
            changes[until, HITS, label] -= hit
            changes[now, PREDICTED, label] += weight
            changes[until, PREDICTED, label] -= weight
            now = until


class Sweep(NamedTuple):
    """Trees and test rows, with the leaves that they reach as rows × trees.

    One tree alone is not `voting`, and needs no words.
    """

    trees: Sequence[Tree]
    vote_rule: VotingRule
    voting: bool
    test: Packed
    leaves: Codes

    def tally(self, stops: Sequence[Array], n_steps: int) -> Counts:
        """Steps × (HITS, PREDICTED) × classes. A node's stop is at most its parent's."""
        climb = plan_climb(self.trees, stops, n_steps)
        n_classes = len(self.trees) if self.voting else self.trees[0].sums.shape[1]

        def sweep(rows: slice) -> Counts:
            changes = np.zeros((n_steps + 1, 2, n_classes), np.int64)
            nodes, scratch = self.leaves[rows].copy(), np.empty((2, n_classes))
            _sweep_rows(
                self.vote_rule, self.voting, climb, self.test.take(rows), nodes, scratch, changes
            )
            return changes

        chunks = slices(len(self.leaves), _CHUNK_CELLS // (4 * len(self.trees)))
        return np.cumsum(np.sum(parallel_map(sweep, chunks), axis=0)[:-1], axis=0)
