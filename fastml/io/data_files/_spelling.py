"""Say, once for a training column, where the documented reading of its text loses a difference."""

import shlex
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from fastml.data._schema import tidy_text
from fastml.runtime._limits import warn

_MOST_WATCHED = 10_000


@dataclass
class Spellings:
    name: str
    _first: dict[str, str] = field(default_factory=dict)  # By the tidied text.
    _gap_words: set[str] = field(default_factory=set)
    _said: set[str] = field(default_factory=set)

    def _say(self, topic: str, message: str) -> None:
        if topic not in self._said:
            self._said.add(topic)
            warn(message)

    def watch_tidying(self, texts: Iterable[str | None], is_label: bool) -> None:
        for text in filter(None, texts):
            if len(self._first) > _MOST_WATCHED:
                return
            text = unicodedata.normalize("NFC", text.strip())
            if (other := self._first.setdefault(level := tidy_text(text), text)) != text:
                self._say(
                    "merged",
                    f"column {self.name!r} holds {other!r} and {text!r}, which are read as one; "
                    "--keep-case keeps them apart",
                )
            elif is_label and level != text:
                self._say(
                    "label",
                    f"labels of {self.name!r} such as {text!r} become {level!r}; --keep-case keeps "
                    "their spelling",
                )

    def watch_gaps(self, cells: Iterable[str], sure: Collection[str]) -> None:
        """Beside another spelling of a gap, one that is not `sure` may well be an answer."""
        self._gap_words.update(map(str.strip, cells))
        words = sorted(self._gap_words, key=lambda word: (word.lower() in sure, word))
        if len(words) > 1 and words[0].lower() not in sure:
            self._say(
                "gaps",
                f"column {self.name!r} holds {words[0]!r} and {words[-1]!r}, which are both read "
                f"as gaps; --gaps {shlex.quote(words[-1])} keeps them apart",
            )
