"""Data files as batches for training: which columns are what, and what is wrong where."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastml.data._levels import Category
from fastml.data._reading import read_table
from fastml.data._schema import CATEGORY, DATE, EMPTY, tidy_text
from fastml.data._table import Table
from fastml.io.data_files._array_files import SUFFIXES, read_arrays, without_columns
from fastml.io.data_files._dialect import Dialect
from fastml.io.data_files._names import Names, is_position, looks_like_data, naming
from fastml.runtime._jit import Array
from fastml.runtime._limits import warn


class Batch(NamedTuple):
    table: Table
    y: Any = None
    weights: Any = None

    @classmethod
    def concatenate(cls, batches: Sequence["Batch"]) -> "Batch":
        tables, *rest = zip(*batches)
        arrays = (None if each[0] is None else np.concatenate(each) for each in rest)
        return cls(Table.concatenate(tables), *arrays)


@dataclass
class TrainingFiles:
    """The first file names the columns, and their first cells fix their kinds."""

    paths: Sequence[Path]
    dialect: Dialect
    target: str | None
    classifying: bool
    tidy: bool
    dropped: Sequence[str] = ()
    categorical: Sequence[str] = ()
    weight: str | None = None
    skip_missing_targets: bool = False
    _columns: list[Any] = field(default_factory=list)

    def __iter__(self) -> Iterator[Batch]:
        if len({path.suffix.lower() in SUFFIXES for path in self.paths}) > 1:
            raise ValueError(".mat and .npz files cannot be mixed with tables")
        for path in self.paths:
            yield from self.read(path)

    def pieces(self) -> list[tuple[Path, int | None]]:
        """The parts that can be read apart: files, and the row groups of Parquet files."""
        found: list[tuple[Path, int | None]] = []
        for path in self.paths:
            with naming(path):
                count = 1 if path.suffix.lower() in SUFFIXES else self._open(path).n_pieces
            found += [(path.resolve(), piece) for piece in range(count)]
        return found

    def read(self, path: Path, piece: int | None = None) -> Iterator[Batch]:
        with naming(path):
            n_rows, n_missing, first = 0, 0, 0
            for batch in self._read_file(path, piece):
                missing = _gaps(batch.y)
                if missing.any():
                    first = first or n_rows + int(missing.argmax()) + 1
                    n_missing, kept = n_missing + int(missing.sum()), np.flatnonzero(~missing)
                    rest = (None if array is None else array[kept] for array in batch[1:])
                    batch = Batch(batch.table.take(kept), *rest)
                n_rows += len(missing)
                if len(batch.table) and (self.skip_missing_targets or not n_missing):
                    yield batch._replace(y=_whole(batch.y) if self.classifying else batch.y)
            problem = (
                f"the target {self.target or 'y'!r} is missing in {n_missing:,} of {n_rows:,} "
                f"rows, first in data row {first:,}"
            )
            if n_missing and not self.skip_missing_targets:
                raise ValueError(f"{problem}; fill them in, or pass --skip-missing-targets")
            if n_missing:
                warn(f"{path}: {problem}; those rows are skipped")

    def _open(self, path: Path) -> Any:
        from fastml.io.data_files._arrow_files import ArrowFile

        if self.target is None:
            raise ValueError("name the column to predict with --target")
        return ArrowFile(path, self.dialect, [] if is_position(self.target) else [self.target])

    def _plan(self, file: Any) -> None:
        from fastml.io.data_files._arrow_files import TextColumn

        names, index = file.names, Names(file.names)
        special = [index.find(self.target or "", "--target")]
        special += [index.find(self.weight, "--weight")] if self.weight else []
        declared = {index.find(name, "--categorical-features") for name in self.categorical}
        features = [at for at in index.kept(self.dropped) if at not in special]
        if is_position(self.target or "") and looks_like_data(names):
            warn("the first row holds numbers; if it is no header, pass --no-header")
        if not features:
            raise ValueError("there is no column to learn from beside the target")
        blank = TextColumn("", self.dialect, self.tidy, dots_may_group=file.dots_may_group)
        self._columns = [
            replace(blank, name=names[at], kind=CATEGORY if at in declared else EMPTY)
            for at in [*features, *special]
        ]
        self._columns[len(features)].is_label = self.classifying

    def _read_file(self, path: Path, piece: int | None) -> Iterator[Batch]:
        if path.suffix.lower() in SUFFIXES:
            X, y, weights = read_arrays(path, "x", self.target or "y", self.weight)
            declared = [int(at) if at.isdecimal() else at for at in self.categorical]
            table = read_table(without_columns(X, self.dropped), declared, self.tidy)
            if y.shape[:1] != (len(table),):
                raise ValueError(f"x has {len(table)} rows, and the target the shape {y.shape}")
            yield Batch(table, y, weights)
            return
        from fastml.io.data_files._arrow_files import read_columns

        file = self._open(path)
        if not self._columns:
            self._plan(file)
        names = [column.name for column in self._columns]
        if self.tidy and len(set(map(tidy_text, names))) < len(names):
            raise ValueError(
                "two column names differ only in case; rename one, or pass --keep-case"
            )
        index, width = Names(file.names), len(names) - 1 - bool(self.weight)
        places = [index.find(name, "as in the first file", by_position=False) for name in names]
        for cells in file.batches(places, piece):
            table = read_columns(self._columns[:width], cells[:width])
            yield Batch(table, *map(_values, self._columns[width:], cells[width:]))
        for at in sorted(file.unnamed.difference(places)):
            warn(f"{path}: column {at} has no name, and is left out")


def _values(column: Any, cells: Any) -> Array:
    from fastml.io.data_files._arrow_files import read_cells

    kind, read = read_cells(column, cells)
    if kind == DATE or (kind == CATEGORY and not column.is_label):
        example = next(filter(None, read.levels), None) if kind == CATEGORY else "dates"
        raise ValueError(f"column {column.name!r} must hold numbers, but holds {example!r}")
    return np.array(read.levels, object)[read.codes] if isinstance(read, Category) else read


def _gaps(y: Array) -> Array:
    missing = np.equal(y, None) if y.dtype == object else y != y  # type: ignore[call-overload]
    return missing.reshape(len(y), -1).any(axis=1)


def _whole(labels: Array) -> Array:
    exact = labels.dtype.kind == "f" and (np.abs(labels) < 2**53).all() and not (labels % 1).any()
    return labels.astype(np.int64) if exact else labels
