"""Score a model on rows that it was not fitted on."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import clone, is_classifier

from fastml._metrics import confusion_matrix, mean_squared_error, r_squared, ratio
from fastml.data._classifying import ScoringClassifier
from fastml.data._folds import Folds, count_rows, make_folds, select_rows
from fastml.data._level_review import warn_about_levels
from fastml.data._parts import Part
from fastml.data._regressing import TableRegressor
from fastml.data._table import Table
from fastml.data._targets import (
    Labels,
    class_positions,
    read_labels,
    read_targets,
    read_weights,
    warn_about_order,
)
from fastml.linear.ridge._k_fold import fold_equations
from fastml.linear.ridge._ridge import Ridge
from fastml.linear.ridge._ridge_cv import RidgeCV
from fastml.runtime._jit import Array, Floats
from fastml.runtime._threads import use_threads
from fastml.selection._reports import ClassificationReport, RegressionReport
from fastml.selection._tree_folds import fit_copy, map_folds, predict_codes, read_for_trees
from fastml.tree._base import BaseTreeClassifier
from fastml.tree.table._survey import Census


class _Pool:
    """The test rows of all folds, one after another."""

    def __init__(self, folds: Folds, weights: Floats | None) -> None:
        folds.test_weight(weights)
        self.folds, self.rows = folds, np.concatenate(folds.tests)
        self.weights = None if weights is None else weights[self.rows]

    def fold_means(self, values: Array) -> Floats:
        weights = np.ones(len(values)) if self.weights is None else self.weights
        starts = np.cumsum([0, *map(len, self.folds.tests[:-1])])
        return ratio(np.add.reduceat(weights * values, starts), np.add.reduceat(weights, starts))

    def in_row_order(self, values: Array) -> Array | None:
        if not self.folds.tests_every_row_once():
            return None
        ordered = np.empty_like(values)
        ordered[self.rows] = values
        return ordered

    def classification(self, labels: Labels, outputs: list[Array]) -> ClassificationReport:
        actual, predicted = labels.codes[self.rows], np.concatenate(outputs)
        matrix = confusion_matrix(actual, predicted, len(labels.classes), self.weights)
        predictions = self.in_row_order(labels.classes[predicted])
        scores = self.fold_means(actual == predicted)
        return ClassificationReport(labels.classes, matrix, scores, predictions)

    def regression(self, y: Floats, outputs: list[Array], transform: Any) -> RegressionReport:
        actual = y[self.rows]
        predicted = np.concatenate(outputs).reshape(actual.shape)
        errors = ((actual - predicted) ** 2).reshape(len(actual), -1).mean(axis=1)
        return RegressionReport(
            float(np.sqrt(mean_squared_error(actual, predicted, self.weights).mean())),
            r_squared(actual, predicted, self.weights),
            np.sqrt(self.fold_means(errors)),
            self.in_row_order(np.expm1(predicted) if transform else predicted),
            transform,
            actual,
            predicted,
        )


def _ridge_outputs(model: Ridge | RidgeCV, part: Part, folds: Folds, groups: Any) -> list[Array]:
    if isinstance(model, Ridge):
        settings, levels = model._settings(), part.table.level_weights(part.weights)
        warn_about_levels(part.table.schema, levels, settings.cap, settings.declared)
        equations = fold_equations(part, folds, settings, np.array([model.alpha], float))
    else:
        equations = []
        for rows in map(folds.train, range(len(folds))):
            inner = None if groups is None or model.cv is None else select_rows(groups, rows)
            equations.append(clone(model)._fit_part(part.take(rows), inner)._equation)
    return [each.evaluate(part.table.take(rows)) for each, rows in zip(equations, folds.tests)]


def _refitted(model: Any, part: Part, folds: Folds) -> Iterator[tuple[Any, Table]]:
    """Each fold's model and test rows. The first speaks for all of what is doubtful."""
    for fold, test in enumerate(folds.tests):
        fitted = clone(model)._fit_part(part.take(folds.train(fold)), quiet=fold > 0)
        yield fitted, part.table.take(test)


def _weight_argument(model: Any) -> str:
    """A pipeline hands the weights to its last step, unless the user routes them."""
    steps = getattr(model, "steps", None)
    if not steps or get_config()["enable_metadata_routing"]:
        return "sample_weight"
    return f"{steps[-1][0]}__{_weight_argument(steps[-1][1])}"


def _foreign_outputs(model: Any, X: Any, y: Array, weights: Any, folds: Folds) -> Iterator[Array]:
    for fold, test in enumerate(folds.tests):
        train = folds.train(fold)
        extra = {} if weights is None else {_weight_argument(model): weights[train]}
        fitted = clone(model).fit(select_rows(X, train), y[train], **extra)
        yield np.asarray(fitted.predict(select_rows(X, test)))


def cross_validate(
    model: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = 10,
    random_state: Any = 0,
    groups: Any = None,
    sample_weight: Any = None,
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
    if isinstance(model, BaseTreeClassifier) and not model._is_customised():
        with use_threads(model.n_jobs):
            part = read_for_trees(model, X, y, sample_weight)
            pool = _Pool(make_folds(cv, part.y, groups, random_state), part.weights)
            levels, census = part.table.level_weights(part.weights), Census.of(part, False)
            model._review(part.table.schema, levels, census)
            outputs = map_folds(
                model,
                part,
                pool.folds,
                lambda train, test: predict_codes(fit_copy(model, train), test),
            )
            return pool.classification(part.y, outputs)
    if isinstance(model, Ridge | RidgeCV) and not model._is_customised():
        with use_threads(model.n_jobs):
            part = model._reader().read_all(X, y, sample_weight)
            pool = _Pool(make_folds(cv, part.y, groups, random_state), part.weights)
            outputs = _ridge_outputs(model, part, pool.folds, groups)
            return pool.regression(part.y, outputs, model.target_transform)
    if isinstance(model, ScoringClassifier | TableRegressor) and not model._is_customised():
        with use_threads(model.n_jobs):
            part = model._reader().read_all(X, y, sample_weight)
            pool = _Pool(make_folds(cv, part.y, groups, random_state), part.weights)
            fits = _refitted(model, part, pool.folds)
            if isinstance(model, TableRegressor):
                outputs = [fitted._scores(test) for fitted, test in fits]
                return pool.regression(part.y, outputs, model.target_transform)
            predicted = (read_labels(fitted._predict_table(test)) for fitted, test in fits)
            return pool.classification(
                part.y, [each.among(part.y.classes).codes for each in predicted]
            )
    if isinstance(model, type) or not hasattr(model, "predict"):
        raise ValueError(f"model must be an instance of a classifier or regressor, got {model!r}")
    truth = (read_labels if is_classifier(model) else read_targets)(y, count_rows(X))
    weights = read_weights(sample_weight, count_rows(X))
    pool = _Pool(make_folds(cv, truth, groups, random_state), weights)
    warn_about_order(X, y=y, sample_weight=sample_weight)
    if not isinstance(truth, Labels):
        outputs = [*_foreign_outputs(model, X, truth, weights, pool.folds)]
        if isinstance(model, TableRegressor) and model.target_transform:
            return pool.regression(np.log1p(truth), [*map(np.log1p, outputs)], "log1p")
        return pool.regression(truth, outputs, None)
    labels = _foreign_outputs(model, X, truth.classes[truth.codes], weights, pool.folds)
    classes = truth.classes.tolist()
    outputs = [class_positions(each.tolist(), classes) for each in labels]
    if min(codes.min() for codes in outputs) < 0:
        raise ValueError(f"{type(model).__name__}.predict gave a label that is not a class of y")
    return pool.classification(truth, outputs)
