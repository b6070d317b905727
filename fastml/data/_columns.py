"""Read one column, from whatever holds it, as numbers, dates or a category."""

import contextlib
import datetime
import decimal
import numbers
from typing import Any

import numpy as np

from fastml.data._cells import Coded, extract, is_gap
from fastml.data._levels import as_category
from fastml.data._schema import CATEGORY, DATE, EMPTY, KIND_NAMES, NUMBER
from fastml.runtime._jit import Array

_NUMBER_TYPES = (numbers.Real, np.bool_, decimal.Decimal, datetime.timedelta, datetime.time)
_DATE_TYPES = (datetime.date, np.datetime64)


def _kind_of(name: str, column: Array | Coded) -> str:
    if not isinstance(column, Coded):
        if column.dtype.kind not in "biufmM":
            raise ValueError(f"Complex data not supported: column {name!r} is {column.dtype}")
        if column.dtype.kind in "fmM" and np.isnan(column[:1]).all() and np.isnan(column).all():
            return EMPTY
        return DATE if column.dtype.kind == "M" else NUMBER
    found = {type(value) for value in column.values if not is_gap(value)}
    if not found:
        return EMPTY
    if not column.categorical:
        if all(issubclass(kind, _NUMBER_TYPES) for kind in found):
            return NUMBER
        if all(issubclass(kind, _DATE_TYPES) for kind in found):
            return DATE
    return CATEGORY


def _days(cells: Any) -> Any:
    since = cells - np.datetime64(0, "D") if cells.dtype.kind == "M" else cells
    # Through microseconds, so that an instant is the same number in whatever unit it came.
    return since.astype("m8[us]") / np.timedelta64(1, "D")


def _number(value: Any, kind: str) -> float:
    if is_gap(value) or (isinstance(value, str) and not value.strip()):
        return np.nan
    if isinstance(value, datetime.time):  # A time of day is the duration since midnight.
        value = datetime.datetime.combine(datetime.date.min, value, None) - datetime.datetime.min
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return _days(np.timedelta64(value, "us"))
    if kind == NUMBER:
        return float(value)
    if isinstance(value, str):
        value = datetime.datetime.fromisoformat(value.strip())
    if isinstance(value, datetime.datetime) and value.tzinfo is not None:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    if not isinstance(value, _DATE_TYPES):
        raise TypeError
    return _days(np.array(value, "M8[us]"))


def _as_numbers(name: str, column: Array | Coded, found: str, kind: str) -> Array:
    expected = f"column {name!r} must hold {KIND_NAMES[kind]}"
    if not isinstance(column, Coded):
        if found not in (kind, EMPTY):
            raise ValueError(f"{expected}, but holds {KIND_NAMES[found]}")
        return _days(column) if column.dtype.kind in "mM" else column
    values = np.full(len(column.values) + 1, np.nan)
    for code, value in enumerate(column.values):
        try:
            values[code] = _number(value, kind)
        except (TypeError, ValueError, OverflowError):
            raise ValueError(f"{expected}, but holds {value!r}") from None
    return values[column.codes]


def _numbers_among(column: Array | Coded, found: str) -> Array:
    """For a column that had only gaps in training, and so no kind: all else counts as a gap."""
    if not isinstance(column, Coded):
        return (
            _as_numbers("", column, found, NUMBER)
            if found != DATE
            else np.full(len(column), np.nan)
        )
    values = np.full(len(column.values) + 1, np.nan)
    for code, value in enumerate(column.values):
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            values[code] = _number(value, NUMBER)
    return values[column.codes]


def read_column(name: str, series: Any, kind: str | None, tidy: bool) -> tuple[str, Any]:
    """The column's kind, found unless it is given, and a Category or an array of numbers."""
    column = extract(series)
    found = _kind_of(name, column)
    kind = kind or found
    if kind == CATEGORY:
        return kind, as_category(column, tidy)
    if kind == EMPTY:
        return kind, _numbers_among(column, found)
    return kind, _as_numbers(name, column, found, kind)
