"""Read labelled files for a saved model, and report on it."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastml.base._classifier import match_labels
from fastml.base._result import date_of
from fastml.cli._arguments import dialect_of
from fastml.cli._training import with_progress
from fastml.data._cells import as_list
from fastml.data._inputs import Model
from fastml.data._levels import Category
from fastml.data._schema import CATEGORY, DATE
from fastml.data._table import Table
from fastml.io.data_files import _array_files as arrays
from fastml.io.data_files._dialect import Reading
from fastml.io.data_files._formats import ARRAYS, LIBSVM, format_of
from fastml.io.data_files._names import naming
from fastml.io.data_files._prediction_files import Beside, PredictionFiles
from fastml.runtime._jit import Array


class Labelled(NamedTuple):
    table: Table
    y: Array
    weights: Array | None
    by: list[Array]  # The columns that `--by` names.


def as_class(model: Model, text: str | None) -> Any:
    """`--toward` as the model spells that class. Anything else stays, for the model to name."""
    if text is None or not hasattr(model, "classes_"):
        return text
    (code,) = match_labels([text], as_list(model.classes_), model._schema.tidy)
    return text if code < 0 else as_list(model.classes_)[code]


def _cells(batches: Sequence[tuple[str, Any]]) -> Array:
    kinds = {kind for kind, _ in batches}
    if CATEGORY in kinds:
        return np.concatenate(
            [
                np.array(cells.levels, object)[cells.codes]
                if isinstance(cells, Category)
                else np.full(len(cells), None)
                for _, cells in batches
            ]
        )
    numbers = np.concatenate([cells for _, cells in batches])
    return date_of(numbers) if DATE in kinds else numbers


def _read_matrices(files: PredictionFiles, path: Path, form: str, args: Namespace) -> Labelled:
    if form == LIBSVM and args.weight:
        raise ValueError("a LIBSVM file has no column for --weight")
    if form == LIBSVM:
        y = arrays.read_libsvm(path)[1]
        weights = None
    else:
        _, y, weights = arrays.read_arrays(path, "x", args.target or "y", args.weight)
    return Labelled(next(files.read(path)).table, y, weights, [])


def _read_file(model: Model, path: Path, args: Namespace, by: Sequence[str]) -> Labelled:
    from fastml.io.data_files._cells import AMOUNT, FEATURE, LABEL

    files = PredictionFiles(
        model._schema, getattr(model, "_reading", Reading()), dialect_of(args), args.drop
    )
    with naming(path):
        form = format_of(path, bool(args.separator) or CATEGORY in model._schema.kinds)
    if form in (ARRAYS, LIBSVM):
        if by:
            raise ValueError(f"{path} has no named columns for --by")
        return _read_matrices(files, path, form, args)
    if args.target is None:
        raise ValueError("name the column to score against with --target")
    target = (
        Beside("--target", LABEL, CATEGORY)
        if hasattr(model, "classes_")
        else Beside("--target", AMOUNT)
    )
    beside = [
        target,
        *([Beside("--weight", AMOUNT)] if args.weight else []),
        *[Beside("--by", FEATURE)] * len(by),
    ]
    names = [args.target, *([args.weight] if args.weight else []), *by]
    if not (batches := list(with_progress(replace(files, kept=names, beside=beside).read(path)))):
        raise ValueError(f"{path} has no rows")
    y, *others = map(_cells, zip(*(rows.kept for rows in batches)))
    weights = others.pop(0) if args.weight else None
    return Labelled(Table.concatenate([rows.table for rows in batches]), y, weights, others)


def read_labelled(
    model: Model, paths: Sequence[Path], args: Namespace, by: Sequence[str] = ()
) -> Labelled:
    tables, y, weights, columns = zip(*(_read_file(model, path, args, by) for path in paths))
    joined = None if weights[0] is None else np.concatenate(weights)
    return Labelled(
        Table.concatenate(tables), np.concatenate(y), joined, [*map(np.concatenate, zip(*columns))]
    )
