"""Data files as batches for training: which columns are what, and what is wrong where."""

import itertools
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastml.data._inputs import ColumnLike
from fastml.data._levels import Category
from fastml.data._reading import read_table
from fastml.data._schema import CATEGORY, DATE, EMPTY, tidy_text
from fastml.data._table import Table
from fastml.io.data_files import _array_files as arrays
from fastml.io.data_files._dialect import Dialect, Reading
from fastml.io.data_files._formats import ARFF, ARRAYS, LIBSVM, format_of
from fastml.io.data_files._names import (
    Names,
    is_position,
    looks_like_data,
    naming,
)
from fastml.runtime._jit import Array
from fastml.runtime._limits import warn


class Batch(NamedTuple):
    table: Table
    y: ColumnLike = None
    weights: Any = None

    def take(self, rows: Array) -> "Batch":
        return Batch(
            self.table.take(rows), *(None if own is None else own[rows] for own in self[1:])
        )

    @classmethod
    def concatenate(cls, batches: Sequence["Batch"]) -> "Batch":
        tables, *rest = zip(*batches)
        arrays = (None if each[0] is None else np.concatenate(each) for each in rest)
        return cls(Table.concatenate(tables), *arrays)


@dataclass
class TrainingFiles:
    """The first file names the columns, and their first cells fix their kinds.

    A column of `groups` is read as a category, and comes last in each table. So does the
    column of `time`, if it is dropped.
    """

    paths: Sequence[Path]
    dialect: Dialect
    target: str | None
    classifying: bool
    tidy: bool
    dropped: Sequence[str] = ()
    categorical: Sequence[str] = ()
    weight: str | None = None
    skip_missing_targets: bool = False
    groups: str | None = None
    time: str | None = None
    reading: Reading = field(init=False)
    time_column: int = field(init=False, default=-1)  # In each table. -1 is the last, no feature.
    _first_names: list[str] = field(default_factory=list)
    _columns: list[Any] = field(default_factory=list)
    _indices: range | None = None

    def __post_init__(self) -> None:
        self.reading = Reading(self.dialect)

    @property
    def target_name(self) -> str | None:
        """As the first file spells it, once that has been read."""
        return self._columns[-1 - bool(self.weight)].name if self._columns else self.target

    def column_name(self, wanted: str, flag: str) -> str | int:
        """As a model knows a column that the user gave in any case, or by its place in the file."""
        if not self._first_names:
            return int(wanted) if is_position(wanted) else wanted
        return self._first_names[Names(self._first_names).find(wanted, flag)]

    def _format(self, path: Path) -> str:
        return format_of(path, bool(self.dialect.separator))

    def __iter__(self) -> Iterator[Batch]:
        families = set()
        for path in self.paths:
            with naming(path):
                families.add({ARRAYS: ARRAYS, LIBSVM: LIBSVM}.get(self._format(path)))
        if len(families) > 1:
            raise ValueError("tables, LIBSVM files, and .mat or .npz files cannot be mixed")
        for path in self.paths:
            yield from self.read(path)

    def pieces(self) -> list[tuple[Path, int | None]]:
        """The parts that can be read apart: files, and the row groups of Parquet files."""
        found: list[tuple[Path, int | None]] = []
        for path in self.paths:
            with naming(path):
                whole = self._format(path) in (ARRAYS, LIBSVM)
                count = 1 if whole else self._open(path).source.n_pieces
            found += [(path.resolve(), piece) for piece in range(count)]
        return found

    def read(self, path: Path, piece: int | None = None) -> Iterator[Batch]:
        with naming(path):
            n_rows = 0
            n_missing = 0
            first = 0
            for batch in self._read_file(path, piece):
                missing = _missing(batch.y)
                if missing.any():
                    first = first or n_rows + int(missing.argmax()) + 1
                    n_missing = n_missing + int(missing.sum())
                    kept = np.flatnonzero(~missing)
                    batch = batch.take(kept)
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
        from fastml.io.data_files._arrow_files import ArrowFile, Sought

        if (form := self._format(path)) == ARFF and self.target is None:
            self.target = "-1"
        if self.target is None:
            raise ValueError("name the column to predict with --target")
        sought = Sought([] if is_position(self.target) else [self.target], 2)
        sought = sought._replace(target_is_first=self.target in ("0", ""))
        file = ArrowFile(path, form, self.dialect, sought)
        file.mark.usual = self.reading.dialect.decimal
        file.order.usual = self.reading.day_first
        return file

    def _plan(self, file: Any) -> None:
        from fastml.io.data_files._cells import AMOUNT, LABEL, FileColumn

        names = file.names
        special = [names.find(self.target or "", "--target")]
        if self.weight:
            special.append(names.find(self.weight, "--weight"))
        declared = {names.find(name, "--categorical-features") for name in self.categorical}
        groups = [names.find(self.groups, "--groups")] if self.groups else []
        features = [at for at in names.kept(self.dropped) if at not in special + groups]
        if set(groups) & set(special):
            raise ValueError("--groups must name another column than the target and the weights")
        by_position = is_position(self.target or "") and self.target not in names.all
        if by_position and file.text and looks_like_data(names.all):
            raise ValueError(
                "the first row holds numbers; pass --no-header if it is data, and else give "
                "--target by its name"
            )
        if not features:
            raise ValueError("there is no column to learn from beside the target")
        features = features + groups
        declared = declared | set(groups)
        if self.time and (time := names.find(self.time, "--time-ordered")) in features:
            self.time_column = features.index(time)
        elif self.time:
            if time in special:
                raise ValueError(
                    "--time-ordered must name another column than the target and the weights"
                )
            features.append(time)
        self._first_names = list(names.all)
        self._columns = [
            FileColumn(
                names.all[at], self.dialect, self.tidy, CATEGORY if at in declared else EMPTY
            )
            for at in [*features, *special]
        ]
        for column in self._columns[len(features) :]:
            column.role = AMOUNT
        self._columns[len(features)].role = LABEL if self.classifying else AMOUNT
        self.reading = Reading(self.dialect, len(names.all), *special)

    def _read_libsvm(self, path: Path) -> list[Any]:
        if self.weight:
            raise ValueError("a LIBSVM file has no column for --weight")
        X, y = arrays.read_libsvm(path)
        if self._indices is None:
            others = (arrays.read_libsvm(each)[0] for each in self.paths if each != path)
            ranges = [arrays.index_range(each) for each in itertools.chain([X], others)]
            self._indices = range(min(r.start for r in ranges), max(r.stop for r in ranges))
            self.reading = self.reading._replace(first_index=self._indices.start)
        return [arrays.at_indices(X, self._indices), y, None]

    def _read_matrix(self, path: Path, form: str) -> Batch:
        if self.groups or self.time:
            flag = "--groups" if self.groups else "--time-ordered"
            raise ValueError(f"it has no named columns for {flag}")
        if form == LIBSVM:
            X, y, weights = self._read_libsvm(path)
        else:
            X, y, weights = arrays.read_arrays(path, "x", self.target or "y", self.weight)
        declared = [int(at) if at.isdecimal() else at for at in self.categorical]
        table = read_table(arrays.without_columns(X, self.dropped), declared, self.tidy)
        if y.shape[:1] != (len(table),):
            raise ValueError(f"x has {len(table)} rows, and the target the shape {y.shape}")
        return Batch(table, y, weights)

    def _read_file(self, path: Path, piece: int | None) -> Iterator[Batch]:
        if (form := self._format(path)) in (ARRAYS, LIBSVM):
            yield self._read_matrix(path, form)
            return
        from fastml.io.data_files._arrow_files import as_table

        file = self._open(path)
        if not self._columns:
            self._plan(file)
        names = [column.name for column in self._columns]
        if self.tidy and len(set(map(tidy_text, names))) < len(names):
            raise ValueError(
                "two column names differ only in case; rename one, or pass --keep-case"
            )
        width = len(names) - 1 - bool(self.weight)
        places = [file.names.find(name, "as in the first file", False) for name in names]
        known = set(map(tidy_text, self._first_names))
        own = [file.names.all[at] for at in file.names.kept(())]
        for name in [*own, *getattr(file.source, "only_in_later_files", ())]:
            if tidy_text(name) not in known:
                raise ValueError(
                    f"the first file lacks its column {name!r}; give all files the same columns, "
                    "or name one that has it first, and --drop it"
                )
        for cells in file.read(self._columns, places, piece):
            if self.reading.day_first is None:
                self.reading = self.reading._replace(day_first=file.order.day_first)
            if file.mark.mark and self.reading.dialect.decimal is None:
                found = self.dialect._replace(decimal=file.mark.mark)
                self.reading = self.reading._replace(dialect=found)
            table = as_table(self._columns[:width], cells[:width])
            yield Batch(table, *map(_values, self._columns[width:], cells[width:]))
        for at, name in enumerate(file.names.all if file.text else ()):
            if not name and at not in file.text.spacers and at not in places:
                warn(f"{path}: column {at} has no name, and is left out")


def _values(column: Any, cells: tuple[str, Any]) -> Array:
    kind, read = cells
    if kind == DATE or (kind == CATEGORY and column.role != "label"):
        example = next(filter(None, read.levels), None) if kind == CATEGORY else "dates"
        raise ValueError(f"column {column.name!r} must hold numbers, but holds {example!r}")
    if column.role == "label" and kind != CATEGORY and read.dtype.kind == "f":
        for label in read[np.isfinite(read) & (read != np.floor(read))][:1]:
            raise ValueError(
                f"the target looks continuous, as it holds {label}; if such values are classes, "
                f"pass --categorical-features {shlex.quote(column.name)}, and else choose a "
                "model for amounts"
            )
    return np.array(read.levels, object)[read.codes] if isinstance(read, Category) else read


def _missing(y: Array) -> Array:
    missing = np.equal(y, None) if y.dtype == object else y != y  # type: ignore[call-overload]
    return missing.reshape(len(y), -1).any(axis=1)


def _whole(labels: Array) -> Array:
    exact = labels.dtype.kind == "f" and (np.abs(labels) < 2**53).all() and not (labels % 1).any()
    return labels.astype(np.int64) if exact else labels
