"""Fit copies of one of fastml's models on folds of rows that were read once."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from sklearn.base import clone

from fastml.data._costs import cost_matrix
from fastml.data._folds import Folds, naming_fold
from fastml.data._inputs import Model
from fastml.data._parts import Part
from fastml.runtime._blas import serial_blas
from fastml.runtime._threads import parallel_map

_Result = TypeVar("_Result")


def fit_copy(model: Model, part: Part, quiet: bool = True, **arguments: Any) -> Any:
    """A fold may lack a class, and then gets the costs of the others."""
    copy = clone(model)
    vars(copy).update({name: value for name, value in arguments.items() if name in vars(copy)})
    if getattr(model, "costs", None) is not None:
        matrix = cost_matrix(model.costs, part.y.classes)
        present = np.unique(part.y.codes)
        if matrix is not None and len(present) < len(matrix):
            copy.costs = matrix[np.ix_(present, present)]
    return copy._fit_part(part, quiet)


def map_folds(
    model: Model,
    part: Part,
    folds: Folds,
    task: Callable[[Part, Part], _Result],
    first_task: Callable[[Part, Part], _Result] | None = None,
) -> list[_Result]:
    """`task` of each fold's training and test rows. A user's resolver stays on this thread.

    The first fold may have a task of its own, such as one that gives the warnings for all.
    """
    shared = folds.n_rows in model._shared_rows and not callable(getattr(model, "resolver", None))

    def run(fold: int) -> _Result:
        own = task if fold or first_task is None else first_task
        with naming_fold(fold, len(folds)):
            return own(part.take(folds.train(fold)), part.take(folds.tests[fold]))

    with serial_blas(shared):
        return parallel_map(run, range(len(folds))) if shared else [*map(run, range(len(folds)))]
