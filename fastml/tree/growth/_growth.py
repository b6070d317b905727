"""Grow one tree from binned rows, with the builder that suits them."""

from typing import NamedTuple

import numpy as np

from fastml.runtime._jit import Array, Codes, Counts, frozen
from fastml.runtime._limits import check_memory
from fastml.runtime._threads import parallel_map, slices, thread_count
from fastml.tree.growth._builder import NODE, RowNumbers, Scratch, Stack, grow_nodes
from fastml.tree.growth._column_draws import ColumnShuffle
from fastml.tree.growth._counters import blank_counter
from fastml.tree.growth._criterion import impurity_of
from fastml.tree.growth._histogram import Sample, count_rows
from fastml.tree.growth._nodes import Nodes, blank_nodes, with_room
from fastml.tree.growth._rules import Rules
from fastml.tree.growth._screen import MOST_SIZE, can_screen
from fastml.tree.growth._splitters import Splitter
from fastml.tree.growth._statistic import Statistic
from fastml.tree.growth._threads import Grown, grow_on_threads
from fastml.tree.growth.bits._builder import grow_from_bits
from fastml.tree.table._block import Block, join_blocks
from fastml.tree.table._grouping import Packed
from fastml.tree.table._storage import LEVELS, Bits, Columns, Dense

_BUDGET_CELLS = 2**25  # Between two looks for Ctrl-C: some hundredths of a second.
_SHARED_CELLS = 2**16  # A smaller tree is done before a second thread has started.
_FIRST_SUMS = 2**18
_CHUNK_CELLS = 2**24
_MOST_COUNTER_WORDS = 2**21


class TreeSpec(NamedTuple):
    """What one tree is to learn. `answer_of_class` regroups the classes, unless it is None."""

    statistic: Statistic
    rules: Rules
    answer_of_class: Codes | None = None

    def sample(self, block: Block, columns: Columns) -> Sample:
        targets = block.targets
        if self.answer_of_class is not None:
            targets = targets._replace(codes=frozen(self.answer_of_class.take(targets.codes)))
        return Sample.of(block.bins, columns, targets, self.statistic)

    def suits_bit_builder(self, block: Block) -> bool:
        return isinstance(block.bins, Bits) and self.statistic.n_classes > 0


class Root(NamedTuple):
    """Where a subtree starts. `histogram` may be empty if the node is not large."""

    entry: Array | tuple[int, ...]  # As on a Stack.
    totals: Counts
    histogram: Counts


def _entries_a_row(sample: Sample) -> float:
    """What it costs to count a row, in slots of a histogram."""
    bins = sample.bins
    if isinstance(bins, Dense):
        return bins.cells.shape[1]
    if isinstance(bins, Bits):
        n_rows, n_words = bins.words.shape
        if len(sample.ones.starts):
            return len(sample.ones.columns) / max(1, n_rows)
        return 12 * n_words
    return len(bins.bins) / max(1, len(bins.starts) - 1)


def least_large(sample: Sample, rules: Rules) -> int:
    """The rows from which a node is quicker with a histogram. This changes no tree."""
    n_slots = int(sample.columns.slots[-1])
    n_columns = max(1, len(sample.columns.usable))
    n_tried = rules.n_drawn or n_columns
    entries = _entries_a_row(sample)
    direct = 3.0 * n_tried
    most = 2**62
    if isinstance(sample.bins, Bits):
        n_words = sample.bins.words.shape[1]
        direct = 4 + 0.8 * n_words + 0.3 * n_tried
        most = _MOST_COUNTER_WORDS // (n_words + sample.statistic.n_lanes)
    elif not isinstance(sample.bins, Dense):
        direct = 3 * entries
    overhead = n_slots * sample.statistic.n_lanes / 2 * (0.5 + n_tried / n_columns)

    def break_even(direct: float, most: int) -> int:
        saving = direct - 0.4 * entries  # A row is in the smaller child less than half of the time.
        return max(16, min(most, int(overhead / saving) if saving > 0 else most))

    is_plain_regression = not (sample.statistic.n_classes or len(sample.targets.weights))
    if not (is_plain_regression and isinstance(sample.bins, Dense)):
        return break_even(direct, most)
    screened = 8 + direct * (1 - 0.7 * can_screen(sample.columns).mean())
    return max(break_even(direct, most), break_even(screened, MOST_SIZE // 2))


def blank_histograms(count: int, sample: Sample) -> Counts:
    n_slots = int(sample.columns.slots[-1])
    n_lanes = sample.statistic.n_lanes
    check_memory(
        8 * count * n_slots * n_lanes,
        f"counting {sample.statistic.width:,} classes or sums over {n_slots:,} bins",
        "use fewer classes or columns, or lower max_thresholds or max_categories",
    )
    return np.empty((count, n_slots * n_lanes), np.int64)


def count_node(sample: Sample, rows: Array, with_histogram: bool) -> tuple[Counts, Counts]:
    """The totals of some rows, and their histogram or an empty one."""
    width = max(1, int(_entries_a_row(sample))) if len(rows) > 4096 else 1
    n_shares = thread_count() if len(rows) * width > 8 * _SHARED_CELLS else 1
    histograms = (
        blank_histograms(n_shares, sample) if with_histogram else np.empty((n_shares, 0), np.int64)
    )
    totals = np.zeros((n_shares, sample.statistic.n_lanes + 8), np.int64)  # A cache line each.

    def count(share: int) -> None:
        own = rows[len(rows) * share // n_shares : len(rows) * (share + 1) // n_shares]
        histograms[share] = 0
        for chunk in slices(len(own), _CHUNK_CELLS // width):
            count_rows(sample, own[chunk], histograms[share], totals[share])

    parallel_map(count, range(n_shares))
    return totals.sum(axis=0)[:-8], histograms.sum(axis=0) if n_shares > 1 else histograms[0]


def n_level_words(columns: Columns, rules: Rules) -> int:
    """The words of a set of levels, or 0 if no test has one."""
    n_bins = np.diff(columns.slots)[columns.kinds == LEVELS]
    return (int(n_bins.max(initial=0)) + 63) // 64 if rules.few else 0


class HistogramBuilder:
    """The general builder, for subtrees of up to `n_rows`. It can `start` one after another."""

    nodes: Nodes

    def __init__(self, sample: Sample, rules: Rules, n_rows: int, large: int) -> None:
        columns = sample.columns
        n_lanes = sample.statistic.n_lanes
        n_words = n_level_words(columns, rules)
        n_histograms = (n_rows // max(1, large)).bit_length()
        entries = np.empty((n_rows.bit_length() + 2, 5), np.int64)
        histograms = blank_histograms(max(n_histograms, not large), sample)
        small = min(n_rows, large)
        self._stack = Stack(entries, histograms, large)
        counter = blank_counter(sample, small)
        shuffle = ColumnShuffle.of(columns)
        splitter = Splitter.blank(columns, n_lanes, n_words)
        impurity = impurity_of(sample.statistic, len(splitter.listing.bins))
        self._scratch = Scratch(counter, splitter, impurity, shuffle)
        row_cost = (4 + (rules.n_drawn or int(_entries_a_row(sample)))) * n_lanes // 2
        self._rules = rules
        self._budget = _BUDGET_CELLS // row_cost + 1
        capacity = min(2 * n_rows + 3, 4097, 3 + _FIRST_SUMS // n_lanes)
        self.nodes = blank_nodes(capacity, np.zeros(n_lanes, np.int64), n_words)

    def start(self, sample: Sample, rows: RowNumbers, root: Root) -> "HistogramBuilder":
        self._sample = sample
        self._rows = rows
        stack = self._stack
        stack.entries[0] = root.entry
        self.nodes.sums[0] = root.totals
        stack.entries[0, NODE] = 0
        self.nodes.splits.column[0] = -1
        if len(root.histogram) and len(stack.histograms):
            stack.histograms[0] = root.histogram
        return self

    def advance(self, bottom: int, top: int, n_nodes: int, pace: Counts) -> tuple[int, int]:
        self.nodes = with_room(self.nodes, n_nodes, 2)
        state = self._rows, self.nodes, self._stack, self._scratch
        progress = bottom, top, n_nodes, self._budget, pace
        return grow_nodes(self._sample, self._rules, *state, progress)

    def give_away(self, height: int) -> tuple[int, Root]:
        entry = self._stack.entries[height]
        histograms = self._stack.histograms
        histogram = histograms[height] if height < len(histograms) else np.empty(0, np.int64)
        return int(entry[NODE]), Root(entry, self.nodes.sums[entry[NODE]], histogram)


def grow_tree(blocks: list[Block], columns: Columns, spec: TreeSpec, depth: int = 0) -> Grown:
    if spec.suits_bit_builder(blocks[0]):
        packed = [Packed(bins.words, targets.codes, targets.weights) for bins, targets in blocks]
        return grow_from_bits(packed, columns, *spec, depth)
    block = join_blocks(list(blocks))
    rules = spec.rules
    sample = spec.sample(block, columns)
    n_rows = block.n_rows
    by_leaf = not spec.statistic.n_classes and not len(block.targets.weights)
    rows = RowNumbers(np.arange(n_rows, dtype=np.uint32), np.empty(n_rows, np.uint32), by_leaf)
    large = least_large(sample, rules)
    wanted = n_rows >= large or spec.answer_of_class is not None
    root = Root((0, depth, 0, n_rows, 0), *count_node(sample, rows.numbers, wanted))

    def start(root: Root) -> HistogramBuilder:
        n_rows = int(root.entry[3] - root.entry[2])
        return HistogramBuilder(sample, rules, n_rows, large).start(sample, rows, root)

    threads = thread_count() if n_rows * len(columns.usable) > _SHARED_CELLS else 1
    piece = grow_on_threads(start, root, threads)
    histogram = root.histogram
    return Grown(piece, histogram.reshape(-1, len(root.totals)), rows.numbers if by_leaf else None)
