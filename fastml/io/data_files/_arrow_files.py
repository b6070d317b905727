"""Read any table file as Arrow columns, a batch at a time, and those as a Table."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fastml.data._cells import as_cells
from fastml.data._columns import read_column
from fastml.data._levels import Category, Ordered
from fastml.data._schema import CATEGORY, DATE, EMPTY, NUMBER, Schema
from fastml.data._table import Table
from fastml.data._zones import zone_of
from fastml.io.data_files._dialect import Dialect
from fastml.io.data_files._formats import ARFF, FEATHER, TEXT
from fastml.io.data_files._names import Names
from fastml.runtime._extras import needs

with needs("pyarrow", "reading CSV and Parquet"):
    import pyarrow as pa

from fastml.io.data_files._cells import KEPT, LABEL, FileColumn
from fastml.io.data_files._dates import DateOrder
from fastml.io.data_files._delimited import DelimitedFile
from fastml.io.data_files._head import Sought, encoding_error
from fastml.io.data_files._numbers import DecimalMark, UnsettledError
from fastml.io.data_files._typed_files import ParquetFiles, TypedFile, open_arff, open_feather

_BATCH_CELLS = 2**21
_LEAST_ROWS = 256
_GROUPING = re.compile(
    rb"[,' \xa0\xaf\x99]\d"
)  # The last three end a space or an apostrophe in UTF-8.
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary())

Cells = tuple[str, Any]  # A column's kind, and its numbers or its Category.


class ArrowFile:
    """Batches have a fixed number of rows, so they do not depend on how the file was written."""

    def __init__(self, path: Path, form: str, dialect: Dialect, sought: Sought) -> None:
        self.source: DelimitedFile | TypedFile
        if form == TEXT:
            self.source = DelimitedFile(path, dialect, sought)
        elif form == ARFF:
            self.source = open_arff(path, dialect)
        else:
            self.source = open_feather(path) if form == FEATHER else ParquetFiles(path)
        self.text = self.source if isinstance(self.source, DelimitedFile) else None
        self.names = Names(self.source.names, self.source.n_unlisted)
        semicolons = self.text is not None and self.text.separator == ";"
        self.mark = DecimalMark(dialect.decimal, semicolons and dialect.decimal is None)
        self.order = DateOrder()

    def _batches(self, places: Sequence[int], piece: int | None) -> Iterator[list[Any]]:
        held: list[Any] = []
        size = max(_LEAST_ROWS, _BATCH_CELLS // len(places))
        n_held = 0
        if isinstance(self.source, DelimitedFile):
            raw: Iterator[Any] = (batch.select(places) for batch in self.source.batches())
        else:
            order = {at: place for place, at in enumerate(dict.fromkeys(places))}
            raw = self.source.batches([self.names.all[at] for at in order], piece, size)
            raw = (batch.select([order[at] for at in places]) for batch in raw)
        for batch in raw:
            if held and batch.schema != held[0].schema:  # Files of one folder may differ in types.
                yield _joined(held)
                held = []
                n_held = 0
            while n_held + len(batch) >= size:
                yield _joined([*held, batch[: size - n_held]])
                batch = batch[size - n_held :]
                held = []
                n_held = 0
            if len(batch):
                held = [*held, batch]
                n_held = n_held + len(batch)
        if held:
            yield _joined(held)

    def read(
        self, columns: Sequence[FileColumn], places: Sequence[int], piece: int | None = None
    ) -> Iterator[list[Cells]]:
        """The `columns`, which stand at `places`, of the whole file or of one of its pieces."""
        declared = [
            isinstance(self.source, TypedFile) and self.names.all[at] not in self.source.guessed
            for at in places
        ]
        for number, batch in enumerate(self._batches(places, piece)):
            for column, cells in zip(columns, batch) if self.text and not number else ():
                if _GROUPING.search(cells.buffers()[2] or b""):
                    column.show_mark(_as_text(column, cells), self.mark)
            read: dict[int, Cells] = {}
            for last_chance in False, True:
                for at in sorted(set(range(len(columns))) - read.keys()):
                    with contextlib.suppress(UnsettledError), _naming(columns[at], batch[at]):
                        read[at] = self._cells(columns[at], batch[at], declared[at], last_chance)
            yield [read[at] for at in range(len(columns))]

    def _cells(self, column: FileColumn, cells: Any, declared: bool, last_chance: bool) -> Cells:
        cells = _plain(cells)
        if column.role == KEPT:
            values = _as_text(column, cells) if cells.type in _TEXT_TYPES else cells
            return KEPT, np.array(
                [None if v is None else str(v) for v in values.to_pylist()], object
            )
        if pa.types.is_dictionary(cells.type):
            column.is_categorical = True
            if column.kind == EMPTY and not column.fitted:
                column.kind = CATEGORY
            if cells.type.ordered and column.kind == CATEGORY:
                both = pa.concat_arrays([cells.dictionary, cells.dictionary_decode()])
                codes, levels = self._cells(column, both, declared, last_chance)[1]
                declared_codes, codes = np.split(codes, [len(cells.dictionary)])
                order = Ordered(dict.fromkeys(levels[code] for code in declared_codes))
                return CATEGORY, Category.concatenate(
                    [Category(codes[:0], order), Category(codes, levels)]
                )
            cells = cells.dictionary_decode()
        if cells.type in _TEXT_TYPES:
            texts = _as_text(column, cells)
            kept = column.read_declared(texts) if declared else None
            return kept or column.read(texts, self.mark, self.order, last_chance)
        if pa.types.is_nested(cells.type):
            raise ValueError(f"column {column.name!r} holds {cells.type}; flatten it, or --drop it")
        if column.role == LABEL and pa.types.is_integer(cells.type) and column.kind != CATEGORY:
            return NUMBER, as_cells(cells)
        known = None if column.kind == EMPTY and not column.fitted else column.kind
        column.kind, read, _ = read_column(
            column.name, pa.chunked_array([cells]), known, column.tidy
        )
        column.zone = zone_of(cells) if column.kind == DATE else None
        return column.kind, read


@contextlib.contextmanager
def _naming(column: FileColumn, cells: Any) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowNotImplementedError, pa.ArrowTypeError, OverflowError) as error:
        raise ValueError(
            f"column {column.name!r} holds {cells.type}, which cannot be read ({error}); convert "
            "it, or --drop it"
        ) from None


def _plain(cells: Any) -> Any:
    """In a type that all of Arrow's functions take."""
    kind = cells.type
    if pa.types.is_dictionary(kind) and kind.value_type == pa.string_view():
        values = cells.dictionary.cast(pa.string())
        return pa.DictionaryArray.from_arrays(cells.indices, values, ordered=kind.ordered)
    if kind == pa.binary_view():
        return cells.cast(pa.large_binary())
    if pa.types.is_float16(kind):
        return cells.cast(pa.float32())
    if not isinstance(kind, pa.BaseExtensionType):
        return cells
    if kind.extension_name == "arrow.uuid":
        return pa.array([value and str(value) for value in cells.to_pylist()], pa.string())
    return _plain(cells.storage)


def _as_text(column: FileColumn, cells: Any) -> Any:
    try:
        return cells.cast(pa.string())
    except pa.ArrowInvalid:
        raise encoding_error(f"column {column.name!r}", column.dialect) from None


def _joined(batches: list[Any]) -> list[Any]:
    if len(batches) == 1:
        return batches[0].columns
    return [column.combine_chunks() for column in pa.Table.from_batches(batches).columns]


def as_table(columns: Sequence[FileColumn], cells: Sequence[Cells]) -> Table:
    kinds, read = zip(*cells)
    names = tuple(column.name for column in columns)
    zones = {at: column.zone for at, column in enumerate(columns) if column.zone}
    categorical = frozenset(at for at, column in enumerate(columns) if column.is_categorical)
    schema = Schema(names, "".join(kinds), columns[0].tidy, zones=zones, categorical=categorical)
    numbers = [read[at] for at in schema.number_columns]
    categories = {at: read[at] for at in schema.category_columns}
    n_rows = len(numbers[0] if numbers else read[0].codes)
    return Table.of_columns(schema, n_rows, numbers, categories)
