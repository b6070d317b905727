"""Score a model on rows that it was not fitted on."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, clone, is_classifier

from fastml.base._classifier import TableClassifier
from fastml.base._estimator import TableEstimator
from fastml.base._regressor import TableRegressor
from fastml.data._cells import as_list
from fastml.data._costs import cheapest, cost_matrix
from fastml.data._folds import Folds, count_rows, make_folds, select_rows
from fastml.data._indexes import check_indexes
from fastml.data._inputs import ColumnLike, FoldsLike, Seed, TableLike
from fastml.data._links import TRANSFORMS
from fastml.data._parts import Part
from fastml.data._reading import read_table
from fastml.data._table import Table
from fastml.data._targets import (
    Labels,
    class_positions,
    read_labels,
    read_targets,
    read_weights,
)
from fastml.linear._family_regressor import FamilyRegressor
from fastml.runtime._jit import Array, Codes
from fastml.runtime._threads import use_threads
from fastml.selection._fold_fits import fit_copy, map_folds
from fastml.selection._pool import MOST_PROBABILITIES, Answers, Pool, spread_over
from fastml.selection._tree_folds import class_codes, predict_codes


def wants_probabilities(model: BaseEstimator, labels: Labels) -> bool:
    size = len(labels.codes) * len(labels.classes)
    return hasattr(model, "predict_proba") and size <= MOST_PROBABILITIES


def _own_outputs(model: BaseEstimator, part: Part, folds: Folds) -> list[Any]:
    def answer(train: Part, test: Part, quiet: bool = True) -> Any:
        fitted = fit_copy(model, train, quiet)
        if not isinstance(fitted, TableClassifier):
            return fitted._scores(test.table)
        if not wants_probabilities(model, part.y):
            return Answers(predict_codes(fitted, test))
        shares = fitted._probabilities(test.table)
        codes = class_codes(fitted, test)
        decided = codes.take(cheapest(shares, fitted._costs()))
        return Answers(decided, spread_over(shares, codes, len(part.y.classes)))

    if model._review(part):
        return map_folds(model, part, folds, answer)
    return map_folds(model, part, folds, answer, functools.partial(answer, quiet=False))


def _weight_argument(model: BaseEstimator) -> str:
    """A pipeline hands the weights to its last step, unless the user routes them."""
    steps = getattr(model, "steps", None)
    if not steps or get_config()["enable_metadata_routing"]:
        return "sample_weight"
    return f"{steps[-1][0]}__{_weight_argument(steps[-1][1])}"


def _foreign_fits(
    model: BaseEstimator, X: TableLike, y: Array, weights: Any, folds: Folds
) -> Iterator[tuple[Any, Any]]:
    """Each fold's model and test rows."""
    for fold, test in enumerate(folds.tests):
        train = folds.train(fold)
        extra = {} if weights is None else {_weight_argument(model): weights[train]}
        fitted = clone(model).fit(select_rows(X, train), y[train], **extra)
        yield fitted, select_rows(X, test)


def _foreign_answers(fitted: Any, X: TableLike, truth: Labels) -> Answers:
    def codes_of(labels: Any) -> Codes:
        codes = class_positions(as_list(np.asarray(labels)), as_list(truth.classes))
        if codes.min() < 0:
            raise ValueError(
                f"{type(fitted).__name__}.predict gave a label that is not a class of y"
            )
        return codes

    answers = Answers(codes_of(fitted.predict(X)))
    if not wants_probabilities(fitted, truth) or not hasattr(fitted, "classes_"):
        return answers
    shares = spread_over(fitted.predict_proba(X), codes_of(fitted.classes_), len(truth.classes))
    return answers._replace(shares=shares)


def costs_of(model: BaseEstimator, labels: Labels) -> Any:
    """Those of one of fastml's classifiers, also at the end of a pipeline."""
    if steps := getattr(model, "steps", None):
        return costs_of(steps[-1][1], labels)
    return cost_matrix(model.costs, labels.classes) if isinstance(model, TableClassifier) else None


def with_family(
    pool: Pool, report: Any, model: BaseEstimator, y: Array, table: Callable[[], Table]
) -> Any:
    """Also of a pipeline's last step, unless its exposure is a column that only that step sees."""
    last = model.steps[-1][1] if getattr(model, "steps", None) else model
    if not isinstance(last, FamilyRegressor):
        return report
    response = last._asked_response() if pool.is_cross_validated else last._response
    if response.family.is_quadratic and response.exposure is None:
        return report
    if response.exposure is not None and last is not model:
        return report
    exposures = None if response.exposure is None else response.exposures(table())
    if not pool.is_cross_validated:  # A fit has checked its own.
        response.check_targets(y.ravel(), exposures, "y", last._schema)
    return pool.with_family(report, response.family, y, exposures)


def cross_validate(
    model: BaseEstimator,
    X: TableLike,
    y: ColumnLike,
    *,
    cv: FoldsLike = 10,
    random_state: Seed = 0,
    groups: ColumnLike = None,
    sample_weight: ColumnLike = None,
) -> Any:
    """Fit a copy of `model` on each fold's training rows, and pool its scores on the test rows.

    Parameters
    ----------
    model : one of fastml's estimators, or any scikit-learn classifier or regressor
    X, y : as for the model's `fit`
    cv : int, scikit-learn splitter, or list of (train, test) row numbers
        A number shuffles the rows, and spreads each class evenly over the folds.
    random_state : int or None
    groups : one label a row, optional
        With a number for `cv`, the rows of one group stay in one fold.
    sample_weight : non-negative numbers, one a row, optional
        Weighs both fitting and scoring.

    Returns
    -------
    ClassificationReport or RegressionReport

    Examples
    --------
    >>> from fastml import TreeClassifier
    >>> cross_validate(TreeClassifier(), [[0], [1]] * 5, ["no", "yes"] * 5, cv=5).accuracy
    1.0
    """
    check_indexes({"X": X, "y": y, "sample_weight": sample_weight, "groups": groups})
    if isinstance(model, TableEstimator) and not model._is_customised():
        with use_threads(model.n_jobs):
            part = model._read_for_folds(X, y, sample_weight)
            pool = Pool(model, X, make_folds(cv, part.y, groups, random_state), part.weights)
            outputs: Any = model._fold_scores(part, pool.folds, groups)
            if outputs is None:
                outputs = _own_outputs(model, part, pool.folds)
            if isinstance(model, TableRegressor):
                report = pool.regression(part.y, outputs, model.target_transform)
                return with_family(pool, report, model, part.y, lambda: part.table)
            return pool.classification(part.y, outputs, costs_of(model, part.y))
    if isinstance(model, type) or not hasattr(model, "predict"):
        raise ValueError(f"model must be an instance of a classifier or regressor, got {model!r}")
    truth = (read_labels if is_classifier(model) else read_targets)(y, count_rows(X))
    weights = read_weights(sample_weight, count_rows(X))
    pool = Pool(model, X, make_folds(cv, truth, groups, random_state), weights)
    if not isinstance(truth, Labels):
        fits = _foreign_fits(model, X, truth, weights, pool.folds)
        outputs = [np.asarray(fitted.predict(rows)) for fitted, rows in fits]
        if isinstance(model, TableRegressor) and model.target_transform:
            scaled = TRANSFORMS[model.target_transform].to_scores
            return pool.regression(scaled(truth), [*map(scaled, outputs)], model.target_transform)
        report = pool.regression(truth, outputs, None)
        return with_family(
            pool, report, model, truth, lambda: read_table(X, "auto", model.tidy_text)
        )
    fits = _foreign_fits(model, X, truth.classes[truth.codes], weights, pool.folds)
    answers = [_foreign_answers(fitted, rows, truth) for fitted, rows in fits]
    return pool.classification(truth, answers, costs_of(model, truth))
