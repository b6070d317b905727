"""Parts that live on a cluster.

Every task is a pure function of its inputs, so Dask can redo whatever a lost worker held.
"""

import functools
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import dask

from fastml.data._folds import count_rows
from fastml.data._parts import Part, PartReader
from fastml.runtime._threads import use_threads

_Measure = TypeVar("_Measure")
_FAN_IN = 4


def _on_one_thread(function: Callable[..., Any], *arguments: Any) -> Any:
    with use_threads(1):  # Dask runs a task on each of a worker's threads.
        return function(*arguments)


def task(function: Callable[..., Any], *fixed: Any) -> Callable[..., Any]:
    """Makes delayed calls of `function`. The `fixed` first arguments are sent once for them all."""
    shared = dask.delayed([functools.partial(function, *fixed)], traverse=False)[0]
    call, name = dask.delayed(_on_one_thread), function.__name__.strip("_")
    return lambda *arguments: call(shared, *arguments, dask_key_name=f"{name}-{uuid.uuid4().hex}")


def _merge_some(merge: Callable[[Any, Any], Any], *measures: Any) -> Any:
    present = [measure for measure in measures if measure is not None]
    return functools.reduce(merge, present) if present else None


def merge_in_tree(measures: Sequence[Any], merge: Callable[[Any, Any], Any]) -> Any:
    """Merge delayed measures in order. None is the measure of no rows."""
    merged = task(_merge_some, merge)
    while len(measures) > 1:
        measures = [merged(*measures[at : at + _FAN_IN]) for at in range(0, len(measures), _FAN_IN)]
    return measures[0]


def _measure(reader: PartReader, measure: Callable[[Part], Any], batch: Any, first_row: int) -> Any:
    if batch is None or not len(batch[1]) + count_rows(batch[0]):
        return None
    return measure(reader.read(*batch)._replace(first_row=first_row))


@dataclass(frozen=True)
class Partitions:
    """Delayed batches. They are computed again for each pass, so no worker has to keep them."""

    client: Any
    batches: Sequence[Any]
    reader: PartReader
    first_rows: Sequence[int]
    restartable: bool = True

    def map(self, measure: Callable[[Part], Any]) -> list[Any]:
        return list(map(task(_measure, self.reader, measure), self.batches, self.first_rows))

    def merged(self, measures: Sequence[Any], merge: Callable[[Any, Any], Any]) -> Any:
        if (whole := self.client.compute(merge_in_tree(measures, merge), sync=True)) is None:
            raise ValueError("X is empty: it has no rows")
        return whole

    def reduce(
        self, measure: Callable[[Part], _Measure], merge: Callable[[_Measure, _Measure], _Measure]
    ) -> _Measure:
        return self.merged(self.map(measure), merge)
