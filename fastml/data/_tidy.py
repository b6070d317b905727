"""Make the names and the text of a frame uniform."""

from typing import Any

import narwhals.stable.v2 as nw

from fastml.data._cells import Coded, extract
from fastml.data._reading import as_frame
from fastml.data._schema import tidy_text


def _tidy_value(value: object) -> Any:
    return (tidy_text(value) or None) if isinstance(value, str) else value


def _tidy_series(series: Any) -> Any:
    column = extract(series.to_native())
    if not isinstance(column, Coded) or not any(isinstance(v, str) for v in column.values):
        return series
    cells = column._replace(values=[*map(_tidy_value, column.values)]).objects().tolist()
    dtype = None if series.dtype == nw.Object else nw.String
    if series.implementation.is_pandas():
        native = series.to_native()
        kind = "category" if native.dtype.name == "category" else native.dtype
        return nw.from_native(type(native)(cells, native.index, kind), series_only=True)
    tidied = nw.new_series(series.name, cells, dtype, backend=series.implementation)
    return tidied if series.dtype == nw.String else tidied.cast(nw.Categorical)


def tidy(frame: Any) -> Any:
    """A copy of a frame whose names and text are lower-case, trimmed and underscored.

    Text that is blank becomes a missing value.

    Parameters
    ----------
    frame : pandas or polars frame, or Arrow table

    Examples
    --------
    >>> import pandas as pd
    >>> tidy(pd.DataFrame({"Fuel Type": [" Premium Unleaded"]})).to_dict("list")
    {'fuel_type': ['premium_unleaded']}
    """
    table = nw.from_native(as_frame(frame), eager_only=True, pass_through=True)
    if not isinstance(table, nw.DataFrame):
        raise ValueError(f"tidy takes a data frame, got {type(frame).__name__}")
    columns: dict[Any, Any] = {}
    for name in table.columns:
        new_name = tidy_text(name) if isinstance(name, str) else name
        if new_name in columns:
            raise ValueError(f"several columns would be named {new_name!r}; rename one of them")
        columns[new_name] = _tidy_series(table.get_column(name)).alias(new_name)
    return table.select(*columns.values()).to_native()
