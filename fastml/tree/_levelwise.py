"""The steps of growing a tree a level at a time, for rows that lie in several places."""

from typing import Any, NamedTuple

import numpy as np

from fastml.data._folds import rows_by_fold
from fastml.runtime._jit import Array, Codes, Counts, Floats
from fastml.tree.fitted._traversal import Routes
from fastml.tree.fitted._tree import Tree
from fastml.tree.growth._builder import RowNumbers
from fastml.tree.growth._growth import HistogramBuilder, Root, TreeSpec, count_node, n_level_words
from fastml.tree.growth._histogram import Sample
from fastml.tree.growth._nodes import Nodes, Piece, blank_nodes, join_pieces
from fastml.tree.growth._threads import grow_piece
from fastml.tree.growth.bits._builder import as_histogram
from fastml.tree.table._block import Block
from fastml.tree.table._grouping import SKIPPED, Packed, group_and_count
from fastml.tree.table._storage import Columns


class Level(NamedTuple):
    """Some leaves of the tree so far."""

    columns: Columns
    spec: TreeSpec
    top: Tree
    nodes: list[int]

    @staticmethod
    def blank_root(columns: Columns, spec: TreeSpec, totals: Counts) -> Nodes:
        return blank_nodes(1, totals, n_level_words(columns, spec.rules))

    @classmethod
    def of_root(cls, columns: Columns, spec: TreeSpec) -> "Level":
        statistic = spec.statistic
        root = Piece.of(cls.blank_root(columns, spec, np.ones(statistic.n_lanes, np.int64)))
        return cls(columns, spec, Tree(*join_pieces(root, statistic.width), statistic), [0])

    def places(self, block: Block) -> Codes:
        """The place among `nodes` of each row's leaf, or their number."""
        place_of_node = np.full(len(self.top), len(self.nodes), np.int32)
        place_of_node[self.nodes] = np.arange(len(self.nodes))
        return place_of_node.take(Routes.of([self.top]).walk(block.bins)[0])

    def rows_by_node(self, block: Block) -> list[Array]:
        return rows_by_fold(self.places(block), len(self.nodes) + 1)[:-1]


class NodeSums(NamedTuple):
    """For each node of a level.

    `example` is a block without rows, of the storage that they have.
    """

    n_rows: Counts
    totals: Counts
    histograms: Counts
    lowest: Floats
    highest: Floats
    example: Block

    def merge(self, other: "NodeSums") -> "NodeSums":
        sums = (ours + theirs for ours, theirs in zip(self[:3], other[:3]))
        extremes = np.minimum(self.lowest, other.lowest), np.maximum(self.highest, other.highest)
        return NodeSums(*sums, *extremes, self.example)  # type: ignore[call-arg,arg-type]


def _count_bits(level: Level, sample: Sample, places: Codes) -> tuple[Counts, Counts, Counts]:
    n_nodes = len(level.nodes)
    n_lanes = sample.statistic.n_lanes
    groups = np.arange((n_nodes + 1) * n_lanes, dtype=np.int32)
    groups[-n_lanes:] = SKIPPED
    packed = Packed(sample.bins[0], places * n_lanes + sample.targets.codes, sample.targets.weights)
    _, (spans, totals, table) = group_and_count([packed], groups, n_nodes * n_lanes)
    histograms = as_histogram(table.reshape(n_nodes, n_lanes, -1), level.columns)
    n_rows = np.diff(spans).reshape(n_nodes, n_lanes).sum(axis=1)
    return n_rows, totals.reshape(n_nodes, n_lanes), histograms.reshape(n_nodes, -1)


def tally_level(level: Level, block: Block) -> NodeSums:
    sample = level.spec.sample(block, level.columns)
    example = block.take(np.empty(0, np.int64))
    lowest, highest = np.zeros((2, len(level.nodes)))
    if level.spec.suits_bit_builder(block):
        return NodeSums(*_count_bits(level, sample, level.places(block)), lowest, highest, example)
    by_node = level.rows_by_node(block)
    totals, histograms = zip(
        *(count_node(sample, rows.astype(np.uint32), True) for rows in by_node)
    )
    for at, rows in enumerate(by_node if len(sample.targets.values) else ()):
        values = sample.targets.values[rows]
        lowest[at] = values.min(initial=np.inf)
        highest[at] = values.max(initial=-np.inf)
    sizes = np.array([*map(len, by_node)])
    return NodeSums(sizes, np.array(totals), np.array(histograms), lowest, highest, example)


def choose_splits(
    columns: Columns, spec: TreeSpec, depth: int, tally: NodeSums
) -> list[tuple[int, Nodes]]:
    """For each node, its rows and a tree of at most one split.

    The builder is given the histogram, and just the two extreme targets to judge purity by.
    """
    rules = spec.rules._replace(max_depth=min(spec.rules.max_depth, depth + 1))
    sample = spec.sample(tally.example, columns)
    chosen = []
    for n_rows, totals, histogram, *extremes in zip(*tally[:5]):
        values: Any = np.array(extremes if not spec.statistic.n_classes else [])
        values.setflags(write=False)
        own = sample._replace(targets=sample.targets._replace(values=values))
        rows = RowNumbers(np.arange(2, dtype=np.uint32), np.empty(2, np.uint32))
        builder = HistogramBuilder(own, rules, 2, 0).start(
            own, rows, Root((0, depth, 0, 2, 0), totals, histogram)
        )
        chosen.append((int(n_rows), grow_piece(builder, Piece()).nodes))
    return chosen
