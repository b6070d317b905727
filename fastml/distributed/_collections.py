"""Cut Dask arrays and data frames into matching partitions of rows."""

from typing import Any

import dask
import dask.array as da
import numpy as np

from fastml.data._folds import count_rows


def is_array(data: Any) -> bool:
    return isinstance(data, da.Array)


def whole_rows(X: Any) -> Any:
    """X, with each row in one partition."""
    if not dask.is_dask_collection(X) or getattr(X, "ndim", None) != 2:
        raise ValueError(f"X must be a 2-D Dask array or data frame, got {type(X).__name__}")
    return X.rechunk({1: -1}) if is_array(X) else X


def _pieces(data: Any) -> list[Any]:
    if is_array(data):  # Optimised apart, X and y would each redo the work that they share.
        return list(data.to_delayed(optimize_graph=False).ravel())
    return list(data.to_delayed())


def _known_lengths(data: Any) -> tuple[int, ...] | None:
    return data.chunks[0] if is_array(data) and not np.isnan(data.shape[0]) else None


def partition_lengths(data: Any, client: Any) -> tuple[int, ...]:
    """Where Dask does not know them, this costs a pass."""
    counts = [dask.delayed(count_rows)(piece) for piece in _pieces(data)]
    return _known_lengths(data) or tuple(client.compute(counts, sync=True))


def _line_up(name: str, column: Any, X: Any, client: Any) -> list[Any]:
    if not dask.is_dask_collection(column):
        column = da.from_array(np.asarray(column), chunks=-1)
    if is_array(column) and column.ndim == 2:
        column = column.rechunk({1: -1})
    pieces = _pieces(column)
    alike = is_array(X) == is_array(column) and _known_lengths(X) == _known_lengths(column)
    if alike and len(pieces) == X.npartitions:
        return pieces
    wanted, lengths = partition_lengths(X, client), partition_lengths(column, client)
    if sum(wanted) != sum(lengths):
        raise ValueError(
            f"X and {name} have inconsistent lengths: {sum(wanted)} rows and {sum(lengths)} values"
        )
    starts, lined_up = np.cumsum([0, *lengths]), []
    for stop, length in zip(np.cumsum(wanted).tolist(), wanted):
        first = min(np.searchsorted(starts, stop - length, "right"), len(pieces)) - 1
        last = max(first + 1, np.searchsorted(starts, stop))
        skipped = int(stop - length - starts[first])
        lined_up.append(dask.delayed(_join)(pieces[first:last], skipped, length))
    return lined_up


def _join(pieces: list[Any], skipped: int, length: int) -> Any:
    return np.concatenate([np.asarray(piece) for piece in pieces])[skipped : skipped + length]


def batches_of(X: Any, y: Any, weights: Any, client: Any) -> list[tuple[Any, ...]]:
    """The delayed (X, y) or (X, y, weights) of each partition."""
    if y is None:
        raise ValueError("this estimator requires y to be passed, but the target y is None")
    beside = {"y": y} if weights is None else {"y": y, "sample_weight": weights}
    return list(
        zip(_pieces(X), *(_line_up(name, each, X, client) for name, each in beside.items()))
    )
