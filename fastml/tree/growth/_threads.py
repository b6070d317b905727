"""Share a tree's subtrees among threads.

A thread that sees another idle hands it the largest node on its stack. The pieces are put in
breadth-first order at the end, so the tree does not depend on who grew what.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastml.runtime._jit import Array, Counts
from fastml.runtime._threads import Job, checkpoint
from fastml.tree.growth._nodes import Nodes, Piece, first_nodes

_HURRY = 64  # How much sooner a kernel returns while some thread is idle.


class Builder(Protocol):
    """One thread's stack, with a subtree's root at height 0, and room for its nodes."""

    nodes: Nodes

    def advance(self, bottom: int, top: int, n_nodes: int, pace: Counts) -> tuple[int, int]:
        """Grow until a budget of work is spent, at `pace[0]`, which other threads may change.

        Returns the stack's new top and the number of nodes.
        """

    def give_away(self, height: int) -> tuple[int, Any]:
        """The node at this height of the stack, and the root from which another can grow it."""


class _Task(NamedTuple):
    piece: Piece
    root: Any


class _Team(Job[_Task]):
    """Its kernels all read one `pace`. A stale value only moves the moment at which they return."""

    def __init__(self, whole: _Task) -> None:
        super().__init__([whole])
        self.pace = np.ones(1, np.int64)


def grow_piece(builder: Builder, piece: Piece, job: _Team | None = None) -> Piece:
    bottom = 0
    top = 0
    n_nodes = 1
    pace = job.pace if job else np.ones(1, np.int64)
    while top >= bottom:
        checkpoint()
        pace[0] = _HURRY if job and job.wants_work() else 1
        top, n_nodes = builder.advance(bottom, top, n_nodes, pace)
        while job and top > bottom and job.wants_work():
            node, root = builder.give_away(bottom)
            piece.grafts.append((node, graft := Piece()))
            job.add(_Task(graft, root))
            bottom += 1
    piece.nodes = first_nodes(builder.nodes, n_nodes)
    return piece


def grow_on_threads(start: Callable[[Any], Builder], root: Any, threads: int) -> Piece:
    def grow(task: _Task) -> None:
        grow_piece(start(task.root), task.piece, job)
        job.pace[0] = _HURRY

    job = _Team(_Task(whole := Piece(), root))
    job.run(grow, threads)
    return whole


class Grown(NamedTuple):
    """A tree, and its root's histogram as slots × lanes, if that was asked for.

    Where each row is one count of a regression tree, `rows` may list them leaf by leaf, with every
    "no" side before its "yes" side.
    """

    piece: Piece
    histogram: Counts
    rows: Array | None = None
