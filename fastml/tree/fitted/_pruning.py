"""Cost-complexity pruning: the alpha at which each node of a tree becomes a leaf.

A branch is a connected set of splits that fall together; its strength is the risk that it saves
for each leaf that it adds. From the leaves up, a split absorbs the branches below it that are
stronger than it is, since they cannot outlive it. Branches wait in mergeable (skew) heaps, which
makes the whole path O(nodes · log nodes).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastml.runtime._jit import Array, Counts, Floats, kernel, step
from fastml.tree.fitted._tree import Route, Tree

RISKS = ("error", "entropy")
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
        tail, first = first, branches.right[first]
        branches.right[tail], branches.left[tail] = branches.left[tail], _NONE
    return root


@kernel
def _absorb_branches(route: Route, branches: _Branches) -> None:
    for node in range(len(route.mask) - 1, -1, -1):
        if not route.mask[node]:
            continue
        no = np.int64(route.onward[node])
        top = _meld(branches, branches.heap[no], branches.heap[no + 1])
        while top != _NONE and _strength(branches, top) >= _strength(branches, node):
            branches.saving[node] += branches.saving[top]
            branches.n_splits[node] += branches.n_splits[top]
            top = _meld(branches, branches.left[top], branches.right[top])
        branches.left[node], branches.heap[node] = top, node


def _savings(tree: Tree, risk: str) -> Floats:
    """The risk, in weight units, that each split saves by itself."""
    if risk == "entropy":
        return tree.gain * tree.size
    right, savings = tree.majority_size, np.zeros(len(tree))
    savings[~tree.is_leaf] = right[1::2] + right[2::2] - right[~tree.is_leaf]
    return savings * (savings > _SAME_ALPHA * (tree.size - right))  # Rounded weights may not tie.


def distinct(alphas: Floats) -> Floats:
    """Sorted, and of values that differ only by rounding, the largest."""
    values = np.unique(alphas)
    return values[np.append(np.diff(values) > _SAME_STRENGTH * values[1:], True)[: len(values)]]


def collapse_alphas(tree: Tree, risk: str) -> Floats:
    """For each node, the least alpha at which it no longer splits; -1 for a leaf."""
    branches = _Branches(_savings(tree, risk), np.ones(len(tree)), *np.full((3, len(tree)), _NONE))
    _absorb_branches(tree.route, branches)
    strengths = branches.saving / (branches.n_splits * float(tree.size[0]))
    alphas = tree.lowest_on_path(np.where(tree.is_leaf, -1, strengths))
    levels = distinct(alphas)
    return levels[np.searchsorted(levels, alphas)]


def first_alpha_reaching(alphas: Floats, collapse: Floats) -> Array:
    """For each node, the index of the first of the ascending `alphas` that makes it a leaf."""
    return np.searchsorted(alphas * (1 + _SAME_ALPHA), collapse)


def prune_tree(tree: Tree, alpha: float, risk: str) -> Tree:
    return tree.cut(first_alpha_reaching(np.array([alpha]), collapse_alphas(tree, risk)) == 0)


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
