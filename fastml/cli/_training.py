"""Feed the files that the flags name to a model."""

import argparse
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from sklearn.base import is_classifier
from tqdm import tqdm

from fastml.cli._arguments import dialect_of
from fastml.data._schema import tidy_text
from fastml.io._batches import fit_batches
from fastml.io.data_files._training_files import Batch, TrainingFiles
from fastml.io.model_files._model_file import save

_Rows = TypeVar("_Rows")


def with_progress(batches: Iterable[_Rows]) -> Iterator[_Rows]:
    """Counts rows on standard error, if that is a terminal."""
    with tqdm(desc="reading", unit=" rows", unit_scale=True, disable=None, leave=False) as bar:
        for batch in batches:
            yield batch
            bar.update(len(batch.table if isinstance(batch, Batch) else batch))  # type: ignore[arg-type]


def _peek(batches: Iterator[Batch], count: int) -> list[Batch]:
    if not (first := list(itertools.islice(batches, count))):
        raise ValueError("the data have no rows")
    return first


class Training:
    """The files, and a model whose arguments are made to speak of their columns and labels."""

    def __init__(self, args: argparse.Namespace, model: Any) -> None:
        self.model = model
        self.files = TrainingFiles(
            args.data,
            dialect_of(args),
            args.target,
            classifying=is_classifier(model),
            tidy=not args.keep_case,
            dropped=args.drop,
            categorical=args.categorical_features,
            weight=args.weight,
            skip_missing_targets=args.skip_missing_targets,
        )

    def _adapt(self, first: Batch) -> None:
        model, schema = self.model, first.table.schema
        if self.files.categorical:
            model.categorical_features = [schema.name(at) for at in schema.category_columns]
        if isinstance(getattr(model, "class_weight", None), dict):
            label = (tidy_text if self.files.tidy else str) if first.y.dtype == object else float
            model.class_weight = {label(key): value for key, value in model.class_weight.items()}

    def save(self, model: Any, path: Path) -> None:
        """With how the files were read, so that `predict` reads new ones alike."""
        model._reading = self.files.reading
        save(model, path)

    def read_all(self) -> Batch:
        batches = _peek(with_progress(self.files), 2**62)
        self._adapt(batches[0])
        return Batch.concatenate(batches)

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

        self._adapt(_peek(iter(self.files), 1)[0])  # This also fixes the kinds for all workers.
        batches = list(itertools.starmap(task(_read_piece, self.files), self.files.pieces()))
        with connected(address) as client:
            return fit_partitions(self.model, client, batches, list)


def _read_piece(files: TrainingFiles, path: Path, piece: int | None) -> Batch | None:
    batches = list(files.read(path, piece))
    return Batch.concatenate(batches) if batches else None
