"""Read one column, from whatever holds it, as numbers, dates or a category."""

import datetime
import decimal
import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from fastml.data._schema import CATEGORY, DATE, EMPTY, KIND_NAMES, NUMBER, Level, tidy_text
from fastml.runtime._jit import Array, Codes, Floats

_NUMBER_TYPES = (numbers.Real, np.bool_, decimal.Decimal)
_DATE_TYPES = (datetime.date, np.datetime64)


class Category(NamedTuple):
    """Row i holds `levels[codes[i]]`. Levels are distinct; some may be unused."""

    codes: Codes
    levels: Sequence[Level]

    @classmethod
    def concatenate(cls, pieces: Sequence["Category"]) -> "Category":
        places: dict[Level, int] = {}
        recoded = [
            np.array([places.setdefault(level, len(places)) for level in levels], np.int32)[codes]
            for codes, levels in pieces
        ]
        return cls(np.concatenate(recoded), list(places))

    def weights(self, row_weights: Floats | None) -> dict[Level, float]:
        totals = np.bincount(self.codes, row_weights, minlength=len(self.levels))
        used = np.flatnonzero(totals)
        return dict(zip([self.levels[code] for code in used.tolist()], totals[used].tolist()))

    def positions_in(self, known: Sequence[Level], offset: int = 0) -> Codes:
        """For each level, `offset` plus its place among the `known`, or -1."""
        places = {level: place for place, level in enumerate(known, offset)}
        return np.array([places.get(level, -1) for level in self.levels], np.int32)

    def within(self, known: Sequence[Level]) -> "Category":
        """The same rows, with one of the levels that are not `known` standing for them all."""
        unknown = self.positions_in(known) < 0
        if unknown.sum() <= 1:
            return self
        kept = np.append(np.flatnonzero(~unknown), unknown.argmax())
        recode = np.full(len(unknown), len(kept) - 1, np.int32)
        recode[kept] = np.arange(len(kept))
        return Category(recode[self.codes], [self.levels[code] for code in kept.tolist()])


class Coded(NamedTuple):
    """Python objects by code, not yet interpreted. The code -1 is a gap."""

    codes: Array
    values: list[Any]
    categorical: bool = False


def is_gap(value: Any) -> bool:
    if type(value) is str:
        return False
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def factorise(cells: Array) -> Coded:
    if cells.dtype.kind not in "OT":
        values, codes = np.unique(cells, return_inverse=True)
        return Coded(codes, list(values) if cells.dtype.kind == "M" else values.tolist())
    items = cells.tolist()
    try:
        places = {value: place for place, value in enumerate(dict.fromkeys(items))}
    except TypeError as error:
        raise TypeError(f"each argument must be a string, a number or a date: {error}") from None
    return Coded(np.fromiter(map(places.__getitem__, items), np.int32, len(items)), list(places))


def _extract_pandas(series: Any) -> Array | Coded:
    dtype = series.dtype
    if dtype.name == "category":
        return Coded(series.array.codes, dtype.categories.tolist(), categorical=True)
    if isinstance(dtype, np.dtype):
        cells = series.to_numpy()
        return factorise(cells) if dtype.kind == "O" else cells
    if dtype.kind == "M" and getattr(dtype, "tz", None) is not None:
        return series.dt.tz_convert(None).to_numpy()
    if dtype.kind == "f":
        return series.to_numpy(np.float64, na_value=np.nan)
    if dtype.kind in "iub" and not series.isna().any():
        return series.to_numpy(getattr(dtype, "numpy_dtype", None))
    codes, values = series.factorize()
    return Coded(codes, values.tolist(), categorical="dictionary" in dtype.name)


def extract(series: Any) -> Array | Coded:
    """The cells of a NumPy, pandas, polars or Arrow column."""
    if isinstance(series, np.ndarray):
        return factorise(series) if series.dtype.kind in "OUST" else series
    if nw.dependencies.is_pandas_series(series):
        return _extract_pandas(series)
    series = nw.from_native(series, series_only=True)
    if series.null_count() == len(series):
        return np.full(len(series), np.nan)
    if series.dtype in (nw.String, nw.Categorical, nw.Enum):
        texts = series.cast(nw.String)
        values = texts.drop_nulls().unique().to_list()
        codes = texts.replace_strict(values, range(len(values)), return_dtype=nw.Int32)
        return Coded(codes.fill_null(-1).to_numpy(), values, categorical=True)
    return extract(series.to_numpy())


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
    if isinstance(value, datetime.timedelta):
        return value / datetime.timedelta(days=1)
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


def level_text(value: Any, tidy: bool) -> Level:
    """Levels are compared as text, so the code 3 is the same level as 3.0 and "3"."""
    if is_gap(value):
        return None
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    text = value.decode() if isinstance(value, bytes) else str(value)
    return (tidy_text(text) or None) if tidy else text


def as_category(column: Array | Coded, tidy: bool) -> Category:
    coded = column if isinstance(column, Coded) else factorise(column)
    places: dict[Level, int] = {}
    texts = [level_text(value, tidy) for value in coded.values]
    if len(coded.codes) and coded.codes.min() < 0:
        texts.append(None)
    elif len(set(texts)) == len(texts):
        return Category(coded.codes.astype(np.int32, copy=False), texts)
    recode = np.array([places.setdefault(text, len(places)) for text in texts], np.int32)
    return Category(recode[coded.codes], list(places))


def read_column(name: str, series: Any, kind: str | None, tidy: bool) -> tuple[str, Any]:
    """The column's kind, found unless it is given, and a Category or an array of numbers."""
    column = extract(series)
    found = _kind_of(name, column)
    kind = kind or found
    if kind == CATEGORY:
        return kind, as_category(column, tidy)
    if kind == EMPTY:
        return kind, np.full(len(series), np.nan)
    return kind, _as_numbers(name, column, found, kind)
