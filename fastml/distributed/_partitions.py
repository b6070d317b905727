"""Parts that live on a cluster.

Every task is a pure function of its inputs, so Dask can redo whatever a lost worker held.
"""

import functools
import pickle
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import cloudpickle
import dask
from dask.sizeof import sizeof
from distributed import Client

from fastml.data._folds import count_rows
from fastml.data._indexes import check_indexes
from fastml.data._parts import Part, PartReader, Totals
from fastml.data._table import Table
from fastml.distributed._waiting import compute
from fastml.runtime._threads import use_threads
from fastml.tree._levelwise import NodeSums
from fastml.tree.fitted._inspection import Seen
from fastml.tree.fitted._tree import Tree
from fastml.tree.growth._nodes import Nodes
from fastml.tree.table._block import Block

_Measure = TypeVar("_Measure")
_FAN_IN = 4


def _on_one_thread(function: Callable[..., Any], *arguments: Any) -> Any:
    with use_threads(1):  # Dask runs a task on each of a worker's threads.
        return function(*arguments)


def task(function: Callable[..., Any], *fixed: Any) -> Callable[..., Any]:
    """Makes delayed calls of `function`. The `fixed` first arguments are sent once for them all."""
    shared = dask.delayed([functools.partial(function, *fixed)], traverse=False)[0]
    call = dask.delayed(_on_one_thread)
    name = function.__name__.strip("_")
    return lambda *arguments: call(shared, *arguments, dask_key_name=f"{name}-{uuid.uuid4().hex}")


class MisalignedError(ValueError):
    """X and what goes with it are cut at different rows. A task returns it, so none is logged."""


class _MislabelledError(ValueError):
    """Their labels differ, which counts only if no other partition shows them to be cut apart."""


def _merge_some(merge: Callable[[Any, Any], Any], *measures: Any) -> Any:
    present = [measure for measure in measures if measure is not None]
    for kind in MisalignedError, _MislabelledError:
        for error in (measure for measure in present if isinstance(measure, kind)):
            return error
    return functools.reduce(merge, present) if present else None


def merge_in_tree(measures: Sequence[Any], merge: Callable[[Any, Any], Any]) -> Any:
    """Merge delayed measures in order. None is the measure of no rows."""
    merged = task(_merge_some, merge)
    while len(measures) > 1:
        measures = [merged(*measures[at : at + _FAN_IN]) for at in range(0, len(measures), _FAN_IN)]
    return measures[0]


class _Measured(NamedTuple):
    """What a task found in some partitions, and what it keeps of its own."""

    totals: Totals
    value: Any
    kept: Any = None


@sizeof.register((_Measured, Block, Part, Table, NodeSums, Tree, Nodes, Seen))
def _count_bytes(result: Any) -> int:
    """Dask does not look inside a class, and spills and moves results by their size.

    A pickle of this protocol hands over its arrays without a copy.
    """
    arrays: list[pickle.PickleBuffer] = []
    rest = cloudpickle.dumps(result, 5, buffer_callback=arrays.append)
    return len(rest) + sum(memoryview(array).nbytes for array in arrays)


def _measure_batch(reader: PartReader, measure: Any, batch: Any, first_row: int) -> Any:
    if batch is None:
        return None
    lengths = {count_rows(each) for each in batch if each is not None}
    if len(lengths) > 1:
        return MisalignedError(f"X and y have inconsistent lengths in a partition: {lengths}")
    if lengths == {0}:
        return None
    try:
        check_indexes(dict(zip(("X", "y", "sample_weight"), batch)))
    except ValueError as error:
        return _MislabelledError(str(error))
    part = reader.read(*batch)._replace(first_row=first_row)
    return _Measured(Totals.of(part), *measure(part))


def _measure_kept(measure: Any, item: object) -> _Measured | None:
    return None if item is None else _Measured(Totals(), *measure(item))


def _keeping_nothing(measure: Callable[[Any], Any], part: Any) -> tuple[Any, None]:
    return measure(part), None


def _without_kept(measured: Any) -> Any:
    return measured._replace(kept=None) if isinstance(measured, _Measured) else measured


def _kept(measured: Any) -> Any:
    return getattr(measured, "kept", None)


def _merge_measured(merge: Callable[[Any, Any], Any], ours: Any, theirs: Any) -> _Measured:
    return _Measured(ours.totals.merge(theirs.totals), merge(ours.value, theirs.value))


@dataclass
class Partitions:
    """Delayed batches, which each pass computes again; or, without a `reader`, what one kept."""

    client: Client
    items: Sequence[Any]
    reader: PartReader | None = None
    first_rows: Sequence[int] = ()
    restartable: bool = True
    _totals: Totals | None = None

    def _map(self, measure: Callable[[Any], Any]) -> list[Any]:
        if self.reader is None:
            return list(map(task(_measure_kept, measure), self.items))
        return list(map(task(_measure_batch, self.reader, measure), self.items, self.first_rows))

    def _merged(self, measures: Sequence[Any], merge: Callable[[Any, Any], Any]) -> Any:
        merged = merge_in_tree(measures, functools.partial(_merge_measured, merge))
        if (whole := compute(self.client, merged)) is None:
            raise ValueError("X is empty: it has no rows")
        if isinstance(whole, MisalignedError | _MislabelledError):
            raise whole
        self._totals = self._totals or whole.totals
        self._totals.check_again(whole.totals)
        return whole.value

    def reduce(
        self, measure: Callable[[Any], _Measure], merge: Callable[[_Measure, _Measure], _Measure]
    ) -> _Measure:
        return self._merged(self._map(functools.partial(_keeping_nothing, measure)), merge)

    def reduce_and_keep(
        self,
        measure: Callable[[Part], tuple[_Measure, Any]],
        merge: Callable[[_Measure, _Measure], _Measure],
    ) -> tuple[_Measure, "Partitions"]:
        measured = self.client.persist(self._map(measure))
        kept = self.client.persist([*map(task(_kept), measured)])
        whole = self._merged([*map(task(_without_kept), measured)], merge)
        return whole, Partitions(self.client, kept)
