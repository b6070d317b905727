"""What every classifier shares."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from fastml.data._estimator import TableEstimator
from fastml.data._levels import Category, level_text
from fastml.data._targets import (
    class_positions,
    read_labels,
    read_weights,
    refuse_weightless,
    warn_about_order,
)
from fastml.runtime._jit import Array, Codes
from fastml.runtime._limits import warn


class TableClassifier(ClassifierMixin, TableEstimator):
    classes_: Array

    def _match_labels(self, labels: list[Any]) -> Codes:
        """The class of each label, or -1. One that is no class is compared as a level would be."""
        classes, tidy = self.classes_.tolist(), self._schema.tidy
        equal = class_positions(labels, classes)
        ours, theirs = ([level_text(label, tidy) for label in each] for each in (classes, labels))
        return np.where(equal < 0, Category(equal, theirs).positions_in(ours), equal)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows, or of their weight, whose class is predicted rightly."""
        predicted = read_labels(self.predict(X))
        if not len(predicted.codes):
            raise ValueError("X is empty: it has no rows")
        actual = read_labels(y, len(predicted.codes))
        weights = read_weights(sample_weight, len(actual.codes))
        refuse_weightless(1 if weights is None else weights.sum())
        warn_about_order(X, y=y, sample_weight=sample_weight)
        truth = self._match_labels(actual.classes.tolist())
        if len(truth) > 1 and truth.max() < 0:
            warn(
                f"no label of y is a class of this model: y holds {actual.classes.tolist()[0]!r} "
                f"where the model knows {self.classes_.tolist()[0]!r}; spell them as in classes_"
            )
        guess = class_positions(predicted.classes.tolist(), self.classes_.tolist())
        hits = (truth[actual.codes] == guess[predicted.codes]) & (truth[actual.codes] >= 0)
        return float(np.average(hits, weights=weights))
