"""Finish a small subtree of a forest on bits, by counting the ones of words.

The subtree's rows are transposed once, 64 at a time, into a word for each column. A node is then a
list of pieces. A piece is a mask of the rows in one block of 64 that share a class and a weight. To
keep them few, the rows come sorted by class, and rows of small weights are repeated instead.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml.data._hashing import mix
from fastml.runtime._jit import Array, Counts, Words, step, step_by_type
from fastml.runtime._vectors import count_bits, exchange_bits, load, splat, store
from fastml.tree.growth._deck import Deck, draw, first_state, put_back
from fastml.tree.growth._histogram import Sample
from fastml.tree.growth._nodes import LEAF, Nodes
from fastml.tree.growth._rules import Rules, may_split
from fastml.tree.growth._statistic import size_of
from fastml.tree.growth.bits._builder import record_split
from fastml.tree.growth.bits._gain import Scan, choose_split
from fastml.tree.growth.bits._partition import copy_row

BLOCK, MASK, WEIGHT, LABEL = range(4)
_LANES, _SPARE = 4, 8
_REPEATS = 2  # The most times that the rows may be repeated, on average.
_HEIGHT = 64  # The lighter child goes on top of the stack, and a weight has 63 bits.
_MOST_WORDS = 2**15
_ONE = np.uint64(1)


class Masks(NamedTuple):
    """One thread's. Line b of `words` has the columns b, b + 64, … of each block in turn."""

    repeated: Array  # Row numbers.
    words: Words
    pieces: Words  # Pieces × (where its BLOCK starts in a line, MASK, WEIGHT, LABEL).
    stack: Counts  # Heights × (node, depth, first piece, end of its pieces, seed).
    places: Words  # In `words`, of the first block of each column that is tried.
    table: Counts  # Classes × columns that are tried: the weight of their ones.
    scan: Scan

    @classmethod
    def blank(cls, sample: Sample, rules: Rules, n_rows: int) -> "Masks":
        """For subtrees of up to `n_rows`."""
        n_tried, n_rows = rules.n_drawn or len(sample.columns.usable), _REPEATS * n_rows
        return cls(
            np.empty(n_rows + _SPARE, np.uint32),
            np.empty(64 * ((n_rows + 63) // 64 * sample.bins.words.shape[1] + 16), np.uint64),
            np.empty((_HEIGHT * n_rows + 1, 4), np.uint64),
            np.empty((_HEIGHT, 5), np.int64),
            np.empty(n_tried, np.uint64),
            np.empty((sample.statistic.n_lanes, n_tried), np.int64),
            Scan.blank((n_tried + 63) // 64, sample.statistic.n_lanes),
        )


def most_masked(sample: Sample) -> int:
    """The rows of which one thread's masks stay in the cache."""
    return max(64, min(2048, _MOST_WORDS // sample.bins.words.shape[1]))


@step
def _repeat(rows: Array, weights: Counts, repeated: Array) -> None:
    count = np.uint64(0)
    for row in rows:
        store(repeated, count, splat(row, _SPARE))
        for more in range(_SPARE, weights[row]):
            repeated[count + np.uint64(more)] = row
        count += np.uint64(weights[row])


@step
def _gather(words: Words, table: Words, rows: Array, line: int) -> None:
    """Copy row i to the line i % 64."""
    for at, row in enumerate(rows):
        start = np.uint64((at & 63) * line + (at >> 6) * table.shape[1])
        copy_row(table[row], words[start:])


@step
def _list_pieces(pieces: Words, sample: Sample, rows: Array, weights: Counts) -> int:
    """Returns their number."""
    codes, count, start = sample.targets.codes, 0, 0
    while start < len(rows):
        own, length = rows[start : (start | 63) + 1], 1
        label, weight = codes[own[0]], weights[own[0]] if len(weights) else 1
        for row in own[1:]:
            if codes[row] != label or (len(weights) and weights[row] != weight):
                break
            length += 1
        piece, block = pieces[count], (start >> 6) * sample.bins.words.shape[1]
        piece[BLOCK], piece[WEIGHT], piece[LABEL] = block, weight, label
        piece[MASK] = ~np.uint64(0) >> np.uint64(64 - length) << np.uint64(start & 63)
        count, start = count + 1, start + length
    return count


@step
def _transpose(words: Words, line: int, length: int) -> None:
    """Bit b of line i changes places with bit i of line b, along `length` words of the lines."""
    for start in range(0, length, _LANES):
        distance, low = 32, np.uint64(2**32 - 1)
        while distance:
            for pair in range(32):
                at = start + (2 * pair - (pair & distance - 1)) * line
                lower, upper = exchange_bits(
                    load(words, at, _LANES),
                    load(words, at + distance * line, _LANES),
                    np.uint64(distance),
                    low,
                )
                store(words, at, lower)
                store(words, at + distance * line, upper)
            distance >>= 1
            low ^= low << np.uint64(distance)


@step
def _count(masks: Masks, pieces: Words, totals: Counts, n_tried: int) -> None:
    words, places = masks.words, masks.places
    for label in range(len(totals)):
        counts = masks.table[label]
        for at in range(n_tried if totals[label] else 0):
            counts[at] = 0
    for piece in pieces:
        block, mask, weight = piece[BLOCK], piece[MASK], np.int64(piece[WEIGHT])
        counts = masks.table[piece[LABEL]]
        for at in range(n_tried):
            counts[at] += weight * count_bits(words[block + places[at]] & mask)


@step
def _mark_candidates(
    masks: Masks, totals: Counts, n_tried: int, least: int, just_one: bool
) -> bool:
    """Mark the columns that leave `least` on each side, or the first. Whether there are any."""
    sizes, size, found = masks.scan.sizes, 0, np.uint64(0)
    for at in range(n_tried):
        sizes[at] = 0
    for label in range(len(totals)):
        counts, size = masks.table[label], size + totals[label]
        for at in range(n_tried if totals[label] else 0):
            sizes[at] += counts[at]
    for word in range(len(masks.scan.candidates)):
        bits, own = np.uint64(0), sizes[64 * word : min(64 * word + 64, n_tried)]
        for at in range(len(own)):
            bits |= np.uint64(min(own[at], size - own[at]) >= least) << np.uint64(at)
        if just_one:
            bits = np.uint64(0) if found else bits & (~bits + _ONE)
        masks.scan.candidates[word], found = bits, found | bits
    return found != 0


@step
def _choose(
    masks: Masks, rules: Rules, deck: Deck, node: tuple[Words, Counts, np.uint64], line: int
) -> tuple[int, int]:
    """The best column and its place among those tried. `node` is its pieces, sums and seed."""
    (pieces, totals, seed), columns = node, deck.columns
    state, stop, best, column = first_state(seed), 0, LEAF, LEAF
    while stop < len(columns):
        start, stop = stop, min(stop + len(masks.places), len(columns))
        for at in range(start, stop):
            if rules.n_drawn:
                state = draw(deck, state, at)
            drawn = np.int64(columns[np.uint64(at)])
            masks.places[np.uint64(at - start)] = (drawn & 63) * line + (drawn >> 6)
        _count(masks, pieces, totals, stop - start)
        if _mark_candidates(masks, totals, stop - start, rules.min_leaf, start > 0):
            best = choose_split(masks.table, totals, rules, masks.scan)
            column = LEAF if best == LEAF else columns[start + best]
            break
    put_back(deck, stop if rules.n_drawn else 0)
    return column, best


@step
def _deal(
    masks: Masks, start: int, stop: int, place: np.uint64, flip: np.uint64
) -> tuple[np.int64, np.int64]:
    """The ones of a column, after `flip`, go past `stop`. Returns the ends of both sides."""
    pieces, stays, moves = masks.pieces, np.uint64(start), np.uint64(stop)
    for at in range(np.uint64(start), np.uint64(stop)):
        piece, mask = load(pieces, np.uint64(4) * at, 4), pieces[at, MASK]
        moving = (masks.words[pieces[at, BLOCK] + place] ^ flip) & mask
        store(pieces, np.uint64(4) * stays, piece)
        store(pieces, np.uint64(4) * moves, piece)
        pieces[stays, MASK], pieces[moves, MASK] = mask ^ moving, moving
        stays, moves = stays + np.uint64(mask != moving), moves + np.uint64(moving != 0)
    return np.int64(stays), np.int64(moves)


def _finish(
    masks: Masks,
    setting: tuple[Sample, Rules, Deck],
    rows: Array,
    nodes: Nodes,
    root: tuple[int, int, np.uint64, int],
) -> int:
    """`root` is the node, its depth and seed, and the number of nodes, which is returned."""
    (sample, rules, deck), (node, depth, seed, n_nodes), stack = setting, root, masks.stack
    statistic, n_words = sample.statistic, sample.bins.words.shape[1]
    weights, size = sample.targets.weights, size_of(statistic, nodes.sums[node])
    if len(weights) and size <= len(masks.repeated) - _SPARE:
        _repeat(rows, weights, masks.repeated)
        rows, weights = masks.repeated[:size], weights[:0]
    length, top = (len(rows) + 63) // 64 * n_words, 0
    line = 8 * ((length + 7) // 8 | 1)  # An odd number of cache lines.
    _gather(masks.words, sample.bins.words, rows, line)
    start, stop = 0, _list_pieces(masks.pieces, sample, rows, weights)
    _transpose(masks.words, line, length)
    while True:
        own = masks.pieces[start:stop], nodes.sums[node], seed
        column, best = _choose(masks, rules, deck, own, line)
        if column != LEAF:
            no, n_nodes = n_nodes, n_nodes + 2
            record_split(nodes, node, masks.table[:, best], column, no, rules)
            sizes = size_of(statistic, nodes.sums[no]), size_of(statistic, nodes.sums[no + 1])
            lighter = np.int64(sizes[1] < sizes[0])
            ends = _deal(masks, start, stop, masks.places[best], np.uint64(lighter - 1))
            for side, first, end in (1 - lighter, start, ends[0]), (lighter, stop, ends[1]):
                entry = stack[top]
                entry[0], entry[1], entry[2], entry[3] = no + side, depth + 1, first, end
                entry[4] = mix(seed, side)
                top += may_split(statistic, rules, nodes.sums[no + side], depth + 1)
        if not top:
            return n_nodes
        top -= 1
        node, depth, start, stop = stack[top, 0], stack[top, 1], stack[top, 2], stack[top, 3]
        seed = np.uint64(stack[top, 4])


def _finish_nothing(masks: None, setting: Any, rows: Array, nodes: Nodes, root: Any) -> int:
    return root[3]


finish_subtree = step_by_type(Masks=_finish, NoneType=_finish_nothing)
