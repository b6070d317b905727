"""Scores of class probabilities, and the curves behind them. They equal scikit-learn's."""

from typing import NamedTuple

import numpy as np

from fastml.base._metrics import LEAST_PROBABILITY
from fastml.runtime._jit import Array, Codes, Floats


class Counts(NamedTuple):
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
    def widest_gap(self) -> float:
        """Kolmogorov and Smirnov's, between the two sides' distributions."""
        if not self.hits[-1] * self.alarms[-1]:
            return np.nan
        return float(np.abs(self.hits / self.hits[-1] - self.alarms / self.alarms[-1]).max())


class Scored(NamedTuple):
    """Rows with their class codes, their probabilities as rows × classes, and their weights."""

    actual: Codes
    shares: Floats
    weights: Floats

    def counts(self, code: int) -> Counts:
        """A row is flagged as this class if its probability is at least the threshold."""
        order = np.argsort(-self.shares[:, code])
        order = order[self.weights[order] > 0]
        shares = self.shares[order, code]
        weights = self.weights[order]
        is_own = self.actual[order] == code
        ends = np.append(np.flatnonzero(np.diff(shares)), len(shares) - 1)
        hits, alarms = (np.append(0, np.cumsum(weights * side)[ends]) for side in (is_own, ~is_own))
        return Counts(np.append(np.inf, shares[ends]), hits, alarms)

    def against_the_rest(self) -> Floats:
        """(2, classes): each class's AUC, and its widest gap."""
        n_classes = self.shares.shape[1]
        counts = [self.counts(1)] * 2 if n_classes == 2 else map(self.counts, range(n_classes))
        return np.array([(own.area, own.widest_gap) for own in counts]).T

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
