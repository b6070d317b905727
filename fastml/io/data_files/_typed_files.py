"""Files that declare their columns' types: Parquet, Feather and ARFF."""

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet

from fastml.io.data_files._arff import read_arff
from fastml.io.data_files._array_files import reading_as
from fastml.io.data_files._dialect import Dialect
from fastml.io.data_files._head import encoding_error, open_text


class TypedFile:
    """`names` ends with `n_unlisted` columns of a pandas index, which are no features.

    `guessed` names the columns whose text has no declared type.
    """

    def __init__(self, schema: Any, n_pieces: int = 1) -> None:
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        unlisted = [n for n in schema.names if n in index or n.startswith("__index_level_")]
        self.names = [name for name in schema.names if name not in unlisted] + unlisted
        self.n_unlisted = len(unlisted)
        self.n_pieces = n_pieces
        self.guessed: set[str] = set()

    def batches(self, names: Sequence[str], piece: int | None, size: int) -> Iterator[Any]:
        raise NotImplementedError


class LoadedFile(TypedFile):
    def __init__(self, table: Any) -> None:
        super().__init__(table.schema)
        self._table = table

    def batches(self, names: Sequence[str], piece: int | None, size: int) -> Iterator[Any]:
        return iter(self._table.select(names).to_batches(size))


def open_feather(path: Path) -> TypedFile:
    with reading_as("Feather"):
        return LoadedFile(pa.feather.read_table(path, memory_map=True))


def open_arff(path: Path, dialect: Dialect) -> TypedFile:
    with reading_as("ARFF"), open_text(path, dialect, "strict") as text:
        try:
            return LoadedFile(read_arff(text))
        except UnicodeError:
            raise encoding_error("it", dialect) from None


def _open_parquet(path: str | Path) -> Any:
    """Spark's INT96 times would overflow in Arrow's usual nanoseconds, past the year 2262."""
    return pa.parquet.ParquetFile(
        path, pre_buffer=False, buffer_size=2**16, coerce_int96_timestamp_unit="us"
    )


def _counting_order(fragment: Any) -> list[Any]:
    """So that part.2 comes before part.10."""
    return [int(run) if at % 2 else run for at, run in enumerate(re.split(r"(\d+)", fragment.path))]


class ParquetFiles(TypedFile):
    """One file, or a folder of them. A sub-folder `key=value` gives its rows that column."""

    def __init__(self, path: Path) -> None:
        self._groups: list[tuple[str, int, dict[str, Any]]] = []
        if not path.is_dir():
            with _open_parquet(path) as file:
                super().__init__(file.schema_arrow, file.num_row_groups)
            self._groups = [(str(path), group, {}) for group in range(self.n_pieces)]
            return
        from pyarrow import dataset

        with reading_as("a folder of Parquet files"):
            found = dataset.dataset(path)
            if not found.files:
                raise ValueError("it is empty")
            stored = pa.parquet.read_schema(found.files[0])
            folders = Path(os.path.relpath(found.files[0], path)).parts[:-1]
        keys = [unquote(name.partition("=")[0]) for name in folders if "=" in name]
        keys = [key for key in keys if key not in stored.names]  # polars also stores them.
        fields = [pa.field(key, pa.string()) for key in keys]
        as_text = dataset.partitioning(pa.schema(fields), flavor="hive")
        fragments = dataset.dataset(path, partitioning=as_text).get_fragments()
        later: set[str] = set()
        for fragment in sorted(fragments, key=_counting_order):
            values = dict.fromkeys(keys) | dataset.get_partition_keys(fragment.partition_expression)
            self._groups += [(fragment.path, at, values) for at in range(fragment.num_row_groups)]
            later |= set(fragment.physical_schema.names) - {*stored.names, *keys}
        super().__init__(pa.schema([*stored, *fields], stored.metadata), len(self._groups))
        self.only_in_later_files = sorted(later)
        self.guessed = {key for key in keys if not self._is_text(key, stored)}

    def _is_text(self, key: str, schema: Any) -> bool:
        """Whether pandas says so of a partition column, or a leading zero does."""
        columns = (schema.pandas_metadata or {}).get("columns", [])
        kinds = [column["pandas_type"] for column in columns if column["name"] == key]
        padded = any(re.match(r"0\d", values[key] or "") for _, _, values in self._groups)
        return kinds[0] in ("unicode", "object", "categorical") if kinds else padded

    def batches(self, names: Sequence[str], piece: int | None, size: int) -> Iterator[Any]:
        groups = self._groups if piece is None else self._groups[piece : piece + 1]
        for path, in_file in itertools.groupby(groups, lambda group: group[0]):
            with _open_parquet(path) as file:
                for _, group, values in in_file:
                    stored = [name for name in names if name not in values]
                    if absent := set(stored) - set(file.schema_arrow.names):
                        raise ValueError(f"{path} lacks the column {absent.pop()!r}")
                    for batch in file.iter_batches(size, [group], stored):
                        for key, value in values.items():
                            repeated = pa.repeat(pa.scalar(value, pa.string()), len(batch))
                            batch = batch.append_column(key, repeated)
                        yield batch.select(names)
