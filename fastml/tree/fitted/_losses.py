"""The loss of every tree in a sequence of ever smaller ones, in one pass over the test rows.

Each node has a `stop`, the first step at which it no longer splits. It is a leaf from that step
until its parent's.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastml.base._metrics import LEAST_PROBABILITY
from fastml.data._costs import cheapest
from fastml.runtime._jit import Array, Codes, Floats, frozen, kernel
from fastml.runtime._threads import parallel_map, slices
from fastml.tree.fitted._sweep import Climb, climb_to, plan_climb
from fastml.tree.fitted._tree import Tree

DECISION, BRIER, LOG_LOSS = range(3)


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
    sums, values = np.zeros((2, len(tree))), tree.values().ravel()
    for rows in slices(len(test[0]), 2**18):
        _add_errors(tree.parent, values, tuple(frozen(each[rows]) for each in test), sums)  # type: ignore[arg-type]
    return _over_steps(tree, stop, list(sums), n_steps)


class _Voting(NamedTuple):
    """`strengths` is each node's share of positives.

    `charges` is the data's classes × the trees.
    """

    kind: int
    strengths: Floats
    own_code: Codes
    costs: Floats
    charges: Floats
    tie: float


@kernel
def _sweep_votes(
    voting: _Voting,
    climb: Climb,
    test: tuple[Codes, Codes, Floats],
    scratch: Floats,
    changes: Floats,
) -> None:
    nodes, actual, weights = test
    shares = scratch[0]
    expected = scratch[1]
    n_steps = len(changes) - 1
    for row in range(len(nodes)):
        here, own, now = nodes[row], voting.own_code[actual[row]], 0
        while now < n_steps:
            until, total, squares = climb_to(climb, here, now, n_steps), 0.0, 0.0
            for tree in range(len(here)):
                shares[tree] = voting.strengths[here[tree]]
                total, squares = total + shares[tree], squares + shares[tree] ** 2
            right = shares[own] / total if own >= 0 else 0.0
            if voting.kind == LOG_LOSS:
                loss = -np.log(min(max(right, LEAST_PROBABILITY), 1 - LEAST_PROBABILITY))
            elif voting.kind == BRIER:
                loss = (squares / total**2 - 2 * right + 1) / (
                    2 if len(voting.own_code) == 2 else 1
                )
            else:
                least, choice = np.inf, 0
                for tree in range(len(here)):
                    expected[tree] = 0
                    for other in range(len(here)):
                        expected[tree] += shares[other] / total * voting.costs[other, tree]
                    least = min(least, expected[tree])
                while expected[choice] > least + voting.tie:
                    choice += 1
                loss = voting.charges[actual[row], choice]
            for power in range(2):
                changes[now, power] += weights[row] * loss ** (power + 1)
                changes[until, power] -= weights[row] * loss ** (power + 1)
            now = until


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
    own_code, plain = np.full(loss.n_classes, -1, np.int32), 1 - np.eye(loss.n_classes)
    own_code[codes] = np.arange(len(codes))
    costs = (plain if loss.costs is None else loss.costs)[np.ix_(codes, codes)]
    charges = np.ascontiguousarray((plain if loss.charges is None else loss.charges)[:, codes])
    voting = _Voting(
        loss.kind, strengths, own_code, frozen(costs), charges, 1e-12 * np.abs(costs).max()
    )
    climb = plan_climb(trees, stops, n_steps)

    def sweep(rows: slice) -> Floats:
        changes = np.zeros((n_steps + 1, 2))
        own = test[0][rows].copy(), *map(frozen, (test[1][rows], test[2][rows]))
        _sweep_votes(voting, climb, own, np.empty((2, len(trees))), changes)  # type: ignore[arg-type]
        return changes

    changes = np.sum(parallel_map(sweep, slices(len(test[0]), 2**17 // len(trees))), axis=0)
    return np.cumsum(changes, axis=0)[:-1].T
