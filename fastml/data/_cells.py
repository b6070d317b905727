"""The cells of one column, out of whatever holds them, with no value changed on the way."""

import sys
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_narwhals_series

from fastml.runtime._jit import Array

_EXACT = 2**53  # Up to here, a float holds every integer.


class Coded(NamedTuple):
    """Python objects by code, not yet interpreted. The code -1 is a missing value."""

    codes: Array
    values: list[Any]
    categorical: bool = False
    ordered: bool = False

    def objects(self) -> Array:
        return np.fromiter([*self.values, None], object, len(self.values) + 1)[self.codes]


class CellError(ValueError, TypeError):
    """A cell is no single value. scikit-learn expects a TypeError for that."""

    @classmethod
    def of(cls, found: str) -> "CellError":
        return cls(f"each argument must be a string, a number or a date, not {found}")


def is_missing(value: object) -> bool:
    if type(value) is str:
        return False
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def factorise(cells: Array) -> Coded:
    if cells.dtype.kind not in "OT":
        values, codes = np.unique(cells, return_inverse=True)
        return Coded(codes, list(values) if cells.dtype.kind in "mM" else values.tolist())
    items = cells.tolist()
    try:
        places = {value: place for place, value in enumerate(dict.fromkeys(items))}
    except TypeError as error:
        raise CellError.of(f"an {error}") from None
    return Coded(np.fromiter(map(places.__getitem__, items), np.int32, len(items)), list(places))


def as_cells(values: Any) -> Array:
    """An array of a list's values. Numbers beside text stay numbers, and large ids stay whole."""
    if isinstance(values, np.ma.MaskedArray):
        if values.dtype.kind in "mM":
            return values.filled(values.dtype.type("NaT"))
        exact = values.dtype.kind == "f" or (values.dtype.kind in "biu" and _fit_floats(values))
        return np.ma.filled(values.astype(float if exact else object), np.nan)
    if (series := as_series(values)) is not None:
        cells = extract(series)
        return cells.objects() if isinstance(cells, Coded) else cells
    cells = np.asarray(values)
    if isinstance(values, list | tuple | str | bytes):
        kind = cells.dtype.kind
        if kind in "US" or (kind == "f" and not _fit_floats(cells)):
            return np.asarray(values, dtype=object)
    return cells


def as_list(cells: Array) -> list[Any]:
    """Python's own values. NumPy's `tolist` would turn nanosecond times into integers."""
    if cells.dtype.kind not in "mM" or np.datetime_data(cells.dtype)[0] != "ns":
        return cells.tolist()
    coarse = cells.astype(f"{cells.dtype.kind}8[us]")
    fitting = (coarse == cells) | np.isnat(cells)
    return [value if fits else cell for value, fits, cell in zip(coarse.tolist(), fitting, cells)]


def _fit_floats(numbers: Array) -> bool:
    return not ((numbers >= _EXACT) | (numbers <= -_EXACT)).any()


def as_series(values: Any) -> Any:
    """A pandas, polars or Arrow column in the form that `extract` reads, or None."""
    if isinstance(values, np.ndarray | list):
        return None
    if is_narwhals_series(values):
        return values.to_native()
    pd = sys.modules.get("pandas")
    pa = sys.modules.get("pyarrow")
    if pd and isinstance(values, pd.Index | pd.api.extensions.ExtensionArray):
        return None if isinstance(values, pd.MultiIndex) else pd.Series(values)
    if pa and isinstance(values, pa.Array):
        return pa.chunked_array([values])
    is_series = hasattr(values, "to_numpy") and nw.dependencies.is_into_series(values)
    return values if is_series else None


def _extract_pandas(series: Any) -> Array | Coded:
    dtype = series.dtype
    if dtype.name == "category":
        return Coded(series.array.codes, dtype.categories.tolist(), True, bool(dtype.ordered))
    if isinstance(dtype, np.dtype):
        cells = series.to_numpy()
        return factorise(cells) if dtype.kind == "O" else cells
    if hasattr(dtype, "pyarrow_dtype"):
        return _extract_arrow(series.array.__arrow_array__())
    if dtype.kind == "M" and getattr(dtype, "tz", None) is not None:
        return series.dt.tz_convert(None).to_numpy()
    if dtype.kind == "f":
        return series.to_numpy(np.float64, na_value=np.nan)
    if dtype.kind in "iub" and not series.isna().any():
        return series.to_numpy(getattr(dtype, "numpy_dtype", None))
    if dtype.kind in "iu" and _fit_floats(floats := series.to_numpy(np.float64, na_value=np.nan)):
        return floats
    codes, values = series.factorize()
    return Coded(codes, values.tolist())


def _extract_arrow(column: Any) -> Array | Coded:
    import pyarrow as pa

    kind = column.type
    types = pa.types
    if column.null_count == len(column):
        return np.full(len(column), np.nan)
    if types.is_date(kind):
        return column.to_numpy().astype("M8[us]")
    if types.is_integer(kind) or types.is_floating(kind):
        if _fit_floats(numbers := column.to_numpy()) or not column.null_count:
            return numbers
    elif types.is_timestamp(kind) or types.is_duration(kind) or types.is_nested(kind):
        return extract(column.to_numpy())
    elif types.is_boolean(kind) and not column.null_count:
        return column.to_numpy()
    if kind == pa.string_view():
        column = column.cast(pa.large_string())
    coded = (column if types.is_dictionary(kind) else column.dictionary_encode()).combine_chunks()
    codes = coded.indices.cast(pa.int32()).fill_null(-1).to_numpy()
    declared = types.is_dictionary(kind)
    return Coded(codes, coded.dictionary.to_pylist(), declared, declared and kind.ordered)


def _extract_polars(series: Any) -> Array | Coded:
    """Or any other series that narwhals knows."""
    if series.null_count() == len(series):
        return np.full(len(series), np.nan)
    if series.dtype.is_nested():
        raise CellError.of(str(series.dtype))
    if series.dtype in (nw.String, nw.Categorical, nw.Enum):
        texts = series.cast(nw.String)
        ordered = series.dtype == nw.Enum
        values = [*series.dtype.categories] if ordered else texts.drop_nulls().unique().to_list()
        codes = texts.replace_strict(values, range(len(values)), return_dtype=nw.Int32)
        return Coded(codes.fill_null(-1).to_numpy(), values, series.dtype != nw.String, ordered)
    beyond_numpy = series.dtype in (nw.Int128, nw.UInt128)
    if beyond_numpy or (series.dtype.is_integer() and series.null_count()):
        if not -_EXACT < series.min() <= series.max() < _EXACT:
            return factorise(np.array(series.to_list(), object))
        series = series.cast(nw.Int64)
    return extract(series.to_numpy())


def extract(series: Any) -> Array | Coded:
    """The cells of a NumPy array, or of what `as_series` gives."""
    if isinstance(series, np.ndarray):
        return factorise(series) if series.dtype.kind in "OUST" else series
    if nw.dependencies.is_pandas_series(series):
        return _extract_pandas(series)
    if nw.dependencies.is_pyarrow_chunked_array(series):
        return _extract_arrow(series)
    if nw.dependencies.is_polars_series(series) and series.dtype.is_float():
        # Missing values become NaN. Wrapping it would take far longer than this.
        return series.to_numpy()
    return _extract_polars(nw.from_native(series, series_only=True))
