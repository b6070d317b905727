"""The texts that stand for a level outside Python."""

import functools
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal

import numpy as np

from fastml.data._levels import Category, level_text
from fastml.data._schema import DECIMAL, Level, tidy_text

WHITESPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))
_MOST_DIGITS = 400  # More than any float has; "1e999999999" is a name, and slow to write out.


def spellings(levels: Sequence[Level], others: Iterable[str]) -> list[list[str]]:
    """For each level, its own text, and those of the `others` that the model takes for it.

    The missing value has none.
    """
    lists = [[] if level is None else [level] for level in levels]
    unknown = sorted({*others} - {*levels})
    places = Category(np.empty(0, np.int32), unknown).positions_in(levels)
    for text, place in zip(unknown, places.tolist()):
        if place >= 0:
            lists[place].append(text)
    return lists


def number_of(level: str, tidy: bool) -> Decimal | None:
    """The number whose level this is. Text such as "01" or "1.50" is no number's level."""
    if DECIMAL.fullmatch(level) or level in ("inf", "-inf"):
        is_short = abs(Decimal(level).adjusted()) < _MOST_DIGITS
        for number in [float(level), Decimal(level)] if is_short else []:
            if level_text(number, tidy) == level:
                return Decimal(level)
    return None


def is_a_float(number: Decimal) -> bool:
    return number in (Decimal(float(number)), Decimal(repr(float(number))))


@functools.cache
def _capitals() -> dict[str, list[str]]:
    """By what `tidy` makes of them, the characters beyond ASCII that it changes."""
    sources = defaultdict(list)
    for character in map(chr, range(128, min(0x1F000, sys.maxunicode))):
        if (tidied := tidy_text(character)) not in (character, ""):
            sources[tidied].append(character)
    return sources


def lowerings(texts: Iterable[str]) -> list[tuple[str, str]]:
    """Pairs of a character beyond ASCII and its tidy form, where that can be part of the texts."""
    joined = "\n".join(texts)
    alphabet = {*joined, *unicodedata.normalize("NFD", joined)}
    return [(old, new) for new, olds in _capitals().items() if {*new} <= alphabet for old in olds]


def compositions(texts: Iterable[str]) -> list[tuple[str, str]]:
    """Replacements, in order, that join accents to their letters as the texts have them."""
    steps = set()
    for parts in {unicodedata.normalize("NFD", character) for text in texts for character in text}:
        for count in range(1, len(parts)):
            old = unicodedata.normalize("NFC", parts[:count]) + parts[count]
            steps.add((count, old, unicodedata.normalize("NFC", old)))
    return [(old, new) for _, old, new in sorted(steps) if old != new]
