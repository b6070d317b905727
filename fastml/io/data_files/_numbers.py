"""Numbers as people write them: decimal commas, grouped thousands and a currency sign."""

from dataclasses import dataclass
from typing import Any

import pyarrow.compute as pc

NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_SPACES = "' \u2019\u00a0\u202f"
_DIGITS = rf"[\d.,{_SPACES}]*\d[\d.,{_SPACES}]*"
GROUPED = rf"^[-+]?{_DIGITS}(e[-+]?\d+)?$"
DECORATED = rf"^[-+(]?[$€£¥]?[-+]?{_DIGITS}[%$€£¥)-]?$"


class UnsettledError(ValueError):
    """Two readings fit a column. Another column may yet tell which one the file has."""


def matching(texts: Any, pattern: str, wanted: bool = True) -> Any:
    found = pc.match_substring_regex(texts, pattern, ignore_case=True)
    return texts.filter(found if wanted else pc.invert(found))


def without_currency(texts: Any) -> Any:
    """A sign is a unit if every cell has the same one."""
    first = texts.drop_null()[:1].to_pylist()
    for sign in set("$€£¥").intersection(*first) if first else ():
        if pc.all(pc.match_substring(texts, sign)).as_py():
            return pc.replace_substring_regex(texts, rf"^([-+]?)[{sign}]\s*|\s*[{sign}]$", r"\1")
    return texts


def normalised(texts: Any, mark: str | None) -> Any:
    """Numbers as a program writes them. With a `mark`, the other one may group thousands."""
    texts = pc.replace_substring(texts, "\u2212", "-")
    if mark is not None:
        marks = f"[{_SPACES}{'.' if mark == ',' else ','}]"
        grouped = rf"^[-+]?[1-9]\d{{0,2}}({marks}\d\d\d)+([{mark}]\d*)?$"
        plain = pc.replace_substring_regex(texts, marks, "")
        texts = pc.if_else(pc.match_substring_regex(texts, grouped), plain, texts)
        if mark == ",":
            texts = pc.replace_substring(pc.replace_substring(texts, ".", ".."), ",", ".")
    return texts


def strays(texts: Any, mark: str | None) -> Any:
    """The cells that are no numbers."""
    return texts.filter(pc.invert(pc.match_substring_regex(normalised(texts, mark), NUMBER)))


@dataclass
class DecimalMark:
    """Of one file. While it is `open`, the first column that only one mark fits settles it.

    `usual` is the mark of the training files, for a file that does not show its own.
    """

    mark: str | None = None
    open: bool = False
    usual: str | None = None

    @property
    def is_point(self) -> bool:
        return not self.open and self.mark != ","

    def learn(self, texts: Any, allowed: str) -> None:
        """Outside semicolons, numbers are plain unless just one mark fits, and is `allowed`."""
        if self.mark is None and not self.open and len(strays(texts, None)):
            marks = [mark for mark in ".," if not len(strays(texts, mark))]
            if len(marks) == 1 and marks[0] in allowed:
                self.mark = marks[0]

    def fitting(self, texts: Any) -> list[str | None]:
        """The marks that leave the fewest strays."""
        if not self.open:
            return [self.mark]
        counts = {mark: len(strays(texts, mark)) for mark in ".,"}
        return [mark for mark, count in counts.items() if count == min(counts.values())]

    def settle(self, texts: Any, last_chance: bool) -> str | None:
        """The mark by which to read these cells."""
        marks = self.fitting(texts)
        if len(marks) == 2:
            if not len(marked := matching(texts, "[.,]")) or len(strays(texts, ".")):
                return "."
            if not last_chance or self.usual is None:
                raise UnsettledError(marked[0].as_py())
            marks = [self.usual]
        self.mark = marks[0]
        self.open = False
        return self.mark
