"""Entropy and information gain by themselves."""

import numpy as np

from fastml.data._indexes import check_indexes
from fastml.data._inputs import ColumnLike, TableLike
from fastml.data._reading import pack_bits
from fastml.data._targets import read_labels, read_weights, refuse_weightless
from fastml.runtime._jit import Floats
from fastml.tree.growth.bits._gain import Scan, scan_gains
from fastml.tree.table._block import WeightRange
from fastml.tree.table._grouping import Packed, count_packed


def entropy(y: ColumnLike, *, sample_weight: ColumnLike = None) -> float:
    """The entropy of labels, in bits.

    Examples
    --------
    >>> entropy(["a", "a", "b", "c"])
    1.5
    """
    codes = read_labels(y).codes
    check_indexes({"y": y, "sample_weight": sample_weight})
    if not len(codes):
        raise ValueError("y is empty")
    totals = np.bincount(codes, read_weights(sample_weight, len(codes)))
    refuse_weightless(totals.sum())
    shares = totals[totals > 0] / totals.sum()
    return abs(float(shares @ np.log2(shares)))


def information_gain(X: TableLike, y: ColumnLike, *, sample_weight: ColumnLike = None) -> Floats:
    """For each 0/1 column of X, the entropy of y that splitting on it removes, in bits.

    Examples
    --------
    >>> information_gain([[0, 0], [0, 1], [1, 0], [1, 1]], ["a", "a", "b", "b"]).tolist()
    [1.0, 0.0]
    """
    check_indexes({"X": X, "y": y, "sample_weight": sample_weight})
    bits = pack_bits(X)
    labels = read_labels(y, len(bits))
    weights = read_weights(sample_weight, len(bits))
    weight_range = WeightRange.of(weights, len(bits))
    refuse_weightless(weight_range.total)
    block = Packed(bits._words, labels.codes, weight_range.in_units(weights, len(bits)))
    totals, table = count_packed(block, len(labels.classes))
    gains = np.empty(bits.shape[1])
    scan_gains(table, totals, Scan.blank(block.words.shape[1], len(totals)), gains)
    return gains
