"""Splits, and the nodes that hold them while a tree grows."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fastml.runtime._jit import Array, Codes, Counts, Words, long_kernel, step
from fastml.runtime._limits import MAX_NODES, check_count, check_memory
from fastml.runtime._vectors import prefetch

LEAF = -1
ABOVE, ABOVE_OR_MISSING, EQUAL, AMONG = range(4)
_REMEDY = "set max_depth or min_samples_leaf, or lower beta"


class Split(NamedTuple):
    """A node's test of one `column`, or LEAF. By its `form`, a row goes to the "yes" child if its
    bin is

    ABOVE         above `cut`
    ABOVE_OR_MISSING  above `cut`, or 0, the bin of missing values
    EQUAL         `cut`
    AMONG         one of the bits of a set of levels
    """

    column: int
    form: int | np.integer
    cut: int | np.integer


class Splits(NamedTuple):
    """The Split of each node. The set of one that is AMONG is the line `cut` of `levels`."""

    column: Codes
    form: Array
    cut: Codes
    levels: Words


class Nodes(NamedTuple):
    """The "yes" child follows the "no" child. `sums` is nodes × the statistic's lanes."""

    splits: Splits
    first_child: Codes
    sums: Counts


@step
def bin_range(split: Split) -> tuple[np.uint32, np.uint32]:
    """The first of the bins that say "yes", and their number, unless the form is AMONG.

    They are counted modulo 2³², so that they can run on into the missing values' 0.
    """
    if split.form == EQUAL:
        return np.uint32(split.cut), np.uint32(1)
    return np.uint32(split.cut + 1), np.uint32(
        2**32 - split.cut if split.form == ABOVE_OR_MISSING else 2**31
    )


@step
def add_children(nodes: Nodes, node: int, split: Split, no: int) -> None:
    """Make a leaf a split. Its children are leaves whose sums are still to be filled in."""
    splits = nodes.splits
    splits.column[node], splits.form[node], splits.cut[node] = split
    nodes.first_child[node] = no
    splits.column[no] = LEAF
    splits.column[no + 1] = LEAF


def blank_nodes(capacity: int, totals: Counts, n_words: int) -> Nodes:
    """Room for `capacity` nodes, of which the first is a leaf. Each has a line for a set."""
    check_count(capacity, MAX_NODES, "nodes", _REMEDY)
    size = 24 * capacity * (len(totals) + n_words + 2)
    check_memory(size, f"a tree of {capacity:,} nodes", _REMEDY)
    column, cut, first_child = np.empty((3, capacity), np.int32)
    levels = np.empty((capacity, n_words), np.uint64)
    sums = np.empty((capacity, len(totals)), totals.dtype)
    column[0] = LEAF
    sums[0] = totals
    return Nodes(Splits(column, np.empty(capacity, np.uint8), cut, levels), first_child, sums)


def _arrays(nodes: Nodes) -> tuple[Array, ...]:
    return *nodes.splits, nodes.first_child, nodes.sums


def first_nodes(nodes: Nodes, count: int) -> Nodes:
    splits = Splits(*(array[:count] for array in nodes.splits))
    return Nodes(splits, nodes.first_child[:count], nodes.sums[:count])


def with_room(nodes: Nodes, n_nodes: int, room: int) -> Nodes:
    """The nodes, or a larger copy if `room` more would not fit."""
    if n_nodes + room <= len(nodes.sums):
        return nodes
    larger = blank_nodes(4 * n_nodes + room, nodes.sums[0], nodes.splits.levels.shape[1])
    for old, new in zip(_arrays(nodes), _arrays(larger)):
        new[:n_nodes] = old[:n_nodes]
    return larger


@dataclass
class Piece:
    """Part of a tree. Each graft is a piece that was grown apart, and the leaf that it replaces."""

    nodes: Nodes = field(init=False)
    grafts: list[tuple[int, "Piece"]] = field(default_factory=list)

    @classmethod
    def of(cls, nodes: Nodes) -> "Piece":
        piece = cls()
        piece.nodes = nodes
        return piece


def _end_to_end(whole: Piece, width: int) -> Nodes:
    """All pieces in one set of arrays, in which a replaced leaf is a copy of its graft's root."""
    pieces = [whole]
    offsets = [0]
    leaves = []
    for number, piece in enumerate(pieces):  # The list grows as grafts are found.
        for leaf, graft in piece.grafts:
            offsets.append(offsets[-1] + len(pieces[-1].nodes.sums))
            pieces.append(graft)
            leaves.append(offsets[number] + leaf)
    parts = (piece.nodes._replace(sums=piece.nodes.sums[:, :width]) for piece in pieces)
    arrays = [np.concatenate(each) for each in zip(*map(_arrays, parts))]
    check_count(len(arrays[0]), MAX_NODES, "nodes", _REMEDY)
    nodes = Nodes(Splits(*arrays[:4]), *arrays[4:])
    shifts = np.repeat(np.array(offsets, np.int32), np.diff([*offsets, len(nodes.sums)]))
    nodes.first_child[:] += shifts
    if nodes.splits.levels.size:
        nodes.splits.cut[:] += shifts * (nodes.splits.form == AMONG)
    for leaf, root in reversed(list(zip(leaves, offsets[1:]))):
        for array in (*nodes.splits[:3], nodes.first_child):
            array[leaf] = array[root]
    return nodes


@long_kernel
def breadth_first(nodes: Nodes, order: Codes, splits: Splits, sums: Counts) -> None:
    """`order` is scratch, with room for two more than the nodes."""
    order[0] = 0
    size = 1
    for place in range(len(sums)):
        node = np.uint32(order[place])
        ahead = np.int64(order[min(place + 24, size - 1)])
        prefetch(nodes.splits.column, ahead)
        prefetch(nodes.splits.form, ahead)
        prefetch(nodes.splits.cut, ahead)
        prefetch(nodes.first_child, ahead)
        prefetch(nodes.sums, ahead * nodes.sums.shape[1])
        column = nodes.splits.column[node]
        no = nodes.first_child[node]
        order[size] = no
        order[size + 1] = no + 1
        live = column != LEAF
        splits.column[place] = column
        splits.cut[place] = nodes.splits.cut[node] * live
        splits.form[place] = nodes.splits.form[node] * live
        size += 2 * live
        for lane in range(sums.shape[1]):
            sums[place, lane] = nodes.sums[node, lane]


def with_own_levels(splits: Splits) -> Splits:
    """With just the sets that are used, in the order of their nodes."""
    if not splits.levels.size:
        return splits._replace(levels=np.empty((0, 0), np.uint64))
    among = np.flatnonzero(splits.form == AMONG)
    cut = splits.cut.copy()
    cut[among] = np.arange(len(among))
    return splits._replace(cut=cut, levels=splits.levels[splits.cut[among]])


def join_pieces(whole: Piece, width: int, kind: type = np.int64) -> tuple[Splits, Counts]:
    """All the pieces as one tree in breadth-first order, with `width` lanes of sums of a `kind`."""
    pieces = [whole]
    for piece in pieces:
        pieces += [graft for _, graft in piece.grafts]
    nodes = _end_to_end(whole, width) if whole.grafts else whole.nodes
    size = len(nodes.sums) - len(pieces) + 1
    column = np.empty(size, np.int32)
    cut = np.empty(size, np.int32)
    form = np.empty(size, np.uint8)
    splits = Splits(column, form, cut, nodes.splits.levels)
    sums: Array = np.empty((size, width), kind)
    breadth_first(nodes, np.empty(size + 2, np.int32), splits, sums)
    return with_own_levels(splits), sums
