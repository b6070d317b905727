"""A finished tree: flat arrays in breadth-first order.

     0           attribute     5   2  LEAF LEAF LEAF
   /   \\         first_child   1   3   -    -    -
  1     2
 / \\             The "yes" child follows the "no" child. The order makes the links a
3   4            function of which nodes are leaves, and puts parents before children.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastml.runtime._jit import Array, Codes, Counts, Floats, Words, frozen, kernel
from fastml.runtime._threads import parallel_map
from fastml.tree.growth.bits._builder import Nodes
from fastml.tree.growth.bits._gain import LEAF


class Route(NamedTuple):
    """A tree laid out for walking, in which a step from a leaf stays there.

    A split tests the word at `place` with `mask`, and leads `onward` to its "no" child. A leaf's
    mask is 0.
    """

    place: Array
    mask: Words
    onward: Array


@dataclass
class Piece:
    """Part of a tree. Each graft is a piece that was grown apart, and the leaf that it replaces."""

    nodes: Nodes = field(init=False)
    grafts: list[tuple[int, "Piece"]] = field(default_factory=list)


@kernel
def _breadth_first(links: Counts, stand_in: Counts, order: Counts, places: Counts) -> None:
    """A leaf's link is negative. `order` is scratch, with room for two more than the nodes."""
    order[0], size, place = stand_in[0], 1, 0
    while place < size:
        node = np.uint64(order[place])
        no = np.uint64(max(links[node], 0))
        order[size], order[size + 1] = stand_in[no], stand_in[no + np.uint64(1)]
        places[node], place = place, place + 1
        size += 2 * (links[node] >= 0)


@kernel
def _move_nodes(nodes: Nodes, places: Counts, to: Nodes) -> None:
    for node, place in enumerate(places):
        if place >= 0:
            to.attribute[place], to.gain[place] = nodes.attribute[node], nodes.gain[node]
            for label in range(nodes.counts.shape[1]):
                to.counts[np.uint64(place), label] = nodes.counts[node, label]


def _child_links(attribute: Codes) -> Codes:
    return 2 * np.cumsum(attribute != LEAF, dtype=np.int32) - 1


def join_pieces(whole: Piece) -> Nodes:
    """All the pieces as one tree in breadth-first order."""
    pieces, offsets, replaced = [whole], [0], {}
    for number, piece in enumerate(pieces):  # The list grows as grafts are found.
        for leaf, graft in piece.grafts:
            offsets.append(offsets[-1] + len(pieces[-1].nodes.gain))
            pieces.append(graft)
            replaced[offsets[number] + leaf] = offsets[-1]
    parts = [(offset, piece.nodes) for offset, piece in zip(offsets, pieces)]
    links = np.concatenate(
        [np.where(n.attribute == LEAF, -1, n.first_child + np.int64(at)) for at, n in parts]
    )
    stand_in, places = np.arange(len(links) + 1), np.full(len(links), -1)
    stand_in[list(replaced)] = list(replaced.values())
    _breadth_first(links, stand_in, np.empty(len(links) + 2, np.int64), places)
    size, n_classes = len(links) - len(replaced), whole.nodes.counts.shape[1]
    attribute = np.empty(size, np.int32)
    joined = Nodes(attribute, attribute, np.empty(size), np.empty((size, n_classes), np.int64))

    def move(part: tuple[int, Nodes]) -> None:
        offset, nodes = part
        _move_nodes(Nodes(*map(frozen, nodes)), places[offset : offset + len(nodes.gain)], joined)

    parallel_map(move, parts)
    return joined._replace(first_child=_child_links(attribute))


@kernel
def _follow_paths(parent: Codes, carried: Floats, values: Floats) -> None:
    for node in range(1, len(values)):
        values[node] += carried[node] * values[parent[node]]


@kernel
def _lower_to_ancestors(parent: Codes, values: Floats) -> None:
    for node in range(1, len(values)):
        values[node] = min(values[node], values[parent[node]])


@dataclass(frozen=True, eq=False)
class Tree:
    """`counts` is nodes × classes, in whole multiples of the weight `unit`. A leaf's gain is 0."""

    attribute: Codes
    gain: Floats
    counts: Counts
    unit: float

    def __len__(self) -> int:
        return len(self.attribute)

    def __reduce__(self) -> tuple[type, tuple[Codes, Floats, Counts, float]]:
        return Tree, (self.attribute, self.gain, self.counts, self.unit)

    @property
    def n_leaves(self) -> int:
        return (len(self) + 1) // 2

    @cached_property
    def is_leaf(self) -> Array:
        return self.attribute == LEAF

    @cached_property
    def first_child(self) -> Codes:
        """Meaningful only for nodes that split."""
        return _child_links(self.attribute)

    @cached_property
    def route(self) -> Route:
        bits = self.attribute.clip(0).astype(np.uint32)
        onward = np.where(self.is_leaf, np.arange(len(self)), self.first_child).astype(np.uint32)
        return Route(bits >> 6, (~self.is_leaf).astype(np.uint64) << (bits & 63), onward)

    @cached_property
    def parent(self) -> Codes:
        """The root is its own parent."""
        return frozen(np.append(0, np.flatnonzero(~self.is_leaf).repeat(2)).astype(np.int32))

    @cached_property
    def size(self) -> Counts:
        return np.einsum("ij->i", self.counts)

    @cached_property
    def majority(self) -> Codes:
        return self.counts.argmax(axis=1).astype(np.int32)

    @cached_property
    def majority_size(self) -> Counts:
        return self.counts[np.arange(len(self)), self.majority]

    @cached_property
    def purity(self) -> Floats:
        return self.majority_size / self.size

    @cached_property
    def depth(self) -> Counts:
        return self.above(np.ones(len(self))).astype(np.int64)

    def down_paths(self, values: Floats, carried: Floats | float = 1.0) -> Floats:
        """For each node, its value plus `carried` times its parent's result."""
        results = np.array(values, np.float64)
        _follow_paths(self.parent, np.full(len(self), carried), results)
        return results

    def above(self, values: Floats) -> Floats:
        """For each node, the sum of the values of its ancestors."""
        return self.down_paths(np.append(0, values[self.parent[1:]]))

    def lowest_on_path(self, values: Array) -> Floats:
        """For each node, the least of its own value and its ancestors'."""
        results = np.array(values, np.float64)
        _lower_to_ancestors(self.parent, results)
        return results

    def cut(self, stops: Array) -> "Tree":
        """The tree in which every marked node is a leaf."""
        splits = self.lowest_on_path(~(stops | self.is_leaf)) > 0
        kept = np.flatnonzero(np.append(True, splits[self.parent[1:]]))
        attribute = np.where(splits, self.attribute, LEAF)[kept]
        return Tree(attribute, (self.gain * splits)[kept], self.counts[kept], self.unit)
