"""Read a data file for a fitted model, each column as the kind that the model knows."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from fastml.data._reading import read_like
from fastml.data._schema import CATEGORY, EMPTY, Schema
from fastml.data._table import Table
from fastml.io.data_files import _array_files as arrays
from fastml.io.data_files._dialect import Dialect, Reading
from fastml.io.data_files._formats import ARRAYS, LIBSVM, format_of
from fastml.io.data_files._names import Names, looks_like_data, naming
from fastml.runtime._limits import warn


class InputRows(NamedTuple):
    """What the model reads, and the other columns: their text, or their kind and their cells."""

    table: Table
    kept: list[Any]


class Beside(NamedTuple):
    """How to read a column that the model does not, and the flag that named it."""

    flag: str
    role: str
    kind: str = EMPTY


@dataclass(frozen=True)
class PredictionFiles:
    """`flags` override the `trained` reading, which is blank for a model fitted from Python.

    The `kept` columns come as they are written, unless `beside` says how to read each.
    """

    schema: Schema
    trained: Reading
    flags: Dialect
    dropped: Sequence[str] = ()
    kept: Sequence[str] = ()
    beside: Sequence[Beside] = ()

    @property
    def _wanted(self) -> Sequence[str]:
        return self.schema.names or [f"x{at}" for at in range(len(self.schema.kinds))]

    def read(self, path: Path) -> Iterator[InputRows]:
        with naming(path):
            form = format_of(path, bool(self.flags.separator) or CATEGORY in self.schema.kinds)
            if form not in (ARRAYS, LIBSVM):
                yield from self._read_either_way(path, form)
                return
            if self.kept:
                raise ValueError("it has no named columns for --keep")
            X = arrays.read_arrays(path, "x")[0] if form == ARRAYS else self._read_libsvm(path)
            yield InputRows(
                read_like(arrays.without_columns(X, self.dropped), self.schema, "fastml"), []
            )

    def _read_libsvm(self, path: Path) -> Any:
        X = arrays.read_libsvm(path)[0]
        width = len(self.schema.kinds) + len(self.dropped)
        seen = arrays.index_range(X).start
        first = seen if self.trained.first_index is None else self.trained.first_index
        if self.trained.first_index is None and first and X.shape[1] <= width:
            warn(f"{path}: it has neither the index 0 nor {width}, and is taken to count from 1")
        if first > seen:
            raise ValueError("it counts its indices from 0, and the training files counted from 1")
        return arrays.at_indices(X, range(first, first + width))

    def _read_either_way(self, path: Path, form: str) -> Iterator[InputRows]:
        """A file need not be laid out like the training files. If it cannot be read, it may be."""
        plain = self.flags.over(self.trained.dialect, "date_format", "gaps", "quotes")
        remembered = plain.over(self.trained.dialect, "header", "separator", "encoding")
        done = 0
        try:
            for table in self._read_table(path, form, plain):
                yield table
                done += 1
        except ValueError:
            if remembered == plain or (done and remembered.encoding == plain.encoding):
                raise
            again = plain._replace(encoding=remembered.encoding) if done else remembered
            yield from itertools.islice(self._read_table(path, form, again), done, None)

    def _training_names(self, n_columns: int) -> list[str]:
        """The names, in the training file, of the columns of a file without a header."""
        width = self.trained.n_columns
        target = self.trained.target
        weight = self.trained.weight
        if width is None or self.trained.dialect.header is not False or n_columns >= width:
            return [f"x{at}" for at in range(n_columns)]
        for absent in {target}, {target, weight}:
            if len(present := [f"x{at}" for at in range(width) if at not in absent]) == n_columns:
                return present
        if all(at is None or at >= n_columns for at in (target, weight)):
            return [f"x{at}" for at in range(n_columns)]
        raise ValueError(
            f"it has {n_columns} columns and no header; give the {width} of the training file, "
            f"those without the target, or the model's {len(self.schema.kinds)}"
        )

    def _places(self, names: Names, has_header: bool, passed: list[int]) -> list[int]:
        """By name; or in order, if names are lacking and the file has just as many columns."""
        wanted = self._wanted
        kept = names.kept(self.dropped)
        if (
            len(others := [at for at in kept if at not in passed]) == len(wanted)
            and not self.schema.names
        ):
            kept = others
        in_order = len(kept) == len(wanted) and set(wanted) != {names.all[at] for at in kept}
        if in_order and not (has_header and self.schema.names):
            if looks_like_data(names.all):
                raise ValueError(
                    "the first row holds numbers; if it is no header, pass --no-header"
                )
            return kept
        if not has_header and set(wanted) != {names.all[at] for at in kept}:
            names = Names(self._training_names(len(names.all)))
        return [names.find(name, "which the model needs", by_position=False) for name in wanted]

    def _read_table(self, path: Path, form: str, dialect: Dialect) -> Iterator[InputRows]:
        from fastml.io.data_files._arrow_files import ArrowFile, FileColumn, Sought, as_table
        from fastml.io.data_files._cells import KEPT

        schema = self.schema
        wanted = self._wanted
        padded = self.trained.n_columns is None and EMPTY in schema.kinds
        file = ArrowFile(
            path, form, dialect, Sought(wanted, len(wanted), padded, self.trained.target == 0)
        )
        file.order.usual = self.trained.day_first
        if dialect.decimal is None and (usual := self.trained.dialect.decimal):
            file.mark.open = True
            file.mark.usual = usual
        columns = []
        for at, (name, kind) in enumerate(zip(wanted, schema.kinds)):
            known = [level for level in schema.levels.get(at, ()) if level is not None]
            levels = {level.strip(): level for level in known} | {level: level for level in known}
            columns.append(FileColumn(name, dialect, schema.tidy, kind, fitted=True, levels=levels))
        beside = self.beside or [Beside("--keep", KEPT)] * len(self.kept)
        others = [file.names.find(name, own.flag) for name, own in zip(self.kept, beside)]
        has_header = dialect.header is not False or file.text is None
        places = self._places(file.names, has_header, others) + others
        passed = [
            FileColumn(name, dialect, schema.tidy and own.role != KEPT, own.kind, own.role)
            for name, own in zip(self.kept, beside)
        ]
        if file.text and not self.beside:  # Each row gets its prediction, in its place.
            file.text.keeps_blank_rows = True
        for cells in file.read(columns + passed, places):
            table = as_table(columns, cells[: len(columns)])
            table.schema = replace(schema, zones=table.schema.zones)
            yield InputRows(
                table, [own if self.beside else own[1] for own in cells[len(columns) :]]
            )
