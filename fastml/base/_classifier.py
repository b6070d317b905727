"""What every classifier shares."""

from typing import Any, Self

import numpy as np
from scipy import special
from sklearn.base import ClassifierMixin

from fastml.base._estimator import TableEstimator
from fastml.base._scoring import Readout
from fastml.data._cells import as_list
from fastml.data._costs import cheapest, check_costs, cost_matrix
from fastml.data._indexes import check_indexes
from fastml.data._inputs import ColumnLike, Costs, TableLike
from fastml.data._levels import Category, level_text
from fastml.data._near_levels import as_known
from fastml.data._parts import InMemory, Part, PartReader
from fastml.data._schema import Schema
from fastml.data._table import Table
from fastml.data._targets import (
    class_positions,
    read_labels,
    read_weights,
    refuse_weightless,
)
from fastml.runtime._jit import Array, Codes, Floats
from fastml.runtime._threads import use_threads

NEVER = -1e30  # The score of a class without weight.


def match_labels(labels: list[Any], classes: list[Any], tidy: bool) -> Codes:
    """The class of each label, or -1. One that is no class is compared as a level would be."""
    codes = class_positions(labels, classes)
    if len(missed := np.flatnonzero(codes < 0)):
        known = [level_text(label, tidy) for label in classes]
        given = Category(np.arange(len(missed)), [level_text(labels[at], tidy) for at in missed])
        matched = as_known(given, known, "y")
        codes[missed] = matched.positions_in(known)[matched.codes]
    return codes


def refuse_foreign_labels(codes: Codes, labels: list[Any], classes: list[Any]) -> None:
    if codes.max() < 0:
        raise ValueError(
            f"no label of y is a class of this model: y holds {labels[0]!r} where the model knows "
            f"{classes[0]!r}; spell them as in classes_"
        )


class TableClassifier(ClassifierMixin, TableEstimator):
    class_weight: Any = None
    costs: Costs = None
    classes_: Array

    def _reader(self) -> PartReader:
        self._check_arguments()
        check_costs(self.costs)
        return self._reader_of(read_labels)

    def _become(self, schema: Schema, **state: Any) -> None:
        cost_matrix(self.costs, state["classes_"])
        super()._become(schema, **state)

    def _costs(self) -> Floats | None:
        """Read when asked, so the costs of a fitted model can be changed without a new fit."""
        return cost_matrix(self.costs, self.classes_)

    def _target_facts(self) -> list[str]:
        return [f"{len(self.classes_):,} classes"]

    def _probabilities(self, table: Table) -> Floats:
        raise NotImplementedError

    def _decide(self, table: Table) -> Codes:
        """The code of each row's class."""
        return cheapest(self._probabilities(table), self._costs())

    def _fit_part(self, part: Part, quiet: bool = False) -> Self:
        """In a fold, the part may know of classes that only other rows have."""
        return self._fit_parts(InMemory(part._replace(y=part.y.without_unused())), quiet=quiet)

    def fit(self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike = None) -> Self:
        """Learn from labelled rows.

        Parameters
        ----------
        X : array, frame, sparse matrix, list of rows or dict of columns; for trees, a BitMatrix
        y : labels of any type, one a row
        sample_weight : non-negative numbers, one a row, optional
            A whole weight gives the same model as repeating the row.
        """
        with use_threads(self.n_jobs):
            return self._fit_part(self._reader().read_all(X, y, sample_weight))

    def score(self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike = None) -> float:
        """The share of the rows, or of their weight, whose class is predicted rightly."""
        predicted = read_labels(self.predict(X))
        if not len(predicted.codes):
            raise ValueError("X is empty: it has no rows")
        actual = read_labels(y, len(predicted.codes))
        weights = read_weights(sample_weight, len(actual.codes))
        refuse_weightless(1 if weights is None else weights.sum())
        check_indexes({"X": X, "y": y, "sample_weight": sample_weight})
        classes = as_list(self.classes_)
        truth = match_labels(as_list(actual.classes), classes, self._schema.tidy)
        if len(truth) > 1:
            refuse_foreign_labels(truth, as_list(actual.classes), classes)
        guess = class_positions(as_list(predicted.classes), classes)
        hits = (truth[actual.codes] == guess[predicted.codes]) & (truth[actual.codes] >= 0)
        return float(np.average(hits, weights=weights))


class ScoringClassifier(TableClassifier):
    """A classifier that gives each row a score for each class, or for two classes just one."""

    def _scores(self, table: Table) -> Floats:
        raise NotImplementedError

    def _readout(self, n_scores: int) -> Readout:
        return Readout.LOGISTIC if n_scores == 1 else Readout.SOFTMAX

    def _log_shares(self, scores: Floats) -> Floats:
        """Of more than two classes."""
        return special.log_softmax(scores, axis=1) if len(scores) else scores

    def _log_probabilities(self, scores: Floats) -> Floats:
        if scores.shape[1] == 1:
            return special.log_expit(np.hstack([-scores, scores]))
        return self._log_shares(scores)

    def _probabilities(self, table: Table) -> Floats:
        return np.exp(self._log_probabilities(self._scores(table)))

    def _decide(self, table: Table) -> Codes:
        if self.costs is not None:
            return super()._decide(table)
        scores = self._scores(table)
        return (scores.argmax(axis=1) if scores.shape[1] > 1 else scores[:, 0] > 0).astype(np.int32)

    def predict(self, X: TableLike) -> Array:
        """The likeliest class of each row, or with `costs` the one of least expected cost."""
        table = self._read(X)
        with use_threads(self.n_jobs):
            return self.classes_.take(self._decide(table))

    def decision_function(self, X: TableLike) -> Floats:
        """The log-odds of the second of two classes; or of more, a score for each."""
        with use_threads(self.n_jobs):
            scores = self._scores(self._read(X))
        return scores if scores.shape[1] > 1 else scores[:, 0]

    def predict_log_proba(self, X: TableLike) -> Floats:
        """The logarithm of `predict_proba`, exact even where that rounds to 0 or 1."""
        with use_threads(self.n_jobs):
            return self._log_probabilities(self._scores(self._read(X)))

    def predict_proba(self, X: TableLike) -> Floats:
        """The probability of each class: rows × classes."""
        return np.exp(self.predict_log_proba(X))
