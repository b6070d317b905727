"""Training data as parts that are measured one by one, and whose measures merge.

Memory is one part, a stream is many in turn, and a cluster is many at once. A model that is
written against `Parts` trains on all three.
"""

import functools
import math
import operator
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from scipy import sparse

from fastml.data._bits import BitMatrix
from fastml.data._indexes import check_indexes
from fastml.data._inputs import ColumnChoice, ColumnLike, TableLike
from fastml.data._levels import TRUTH_LEVELS, level_text
from fastml.data._reading import read_table
from fastml.data._schema import Schema
from fastml.data._table import Selection, Table
from fastml.data._targets import Labels, read_weights
from fastml.runtime._jit import Array, Floats
from fastml.runtime._limits import MAX_ROWS, check_count

_Measure = TypeVar("_Measure")


class Part(NamedTuple):
    """Some rows. `y` is Labels or targets, and `first_row` the position in all the data."""

    table: Table
    y: ColumnLike
    weights: Floats | None
    first_row: int = 0

    def take(self, rows: Selection) -> "Part":
        y = self.y.take(rows) if isinstance(self.y, Labels) else self.y[rows]
        weights = None if self.weights is None else self.weights[rows]
        return Part(self.table.take(rows), y, weights, self.first_row)

    @classmethod
    def concatenate(cls, parts: Sequence["Part"]) -> "Part":
        """Of parts with numeric targets."""
        each = [np.ones(len(part.y)) if part.weights is None else part.weights for part in parts]
        y = np.concatenate([part.y.reshape(len(part.y), -1) for part in parts])
        return cls(Table.concatenate([part.table for part in parts]), y, np.concatenate(each))

    def without_weightless(self) -> "Part":
        if self.weights is None or self.weights.all():
            return self
        return self.take(self.weights.nonzero()[0])


@dataclass(frozen=True)
class PartReader:
    """How one estimator reads X, y and weights. It may `check` how they go together."""

    read_y: Callable[[Any, int], Any]
    categorical_features: ColumnChoice
    tidy_text: bool
    lazy: bool = False
    check: Callable[[Part, Any], None] | None = None  # Also gets y as it was given.

    def read(
        self, X: TableLike, y: ColumnLike, weights: Any = None, like: Schema | None = None
    ) -> Part:
        table = read_table(X, self.categorical_features, self.tidy_text, like, self.lazy)
        check_indexes({"X": X, "y": y, "sample_weight": weights})
        part = Part(table, self.read_y(y, len(table)), read_weights(weights, len(table)))
        if self.check is not None:
            self.check(part, y)
        return part

    def read_all(
        self, X: TableLike, y: ColumnLike, weights: Any = None, like: Schema | None = None
    ) -> Part:
        part = self.read(X, y, weights, like)
        if not len(part.table):
            raise ValueError("X is empty: it has no rows")
        return part


def _sum_of_sizes(values: Array) -> float:
    return float(np.nansum(np.abs(values, dtype=np.float64)))


def _mark_of_columns(table: Table) -> float:
    """A sum over the first and the last column.

    A missing value adds nothing, whatever its column's kind.
    """
    block = table.numbers
    schema = table.schema
    if sparse.issparse(block):
        return _sum_of_sizes(block.data)
    if isinstance(block, BitMatrix):
        return _sum_of_sizes(block._words[:, :1])
    total = 0.0
    for column, place in (0, 0), (len(schema.kinds) - 1, -1):
        if column in table.categories:
            codes, levels = table.categories[column]
            total += float(np.array([len(level or "") for level in levels])[codes].sum())
        else:
            total += _sum_of_sizes(block[:, place])
    return total


class Totals(NamedTuple):
    """Sums that must be the same in every pass, in whatever order and batches the rows come.

    A pass relies on what the ones before it found: a total of weights fixes their unit, say.
    """

    rows: int = 0
    weights: float = 0.0
    targets: float = 0.0
    outer_columns: float = 0.0

    @classmethod
    def of(cls, part: Part) -> "Totals":
        table, y, weights, _ = part
        if isinstance(y, Labels):
            marks = [zlib.crc32(str(level_text(label, False)).encode()) for label in y.classes]
            y = np.bincount(y.codes, minlength=len(marks)) * np.array(marks, float)
        with np.errstate(over="ignore"):
            sums = [_sum_of_sizes(y), _mark_of_columns(table)]
        return cls(len(table), len(table) if weights is None else float(weights.sum()), *sums)

    def merge(self, other: "Totals") -> "Totals":
        return Totals(*map(operator.add, self, other))

    def check_again(self, later: "Totals") -> None:
        remedy = "every pass must give the same rows, so fix the seed of whatever is random"
        if self.rows != later.rows:
            raise ValueError(
                f"the data gave {self.rows:,} rows on the first pass and {later.rows:,} on the "
                "next; pass a list, or a callable that makes the same batches each time"
            )
        for name, first, second in zip(("sample_weight", "y", "X"), self[1:], later[1:]):
            if not math.isclose(first, second, rel_tol=1e-9):
                raise ValueError(f"the passes over the data differ in {name}; {remedy}")


class Parts(Protocol):
    @property
    def restartable(self) -> bool:
        """Whether there can be more than one pass."""

    def reduce(
        self, measure: Callable[[Any], _Measure], merge: Callable[[_Measure, _Measure], _Measure]
    ) -> _Measure:
        """One pass: measure every part that has rows, and merge the measures in order."""

    def reduce_and_keep(
        self,
        measure: Callable[[Part], tuple[_Measure, Any]],
        merge: Callable[[_Measure, _Measure], _Measure],
    ) -> tuple[_Measure, "Parts"]:
        """The same, where `measure` also returns what is to take its part's place from now on."""


class _Local:
    """Parts that this process goes through in turn."""

    def __iter__(self) -> Iterator[Any]:
        raise NotImplementedError

    def reduce(
        self, measure: Callable[[Any], _Measure], merge: Callable[[_Measure, _Measure], _Measure]
    ) -> _Measure:
        return functools.reduce(merge, map(measure, self))

    def reduce_and_keep(
        self,
        measure: Callable[[Part], tuple[_Measure, Any]],
        merge: Callable[[_Measure, _Measure], _Measure],
    ) -> tuple[_Measure, "Held"]:
        kept = []

        def measure_and_keep(part: Part) -> _Measure:
            measured, item = measure(part)
            kept.append(item)
            return measured

        return self.reduce(measure_and_keep, merge), Held(kept)


@dataclass(frozen=True)
class Held(_Local):
    """What a pass has kept of each part."""

    items: list[Any]
    restartable: bool = True

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items)


@dataclass(frozen=True)
class InMemory(_Local):
    part: Any  # A Part, or what `mapped` has made of one.
    restartable: bool = True

    def __iter__(self) -> Iterator[Part]:
        return iter([self.part])


def _after(change: Callable[[Part], Part], measure: Callable[[Part], Any], part: Part) -> Any:
    return measure(change(part))


@dataclass(frozen=True)
class _Mapped:
    parts: Parts
    change: Callable[[Part], Part]

    @property
    def restartable(self) -> bool:
        return self.parts.restartable

    def reduce(self, measure: Callable[[Part], Any], merge: Callable[[Any, Any], Any]) -> Any:
        return self.parts.reduce(functools.partial(_after, self.change, measure), merge)

    def reduce_and_keep(
        self, measure: Callable[[Part], Any], merge: Callable[[Any, Any], Any]
    ) -> Any:
        return self.parts.reduce_and_keep(functools.partial(_after, self.change, measure), merge)


def mapped(parts: Parts, change: Callable[[Any], Any]) -> Parts:
    """Each part changed: rows in memory at once, and others whenever they are read."""
    return InMemory(change(parts.part)) if isinstance(parts, InMemory) else _Mapped(parts, change)


def _noting_truths(like: Schema, table: Table) -> Schema:
    """`like` with the truth values of `table` as levels, so that later batches spell them alike."""
    levels = dict(like.levels)
    for column, category in table.categories.items():
        if len(category.levels) <= 3 and TRUTH_LEVELS.issuperset(filter(None, category.levels)):
            levels[column] = tuple({*levels.get(column, ()), *category.levels})
    return like if levels == like.levels else replace(like, levels=levels)


class Stream(_Local):
    """Batches of (X, y) or (X, y, sample_weight), of which one is held at a time."""

    def __init__(self, batches: Iterable[Any] | Callable[[], Any], reader: PartReader) -> None:
        if not callable(batches) and not isinstance(batches, Iterable):
            raise ValueError(f"batches must be an iterable or make one, got {batches!r}")
        self._batches = batches
        self._reader = reader
        self.restartable = not isinstance(batches, Iterator)
        self._totals: Totals | None = None

    def __iter__(self) -> Iterator[Part]:
        n_rows = 0
        first = None
        totals = Totals()
        may_change = self.restartable and not isinstance(self._batches, list | tuple)
        for batch in self._batches() if callable(self._batches) else self._batches:
            if not isinstance(batch, tuple | list) or len(batch) not in (2, 3):
                raise ValueError(
                    f"a batch must be (X, y) or (X, y, sample_weight), got {type(batch).__name__}"
                )
            try:
                part = self._reader.read(batch[0], batch[1], *batch[2:], like=first)  # type: ignore[misc]
            except ValueError as error:
                raise ValueError(f"in the batch that starts at row {n_rows:,}: {error}") from error
            first = _noting_truths(first or part.table.schema, part.table)
            if len(part.table):
                check_count(n_rows + len(part.table), MAX_ROWS, "rows", "use a sample")
                totals = totals.merge(Totals.of(part)) if may_change else totals
                yield part._replace(first_row=n_rows)
                n_rows += len(part.table)
            del batch, part  # Or they would live on while the next batch is made.
        self._totals = self._totals or totals
        self._totals.check_again(totals)
        if not n_rows:
            raise ValueError("batches is empty: it has no rows")


def need_second_pass(restartable: bool, reason: str, other_way: str = "") -> None:
    if not restartable:
        raise ValueError(
            f"{reason} takes a second pass, and an iterator cannot be restarted; pass a list, "
            f"or a callable that makes the batches again{other_way}"
        )
