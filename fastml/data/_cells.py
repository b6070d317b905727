"""The cells of one column, out of whatever holds them."""

from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from fastml.runtime._jit import Array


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
