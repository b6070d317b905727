"""Choose a node's split from its counts.

A split's `cost` is n·entropy summed over its two children, so the lowest cost is the largest gain.
"""

from typing import NamedTuple

import numpy as np

from fastml.runtime._jit import Counts, Floats, Words, kernel, step
from fastml.runtime._vectors import lowest_bit
from fastml.tree.growth._criterion import N_LOG_N, TABLE_SIZE, TIE, n_log_n
from fastml.tree.growth._nodes import LEAF
from fastml.tree.growth._rules import Rules


class Scan(NamedTuple):
    """Scratch space for one thread. The last three hold one entry for each candidate."""

    n_log_n: Floats
    candidates: Words
    attributes: Counts
    sizes: Counts
    costs: Floats

    @classmethod
    def blank(cls, n_words: int) -> "Scan":
        attributes, sizes = np.empty((2, 64 * n_words), np.int64)
        everything = np.full(n_words, 2**64 - 1, np.uint64)
        return cls(N_LOG_N, everything, attributes, sizes, np.empty(64 * n_words))


@step
def _scan_costs(table: Counts, totals: Counts, min_leaf: int, scan: Scan) -> tuple[int, int, float]:
    """Cost every candidate. Returns their number, and the node's size and own cost."""
    count = 0
    for word in range(len(scan.candidates)):
        bits = scan.candidates[word]
        while bits:
            scan.attributes[np.uint64(count)] = 64 * word + lowest_bit(bits)
            bits &= bits - np.uint64(1)
            count += 1
    attributes, sizes, costs, f = scan.attributes, scan.sizes, scan.costs, scan.n_log_n
    for at in range(count):
        sizes[at], costs[at] = 0, 0.0
    size, cost = 0, 0.0
    for label in range(len(totals)):
        total, counts = totals[label], table[label]
        if total == 0:  # The table's line is not kept up for a class that has left the node.
            continue
        size, cost = size + total, cost - n_log_n(f, total)
        if total < TABLE_SIZE:
            for at in range(count):
                yes = counts[np.uint64(attributes[at])]
                sizes[at] += yes
                costs[at] -= f[np.uint64(yes)] + f[np.uint64(total - yes)]
        else:
            for at in range(count):
                yes = counts[np.uint64(attributes[at])]
                sizes[at] += yes
                costs[at] -= n_log_n(f, yes) + n_log_n(f, total - yes)
    for at in range(count):
        yes, no = sizes[at], size - sizes[at]
        costs[at] += n_log_n(f, yes) + n_log_n(f, no) + (np.inf if min(yes, no) < min_leaf else 0.0)
    return count, size, cost + n_log_n(f, size)


@step
def _gain(node_cost: float, split_cost: float, size: int) -> float:
    gain = (node_cost - split_cost) / size
    return gain if gain > TIE else 0.0


@step
def choose_split(table: Counts, totals: Counts, rules: Rules, scan: Scan) -> int:
    """The first attribute whose gain is within TIE of the largest, or LEAF."""
    count, size, node_cost = _scan_costs(table, totals, rules.min_leaf, scan)
    lowest = np.inf
    for at in range(count):
        if scan.costs[at] < lowest:
            lowest = scan.costs[at]
    if lowest == np.inf or _gain(node_cost, lowest, size) + TIE < rules.min_gain:
        return LEAF
    best = 0
    while scan.costs[best] > lowest + TIE * size:
        best += 1
    return scan.attributes[best]


@kernel
def scan_gains(table: Counts, totals: Counts, scan: Scan, gains: Floats) -> None:
    _, size, node_cost = _scan_costs(table, totals, np.int64(0), scan)
    for attribute in range(len(gains)):
        gains[attribute] = max(0.0, (node_cost - scan.costs[attribute]) / size)
