"""Cut Dask arrays and data frames into matching partitions of rows."""

import re
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
from dask.utils import key_split
from distributed import Client

from fastml.data._cells import as_cells
from fastml.data._folds import count_rows
from fastml.data._inputs import ColumnLike, TableLike
from fastml.distributed._waiting import compute

_SHUFFLE = re.compile("shuffle|p2p|hash.?join", re.IGNORECASE)


def is_array(data: Any) -> bool:
    return isinstance(data, da.Array)


def whole_rows(X: TableLike) -> Any:
    """X, with each row in one partition."""
    if not dask.is_dask_collection(X) or getattr(X, "ndim", None) != 2:
        raise ValueError(f"X must be a 2-D Dask array or data frame, got {type(X).__name__}")
    return X.rechunk({1: -1}) if is_array(X) else X


def _shuffles(data: Any) -> set[Any]:
    """The steps that deal rows to partitions. Their order within one may differ from run to run."""
    if not dask.is_dask_collection(data):
        return set()
    if not is_array(data):
        steps = data.expr.lower_completely().walk()
        return {step._name for step in steps if _SHUFFLE.search(type(step).__name__)}
    names = {key[0] if isinstance(key, tuple) else key for key in data.__dask_graph__()}
    return {name for name in names if _SHUFFLE.search(key_split(name))}


def _is_in_any_order(data: Any, shuffles: set[Any]) -> bool:
    """After a shuffle, only a sort fixes the order of the rows."""
    return bool(shuffles) and not getattr(data, "known_divisions", False)


def refuse_converted(data: Any, name: str) -> None:
    """By default `from_pandas` makes text of every column of objects, such as dates."""
    if not hasattr(data, "expr") or is_array(data):
        return
    kinds = data.dtypes.to_dict() if data.ndim == 2 else {data.name: data.dtype}
    for step in data.expr.walk():
        if not type(step).__name__.startswith("FromPandas") or not step.pyarrow_strings_enabled:
            continue
        source = step.operand("frame").head(None)
        for column, cells in source.items() if source.ndim == 2 else [(source.name, source)]:
            if cells.dtype != object or not isinstance(kinds.get(column), pd.StringDtype):
                continue
            if (held := pd.api.types.infer_dtype(cells)) not in (
                "string",
                "empty",
                "mixed",
                "mixed-integer",
            ):
                raise ValueError(
                    f"Dask has turned column {column!r} of {name} from {held} objects into text, "
                    "so the model would not be that of the pandas frame; call from_pandas under "
                    "dask.config.set({'dataframe.convert-string': False})"
                )


def _known_lengths(data: Any) -> tuple[int, ...] | None:
    return data.chunks[0] if is_array(data) and not np.isnan(data.shape[0]) else None


def _join(pieces: list[Any], skipped: int, length: int) -> Any:
    return np.concatenate([as_cells(piece) for piece in pieces])[skipped : skipped + length]


class Collections:
    """X, and the y and weights that go with it."""

    def __init__(self, X: TableLike, y: ColumnLike, weights: Any, client: Client) -> None:
        if y is None:
            raise ValueError("this estimator requires y to be passed, but the target y is None")
        self._X = X
        self._client = client
        self._beside = {"y": y} if weights is None else {"y": y, "sample_weight": weights}
        refuse_converted(X, "X")
        refuse_converted(y, "y")
        self._shuffled = bool(shuffles := _shuffles(X))
        self._rows = self._pieces(X)
        for name, column in self._beside.items():
            own = _shuffles(column)
            is_apart = _is_in_any_order(X, shuffles) or _is_in_any_order(column, own)
            if is_apart and not shuffles & own:
                raise ValueError(
                    f"X and {name} do not come from the same shuffle or merge, so their rows "
                    "may not pair up; pass columns of one Dask data frame, or persist it first"
                )

    def _pieces(self, data: Any) -> list[Any]:
        """Optimised apart, X and y would each redo what they share, and shuffle differently."""
        optimised = not is_array(data) and not self._shuffled
        pieces = data.to_delayed(optimize_graph=optimised)
        return list(pieces.ravel() if is_array(data) else pieces)

    def _lengths(self, data: Any, pieces: list[Any]) -> tuple[int, ...]:
        counts = [dask.delayed(count_rows)(piece) for piece in pieces]
        return _known_lengths(data) or tuple(compute(self._client, counts))

    def lengths(self) -> tuple[int, ...]:
        """The rows of each partition. Where Dask does not know them, this costs a pass."""
        return self._lengths(self._X, self._rows)

    def _line_up(self, name: str, column: Any, trusting: bool) -> list[Any]:
        if not dask.is_dask_collection(column):
            column = da.from_array(as_cells(column), chunks=-1)
        if is_array(column) and column.ndim == 2:
            column = column.rechunk({1: -1})
        pieces = self._pieces(column)
        X = self._X
        alike = is_array(X) == is_array(column) and _known_lengths(X) == _known_lengths(column)
        if trusting and alike and len(pieces) == len(self._rows):
            return pieces
        wanted = self.lengths()
        lengths = self._lengths(column, pieces)
        if sum(wanted) != sum(lengths):
            raise ValueError(
                f"X and {name} have inconsistent lengths: {sum(wanted)} rows and "
                f"{sum(lengths)} values"
            )
        starts = np.cumsum([0, *lengths])
        lined_up = []
        for stop, length in zip(np.cumsum(wanted).tolist(), wanted):
            first = min(np.searchsorted(starts, stop - length, "right"), len(pieces)) - 1
            last = max(first + 1, np.searchsorted(starts, stop))
            skipped = int(stop - length - starts[first])
            lined_up.append(dask.delayed(_join)(pieces[first:last], skipped, length))
        return lined_up

    def batches(self, trusting: bool) -> list[tuple[Any, ...]]:
        """The delayed (X, y) or (X, y, weights) of each partition.

        If `trusting`, collections of as many partitions are taken to be cut at the same rows.
        """
        columns = (self._line_up(name, each, trusting) for name, each in self._beside.items())
        return list(zip(self._rows, *columns))
