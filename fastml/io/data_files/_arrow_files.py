"""Read delimited text and Parquet, a batch of columns at a time."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fastml.data._columns import read_column
from fastml.data._schema import CATEGORY, EMPTY, Schema
from fastml.data._table import Table
from fastml.io.data_files._dialect import Dialect
from fastml.runtime._extras import needs

with needs("pyarrow", "reading CSV and Parquet"):
    import pyarrow as pa
    import pyarrow.parquet

from fastml.io.data_files._cells import TextColumn
from fastml.io.data_files._delimited import DelimitedFile, encoding_error

_BATCH_CELLS = 2**21
_LEAST_ROWS = 256


class ArrowFile:
    """Batches have a fixed number of rows, so they do not depend on how the file was written."""

    def __init__(self, path: Path, dialect: Dialect, wanted: Collection[str]) -> None:
        self._path, self._text, self.n_pieces = path, None, 1
        if path.suffix.lower() in (".parquet", ".pq"):
            with pa.parquet.ParquetFile(path) as file:
                names, self.n_pieces = file.schema_arrow.names, file.num_row_groups
            self.names = [name for name in names if not name.startswith("__index_level_")]
        else:
            self._text = DelimitedFile(path, dialect, wanted)
            self.names = self._text.names
        semicolons = self._text is not None and self._text.separator == ";"
        self.dots_may_group = semicolons and dialect.decimal is None

    @property
    def n_blank_rows(self) -> int:
        """Rows of only separators that `batches` has left out."""
        return self._text.n_blank_rows if self._text else 0

    @property
    def unnamed(self) -> set[int]:
        """The columns without a name in which `batches` has passed a value."""
        spacers = self._text.spacers if self._text else ()
        return {at for at, name in enumerate(self.names) if not name and at not in spacers}

    def _raw_batches(self, places: Sequence[int], piece: int | None, size: int) -> Iterator[Any]:
        if self._text is not None:
            yield from (batch.select(places) for batch in self._text.batches())
            return
        names = [self.names[at] for at in places]
        with pa.parquet.ParquetFile(self._path, pre_buffer=False, buffer_size=2**16) as file:
            for group in range(self.n_pieces) if piece is None else [piece]:
                yield from (b.select(names) for b in file.iter_batches(size, [group], names))

    def batches(self, places: Sequence[int], piece: int | None = None) -> Iterator[list[Any]]:
        """The columns at `places`, of the whole file or of one of its `n_pieces`."""
        held: list[Any] = []
        size, n_held = max(_LEAST_ROWS, _BATCH_CELLS // len(places)), 0
        for batch in self._raw_batches(places, piece, size):
            while n_held + len(batch) >= size:
                yield _joined([*held, batch[: size - n_held]])
                batch, held, n_held = batch[size - n_held :], [], 0
            if len(batch):
                held, n_held = [*held, batch], n_held + len(batch)
        if held:
            yield _joined(held)


def _joined(batches: list[Any]) -> list[Any]:
    if len(batches) == 1:
        return batches[0].columns
    return [column.combine_chunks() for column in pa.Table.from_batches(batches).columns]


def read_cells(column: TextColumn, cells: Any) -> tuple[str, Any]:
    """The kind of an Arrow column, and its numbers or its Category."""
    kind = cells.type
    if pa.types.is_dictionary(kind):
        if column.kind == EMPTY and not column.fitted:
            column.kind = CATEGORY
        return read_cells(column, cells.dictionary_decode())
    if kind in (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary()):
        try:
            texts = cells.cast(pa.string())
        except pa.ArrowInvalid:
            raise encoding_error(f"column {column.name!r}", column.dialect) from None
        return column.read(texts)
    if pa.types.is_nested(kind):
        raise ValueError(f"column {column.name!r} holds {kind}; flatten it, or --drop it")
    values = cells.to_numpy(zero_copy_only=False)
    if pa.types.is_date(kind):
        values = values.astype(np.dtype("M8[us]"))
    known = None if column.kind == EMPTY and not column.fitted else column.kind
    found, read = read_column(column.name, values, known, column.tidy)
    column.kind = found
    return found, read


def read_columns(columns: Sequence[TextColumn], cells: Sequence[Any]) -> Table:
    kinds, read = zip(*map(read_cells, columns, cells))
    schema = Schema(tuple(column.name for column in columns), "".join(kinds), columns[0].tidy)
    numbers = [read[at] for at in schema.number_columns]
    categories = {at: read[at] for at in schema.category_columns}
    return Table.of_columns(schema, len(cells[0]), numbers, categories)
