"""The way in, which needs neither matplotlib nor Jinja until it is called."""

import contextlib
import warnings
from typing import Any

import numpy as np

from fastml.base._estimator import TableEstimator
from fastml.data._inputs import ColumnLike, Model, TableLike
from fastml.data._targets import read_weights
from fastml.linear.fitted._uncertainty import NoUncertaintyError
from fastml.runtime._extras import needs
from fastml.runtime._limits import FastmlWarning
from fastml.selection._evaluation import evaluate


def export_report(
    model: Model,
    X: TableLike,
    y: ColumnLike,
    *,
    training: Any = None,
    sample_weight: ColumnLike = None,
) -> str:
    """One HTML page on a fitted model, for someone who will not run Python. It needs no network.

    It holds the model's scores on these rows beside their baselines, its lift and calibration, its
    terms, weights, tree or importances, actual against expected values by column, and its
    arguments. Whatever is doubtful about the data is a note on the page. It needs the extra
    `report`.

    Parameters
    ----------
    model : one of fastml's fitted estimators
    X, y, sample_weight : as in `evaluate`, best of rows that the model was not fitted on
    training : (X, y) or (X, y, sample_weight), optional
        Adds the scores on those rows, and each column's drift and unseen levels.

    Examples
    --------
    >>> from fastml import Ridge
    >>> X, y = {"age": [20, 30, 40, 50]}, [2, 3, 5, 5]
    >>> export_report(Ridge().fit(X, y), X, y).startswith("<!DOCTYPE html>")
    True
    """
    if not isinstance(model, TableEstimator):
        raise ValueError(
            f"export_report takes one of fastml's estimators, got {type(model).__name__}"
        )
    if training is not None and not (
        isinstance(training, tuple | list) and len(training) in (2, 3)
    ):
        raise ValueError(f"training must be (X, y), got {type(training).__name__}")
    with needs("matplotlib jinja2", "a report"):
        from fastml.export.page._page import render

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", FastmlWarning)
        table = model._read(X)
        report = evaluate(model, X, y, sample_weight=sample_weight)
        earlier = None
        if training is not None:
            rows, targets, *weights = training
            try:
                rows = model._read(rows)
                earlier = rows, evaluate(model, rows, targets, sample_weight=[*weights, None][0])
            except ValueError as error:
                raise ValueError(f"in the training rows: {error}") from error
        if hasattr(model, "summary"):
            with contextlib.suppress(NoUncertaintyError):
                model.summary()
    notes = [
        *dict.fromkeys(
            str(each.message) for each in caught if issubclass(each.category, FastmlWarning)
        )
    ]
    given = read_weights(sample_weight, len(table))
    with warnings.catch_warnings(action="ignore", category=FastmlWarning):
        return render(
            model, report, table, np.ones(len(table)) if given is None else given, earlier, notes
        )
