"""Feed the files that the flags name to a model."""

import argparse
import itertools
import shlex
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from sklearn.base import is_classifier
from tqdm import tqdm

from fastml.cli._arguments import CLASSIFY, MODELS, REGRESS, dialect_of, model_of
from fastml.data._inputs import Model
from fastml.data._schema import DATE, tidy_text
from fastml.data._table import Table
from fastml.io._batches import fit_batches
from fastml.io.data_files._training_files import Batch, TrainingFiles
from fastml.io.model_files._model_file import save
from fastml.runtime._jit import Array

_Rows = TypeVar("_Rows")
_FEW_VALUES = 20


def with_progress(batches: Iterable[_Rows]) -> Iterator[_Rows]:
    """Counts rows on standard error, if that is a terminal."""
    with tqdm(desc="reading", unit=" rows", unit_scale=True, disable=None, leave=False) as bar:
        for batch in batches:
            yield batch
            bar.update(len(batch.table))  # type: ignore[attr-defined]


def _peek(batches: Iterator[Batch], count: int) -> list[Batch]:
    if not (first := list(itertools.islice(batches, count))):
        raise ValueError("the data have no rows")
    return first


def _files(args: argparse.Namespace, classifying: bool) -> TrainingFiles:
    time = getattr(args, "time_ordered", False)  # True, if the flag names no column.
    return TrainingFiles(
        args.data,
        dialect_of(args),
        args.target,
        classifying,
        tidy=not args.keep_case,
        dropped=args.drop,
        categorical=args.categorical_features,
        weight=args.weight,
        skip_missing_targets=args.skip_missing_targets,
        groups=getattr(args, "groups", None),
        time=time if isinstance(time, str) else None,
    )


def _first_values(files: TrainingFiles) -> Array:
    """The target's distinct numbers, read only until they show themselves to be amounts."""
    values = np.empty(0)
    for batch in with_progress(files):
        values = np.union1d(values, batch.y)
        if len(values) > _FEW_VALUES or (values % 1).any():
            break
    return values


def _task(args: argparse.Namespace) -> str:
    """The flags' or the model's; or else the kind of target, if that is clear."""
    tasks = list(MODELS[args.model])
    if args.task or len(tasks) == 1:
        return args.task or tasks[0]
    if args.family or args.exposure:
        return REGRESS
    if (
        args.log_target
        or args.class_weight
        or args.costs
        or args.target in args.categorical_features
    ):
        return REGRESS if args.log_target else CLASSIFY
    with warnings.catch_warnings(action="ignore"):  # Training will give those that apply.
        try:
            values = _first_values(_files(args, False))
        except ValueError as error:
            try:
                labels = set(_peek(iter(_files(args, True)), 1)[0].y.tolist())
            except ValueError:
                raise error from None
            numerals = sum(not any(map(str.isalpha, str(label))) for label in labels)
            if numerals > _FEW_VALUES:  # Amounts, with a flaw that the error names.
                raise
            return CLASSIFY
    if len(values) > _FEW_VALUES or (values % 1).any():
        return REGRESS
    if len(values) > 2:
        raise ValueError(
            f"the target holds {len(values)} whole numbers, which may be classes or amounts; pass "
            "--task classify or --task regress"
        )
    return CLASSIFY


def _number(label: str) -> float | str:
    """A label that is no number stays, for the model to name."""
    try:
        return float({"true": 1, "false": 0}.get(label.lower(), label))
    except ValueError:
        return label


def _without_last_column(table: Table) -> Table:
    schema = table.schema
    last = len(table.schema.kinds) - 1
    schema = replace(schema, names=schema.names and schema.names[:-1], kinds=schema.kinds[:-1])
    categories = {at: cells for at, cells in table.categories.items() if at != last}
    return Table(schema, table.numbers[:, : len(schema.number_columns)], categories)


def _refuse_disorder(table: Table) -> None:
    """Any one date that runs forward will do, since others may be dates of birth."""
    steps = {}
    for column in (at for at, kind in enumerate(table.schema.kinds) if kind == DATE):
        days = table.column(column)
        steps[table.schema.name(column)] = np.diff(days[~np.isnan(days)])
    if not any(own.any() and (own >= 0).all() for own in steps.values()):
        for name in [name for name, own in steps.items() if own.any()][:1]:
            raise ValueError(
                f"--time-ordered takes the rows as they come, but column {name!r} is out of "
                f"order; pass --time-ordered {shlex.quote(name)} to sort by it, or "
                "--drop it"
            )


class Training:
    """The files, and a model whose arguments are made to speak of their columns and labels."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.model = model_of(args, _task(args))
        self.files = _files(args, is_classifier(self.model))

    def _adapt(self, first: Batch) -> None:
        model = self.model
        schema = first.table.schema
        if self.files.categorical:
            flag = "--categorical-features"
            listed = [self.files.column_name(name, flag) for name in self.files.categorical]
            model.categorical_features = [
                name for name in listed if isinstance(name, int) or name in (schema.names or [name])
            ]
        if getattr(model, "exposure", None) is not None:
            model.exposure = self.files.column_name(model.exposure, "--exposure")
        if shapes := getattr(model, "shapes", None):
            named = {self.files.column_name(name, "--shapes"): own for name, own in shapes.items()}
            if len(named) < len(shapes):
                raise ValueError("--shapes names a column twice")
            model.shapes = named
        label: Any = (tidy_text if self.files.tidy else str) if first.y.dtype == object else _number
        for name in "class_weight", "costs":
            if isinstance(given := getattr(model, name, None), dict):
                setattr(model, name, {label(key): value for key, value in given.items()})

    def save(self, model: Model, path: Path) -> None:
        """With how the files were read, so that `predict` reads new ones alike."""
        model._reading = self.files.reading
        model._name_target(self.files.target_name)
        save(model, path)

    def _sorted_by_time(self, batch: Batch) -> Batch:
        table = batch.table
        flag = f"--time-ordered {self.files.time}"
        column = self.files.time_column % len(table.schema.kinds)
        if column in table.categories:
            raise ValueError(
                f"{flag} holds text; it needs dates or numbers, as --date-format reads"
            )
        if np.isnan(times := table.column(column)).any():
            raise ValueError(f"{flag} has missing values; give every row a time")
        if self.files.time_column < 0:
            batch = batch._replace(table=_without_last_column(table))
        return batch.take(np.argsort(times, kind="stable"))

    def read_all(self, in_time_order: bool) -> tuple[Batch, Any]:
        """The rows, and the code of each one's group or None."""
        batch = Batch.concatenate(_peek(with_progress(self.files), 2**62))
        groups = None
        if self.files.groups:
            groups, levels = batch.table.categories[len(batch.table.schema.kinds) - 1]
            if None in levels:
                raise ValueError(
                    f"--groups {self.files.groups} has missing values; give every row a group"
                )
            batch = batch._replace(table=_without_last_column(batch.table))
        if self.files.time:
            batch = self._sorted_by_time(batch)
        elif in_time_order:
            _refuse_disorder(batch.table)
        self._adapt(batch)
        return batch, groups

    def batches(self) -> Callable[[], Iterator[Batch]]:
        self._adapt(_peek(iter(self.files), 1)[0])
        return lambda: with_progress(self.files)

    def fit(self) -> Any:
        """In memory if the files hold just one batch, and else a batch at a time."""
        first = _peek(iter(self.files), 2)
        self._adapt(first[0])
        if len(first) == 1:
            return self.model.fit(*first[0])
        del first
        return fit_batches(self.model, lambda: with_progress(self.files))

    def fit_on_cluster(self, address: str) -> Any:
        """Workers read the files themselves, a file or a Parquet row group to a task."""
        from fastml.distributed._fitting import connected, fit_partitions
        from fastml.distributed._partitions import task
        from fastml.distributed._waiting import compute

        self._adapt(_peek(iter(self.files), 1)[0])  # This also fixes the kinds for all workers.
        batches = list(itertools.starmap(task(_read_piece, self.files), self.files.pieces()))
        with connected(address) as client:
            counts = [*map(task(_count_rows), batches)]
            return fit_partitions(self.model, client, batches, lambda: compute(client, counts))


def _read_piece(files: TrainingFiles, path: Path, piece: int | None) -> Batch | None:
    batches = list(files.read(path, piece))
    return Batch.concatenate(batches) if batches else None


def _count_rows(batch: Batch | None) -> int:
    return 0 if batch is None else len(batch.table)
