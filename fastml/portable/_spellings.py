"""The texts that stand for a level outside Python."""

import contextlib
import datetime
import functools
import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

from fastml.data._schema import DECIMAL, Level, tidy_text

WHITESPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))
_TRUTHS = ("True", "true", "1", "1.0"), ("False", "false", "0", "0.0")
_INSTANT = re.compile(r"\d{4}-\d\d-\d\d([Tt]\d\d.*)?")


def _as_an_engine_writes(level: str) -> Iterable[str]:
    """A number, truth value or date, cast to text."""
    yield from (text for texts in _TRUTHS if level in texts[:3] for text in texts)
    if re.fullmatch(r"-?[1-9]\d*", level):
        yield level + ".0"
    elif DECIMAL.fullmatch(level) and repr(float(level)) == level and len(level) > 15:
        yield f"{float(level):.15g}"
    if _INSTANT.fullmatch(level):
        with contextlib.suppress(ValueError):
            instant = datetime.datetime.fromisoformat(level.upper())
            text = instant.isoformat(" ")
            yield from (
                text,
                text + "+00",
                instant.isoformat(),
                text.rstrip("0") if instant.microsecond else text,
            )


def spellings(levels: Sequence[Level], tidy: bool) -> list[list[str]]:
    """For each level, its own text and then its others. The gap has none."""
    taken, lists = set(levels), []
    for level in levels:
        others = (
            [] if level is None else [*map(tidy_text if tidy else str, _as_an_engine_writes(level))]
        )
        lists.append(
            [*dict.fromkeys([level] * (level is not None) + [t for t in others if t not in taken])]
        )
        taken.update(others)
    return lists  # type: ignore[return-value]


def are_numbers(levels: Sequence[Level]) -> bool:
    return all(level is None or DECIMAL.fullmatch(level) for level in levels)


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
