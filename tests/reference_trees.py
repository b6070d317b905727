"""Trees on raw columns, written naively. Nothing here comes from fastml.

A column is an array of floats with NaN for a gap, or of objects for a category.
"""

import itertools
import math
from dataclasses import dataclass, field

import numpy as np

from tests.reference import entropy


def impurity(y, weights, n_classes):
    if n_classes:
        return entropy(np.bincount(y, weights, n_classes))
    return np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)


def gain(yes, y, weights, n_classes):
    sides = (weights[s].sum() * impurity(y[s], weights[s], n_classes) for s in (yes, ~yes))
    return impurity(y, weights, n_classes) - sum(sides) / weights.sum()


def answers(cells, subsets, best_gaps):
    """Every way in which a test can split these cells."""
    if cells.dtype == object:
        levels = sorted(set(cells), key=lambda level: (level is None, level))
        for size in range(1, len(levels) if subsets else 2):
            for chosen in itertools.combinations(levels, size):
                yield np.array([cell in chosen for cell in cells])
        return
    gaps = np.isnan(cells)
    for limit in np.unique(cells[~gaps]):
        yield cells > limit
        if best_gaps:
            yield (cells > limit) | gaps
    yield gaps


def best_gain(columns, y, weights, n_classes, subsets, best_gaps, least=0):
    """Of all tests that leave both sides the `least` weight, or None."""
    tests = (yes for cells in columns for yes in answers(cells, subsets, best_gaps))
    lighter = ((yes, min(weights[yes].sum(), weights[~yes].sum())) for yes in tests)
    gains = [
        gain(yes, y, weights, n_classes) for yes, size in lighter if size > 0 and size >= least
    ]
    return max(gains, default=None)


def says_yes(cells, threshold, levels, gaps_say_yes):
    if levels is not None:
        return np.array([cell in levels for cell in cells], bool)
    return np.where(np.isnan(cells), gaps_say_yes, cells > threshold)


def rows_of_nodes(view, columns):
    """For each node of a tree's arrays, which rows reach it."""
    reached = {0: np.ones(len(columns[0]), bool)}
    tests = zip(view.column, view.threshold, view.levels, view.gaps_say_yes, view.children)
    for node, (column, threshold, levels, gaps, (no, yes)) in enumerate(tests):
        if column >= 0:
            answer = says_yes(columns[column], threshold, levels, gaps)
            reached[no], reached[yes] = reached[node] & ~answer, reached[node] & answer
    return [reached[node] for node in range(len(reached))]


def shrunk(sums, weights, parents, strength):
    values = [sums[0] / weights[0]]
    for node in range(1, len(sums)):
        values.append((sums[node] + strength * values[parents[node]]) / (weights[node] + strength))
    return np.array(values)


def sampled_values(values, size):
    """The distinct values that a sketch keeps."""

    def hashed(value):
        bits = int(np.float64(value).view(np.uint64))
        return (bits ^ bits >> 32) * 0x9E3779B97F4A7C15 % 2**64

    distinct = {value + 0.0 for value in values if value == value}
    small = {value for value in distinct if abs(value) <= 256 and value.is_integer()}
    rest, bar = distinct - small, 2**64
    while len(rest) > size:
        bar //= 2
        rest = {value for value in rest if hashed(value) < bar}
    return sorted(small | rest)


@dataclass
class Game:
    """A tree's expected value when only some of a row's cells are known."""

    view: object
    row: list
    arrays: tuple = field(init=False)

    def __post_init__(self):
        view = self.view
        tests = view.column, view.threshold, view.levels, view.gaps_say_yes
        self.arrays = tests, view.children, view.counts.sum(axis=1), view.value

    def worth(self, known, node=0):
        tests, children, sizes, values = self.arrays
        column, *test = (each[node] for each in tests)
        if column < 0:
            return values[node]
        if column in known:
            return self.worth(known, children[node][int(says_yes(self.row[column], *test)[0])])
        return (
            sum(sizes[child] * self.worth(known, child) for child in children[node]) / sizes[node]
        )

    def shapley_values(self):
        count = len(self.row)
        values = [0] * count
        for column in range(count):
            for size in range(count):
                for known in itertools.combinations(set(range(count)) - {column}, size):
                    change = self.worth({*known, column}) - self.worth(known)
                    values[column] += change / (count * math.comb(count - 1, size))
        return np.array(values)
