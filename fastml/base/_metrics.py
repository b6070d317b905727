"""Scores of predictions and of class probabilities. A ratio with a zero denominator is 0."""

from typing import Any, NamedTuple

import numpy as np

from fastml.data._indexes import check_indexes
from fastml.data._inputs import ColumnLike
from fastml.data._targets import read_targets, read_weights, refuse_weightless
from fastml.runtime._jit import Array, Codes, Floats
from fastml.runtime._limits import check_memory

LEAST_PROBABILITY = 2.0**-52  # Log loss is clipped here, as scikit-learn's is.


def ratio(numerator: Any, denominator: Any) -> Floats:
    quotient = np.zeros(np.broadcast(numerator, denominator).shape)
    return np.divide(numerator, denominator, out=quotient, where=np.not_equal(denominator, 0))


def confusion_matrix(actual: Array, predicted: Array, n_classes: int, weights: Any) -> Array:
    """Counts of class codes, with actual classes as rows."""
    check_memory(8 * n_classes**2, f"a confusion matrix of {n_classes:,} classes", "merge classes")
    cells = actual.astype(np.int64) * n_classes + predicted
    return np.bincount(cells, weights, n_classes**2).reshape(n_classes, n_classes)


def f_score(hits: Array, predicted: Array, actual: Array, alpha: float = 1) -> Floats:
    """`(1 + α)·P·R / (α·P + R)`, from the counts behind the precision P and the recall R."""
    return ratio((1.0 + alpha) * hits, float(alpha) * actual + predicted)


def balanced_accuracy(matrix: Array) -> float:
    totals = matrix.sum(axis=1)
    return float(np.mean(matrix.diagonal()[totals > 0] / totals[totals > 0]))


def mean_squared_error(y: Floats, predicted: Floats, weights: Floats | None) -> Floats:
    """One value for each target."""
    errors = (y - predicted).reshape(len(y), -1)
    return np.average(errors**2, axis=0, weights=weights)


def r_squared(y: Floats, predicted: Floats, weights: Floats | None) -> float:
    """The mean over targets. A constant target scores 1 if it is met exactly, and else 0."""
    error = mean_squared_error(y, predicted, weights)
    variance = mean_squared_error(y, np.average(y, axis=0, weights=weights), weights)
    return float(np.where(variance > 0, 1 - ratio(error, variance), error == 0).mean())


def rmse(y: ColumnLike, predicted: ColumnLike, *, sample_weight: ColumnLike = None) -> float:
    """The root of the mean squared error, over all rows and targets.

    Examples
    --------
    >>> rmse([1, 2, 3, 4], [1, 2, 3, 8])
    2.0
    """
    check_indexes({"y": y, "predicted": predicted, "sample_weight": sample_weight})
    actual = read_targets(y)
    guessed = read_targets(predicted, name="predicted")
    if not len(actual):
        raise ValueError("y is empty")
    if len(actual) != len(guessed) or actual.size != guessed.size:
        raise ValueError(
            f"y and predicted have inconsistent lengths or shapes: {actual.shape}, {guessed.shape}"
        )
    weights = read_weights(sample_weight, len(actual))
    if weights is not None:
        refuse_weightless(weights.sum())
    return float(np.sqrt(mean_squared_error(actual, guessed.reshape(actual.shape), weights).mean()))


class RocCurve(NamedTuple):
    """The weight of the rows flagged rightly and wrongly, at each threshold from infinity down."""

    thresholds: Floats
    hits: Floats
    alarms: Floats

    @property
    def area(self) -> float:
        """Under the ROC curve, or NaN if one side has no rows."""
        total = self.hits[-1] * self.alarms[-1]
        return float(np.trapezoid(self.hits, self.alarms) / total) if total else np.nan

    @property
    def ks(self) -> float:
        """Kolmogorov and Smirnov's distance between the two sides' distributions."""
        if not self.hits[-1] * self.alarms[-1]:
            return np.nan
        return float(np.abs(self.hits / self.hits[-1] - self.alarms / self.alarms[-1]).max())


class Scored(NamedTuple):
    """Rows with their class codes, their probabilities as rows × classes, and their weights."""

    actual: Codes
    shares: Floats
    weights: Floats

    def counts(self, code: int) -> RocCurve:
        """A row is flagged as this class if its probability is at least the threshold."""
        order = np.argsort(-self.shares[:, code])
        order = order[self.weights[order] > 0]
        shares = self.shares[order, code]
        weights = self.weights[order]
        is_own = self.actual[order] == code
        ends = np.append(np.flatnonzero(np.diff(shares)), len(shares) - 1)
        hits, alarms = (np.append(0, np.cumsum(weights * side)[ends]) for side in (is_own, ~is_own))
        return RocCurve(np.append(np.inf, shares[ends]), hits, alarms)

    def against_the_rest(self) -> Floats:
        """(2, classes): each class's AUC, and its KS."""
        n_classes = self.shares.shape[1]
        counts = [self.counts(1)] * 2 if n_classes == 2 else map(self.counts, range(n_classes))
        return np.array([(own.area, own.ks) for own in counts]).T

    def _right(self) -> Floats:
        return self.shares[np.arange(len(self.actual)), self.actual]

    def log_loss(self) -> float:
        clipped = self._right().clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
        return float(np.average(-np.log(clipped), weights=self.weights))

    def brier(self) -> float:
        """Summed over the classes; of two, that of one."""
        squares = np.einsum("ij,ij->i", self.shares, self.shares) - 2 * self._right() + 1
        return float(np.average(squares, weights=self.weights)) / (
            2 if self.shares.shape[1] == 2 else 1
        )

    def calibration(self, code: int, n_bins: int) -> tuple[Array, Array]:
        """In bins of about equal weight: the mean probability of a class, and its share
        of the rows.
        """
        shares = self.shares[:, code]
        edges = np.quantile(
            shares, np.arange(1, n_bins) / n_bins, weights=self.weights, method="inverted_cdf"
        )
        bins = np.searchsorted(edges, shares)
        sums = np.array(
            [np.bincount(bins, self.weights * each) for each in (1, shares, self.actual == code)]
        )
        totals, predicted, observed = sums[:, sums[0] > 0]
        return predicted / totals, observed / totals
