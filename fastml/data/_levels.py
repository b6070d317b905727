"""Categories, and what makes two values the same level.

A level is text, so the code 3 is the same level as 3.0 and "3". Truth values, dates and durations
have several spellings, which saved models hold too. A level that is not found as it is spelt is
therefore looked up by the value that it spells.
"""

import contextlib
import datetime
import decimal
import functools
import graphlib
import itertools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastml.data._cells import CellError, Coded, factorise, is_missing
from fastml.data._schema import Level, tidy_text
from fastml.runtime._jit import Array, Codes, Floats, frozen, kernel

_MANY_ROWS = 2**17
_TRUTH = {"True": "1", "true": "1", "False": "0", "false": "0"}
TRUTH_LEVELS = frozenset([*_TRUTH, *_TRUTH.values()])
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_INSTANT = re.compile(r"\d{4}-\d\d-\d\d[Tt _]\d\d.*")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_DURATION = re.compile(r"(?:(-?\d+)[ _]days?,?[ _]\+?)?(\d+):(\d\d):(\d\d(?:\.\d+)?)")


def _instant_text(instant: Any) -> str:
    if getattr(instant, "tzinfo", None) is not None:
        instant = instant.astimezone(datetime.UTC).replace(tzinfo=None)
    exact = instant.to_datetime64() if hasattr(instant, "to_datetime64") else np.datetime64(instant)
    return str(np.datetime_as_string(exact, "auto"))


def _nanoseconds_of_duration(level: str) -> int | None:
    if not (found := _DURATION.fullmatch(level)):
        return None
    days, hours, minutes, seconds = map(decimal.Decimal, found.groups("0"))
    return int((((24 * days + hours) * 60 + minutes) * 60 + seconds) * 10**9)


def _value_key(level: Level) -> Level:
    """One text for all spellings of a value. That of a duration is its nanoseconds."""
    if level is None or level in _TRUTH:
        return level and _TRUTH[level]
    if _INSTANT.fullmatch(level):
        with contextlib.suppress(ValueError, OverflowError):
            return _instant_text(datetime.datetime.fromisoformat(level.upper()))
    nanoseconds = _nanoseconds_of_duration(level)
    return level if nanoseconds is None else str(nanoseconds)


def instant_of(level: str) -> int | None:
    """The microseconds since 1970 in UTC, if the level spells a date or a timestamp."""
    if _DATE.fullmatch(level) or _INSTANT.fullmatch(level):
        with contextlib.suppress(ValueError, OverflowError):
            text = _instant_text(datetime.datetime.fromisoformat(level.upper()))
            return int(np.datetime64(text, "us").astype(np.int64))
    return None


def duration_of(level: str) -> int | None:
    """The microseconds, if the level spells a duration or a time of day."""
    nanoseconds = _nanoseconds_of_duration(level)
    return None if nanoseconds is None else nanoseconds // 1000


@kernel
def _weigh_codes(codes: Codes, weights: Floats, totals: Floats) -> None:
    """NumPy's `bincount` would copy them to a wider type, and search them for their range."""
    for row in range(len(codes)):
        totals[np.uint32(codes[row])] += weights[row] if len(weights) else 1.0


class Ordered(list[Level]):
    """Levels in an order that the user has declared."""

    def merge(self, other: "Ordered") -> "Ordered":
        """An order that keeps both, if they agree. Batches may each declare only some levels."""
        if self == other:
            return self
        sorter: graphlib.TopologicalSorter[Level] = graphlib.TopologicalSorter()
        for levels in self, other:
            for earlier, later in itertools.pairwise(
                [None, *dict.fromkeys(x for x in levels if x is not None)]
            ):
                sorter.add(later, earlier)
        try:
            return Ordered(sorter.static_order())
        except graphlib.CycleError as error:
            raise ValueError(
                f"batches put the levels {error.args[1][0]!r} and {error.args[1][1]!r} in "
                "different orders; give them one ordered dtype"
            ) from None


def merge_orders(ours: dict[int, Ordered], theirs: dict[int, Ordered]) -> dict[int, Ordered]:
    """Of two batches, by column."""
    both = {column: ours[column].merge(theirs[column]) for column in ours.keys() & theirs.keys()}
    return ours | theirs | both


class Category(NamedTuple):
    """Row i holds `levels[codes[i]]`. Levels are distinct; some may be unused."""

    codes: Codes
    levels: Sequence[Level]

    @classmethod
    def concatenate(cls, pieces: Sequence["Category"]) -> "Category":
        places: dict[Level, int] = {}
        recoded = [
            np.array([places.setdefault(level, len(places)) for level in levels], np.int32)[codes]
            for codes, levels in pieces
        ]
        joined = cls(np.concatenate(recoded), list(places))
        if not (orders := [levels for _, levels in pieces if isinstance(levels, Ordered)]):
            return joined
        levels = Ordered(dict.fromkeys([*functools.reduce(Ordered.merge, orders), *places]))
        return cls(joined.positions_in(levels)[joined.codes], levels)

    def weights(self, row_weights: Floats | None) -> dict[Level, float]:
        if len(self.codes) > _MANY_ROWS:
            totals: Array = np.zeros(len(self.levels))
            given = np.asarray(() if row_weights is None else row_weights, np.float64)
            _weigh_codes(frozen(self.codes), frozen(given), totals)
            totals = totals.astype(np.int64) if row_weights is None else totals
        else:
            totals = np.bincount(self.codes, row_weights, minlength=len(self.levels))
        used = np.flatnonzero(totals)
        return dict(zip([self.levels[code] for code in used.tolist()], totals[used].tolist()))

    def positions_in(self, known: Sequence[Level], offset: int = 0) -> Codes:
        """For each level, `offset` plus its place among the `known`, or -1."""
        places = {level: place for place, level in enumerate(known, offset)}
        positions = np.array([places.get(level, -1) for level in self.levels], np.int32)
        if len(missed := np.flatnonzero(positions < 0).tolist()):
            places = {_value_key(level): place for level, place in places.items()}
            positions[missed] = [places.get(_value_key(self.levels[at]), -1) for at in missed]
        return positions

    def spelt_as(self, known: Sequence[Level]) -> "Category":
        """The same rows, with each level that is among the `known` in their spelling."""
        places = self.positions_in(known).tolist()
        kind = Ordered if isinstance(self.levels, Ordered) else list
        spelt = kind(level if at < 0 else known[at] for level, at in zip(self.levels, places))
        return self if spelt == self.levels else Category.concatenate([Category(self.codes, spelt)])

    def within(self, known: Sequence[Level]) -> "Category":
        """The same rows, with one of the levels that are not `known` standing for them all."""
        unknown = self.positions_in(known) < 0
        if unknown.sum() <= 1:
            return self
        kept = np.append(np.flatnonzero(~unknown), unknown.argmax())
        recode = np.full(len(unknown), len(kept) - 1, np.int32)
        recode[kept] = np.arange(len(kept))
        return Category(recode[self.codes], [self.levels[code] for code in kept.tolist()])


def level_text(value: object, tidy: bool) -> Level:
    if type(value) is not str:
        if is_missing(value):
            return None
        if isinstance(value, decimal.Decimal):
            value = int(value) if value == value.to_integral_value() else value.normalize()
        elif isinstance(value, float | np.floating) and float(value).is_integer():
            value = int(value)
        elif isinstance(value, datetime.date | np.datetime64):
            value = _instant_text(value)
        elif isinstance(value, datetime.timedelta | np.timedelta64):
            value = np.timedelta64(value, "us").item()
    text = value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
    if text is not value and _ADDRESS.search(text) and not isinstance(value, str | bytes):
        raise CellError.of(f"an object that is known only by its address, such as {text[:60]}")
    return (tidy_text(text) or None) if tidy else text


def as_category(column: Array | Coded, tidy: bool) -> Category:
    coded = column if isinstance(column, Coded) else factorise(column)
    places: dict[Level, int] = {}
    kind = Ordered if coded.ordered else list
    texts = kind(level_text(value, tidy) for value in coded.values)
    if len(coded.codes) and coded.codes.min() < 0:
        texts.append(None)
    elif len(set(texts)) == len(texts):
        return Category(coded.codes.astype(np.int32, copy=False), texts)
    recode = np.array([places.setdefault(text, len(places)) for text in texts], np.int32)
    return Category(recode[coded.codes], kind(places))
