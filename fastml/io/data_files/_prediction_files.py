"""Read a data file for a fitted model, each column as the kind that the model knows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fastml.data._reading import read_like
from fastml.data._schema import Schema
from fastml.data._table import Table
from fastml.io.data_files._array_files import SUFFIXES, read_arrays, without_columns
from fastml.io.data_files._dialect import Dialect
from fastml.io.data_files._names import Names, looks_like_data, naming
from fastml.runtime._limits import warn


def _places(file: Any, wanted: Sequence[str], named: bool, dropped: Sequence[str]) -> list[int]:
    """By name; or in order, if names are lacking and the file has just as many columns."""
    names = Names(file.names)
    kept = names.kept(dropped)
    if named or len(kept) != len(wanted) or set(wanted) == {file.names[at] for at in kept}:
        return [names.find(name, "which the model needs", by_position=False) for name in wanted]
    if looks_like_data(file.names):
        raise ValueError("the first row holds numbers; if it is no header, pass --no-header")
    return kept


def _read_table(
    path: Path, dialect: Dialect, schema: Schema, dropped: Sequence[str]
) -> Iterator[Table]:
    from fastml.io.data_files._arrow_files import ArrowFile, TextColumn, read_columns

    wanted = schema.names or [f"x{at}" for at in range(len(schema.kinds))]
    file = ArrowFile(path, dialect, wanted)
    blank = TextColumn("", dialect, schema.tidy, fitted=True, dots_may_group=file.dots_may_group)
    columns = [
        replace(blank, name=name, kind=kind, levels=set(schema.levels.get(at, ())))
        for at, (name, kind) in enumerate(zip(wanted, schema.kinds))
    ]
    for cells in file.batches(
        _places(file, wanted, bool(schema.names) and dialect.header, dropped)
    ):
        yield replace(read_columns(columns, cells), schema=schema)
    if file.n_blank_rows:
        warn(
            f"{path}: {file.n_blank_rows:,} rows hold only separators, and get no prediction; "
            "write NA in a cell to keep such a row"
        )


def read_for_model(
    path: Path, dialect: Dialect, schema: Schema, dropped: Sequence[str]
) -> Iterator[Table]:
    with naming(path):
        if path.suffix.lower() in SUFFIXES:
            yield read_like(without_columns(read_arrays(path, "x")[0], dropped), schema, "fastml")
        else:
            yield from _read_table(path, dialect, schema, dropped)
