"""Categories, and what makes two values the same level."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastml.data._cells import Coded, factorise, is_gap
from fastml.data._schema import Level, tidy_text
from fastml.runtime._jit import Array, Codes, Floats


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
        return cls(np.concatenate(recoded), list(places))

    def weights(self, row_weights: Floats | None) -> dict[Level, float]:
        totals = np.bincount(self.codes, row_weights, minlength=len(self.levels))
        used = np.flatnonzero(totals)
        return dict(zip([self.levels[code] for code in used.tolist()], totals[used].tolist()))

    def positions_in(self, known: Sequence[Level], offset: int = 0) -> Codes:
        """For each level, `offset` plus its place among the `known`, or -1."""
        places = {level: place for place, level in enumerate(known, offset)}
        return np.array([places.get(level, -1) for level in self.levels], np.int32)

    def within(self, known: Sequence[Level]) -> "Category":
        """The same rows, with one of the levels that are not `known` standing for them all."""
        unknown = self.positions_in(known) < 0
        if unknown.sum() <= 1:
            return self
        kept = np.append(np.flatnonzero(~unknown), unknown.argmax())
        recode = np.full(len(unknown), len(kept) - 1, np.int32)
        recode[kept] = np.arange(len(kept))
        return Category(recode[self.codes], [self.levels[code] for code in kept.tolist()])


def level_text(value: Any, tidy: bool) -> Level:
    """Levels are compared as text, so the code 3 is the same level as 3.0 and "3"."""
    if is_gap(value):
        return None
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    text = value.decode() if isinstance(value, bytes) else str(value)
    return (tidy_text(text) or None) if tidy else text


def as_category(column: Array | Coded, tidy: bool) -> Category:
    coded = column if isinstance(column, Coded) else factorise(column)
    places: dict[Level, int] = {}
    texts = [level_text(value, tidy) for value in coded.values]
    if len(coded.codes) and coded.codes.min() < 0:
        texts.append(None)
    elif len(set(texts)) == len(texts):
        return Category(coded.codes.astype(np.int32, copy=False), texts)
    recode = np.array([places.setdefault(text, len(places)) for text in texts], np.int32)
    return Category(recode[coded.codes], list(places))
