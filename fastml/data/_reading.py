"""Turn what a user passes as X into a Table."""

import sys
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_narwhals_dataframe
from scipy import sparse

from fastml.data._bits import BitMatrix, try_packing
from fastml.data._cells import as_cells, as_series
from fastml.data._column_block import ColumnBlock
from fastml.data._columns import read_column
from fastml.data._indexes import check_indexes
from fastml.data._inputs import ColumnChoice, Label, NumberBlock, TableLike
from fastml.data._schema import CATEGORY, DATE, EMPTY, NUMBER, Schema, tidy_text
from fastml.data._table import Table
from fastml.data._zones import zone_of
from fastml.runtime._limits import MAX_COLUMNS, MAX_ROWS, check_count


class _Input(NamedTuple):
    """Input of known shape. `block` is all of it at once, where it is plain numbers."""

    names: tuple[str, ...] | None
    shape: tuple[int, int]
    column: Callable[[int], Any]
    block: NumberBlock = None
    is_numbered: bool = False


def _name(label: Label) -> str:
    return f"x{label}" if isinstance(label, int | np.integer) else str(label)


def _open_array(X: TableLike) -> _Input:
    try:
        cells = X if type(X) is np.ndarray else as_cells(X)
    except ValueError as error:
        raise ValueError(f"the rows of X must all have the same length: {error}") from None
    if cells.dtype.names and cells.ndim == 1:
        return _open_mapping({name: cells[name] for name in cells.dtype.names})
    if cells.ndim != 2:
        raise ValueError(
            f"X must be a table of rows and columns, got {type(X).__name__} of shape "
            f"{cells.shape}. Reshape your data: X.reshape(1, -1) for one row, "
            "X.reshape(-1, 1) for one column"
        )
    block = cells if cells.dtype.kind in "biuf" else None
    return _Input(None, cells.shape, lambda column: cells[:, column], block)


def _open_sparse(X: TableLike) -> _Input:
    if X.ndim != 2 or X.dtype.kind not in "biuf":
        raise ValueError(f"sparse X must be 2-D and real, got {X.dtype} of shape {X.shape}")
    _check_size(X.shape)
    matrix = sparse.csr_array(X, dtype=np.float64 if X.dtype.char == "g" else None)
    matrix.check_format(full_check=True)  # Kernels trust the indices.
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    matrix.data = matrix.data.astype(np.float64, copy=False)
    return _Input(None, matrix.shape, lambda column: matrix[:, [column]].toarray()[:, 0], matrix)


def _open_mapping(X: Mapping[Any, Any]) -> _Input:
    labelled = [(name, cells) for name, cells in X.items() if hasattr(cells, "iloc")]
    for name, cells in labelled[1:]:
        first, first_cells = labelled[0]
        check_indexes({f"X[{first!r}]": first_cells, f"X[{name!r}]": cells})
    columns = [
        np.atleast_1d(as_cells(cells)) if (series := as_series(cells)) is None else series
        for cells in X.values()
    ]
    lengths = {len(cells) for cells in columns}
    if len(lengths) > 1 or any(getattr(cells, "ndim", 1) != 1 for cells in columns):
        raise ValueError(f"the columns of X must be flat and equally long, got {sorted(lengths)}")
    shape = max(lengths, default=0), len(columns)
    return _Input(tuple(map(_name, X)), shape, columns.__getitem__)


def _open_records(X: Sequence[Mapping[Any, Any]]) -> _Input:
    """A key that a row lacks may be a missing value or a misspelt name, so it is refused."""
    keys = list(dict.fromkeys(key for row in X for key in row))

    def column(place: int) -> Any:
        key = keys[place]
        try:
            cells = [row[key] for row in X]
        except KeyError:
            lacking = next(at for at, row in enumerate(X) if key not in row)
            raise ValueError(
                f"X lacks the column {_name(key)!r} in row {lacking}; write None if it is missing"
            ) from None
        return _open_mapping({key: cells}).column(0)

    return _Input(tuple(map(_name, keys)), (len(X), len(keys)), column)


def _open_pandas(X: TableLike) -> _Input:
    dtypes = set(X.dtypes)
    dtype = dtypes.pop() if len(dtypes) == 1 else None
    block = X.to_numpy() if isinstance(dtype, np.dtype) and dtype.kind in "biuf" else None
    if block is not None and block.dtype.kind == "f" and np.isnan(block[:1]).any():
        block = None  # A column may be empty, which only reading it alone shows.
    names = tuple(map(_name, X.columns))
    is_numbered = X.columns.inferred_type == "integer"
    return _Input(names, X.shape, lambda column: X.iloc[:, column], block, is_numbered)


def as_frame(X: TableLike) -> Any:
    """An Arrow record batch as a table, a narwhals frame as its own, and all else as it is."""
    if is_narwhals_dataframe(X):
        return X.to_native()
    pa = sys.modules.get("pyarrow")
    return pa.Table.from_batches([X]) if pa and isinstance(X, pa.RecordBatch) else X


def _open(X: TableLike) -> _Input:
    if isinstance(X, np.ndarray):
        return _open_array(X)
    if isinstance(X, BitMatrix):
        return _Input(None, X.shape, lambda column: X.to_numpy()[:, column], X)
    if sparse.issparse(X):
        return _open_sparse(X)
    if isinstance(X, Mapping):
        return _open_mapping(X)
    if isinstance(X, Sequence) and len(X) and all(isinstance(row, Mapping) for row in X):
        return _open_records(X)
    X = as_frame(X)
    if nw.dependencies.is_pandas_dataframe(X):
        return _open_pandas(X)
    if nw.dependencies.is_polars_dataframe(X):
        return _Input(tuple(X.columns), X.shape, X.to_series)
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise ValueError("X is a lazy frame; collect it, or use fit_batches or fastml.distributed")
    if isinstance(frame, nw.DataFrame):
        columns = frame.columns
        return _Input(
            tuple(columns), frame.shape, lambda at: frame.get_column(columns[at]).to_native()
        )
    return _open_array(X)


def _check_size(shape: tuple[int, int]) -> None:
    check_count(shape[0], MAX_ROWS, "rows", "use a sample")
    check_count(shape[1], MAX_COLUMNS, "columns", "use fewer columns")


def column_places(names: Sequence[str], tidy: bool, wanted: Sequence[str]) -> list[int]:
    keys, needed = ([tidy_text(n) if tidy else n for n in group] for group in (names, wanted))
    counts = Counter(keys)
    places = {key: place for place, key in enumerate(keys)}
    if missing := [name for name, key in zip(wanted, needed) if key not in places]:
        more = f" and {len(missing) - 10} more" if len(missing) > 10 else ""
        raise ValueError(f"X lacks the column {', '.join(map(repr, missing[:10]))}{more}")
    if doubled := [key for key in needed if counts[key] > 1]:
        raise ValueError(f"X has several columns named {doubled[0]!r}; rename or drop them")
    return [places[key] for key in needed]


def _align(source: _Input, like: Schema, owner: str) -> _Input:
    """Put the columns in the order of `like`: by name if both have names, else by position."""
    if like.names is None or source.names is None:
        if source.shape[1] != len(like.kinds):
            raise ValueError(
                f"X has {source.shape[1]} features, but {owner} is expecting "
                f"{len(like.kinds)} features as input"
            )
    elif source.names != like.names:
        places = column_places(source.names, like.tidy, like.names)
        shape = source.shape[0], len(places)
        return _Input(like.names, shape, lambda column: source.column(places[column]))
    return source


def _read(
    source: _Input,
    schema: Schema,
    kinds: Sequence[str | None],
    lazy: bool = False,
    like: Schema | None = None,
) -> Table:
    """Read column by column. `kinds` holds None where the cells are to decide.

    A few cells of text may not show their kind, so it is that of the batch that they are `like`.
    """
    keep_block = sparse.issparse(source.block)
    found = []
    numbers = []
    categories = {}
    zones = {}
    categorical = set()
    for column, kind in enumerate(kinds):
        if keep_block and kind != CATEGORY:
            found.append(kind or NUMBER)
            continue
        series = source.column(column)
        kind, cells, is_categorical = read_column(
            schema.name(column), series, kind, schema.tidy, like.kinds[column] if like else EMPTY
        )
        if kind == DATE and (zone := zone_of(series)):
            zones[column] = zone
        found.append(kind)
        if kind == CATEGORY:
            categories[column] = cells
            if is_categorical:
                categorical.add(column)
        else:
            numbers.append(cells)
    if schema.kinds != "".join(found):
        schema = replace(schema, kinds="".join(found), categorical=frozenset(categorical))
    if schema.zones != zones:
        schema = replace(schema, zones=zones)
    if keep_block:
        return Table(schema, source.block[:, schema.number_columns], categories)
    if lazy and not categories and source.shape[0] > max(2**15, 4 * source.shape[1]):
        return Table(schema, ColumnBlock(numbers))
    return Table.of_columns(schema, source.shape[0], numbers, categories)


def read_table(
    X: TableLike,
    categorical: ColumnChoice = "auto",
    tidy: bool = False,
    like: Schema | None = None,
    lazy: bool = False,
) -> Table:
    """Read training data and find each column's kind. A later batch is aligned `like` the first.

    A caller that reads a chunk of rows at a time can be `lazy`, and spare a frame's copy.
    """
    if isinstance(X, Table):
        return X
    source = _open(X)
    _check_size(source.shape)
    if like is not None:
        source = _align(source, like, "fastml")
    elif not source.shape[1]:
        raise ValueError(
            f"X is empty: 0 feature(s) (shape={source.shape}) while a minimum of 1 is required."
        )
    elif source.names is not None:
        column_places(source.names, tidy, source.names)
    names = like.names if like else source.names
    schema = Schema(names, NUMBER * source.shape[1], tidy, is_numbered=source.is_numbered)
    declared = set(schema.declared(categorical))
    if source.block is not None and not declared:
        return Table(schema, source.block)
    kinds = [CATEGORY if at in declared else None for at in range(source.shape[1])]
    table = _read(source, schema, kinds, lazy, like)
    for column, known in like.levels.items() if like else ():
        if column in table.categories:
            table.categories[column] = table.categories[column].spelt_as(known)
    return table


def read_like(X: TableLike, schema: Schema, owner: str) -> Table:
    """Read data for a fitted model, each column as the kind that it had in training."""
    if isinstance(X, Table):
        return X
    source = _align(_open(X), schema, owner)
    if source.block is not None and CATEGORY not in schema.kinds and DATE not in schema.kinds:
        return Table(schema, source.block)
    return _read(source, schema, schema.kinds)


def read_one_column(
    X: TableLike, wanted: Any, categorical: Collection[str], tidy: bool
) -> tuple[str, str, Any]:
    """The name, the kind and the cells of a column that is given by name or by position."""
    if isinstance(X, Table):
        (column,) = X.schema.find("column", [wanted])
        cells = X.categories[column] if column in X.categories else X.column(column)
        return X.schema.name(column), X.schema.kinds[column], cells
    source = _open(X)
    schema = Schema(source.names, NUMBER * source.shape[1], tidy)
    (column,) = schema.find("column", [wanted])
    kind = CATEGORY if schema.name(column) in categorical else None
    kind, cells, _ = read_column(schema.name(column), source.column(column), kind, tidy)
    return schema.name(column), kind, cells


def pack_bits(X: TableLike) -> BitMatrix:
    """Pack a 0/1 table once, for trees to use many times.

    Parameters
    ----------
    X : array, frame or sparse matrix of 0/1 values

    Examples
    --------
    >>> pack_bits([[True, False], [False, False], [True, True]])
    BitMatrix(3 rows, 2 columns)
    """
    table = read_table(X)
    if not len(table):
        raise ValueError("X is empty: it has no rows")
    for column in table.categories:
        raise ValueError(f"X must hold only 0 and 1, but {table.schema.name(column)!r} is text")
    if (bits := try_packing(table.numbers)) is not None:
        return bits
    cells = sparse.coo_array(table.numbers.astype(np.float64))
    stray = np.argmax((cells.data != 1) & (cells.data != 0))
    raise ValueError(
        f"X must hold only 0 and 1, but column {table.schema.name(cells.col[stray])!r} "
        f"holds {cells.data[stray]} in row {cells.row[stray]}"
    )
