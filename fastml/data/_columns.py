"""Read one column, from whatever holds it, as numbers, dates or a category."""

import contextlib
import datetime
import decimal
import numbers
from typing import Any, NamedTuple

import numpy as np

from fastml.data._cells import CellError, Coded, extract, is_missing
from fastml.data._levels import as_category
from fastml.data._schema import CATEGORY, DATE, EMPTY, KIND_NAMES, NUMBER
from fastml.data._written_values import BLANKS, kind_of_text
from fastml.runtime._jit import Array

_NUMBER_TYPES = (numbers.Real, np.bool_, decimal.Decimal, datetime.timedelta, datetime.time)
_DATE_TYPES = (datetime.date, np.datetime64)


def _kind_of(name: str, column: Array | Coded, of_text: str) -> str:
    """`of_text` is the kind that text has, or EMPTY if its cells are to show that."""
    if not isinstance(column, Coded):
        if column.dtype.kind not in "biufmM":
            raise ValueError(f"Complex data not supported: column {name!r} is {column.dtype}")
        if column.dtype.kind in "fmM" and np.isnan(column[:1]).all() and np.isnan(column).all():
            return EMPTY
        return DATE if column.dtype.kind == "M" else NUMBER
    found = {type(value) for value in column.values if not is_missing(value)}
    if not found:
        return EMPTY
    if not column.categorical:
        if all(issubclass(kind, _NUMBER_TYPES) for kind in found):
            return NUMBER
        if all(issubclass(kind, _DATE_TYPES) for kind in found):
            return DATE
    if not any(issubclass(kind, str) for kind in found):
        return CATEGORY
    return kind_of_text(column) if of_text == EMPTY else of_text


def as_days(cells: Any) -> Any:
    since = cells - np.datetime64(0, "D") if cells.dtype.kind == "M" else cells
    # Through microseconds, so that an instant is the same number in whatever unit it came.
    return since.astype("m8[us]") / np.timedelta64(1, "D")


def _number(value: Any, kind: str) -> float:
    if is_missing(value) or (isinstance(value, str) and value.strip().lower() in BLANKS):
        return np.nan
    if isinstance(value, datetime.time):  # A time of day is the duration since midnight.
        value = datetime.datetime.combine(datetime.date.min, value, None) - datetime.datetime.min
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return as_days(np.timedelta64(value, "us"))
    if kind == NUMBER:
        return float(value)
    if isinstance(value, str):
        value = datetime.datetime.fromisoformat(value.strip())
    if isinstance(value, datetime.datetime) and value.tzinfo is not None:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    if not isinstance(value, _DATE_TYPES):
        raise TypeError
    return as_days(np.array(value, "M8[us]"))


def _as_numbers(name: str, column: Array | Coded, found: str, kind: str) -> Array:
    expected = f"column {name!r} must hold {KIND_NAMES[kind]}"
    if not isinstance(column, Coded):
        if found not in (kind, EMPTY):
            raise ValueError(f"{expected}, but holds {KIND_NAMES[found]}")
        return as_days(column) if column.dtype.kind in "mM" else column
    values = np.full(len(column.values) + 1, np.nan)
    for code, value in enumerate(column.values):
        try:
            values[code] = _number(value, kind)
        except (TypeError, ValueError, OverflowError):
            raise ValueError(f"{expected}, but holds {value!r}") from None
    return values[column.codes]


def _numbers_among(column: Array | Coded, found: str) -> Array:
    """For a column that was empty in training, and so has no kind: all else counts as missing."""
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


def durations_or_dates_as_days(cells: Array) -> Array:
    """Of any array. Cells of other kinds stay as they are."""
    if cells.dtype.kind in "mM":
        return as_days(cells)
    first = next((cell for cell in cells.flat if not is_missing(cell)), None)
    if not isinstance(first, (datetime.timedelta, np.timedelta64, *_DATE_TYPES)):
        return cells
    kind = DATE if isinstance(first, _DATE_TYPES) else NUMBER
    return np.array([_number(cell, kind) for cell in cells.flat]).reshape(cells.shape)


class ReadColumn(NamedTuple):
    kind: str
    cells: Any  # A Category, or an array of numbers.
    is_categorical: bool  # Whether its type declares levels.


def _read_cells(name: str, column: Array | Coded, found: str, kind: str, tidy: bool) -> Any:
    if kind == CATEGORY:
        return as_category(column, tidy)
    if kind == EMPTY:
        return _numbers_among(column, found)
    return _as_numbers(name, column, found, kind)


def read_column(
    name: str, series: Any, kind: str | None, tidy: bool, of_text: str = EMPTY
) -> ReadColumn:
    """The column's kind is found, unless it is given."""
    try:
        column = extract(series)
        found = _kind_of(name, column, CATEGORY if kind else of_text)
        kind = kind or found
        cells = _read_cells(name, column, found, kind, tidy)
    except CellError as error:
        raise CellError(f"in column {name!r}, {error}; convert the column, or drop it") from None
    return ReadColumn(kind, cells, isinstance(column, Coded) and column.categorical)
