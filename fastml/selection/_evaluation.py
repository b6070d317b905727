"""Score a fitted model on other rows, with no new fit."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import check_is_fitted

from fastml.base._classifier import TableClassifier, match_labels, refuse_foreign_labels
from fastml.base._estimator import TableEstimator
from fastml.data._cells import as_list
from fastml.data._folds import Folds, count_rows
from fastml.data._indexes import check_indexes
from fastml.data._inputs import ColumnLike, TableLike
from fastml.data._links import TRANSFORMS
from fastml.data._targets import (
    Labels,
    class_positions,
    read_labels,
    read_targets,
    read_weights,
)
from fastml.runtime._limits import warn
from fastml.selection._cross_validation import costs_of, wants_probabilities, with_family
from fastml.selection._pool import Answers, Pool, spread_over


def _as_the_models(model: BaseEstimator, given: Labels) -> Labels:
    """With the model's classes, spelt as it spells them, and then any that it never saw."""
    known = np.asarray(model.classes_)
    labels = as_list(given.classes)
    tidy = isinstance(model, TableClassifier) and model._schema.tidy
    codes = match_labels(labels, as_list(known), tidy)
    refuse_foreign_labels(codes, labels, as_list(known))
    if (codes >= 0).all():
        return Labels(classes=known, codes=codes[given.codes])
    unseen = given.classes[codes < 0]
    warn(
        f"y holds the class {as_list(unseen)[0]!r}, which the model never saw. Its "
        f"{np.count_nonzero(codes[given.codes] < 0):,} rows of such classes count as mistakes"
    )
    classes = np.fromiter([*as_list(known), *as_list(unseen)], object)
    codes[codes < 0] = len(known) + np.arange(len(unseen))
    return Labels(classes=classes, codes=codes[given.codes])


def _classification(model: BaseEstimator, X: TableLike, y: ColumnLike, pool: Pool) -> Any:
    truth = _as_the_models(model, read_labels(y, len(pool.rows)))
    n_known = len(model.classes_)
    predicted = read_labels(model.predict(X))
    codes = class_positions(as_list(predicted.classes), as_list(truth.classes))[predicted.codes]
    shares = None
    if wants_probabilities(model, truth):
        shares = spread_over(model.predict_proba(X), np.arange(n_known), len(truth.classes))
    if (costs := costs_of(model, truth._replace(classes=truth.classes[:n_known]))) is not None:
        costs = np.pad(costs, (0, len(truth.classes) - n_known), constant_values=1)
    return replace(pool.classification(truth, [Answers(codes, shares)], costs), _n_known=n_known)


def _regression(model: BaseEstimator, X: TableLike, y: ColumnLike, pool: Pool) -> Any:
    truth = read_targets(y, len(pool.rows))
    predicted = np.asarray(model.predict(X))
    if truth.size != predicted.size:
        raise ValueError(f"y has the shape {truth.shape}, and the predictions {predicted.shape}")
    truth = truth.reshape(predicted.shape)
    transform = model._transform if isinstance(model, TableEstimator) else None
    if transform:
        if truth.min() <= -1:
            raise ValueError(f"the model's {transform} needs y above -1, but y holds {truth.min()}")
        truth, predicted = map(TRANSFORMS[transform].to_scores, (truth, predicted))
    report = pool.regression(truth, [predicted], transform)
    return with_family(pool, report, model, truth, lambda: model._read(X))


def evaluate(
    model: BaseEstimator, X: TableLike, y: ColumnLike, *, sample_weight: ColumnLike = None
) -> Any:
    """The report of `cross_validate`, for a model as it was fitted, such as on a later period.

    The baselines are those of the best constant answer for these very rows.

    Parameters
    ----------
    model : one of fastml's fitted estimators, or any of scikit-learn's classifiers or regressors
    X, y : as for the model's `score`
        The report's `by` can also group by columns of X that the model does not use.
    sample_weight : non-negative numbers, one a row, optional

    Returns
    -------
    ClassificationReport or RegressionReport

    Examples
    --------
    >>> from fastml import Ridge
    >>> model = Ridge(0).fit({"age": [20, 30, 40]}, [2, 3, 4])
    >>> later = {"age": [20, 40, 20, 40], "town": ["oslo", "oslo", "rome", "rome"]}
    >>> evaluate(model, later, [2, 4, 3, 6]).by("town").actual_over_expected.round(2).tolist()
    [1.0, 1.5]
    """
    if isinstance(model, type) or not hasattr(model, "predict"):
        raise ValueError(f"model must be a fitted classifier or regressor, got {model!r}")
    check_is_fitted(model)
    is_own = isinstance(model, TableEstimator) and not model._is_customised()
    rows = model._read(X) if is_own else X
    if not (n_rows := count_rows(rows)):
        raise ValueError("X is empty: it has no rows")
    check_indexes({"X": X, "y": y, "sample_weight": sample_weight})
    folds = Folds(n_rows, [np.arange(n_rows)], [np.arange(n_rows)])
    pool = Pool(model, X, folds, read_weights(sample_weight, n_rows), is_cross_validated=False)
    return (_classification if is_classifier(model) else _regression)(model, rows, y, pool)
