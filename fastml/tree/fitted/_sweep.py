"""Score a whole sequence of ever smaller trees in one pass over the test rows.

Lowering β and raising alpha both only turn nodes into leaves. So each node has a `stop`, the
first step at which it no longer splits, and as the steps go on a row climbs from its leaf toward
the root. It is scored only at the steps where it moves. A single tree's losses need no climb, since
the rows of a node can be added up first.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastml.base._metrics import LEAST_PROBABILITY
from fastml.data._costs import cheapest
from fastml.runtime._jit import Array, Codes, Counts, Floats, frozen, kernel, step, step_by_type
from fastml.runtime._threads import parallel_map, slices
from fastml.tree.fitted._tree import Tree
from fastml.tree.fitted._votes import VotingRule, resolve
from fastml.tree.table._grouping import Packed

HITS, PREDICTED = 0, 1
_CHUNK_CELLS = 2**17
DECISION, BRIER, LOG_LOSS = range(3)


class _Climb(NamedTuple):
    """A row at a node goes `to` another at step `at`; `first` is where it stands at step 0."""

    first: Codes
    to: Codes
    at: Codes


@kernel
def _plan_climb(parent: Codes, stop: Codes, offset: int, n_steps: int, climb: _Climb) -> None:
    climb.first[offset] = offset
    climb.to[offset] = offset
    climb.at[offset] = n_steps
    for node in range(1, len(parent)):
        above = offset + parent[node]
        together = stop[node] == stop[parent[node]]
        climb.first[offset + node] = climb.first[above] if together else offset + node
        climb.to[offset + node] = climb.first[above]
        climb.at[offset + node] = stop[parent[node]]


def _plan_climbs(trees: Sequence[Tree], stops: Sequence[Array], n_steps: int) -> _Climb:
    """Over the nodes of all trees. A node's stop is at most its parent's."""
    climb = _Climb(*np.empty((3, sum(map(len, trees))), np.int32))
    offset = 0
    for tree, stop in zip(trees, stops):
        _plan_climb(tree.parent, stop.astype(np.int32), offset, n_steps, climb)
        offset += len(tree)
    return climb


@step
def _climb_to(climb: _Climb, here: Codes, now: int, n_steps: int) -> int:
    """Move a row in each tree to where it stands `now`. Returns the step of its next move."""
    until = n_steps
    for tree in range(len(here)):
        if now == 0:
            here[tree] = climb.first[np.uint32(here[tree])]
        if climb.at[np.uint32(here[tree])] == now:
            here[tree] = climb.to[np.uint32(here[tree])]
        until = min(until, climb.at[np.uint32(here[tree])])
    return until


class _Hits(NamedTuple):
    """Counts the rows that each class is given, and gets right. One tree alone is not `voting`."""

    vote_rule: VotingRule
    voting: bool
    test: Packed


def _count_hit(
    judge: _Hits, row: int, here: Codes, scratch: Floats, start: Counts, end: Counts
) -> None:
    test = judge.test
    weight = test.weights[row] if len(test.weights) else 1
    if judge.voting:
        label = resolve(judge.vote_rule, here, test.words[row], scratch)
    else:
        label = judge.vote_rule.verdict[here[0]]
    hit = weight * (label == test.codes[row])
    start[HITS, label] += hit
    end[HITS, label] -= hit
    start[PREDICTED, label] += weight
    end[PREDICTED, label] -= weight


class _Losses(NamedTuple):
    """Adds up the rows' losses and their squares, where one tree a class gives probabilities."""

    kind: int
    strengths: Floats  # Each node's share of positives.
    own_code: Codes  # The tree of each of the data's classes, or -1.
    costs: Floats
    charges: Floats  # The data's classes × the trees.
    tie: float
    actual: Codes
    weights: Floats


@step
def _cheapest_class(judge: _Losses, shares: Floats, total: float, expected: Floats) -> int:
    least = np.inf
    for label in range(len(shares)):
        expected[label] = 0
        for other in range(len(shares)):
            expected[label] += shares[other] / total * judge.costs[other, label]
        least = min(least, expected[label])
    choice = 0
    while expected[choice] > least + judge.tie:
        choice += 1
    return choice


def _add_loss(
    judge: _Losses, row: int, here: Codes, scratch: Floats, start: Floats, end: Floats
) -> None:
    shares = scratch[0]
    total = squares = 0.0
    for tree in range(len(here)):
        shares[tree] = judge.strengths[here[tree]]
        total += shares[tree]
        squares += shares[tree] ** 2
    own = judge.own_code[judge.actual[row]]
    right = shares[own] / total if own >= 0 else 0.0
    if judge.kind == LOG_LOSS:
        loss = -np.log(min(max(right, LEAST_PROBABILITY), 1 - LEAST_PROBABILITY))
    elif judge.kind == BRIER:
        loss = squares / total**2 - 2 * right + 1
        if len(judge.own_code) == 2:
            loss /= 2
    else:
        loss = judge.charges[judge.actual[row], _cheapest_class(judge, shares, total, scratch[1])]
    for power in range(2):
        start[power] += judge.weights[row] * loss ** (power + 1)
        end[power] -= judge.weights[row] * loss ** (power + 1)


# Add a row's score to the changes at the `start` of its stay at some nodes, and take it off at the
# `end`.
_score_stay = step_by_type(_Hits=_count_hit, _Losses=_add_loss)


@kernel
def _sweep_rows(
    judge: _Hits | _Losses,
    climb: _Climb,
    first_row: int,
    nodes: Codes,
    scratch: Floats,
    changes: Array,
) -> None:
    n_steps = len(changes) - 1
    for at in range(len(nodes)):
        here = nodes[at]
        scratch[0, 0] = np.nan  # `resolve` has a new row.
        now = 0
        while now < n_steps:
            until = _climb_to(climb, here, now, n_steps)
            _score_stay(judge, first_row + at, here, scratch, changes[now], changes[until])
            now = until


def _sweep(judge: _Hits | _Losses, climb: _Climb, leaves: Codes, blank: Array) -> Array:
    """The judge's sums at each step. `leaves` is rows × trees, and `blank` has a step to spare."""
    n_trees = leaves.shape[1]

    def sweep(rows: slice) -> Array:
        changes = blank.copy()
        _sweep_rows(judge, climb, rows.start, leaves[rows].copy(), np.empty((2, n_trees)), changes)
        return changes

    changes = np.sum(parallel_map(sweep, slices(len(leaves), _CHUNK_CELLS // n_trees)), axis=0)
    return np.cumsum(changes[:-1], axis=0)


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
        n_classes = len(self.trees) if self.voting else self.trees[0].sums.shape[1]
        judge = _Hits(self.vote_rule, self.voting, self.test.take(slice(None)))
        blank = np.zeros((n_steps + 1, 2, n_classes), np.int64)
        return _sweep(judge, _plan_climbs(self.trees, stops, n_steps), self.leaves, blank)


class Loss(NamedTuple):
    """How a classifier's rows are scored, over all classes of the data.

    `costs` is what the model decides by, and `charges` what its decisions cost; None is 0/1.
    """

    kind: int
    n_classes: int
    costs: Floats | None = None
    charges: Floats | None = None

    def of_nodes(self, tree: Tree, codes: Codes) -> Floats:
        """Nodes × actual classes. `codes` places the tree's classes among the data's."""
        if self.kind == DECISION:
            own = None if self.costs is None else self.costs[np.ix_(codes, codes)]
            verdicts = codes[tree.majority if own is None else cheapest(tree.values(), own)]
            if self.charges is None:
                return verdicts[:, None] != np.arange(self.n_classes)
            return self.charges.T[verdicts]
        shares = np.zeros((len(tree), self.n_classes))
        shares[:, codes] = tree.values()
        if self.kind == LOG_LOSS:
            return -np.log(shares.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY))
        squares = np.einsum("ij,ij->i", shares, shares)[:, None] - 2 * shares + 1
        return squares / (2 if self.n_classes == 2 else 1)


def _over_steps(tree: Tree, stop: Array, moments: Sequence[Floats], n_steps: int) -> Floats:
    until = np.append(n_steps, stop[tree.parent[1:]])
    live = np.flatnonzero(stop < until)
    changes = [
        np.bincount(stop[live], each[live], n_steps + 1)
        - np.bincount(until[live], each[live], n_steps + 1)
        for each in moments
    ]
    return np.cumsum(changes, axis=1)[:, :-1]


def class_losses(
    tree: Tree, stop: Array, n_steps: int, losses: Floats, test: tuple[Codes, Codes, Floats]
) -> Floats:
    """The weighted sums of the losses and of their squares: 2 × steps.

    `test` is the rows' leaves, classes and weights.
    """
    leaves, actual, weights = test
    counts = np.bincount(leaves.astype(np.int64) * losses.shape[1] + actual, weights, losses.size)
    charged = tree.below(counts.reshape(losses.shape)) * losses
    moments = np.einsum("ij->i", charged), np.einsum("ij,ij->i", charged, losses)
    return _over_steps(tree, stop, moments, n_steps)


@kernel
def _add_errors(
    parent: Codes, values: Floats, test: tuple[Codes, Floats, Floats], sums: Floats
) -> None:
    leaves, targets, weights = test
    for row in range(len(leaves)):
        node = leaves[row]
        while node >= 0:
            square = (targets[row] - values[node]) ** 2
            sums[0, node] += weights[row] * square
            sums[1, node] += weights[row] * square * square
            node = parent[node] if node else -1


def squared_errors(
    tree: Tree, stop: Array, n_steps: int, test: tuple[Codes, Floats, Floats]
) -> Floats:
    """As `class_losses`, for numeric targets."""
    sums = np.zeros((2, len(tree)))
    values = tree.values().ravel()
    for rows in slices(len(test[0]), 2**18):
        _add_errors(tree.parent, values, tuple(frozen(each[rows]) for each in test), sums)  # type: ignore[arg-type]
    return _over_steps(tree, stop, list(sums), n_steps)


def vote_losses(
    trees: Sequence[Tree],
    stops: Sequence[Array],
    n_steps: int,
    scoring: tuple[Loss, Floats, Codes],
    test: tuple[Codes, Codes, Floats],
) -> Floats:
    """As `class_losses`, for one tree a class under the "probability" resolver.

    `scoring` also has each node's strength, and the trees' classes among the data's. The leaves in
    `test` are rows × trees.
    """
    loss, strengths, codes = scoring
    own_code = np.full(loss.n_classes, -1, np.int32)
    plain = 1 - np.eye(loss.n_classes)
    own_code[codes] = np.arange(len(codes))
    costs = (plain if loss.costs is None else loss.costs)[np.ix_(codes, codes)]
    charges = np.ascontiguousarray((plain if loss.charges is None else loss.charges)[:, codes])
    tie = 1e-12 * np.abs(costs).max()
    leaves, actual, weights = test
    judge = _Losses(
        loss.kind, strengths, own_code, frozen(costs), charges, tie, frozen(actual), frozen(weights)
    )
    return _sweep(judge, _plan_climbs(trees, stops, n_steps), leaves, np.zeros((n_steps + 1, 2))).T
