"""Predict a Dask collection lazily."""

import functools
from typing import Any

import numpy as np

from fastml.data._inputs import Model, TableLike
from fastml.distributed._collections import is_array, whole_rows
from fastml.io._batches import check_own_model
from fastml.runtime._jit import Array
from fastml.runtime._threads import use_threads


def _predict_block(model: Model, nothing: Array, block: Any) -> Array:
    with use_threads(1):
        return model.predict(block) if block.shape[0] else nothing


def _predict_frame(model: Model, nothing: Array, frame: Any) -> Any:
    import pandas as pd

    values = _predict_block(model, nothing, frame)
    if values.ndim == 2:
        return pd.DataFrame(values, frame.index)
    return pd.Series(
        values, frame.index, object if values.dtype.kind in "OUS" else None, "prediction"
    )


def predict(model: Model, X: TableLike) -> Any:
    """A fitted model's predictions, partition by partition, computed when they are asked for.

    Returns
    -------
    A Dask array for an array. For a data frame, a series with its index, or a frame if there are
    several targets.

    Examples
    --------
    >>> import dask.array as da
    >>> from fastml import TreeClassifier
    >>> model = TreeClassifier().fit([[0], [1]], ["no", "yes"])
    >>> predict(model, da.from_array([[1], [0], [1]], chunks=2)).compute().tolist()
    ['yes', 'no', 'yes']
    """
    check_own_model(model, "predict")
    model._check_fitted()
    X = whole_rows(X)
    nothing = (
        model.classes_[:0] if hasattr(model, "classes_") else np.empty((0, *model._target_shape))
    )
    state = vars(model)
    model = object.__new__(type(model))
    model.__dict__.update(state)  # A later fit must not change what is still to be computed.
    model.__dict__.update(dict.fromkeys(state.keys() & {"_gram", "_evidence", "_rows"}))
    model.__dict__.update({name: {} for name in state.keys() & {"_bagged"}})
    if not is_array(X):
        each = functools.partial(_predict_frame, model, nothing)
        return X.map_partitions(each, meta=each(X._meta))
    shape: dict[str, Any] = (
        {"chunks": (X.chunks[0], nothing.shape[1:])} if nothing.ndim == 2 else {"drop_axis": 1}
    )
    each = functools.partial(_predict_block, model, nothing)
    return X.map_blocks(each, dtype=nothing.dtype, meta=nothing, **shape)
