"""Decide what a column of text holds, and read it as that. Nothing ambiguous is guessed."""

import datetime
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastml.data._cells import Coded
from fastml.data._columns import read_column
from fastml.data._levels import Category, as_category
from fastml.data._schema import CATEGORY, DATE, EMPTY, NUMBER, Level
from fastml.io.data_files._dialect import Dialect
from fastml.runtime._jit import Floats
from fastml.runtime._limits import warn

LABEL_GAPS = ("", "?", "na", "n/a", "#n/a", "nan", "null", "<na>", "\\n")
GAPS = (*LABEL_GAPS, "none", "nil", "nat", "n.a.", "-", "--", "–", "—", ".")

_FEW_LEVELS = 12
_NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_SPACES = "' \u2019\u00a0\u202f"
_GROUPED = rf"^[-+]?[\d.,{_SPACES}]*\d[\d.,{_SPACES}]*(e[-+]?\d+)?$"
_DECORATED = rf"^[-+(]?[$€£¥]?[-+]?[\d.,{_SPACES}]*\d[\d.,{_SPACES}]*[%$€£¥)-]?$"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    rf"^(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d|\d{{4}})"
    rf"|\d\d?[-. ]+{_MONTH}[-., ]+\d{{2,4}}|{_MONTH}\.? \d\d?,? \d{{4}})([ t]\d.*)?$"
)
_WHOLE = re.compile(r"(-?\d+)\.0+")


def _matching(texts: Any, pattern: str) -> Any:
    return texts.filter(pc.match_substring_regex(texts, pattern, ignore_case=True))


def _not_matching(texts: Any, pattern: str) -> Any:
    return texts.filter(pc.invert(pc.match_substring_regex(texts, pattern, ignore_case=True)))


@dataclass
class TextColumn:
    """The first cells that are no gaps fix the `kind`. `levels` are those that a model knows."""

    name: str
    dialect: Dialect
    tidy: bool
    kind: str = EMPTY
    levels: Collection[Level] = ()
    is_label: bool = False
    fitted: bool = False
    dots_may_group: bool = False

    def read(self, raw: Any) -> tuple[str, Floats | Category]:
        if self.kind == NUMBER and self.dialect.decimal != "," and not self.dots_may_group:
            try:
                return NUMBER, pc.cast(raw, pa.float64()).to_numpy(zero_copy_only=False)
            except pa.ArrowInvalid:
                pass  # Gaps, spaces or strays: look at the distinct cells.
        coded = pc.dictionary_encode(raw.fill_null(""))
        texts, codes = self._cleaned(coded.dictionary), coded.indices.to_numpy()
        if self.kind == EMPTY and texts.null_count < len(texts) and not self.fitted:
            self.kind = self._find_kind(texts.drop_null())
        if self.kind == CATEGORY:
            spelt = list(map(self._level, coded.dictionary.to_pylist(), texts.to_pylist()))
            return CATEGORY, as_category(Coded(codes, spelt), self.tidy)
        if self.kind == EMPTY:
            return EMPTY, np.full(len(codes), np.nan)
        return self.kind, (self._numbers if self.kind == NUMBER else self._days)(texts)[codes]

    def _cleaned(self, texts: Any) -> Any:
        texts = pc.replace_substring_regex(texts, r'^\s+"(.*)"\s*$', r"\1")
        texts = pc.utf8_trim_whitespace(texts)
        gaps = pa.array(LABEL_GAPS if self.is_label else GAPS)
        return pc.if_else(pc.is_in(pc.utf8_lower(texts), gaps), None, texts)

    def _level(self, raw: str, text: str | None) -> Level:
        if self.levels and (raw in self.levels or raw.strip() in self.levels):
            return raw if raw in self.levels else raw.strip()
        whole = text and text.endswith("0") and _WHOLE.fullmatch(text)
        return whole[1] if whole else text

    def _normalised(self, texts: Any) -> Any:
        """Numbers as a program writes them. What is no number stays none."""
        texts = pc.replace_substring(pc.utf8_lower(texts), "\u2212", "-")
        if not self.is_label:
            texts = pc.replace_substring_regex(texts, "^true$", "1")
            texts = pc.replace_substring_regex(texts, "^false$", "0")
        if (mark := self.dialect.decimal) is not None:
            marks = f"[{_SPACES}{'.' if mark == ',' else ','}]"
            grouped = rf"^[-+]?[1-9]\d{{0,2}}({marks}\d\d\d)+([{mark}]\d*)?$"
            plain = pc.replace_substring_regex(texts, marks, "")
            texts = pc.if_else(pc.match_substring_regex(texts, grouped), plain, texts)
            if mark == ",":
                texts = pc.replace_substring(pc.replace_substring(texts, ".", ".."), ",", ".")
        return texts

    def _strays(self, texts: Any) -> Any:
        numeric = pc.match_substring_regex(self._normalised(texts), _NUMBER)
        return texts.filter(pc.invert(numeric))

    def _refuse(self, value: Any, problem: str) -> ValueError:
        return ValueError(f"column {self.name!r} holds {str(value)[:60]!r}, {problem}")

    def _refuse_number(self, strays: Any) -> ValueError:
        other_way = "" if self.fitted else ", or list the column in --categorical-features"
        if len(grouped := _matching(strays, _GROUPED)):
            return self._refuse(
                grouped[0],
                "which is not a plain number; give the decimal mark, as --decimal , or "
                f"--decimal . (the other mark then groups thousands){other_way}",
            )
        return self._refuse(strays[0], f"which is not a number; correct it{other_way}")

    def _find_kind(self, texts: Any) -> str:
        strays = self._strays(texts)
        if self.dialect.date_format and all(map(self._parse_date, texts.to_pylist())):
            return DATE
        if not len(strays):
            return NUMBER
        if self.is_label:
            return CATEGORY
        if 2 * len(_matching(texts, _DATE)) > len(texts):
            return DATE
        words = _not_matching(strays, _DECORATED)
        if 2 * len(words) > len(texts):
            return CATEGORY
        if len(texts) > _FEW_LEVELS or len(words) < len(strays):
            raise self._refuse_number(strays)
        warn(
            f"column {self.name!r} is read as categories, because {words[0].as_py()!r} stands "
            "among its numbers; correct that, or list the column in --categorical-features"
        )
        return CATEGORY

    def _check_dots(self, texts: Any) -> None:
        """Between semicolons, 1.200 may be a thousand and more. The first dots decide."""
        if self.dots_may_group and len(dotted := _matching(texts, r"\.")):
            if not len(_not_matching(dotted, r"^[-+]?[1-9]\d{0,2}\.\d\d\d$")):
                raise self._refuse(dotted[0], "which may be thousands; give --decimal . or ,")
            self.dots_may_group = False

    def _numbers(self, texts: Any) -> Floats:
        self._check_dots(texts)
        normal = self._normalised(texts)
        if len(_not_matching(normal, _NUMBER)):
            raise self._refuse_number(self._strays(texts))
        return pc.cast(pc.ascii_ltrim(normal, "+"), pa.float64()).to_numpy(zero_copy_only=False)

    def _parse_date(self, text: str) -> datetime.datetime | None:
        form = self.dialect.date_format
        try:
            return datetime.datetime.strptime(text, form) if form else None
        except ValueError:
            return None

    def _date(self, text: str) -> datetime.datetime:
        try:
            return self._parse_date(text) or datetime.datetime.fromisoformat(text.upper())
        except ValueError:
            raise self._refuse(
                text,
                "which is not an ISO date; give its form, such as --date-format %d/%m/%Y"
                + ("" if self.fitted else ", or list the column in --categorical-features"),
            ) from None

    def _days(self, texts: Any) -> Floats:
        dates = np.array([text and self._date(text) for text in texts.to_pylist()], object)
        return read_column(self.name, dates, DATE, self.tidy)[1]
