"""Cost-complexity pruning: the alpha at which each node of a tree becomes a leaf.

A branch is a connected set of splits that fall together; its strength is the risk that it saves
for each leaf that it adds. From the leaves up, a split absorbs the branches below it that are
stronger than it is, since they cannot outlive it. Branches wait in mergeable (skew) heaps, which
makes the whole path O(nodes · log nodes).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastml.data._costs import cost_matrix
from fastml.data._inputs import Costs
from fastml.runtime._jit import Array, Codes, Counts, Floats, kernel, step
from fastml.tree.fitted._model import TreeModel
from fastml.tree.fitted._tree import Tree

RISKS = ("error", "entropy")
SQUARED_ERROR = "squared_error"
_NONE = -1
_SAME_STRENGTH = 1e-10  # Relative. Rounding must not part links that are equal.
_SAME_ALPHA = 1e-12


class _Branches(NamedTuple):
    """By the branch's top node. `heap` is the strongest branch at or below a node."""

    saving: Floats
    n_splits: Floats
    left: Counts
    right: Counts
    heap: Counts


@step
def _strength(branches: _Branches, node: int) -> float:
    return branches.saving[node] / branches.n_splits[node]


@step
def _meld(branches: _Branches, first: np.int64, second: np.int64) -> np.int64:
    root = tail = np.int64(_NONE)
    while first != _NONE or second != _NONE:
        if first == _NONE or (
            second != _NONE and _strength(branches, second) > _strength(branches, first)
        ):
            first, second = second, first
        if tail == _NONE:
            root = first
        else:
            branches.left[tail] = first
        if second == _NONE:
            break
        tail = first
        first = branches.right[first]
        branches.right[tail] = branches.left[tail]
        branches.left[tail] = _NONE
    return root


@kernel
def _absorb_branches(parent: Codes, branches: _Branches) -> None:
    for no in range(len(parent) - 2, 0, -2):
        node = np.int64(parent[no])
        top = _meld(branches, branches.heap[no], branches.heap[no + 1])
        while top != _NONE and _strength(branches, top) >= _strength(branches, node):
            branches.saving[node] += branches.saving[top]
            branches.n_splits[node] += branches.n_splits[top]
            top = _meld(branches, branches.left[top], branches.right[top])
        branches.left[node] = top
        branches.heap[node] = node


def _savings(tree: Tree, risk: str, costs: Floats | None) -> Floats:
    """The risk, in counts, that each split saves by itself."""
    if risk != "error":
        return tree.gain * tree.size
    wrong = tree.size - tree.sums.max(axis=1) if costs is None else (tree.sums @ costs).min(axis=1)
    savings = np.zeros(len(tree))
    savings[~tree.is_leaf] = wrong[~tree.is_leaf] - wrong[1::2] - wrong[2::2]
    return savings * (savings > _SAME_ALPHA * np.abs(wrong))  # Rounded weights may not tie.


def distinct(alphas: Floats) -> Floats:
    """Sorted, and of values that differ only by rounding, the largest."""
    values = np.unique(alphas)
    return values[np.append(np.diff(values) > _SAME_STRENGTH * values[1:], True)[: len(values)]]


def _collapse_alphas(tree: Tree, risk: str, costs: Floats | None) -> Floats:
    """For each node, the least alpha at which it no longer splits; -1 for a leaf."""
    branches = _Branches(
        _savings(tree, risk, costs), np.ones(len(tree)), *np.full((3, len(tree)), _NONE)
    )
    _absorb_branches(tree.parent, branches)
    strengths = branches.saving / (branches.n_splits * float(tree.size[0]))
    alphas = tree.lowest_on_path(np.where(tree.is_leaf, -1, strengths))
    levels = distinct(alphas)
    return levels[np.searchsorted(levels, alphas)]


def first_alpha_reaching(alphas: Floats, collapse: Floats) -> Array:
    """For each node, the index of the first of the ascending `alphas` that makes it a leaf."""
    return np.searchsorted(alphas * (1 + _SAME_ALPHA), collapse)


def _against_the_rest(costs: Floats, totals: Floats, code: int) -> Floats:
    """The mean costs of missing one class, and of taking the rows of others for it."""
    regrets = costs - costs.diagonal()[:, None]
    rest = np.arange(len(costs)) != code
    miss = regrets[code, rest].sum() / max(1, rest.sum())
    alarm = regrets[rest, code] @ totals[rest] / max(1, totals[rest].sum())
    return np.array([[0, alarm], [miss, 0]])


class Pruner(NamedTuple):
    """What pruning trades against leaves: a risk, and for each tree its costs or None."""

    risk: str
    costs: list[Floats | None]

    @classmethod
    def of(cls, model: TreeModel, risk: str, costs: Costs) -> "Pruner":
        matrix = None if model.classes is None else cost_matrix(costs, model.classes)
        if matrix is None or not model.is_voting:
            return cls(risk, [matrix] * len(model.trees))
        totals = np.array([tree.sums[0, 1] for tree in model.trees], float)
        return cls(risk, [_against_the_rest(matrix, totals, code) for code in range(len(totals))])

    def collapse_alphas(self, trees: Sequence[Tree]) -> list[Floats]:
        return [_collapse_alphas(tree, self.risk, own) for tree, own in zip(trees, self.costs)]

    def prune(self, trees: Sequence[Tree], alpha: float) -> list[Tree]:
        stops = (
            first_alpha_reaching(np.array([alpha]), each) for each in self.collapse_alphas(trees)
        )
        return [tree.cut(stop == 0) for tree, stop in zip(trees, stops)]


class Path(NamedTuple):
    """The subtrees of some trees that share one alpha, from unpruned (alpha -1) to their roots."""

    alphas: Floats
    n_leaves: Counts

    @classmethod
    def of(cls, collapse: Sequence[Floats]) -> "Path":
        everything = np.concatenate(collapse)
        alphas = distinct(everything)
        collapsed = np.cumsum(np.bincount(np.searchsorted(alphas, everything)))
        return cls(alphas, len(collapse) + len(everything) - collapsed)
