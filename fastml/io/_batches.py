"""Train on data that come a batch at a time."""

from collections.abc import Callable, Iterable
from typing import Any

from fastml.base._estimator import TableEstimator
from fastml.data._inputs import Model
from fastml.data._parts import Stream
from fastml.runtime._threads import use_threads


def check_own_model(model: Model, function: str) -> None:
    if not isinstance(model, TableEstimator):
        raise ValueError(f"{function} takes one of fastml's estimators, got {model!r}")


def fit_batches(model: Model, batches: Iterable[Any] | Callable[[], Iterable[Any]]) -> Any:
    """Fit `model` on all the batches as one table, holding one batch at a time.

    Linear models keep only sums of products, and trees only packed bits.

    Parameters
    ----------
    model : any of fastml's estimators
    batches : iterable of (X, y) or (X, y, sample_weight), or a callable that makes one
        Ridge at one λ or with folds, and trees on 0/1 columns, take one pass. All else needs a
        list or a callable, which must give the same rows each time.

    Returns
    -------
    `model`, fitted.

    Examples
    --------
    >>> from fastml import Ridge
    >>> batches = (([[x], [x + 1]], [2 * x, 2 * x + 2]) for x in range(0, 100, 2))
    >>> fit_batches(Ridge(alpha=0), batches).coef_.round(9).tolist()
    [2.0]
    """
    check_own_model(model, "fit_batches")
    stream = Stream(batches, model._reader())
    with use_threads(model.n_jobs):
        return model._fit_parts(stream)
