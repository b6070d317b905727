"""Pool the folds' predictions into a report, beside those of the best constant answers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from fastml.base._metrics import (
    LEAST_PROBABILITY,
    Scored,
    confusion_matrix,
    mean_squared_error,
    r_squared,
    ratio,
)
from fastml.data._costs import cheapest
from fastml.data._folds import Folds
from fastml.data._inputs import TableLike
from fastml.data._links import TRANSFORMS
from fastml.data._schema import tidy_text
from fastml.data._targets import Labels
from fastml.linear.families._family import Family
from fastml.runtime._jit import Array, Codes, Floats
from fastml.selection._breakdown import ScoredRows
from fastml.selection._reports import ClassificationReport, RegressionReport

MOST_PROBABILITIES = 2**27


class Answers(NamedTuple):
    """A fold's predicted codes and probabilities, over all classes of the data."""

    codes: Codes
    shares: Floats | None = None


def spread_over(shares: Floats, codes: Codes, n_classes: int) -> Floats:
    """A class that a fold's model never saw has the probability 0."""
    every = np.zeros((len(shares), n_classes))
    every[:, codes] = shares
    return every


def _declared_names(model: BaseEstimator) -> list[str]:
    """The columns that a model was told are categories, where they were given by name."""
    declared = getattr(model, "categorical_features", None)
    listed = declared if isinstance(declared, list | tuple) else []
    tidy = tidy_text if getattr(model, "tidy_text", False) else str
    return [tidy(name) for name in listed if isinstance(name, str)]


class Pool:
    """The test rows of all folds, one after another. `model` and X are what is scored."""

    def __init__(
        self,
        model: BaseEstimator,
        X: TableLike,
        folds: Folds,
        weights: Floats | None,
        is_cross_validated: bool = True,
    ) -> None:
        folds.test_weight(weights)
        self.folds = folds
        self.rows = np.concatenate(folds.tests)
        self._all_weights = weights
        self.weights = None if weights is None else weights[self.rows]
        self._sizes = [*map(len, folds.tests)]
        self.is_cross_validated = is_cross_validated
        source = ScoredRows(
            X, self.rows, _declared_names(model), getattr(model, "tidy_text", False) is True
        )
        self._origin: dict[str, Any] = {
            "_source": source,
            "_is_cross_validated": is_cross_validated,
        }

    def _fold_sums(self, values: Array) -> Floats:
        weighted = values if self.weights is None else (values.T * self.weights).T
        return np.add.reduceat(weighted, np.cumsum([0, *self._sizes[:-1]]), dtype=np.float64)

    def _fold_means(self, values: Array) -> Floats:
        return ratio(self._fold_sums(values), self._fold_sums(np.ones(len(values))))

    def _in_row_order(self, values: Array) -> Array | None:
        if not self.folds.tests_every_row_once():
            return None
        ordered = np.empty_like(values)
        ordered[self.rows] = values
        return ordered

    def _fold_totals(self, total: Callable[[Array, Any], Floats]) -> tuple[Floats, Floats]:
        """Some `total` of rows and their weights, for each fold's training and test rows."""

        def of(rows: Array) -> Floats:
            return total(rows, None if self._all_weights is None else self._all_weights[rows])

        tests = np.array([*map(of, self.folds.tests)])
        if self.folds.trains is None:
            return tests.sum(axis=0) - tests, tests
        return np.array([*map(of, self.folds.trains)]), tests

    def _class_baselines(self, labels: Labels, costs: Floats | None) -> dict[str, float]:
        n_classes = len(labels.classes)
        trains, tests = self._fold_totals(
            lambda rows, w: np.bincount(labels.codes[rows], w, n_classes)
        )
        shares = ratio(trains, trains.sum(axis=1, keepdims=True))
        tests = tests / tests.sum()
        squares = (shares**2).sum(axis=1, keepdims=True) - 2 * shares + 1
        baselines = {
            "accuracy": tests[np.arange(len(tests)), shares.argmax(axis=1)].sum(),
            "balanced_accuracy": 1 / np.count_nonzero(tests.sum(axis=0)),
            "roc_auc": 0.5,
            "log_loss": -(tests * np.log(shares.clip(LEAST_PROBABILITY))).sum() + 0.0,
            "brier": (tests * squares).sum() / (2 if n_classes == 2 else 1),
        }
        if costs is not None:
            baselines["cost"] = (tests * costs.T[cheapest(shares, costs)]).sum()
        return {name: float(score) for name, score in baselines.items()}

    def classification(
        self, labels: Labels, answers: Sequence[Answers], costs: Floats | None
    ) -> ClassificationReport:
        actual = labels.codes[self.rows]
        predicted = np.concatenate([a.codes for a in answers])
        matrix = confusion_matrix(actual, predicted, len(labels.classes), self.weights)
        scored = None
        shares = [each.shares for each in answers if each.shares is not None]
        if shares:
            weights = np.ones(len(actual)) if self.weights is None else self.weights
            scored = Scored(actual, np.concatenate(shares), weights)
        return ClassificationReport(
            labels.classes,
            matrix,
            self._fold_means(actual == predicted),
            self._in_row_order(labels.classes[predicted]),
            scored and self._in_row_order(scored.shares),
            self._class_baselines(labels, costs),
            scored,
            costs,
            **self._origin,
        )

    def _medians(self, y: Floats) -> Floats:
        """Of each fold's training rows, for one target. Test rows move it by few places."""
        order = np.argsort(y)
        weights = np.ones(len(y)) if self._all_weights is None else self._all_weights
        place = np.empty_like(order)
        running = np.cumsum(weights[order])
        place[order] = np.arange(len(y))
        medians = []
        for fold, test in enumerate(self.folds.tests):
            if self.folds.trains is not None:
                own = np.cumsum(
                    np.bincount(place[rows := self.folds.train(fold)], weights[rows], len(y))
                )
                medians.append(np.searchsorted(own, own[-1] / 2))
                continue
            held = np.sort(place[test])
            missing = np.append(0, np.cumsum(weights[order[held]]))
            half = (running[-1] - missing[-1]) / 2
            n_before = np.searchsorted(running[held] - missing[1:], half)
            medians.append(np.searchsorted(running, half + missing[n_before]))
        return y[order[np.minimum(medians, len(y) - 1)]]

    def _mae(self, actual: Floats, predicted: Floats) -> float:
        return float(
            np.average(
                np.abs(actual - predicted).reshape(len(actual), -1).mean(axis=1),
                weights=self.weights,
            )
        )

    def _regression_baselines(self, y: Floats) -> dict[str, float]:
        table = y.reshape(len(y), -1)
        centred = np.column_stack([table - table[0], np.ones(len(y))])
        trains, _ = self._fold_totals(
            lambda rows, w: centred[rows].sum(axis=0) if w is None else w @ centred[rows]
        )
        means = np.repeat(table[0] + ratio(trains[:, :-1], trains[:, -1:]), self._sizes, axis=0)
        medians = np.repeat(np.column_stack([*map(self._medians, table.T)]), self._sizes, axis=0)
        actual = table[self.rows]
        return {
            "rmse": float(np.sqrt(mean_squared_error(actual, means, self.weights).mean())),
            "mae": self._mae(actual, medians),
            "r2": r_squared(actual, means, self.weights),
        }

    def regression(self, y: Floats, outputs: Sequence[Array], transform: Any) -> RegressionReport:
        actual = y[self.rows]
        predicted = np.concatenate(outputs).reshape(actual.shape)
        errors = ((actual - predicted) ** 2).reshape(len(actual), -1).mean(axis=1)
        return RegressionReport(
            float(np.sqrt(mean_squared_error(actual, predicted, self.weights).mean())),
            r_squared(actual, predicted, self.weights),
            np.sqrt(self._fold_means(errors)),
            self._in_row_order(TRANSFORMS[transform].to_means(predicted)),
            transform,
            actual,
            predicted,
            self._mae(actual, predicted),
            self._regression_baselines(y),
            _weights=self.weights,
            **self._origin,
        )

    def with_family(
        self, report: RegressionReport, family: Family, y: Floats, exposures: Floats | None
    ) -> RegressionReport:
        """Add the scores that suit a family, beside those of each fold's constant rate."""
        if exposures is None:
            exposures = np.ones(len(y))
        else:
            report = replace(report, _exposures=exposures[self.rows])
        both = np.column_stack([y, exposures])
        trains, _ = self._fold_totals(
            lambda rows, w: both[rows].sum(axis=0) if w is None else w @ both[rows]
        )
        constant = np.repeat(ratio(*trains.T), self._sizes) * exposures[self.rows]
        weights = np.ones(len(self.rows)) if self.weights is None else self.weights
        ours, theirs = (
            family_scores(family, report._actual, predicted, exposures[self.rows], weights)
            for predicted in (report._predicted, constant)
        )
        return replace(report, baselines=theirs | dict(report.baselines), **ours)  # type: ignore[arg-type]


def family_scores(
    family: Family, y: Floats, predicted: Floats, exposures: Floats, weights: Floats
) -> dict[str, float]:
    """A row's deviance is that of its rate, times its exposure. One of no exposure is left out."""
    exposed = np.flatnonzero(exposures * weights)
    y, predicted, exposures, weights = (
        each[exposed] for each in (y, predicted, exposures, weights)
    )
    with np.errstate(all="ignore"):
        deviances = exposures * family.deviance(y / exposures, predicted / exposures)
    return {
        "deviance": float(ratio(weights @ deviances, weights.sum())),
        "actual_over_expected": float(ratio(weights @ y, weights @ predicted)),
    }
