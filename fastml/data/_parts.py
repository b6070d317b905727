"""Training data as parts that are measured one by one, and whose measures merge.

Memory is one part, a stream is many in turn, and a cluster is many at once. A model that is
written against `Parts` trains on all three.
"""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

from fastml.data._reading import read_table
from fastml.data._schema import Schema
from fastml.data._table import Selection, Table
from fastml.data._targets import Labels, read_weights
from fastml.runtime._jit import Floats
from fastml.runtime._limits import MAX_ROWS, check_count

_Measure = TypeVar("_Measure")


class Part(NamedTuple):
    """Some rows. `y` is Labels or targets, and `first_row` the position in all the data."""

    table: Table
    y: Any
    weights: Floats | None
    first_row: int = 0

    def take(self, rows: Selection) -> "Part":
        y = self.y.take(rows) if isinstance(self.y, Labels) else self.y[rows]
        weights = None if self.weights is None else self.weights[rows]
        return Part(self.table.take(rows), y, weights, self.first_row)

    def without_weightless(self) -> "Part":
        if self.weights is None or self.weights.all():
            return self
        return self.take(self.weights.nonzero()[0])


@dataclass(frozen=True)
class PartReader:
    """How one estimator reads X, y and weights."""

    read_y: Callable[[Any, int], Any]
    categorical_features: Any
    tidy_text: bool

    def read(self, X: Any, y: Any, weights: Any = None, like: Schema | None = None) -> Part:
        table = read_table(X, self.categorical_features, self.tidy_text, like)
        return Part(table, self.read_y(y, len(table)), read_weights(weights, len(table)))

    def read_all(self, X: Any, y: Any, weights: Any = None, like: Schema | None = None) -> Part:
        part = self.read(X, y, weights, like)
        if not len(part.table):
            raise ValueError("X is empty: it has no rows")
        return part


class Parts(Protocol):
    @property
    def restartable(self) -> bool:
        """Whether there can be more than one pass."""

    def reduce(
        self, measure: Callable[[Part], _Measure], merge: Callable[[_Measure, _Measure], _Measure]
    ) -> _Measure:
        """One pass: measure every part that has rows, and merge the measures in order."""


@dataclass(frozen=True)
class InMemory:
    part: Part
    restartable: bool = True

    def reduce(
        self, measure: Callable[[Part], _Measure], merge: Callable[[_Measure, _Measure], _Measure]
    ) -> _Measure:
        return measure(self.part)


class Stream:
    """Batches of (X, y) or (X, y, sample_weight), of which one is held at a time."""

    def __init__(self, batches: Iterable[Any] | Callable[[], Any], reader: PartReader) -> None:
        if not callable(batches) and not isinstance(batches, Iterable):
            raise ValueError(f"batches must be an iterable or make one, got {batches!r}")
        self._batches, self._reader = batches, reader
        self.restartable = not isinstance(batches, Iterator)
        self._n_rows: int | None = None

    def __iter__(self) -> Iterator[Part]:
        n_rows, first = 0, None
        for batch in self._batches() if callable(self._batches) else self._batches:
            if not isinstance(batch, tuple | list) or len(batch) not in (2, 3):
                raise ValueError(
                    f"a batch must be (X, y) or (X, y, sample_weight), got {type(batch).__name__}"
                )
            try:
                part = self._reader.read(batch[0], batch[1], *batch[2:], like=first)  # type: ignore[misc]
            except ValueError as error:
                raise ValueError(f"in the batch that starts at row {n_rows:,}: {error}") from error
            first = first or part.table.schema
            if len(part.table):
                check_count(n_rows + len(part.table), MAX_ROWS, "rows", "use a sample")
                yield part._replace(first_row=n_rows)
                n_rows += len(part.table)
            del batch, part  # Or they would live on while the next batch is made.
        if self._n_rows not in (None, n_rows):
            raise ValueError(
                f"batches gave {self._n_rows:,} rows on the first pass and {n_rows:,} on the "
                "next; pass a list, or a callable that makes the same batches each time"
            )
        if not n_rows:
            raise ValueError("batches is empty: it has no rows")
        self._n_rows = n_rows

    def reduce(
        self, measure: Callable[[Part], _Measure], merge: Callable[[_Measure, _Measure], _Measure]
    ) -> _Measure:
        return functools.reduce(merge, map(measure, self))


def need_second_pass(parts: Parts, reason: str, other_way: str = "") -> None:
    if not parts.restartable:
        raise ValueError(
            f"{reason} takes a second pass, and an iterator cannot be restarted; pass a list, "
            f"or a callable that makes the batches again{other_way}"
        )
