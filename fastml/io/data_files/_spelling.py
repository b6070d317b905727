"""Watch a training column for differences that the documented reading of its text would lose.

A few stray spellings are merged, with a warning. Two common ones may mean two things, and are
refused.
"""

import shlex
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from fastml.data._schema import tidy_text
from fastml.runtime._limits import warn

_MOST_WATCHED = 10_000
_COMMON_ROWS = 10
_COMMON_SHARE = 0.1


def _is_common(text: str, rows: Counter[str]) -> bool:
    """Among the `rows` of each spelling of one value."""
    return rows[text] >= max(_COMMON_ROWS, _COMMON_SHARE * rows.total())


@dataclass
class Spellings:
    name: str
    _rows: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    _missing_rows: Counter[str] = field(default_factory=Counter)
    _said: set[str] = field(default_factory=set)

    def _say(self, topic: str, message: str) -> None:
        if topic not in self._said:
            self._said.add(topic)
            warn(message)

    def watch_tidying(self, texts: Iterable[tuple[str, int]], is_label: bool) -> None:
        """Each text comes with its number of rows."""
        for text, count in texts:
            if len(self._rows) > _MOST_WATCHED:
                break
            text = unicodedata.normalize("NFC", text.strip())
            self._rows[level := tidy_text(text)][text] += count
            if is_label and level != text:
                self._say(
                    "label",
                    f"labels of {self.name!r} such as {text!r} become {level!r}; --keep-case keeps "
                    "their spelling",
                )
        for rows in (rows for rows in self._rows.values() if len(rows) > 1):
            (first, _), (second, _) = rows.most_common(2)
            both = f"column {self.name!r} holds {first!r} and {second!r}"
            if _is_common(second, rows):
                raise ValueError(
                    f"{both}, each in many rows; pass --keep-case if they differ, and else spell "
                    "them alike"
                )
            self._say("merged", f"{both}, which are read as one; --keep-case keeps them apart")

    def watch_missing(self, cells: Iterable[tuple[str, int]], sure: Collection[str]) -> None:
        """Beside another word for missing, one that is not `sure` may well be an answer."""
        rows = self._missing_rows
        for cell, count in cells:
            rows[cell.strip()] += count
        words = sorted(rows, key=lambda word: (word.lower() in sure, word))
        if len(words) < 2 or words[0].lower() in sure:
            return
        both = f"column {self.name!r} holds {words[0]!r} and {words[-1]!r}"
        apart = f"--gaps {shlex.quote(words[-1])}"
        if rows[words[0]] >= _COMMON_ROWS:
            raise ValueError(
                f"{both}; pass {apart} if the first is an answer, and "
                f"--gaps {shlex.join(words)} if all mean missing"
            )
        self._say(
            "gaps", f"{both}, which are both read as missing values; {apart} keeps them apart"
        )
