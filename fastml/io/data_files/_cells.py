"""Decide what a column of a file holds, and read it as that. Nothing ambiguous is guessed."""

import datetime
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastml.data._cells import Coded
from fastml.data._columns import read_column
from fastml.data._levels import Category, as_category
from fastml.data._schema import CATEGORY, DATE, EMPTY, NUMBER, Level, tidy_text
from fastml.data._written_values import DATE_LIKE, kind_of_text
from fastml.data._zones import zone_of
from fastml.io.data_files import _numbers as numbers
from fastml.io.data_files._dates import DateOrder, DateReader, parse_as
from fastml.io.data_files._dialect import Dialect
from fastml.io.data_files._numbers import DecimalMark, UnsettledError, matching
from fastml.io.data_files._spelling import Spellings
from fastml.runtime._jit import Array, Floats
from fastml.runtime._limits import warn

MISSING_LABELS = ("", "?", "na", "n/a", "#n/a", "nan", "null", "<na>", "\\n")
MISSING_WORDS = (*MISSING_LABELS, "none", "nil", "nat", "n.a.", "-", "--", "–", "—", ".")
# An amount is a target or a weight. A kept column is passed on as it is written.
FEATURE, LABEL, AMOUNT, KEPT = "feature", "label", "amount", "kept"

_FEW_LEVELS = 12
_WHOLE = re.compile(r"(-?\d+)\.0+")
_CHANGED_AS_NUMBER = r"^[-+]?(0\d|\d{16})"


@dataclass
class FileColumn:
    """The first cells that are no missing values fix the `kind`.

    A `fitted` column has a model's `levels`.
    """

    name: str
    dialect: Dialect
    tidy: bool
    kind: str = EMPTY
    role: str = FEATURE
    fitted: bool = False
    levels: Mapping[str, str] = field(default_factory=dict)  # By their own text, and trimmed.
    zone: str | None = None  # Of the dates that were read last.
    is_categorical: bool = False  # Whether its type declares levels.
    _spellings: Spellings | None = None

    def read_declared(self, raw: Any) -> tuple[str, Floats | Category] | None:
        """Text that the file declares as such is read as in a frame, unless a flag reads it."""
        if self.fitted or self.role == AMOUNT or self.kind not in (EMPTY, CATEGORY):
            return None
        coded = pc.dictionary_encode(raw)
        texts = self._cleaned(coded.dictionary).drop_null()
        values = coded.dictionary.to_pylist()
        grouped = self.dialect.decimal and not len(matching(texts, numbers.GROUPED, False))
        if self.kind == EMPTY and (not values or grouped or self._has_given_form(texts)):
            return None
        is_open = self.kind == EMPTY and self.role == FEATURE
        if is_open and kind_of_text(Coded(np.empty(0), values)) != CATEGORY:
            return None
        self.kind = CATEGORY
        codes = coded.indices.fill_null(-1).to_numpy()
        self._watch(codes, values, values)
        return CATEGORY, as_category(Coded(codes, values), self.tidy)

    def show_mark(self, raw: Any, mark: DecimalMark) -> None:
        """Before any column of a file is read, so that a decimal comma holds for them all."""
        if self.kind in (EMPTY, NUMBER) and self.role in (FEATURE, AMOUNT):
            mark.learn(self._numerals(self._cleaned(pc.unique(raw)).drop_null()), ".,")

    def read(
        self, raw: Any, mark: DecimalMark, order: DateOrder, last_chance: bool
    ) -> tuple[str, Floats | Category]:
        """Raises UnsettledError, unless this is the `last_chance` for the `mark` and `order`."""
        if self.kind == NUMBER and mark.is_point and self.role != LABEL and not self.dialect.gaps:
            try:
                return NUMBER, pc.cast(raw, pa.float64()).to_numpy(zero_copy_only=False)
            except pa.ArrowInvalid:
                pass  # Missing values, spaces or strays: look at the distinct cells.
        coded = pc.dictionary_encode(raw.fill_null(""))
        texts = self._cleaned(coded.dictionary)
        codes = coded.indices.to_numpy()
        if self.kind == EMPTY and texts.null_count < len(texts) and not self.fitted:
            self.kind = self._find_kind(texts.drop_null(), mark)
        if self.kind == CATEGORY:
            cells = coded.dictionary.to_pylist()
            spelt = list(map(self._level, cells, texts.to_pylist()))
            self._watch(codes, cells, spelt)
            return CATEGORY, as_category(Coded(codes, spelt), self.tidy)
        if self.kind == EMPTY:
            cells = np.array(texts.to_pylist(), object)
            return EMPTY, read_column(self.name, cells, EMPTY, self.tidy)[1][codes]
        if self.kind == DATE:
            return DATE, self._days(texts, order, last_chance)[codes]
        return NUMBER, self._numbers(texts, mark, last_chance)[codes]

    def _cleaned(self, texts: pa.Array) -> Any:
        if self.dialect.quotes is not False:
            texts = pc.replace_substring_regex(texts, r'^\s+"(.*)"\s*$', r"\1")
        texts = pc.utf8_trim_whitespace(texts)
        if self.dialect.gaps is not None:
            is_missing = pc.is_in(texts, pa.array(["", *self.dialect.gaps]))
        else:
            words = MISSING_LABELS if self.role == LABEL else MISSING_WORDS
            is_missing = pc.is_in(pc.utf8_lower(texts), pa.array(words))
        return pc.if_else(is_missing, None, texts)

    def _level(self, raw: str, text: str | None) -> Level:
        if self.levels:
            keys = raw, tidy_text(raw) if self.tidy else raw.strip()
            for key in filter(self.levels.__contains__, keys):
                return self.levels[key]
        whole = text and text.endswith("0") and _WHOLE.fullmatch(text)
        return whole[1] if whole else text

    def _watch(self, codes: Array, cells: Sequence[str], texts: Sequence[Level]) -> None:
        """The distinct `cells` are read as these `texts`."""
        if self.fitted:
            return
        self._spellings = self._spellings or Spellings(self.name)
        counts = np.bincount(codes[codes >= 0], minlength=len(cells)).tolist()
        if self.tidy:
            spelt = ((text, count) for text, count in zip(texts, counts) if text)
            self._spellings.watch_tidying(spelt, self.role == LABEL)
        if self.dialect.gaps is None:
            gaps = (
                (cell, count) for cell, text, count in zip(cells, texts, counts) if text is None
            )
            self._spellings.watch_missing(gaps, MISSING_LABELS)

    def _numerals(self, texts: pa.Array) -> Any:
        if self.role == LABEL:
            return texts
        texts = pc.replace_substring_regex(texts, "(?i)^true$", "1")
        return numbers.without_currency(pc.replace_substring_regex(texts, "(?i)^false$", "0"))

    def _refuse(self, value: object, problem: str) -> ValueError:
        free = not self.fitted and self.role != AMOUNT
        other_way = ", or list the column in --categorical-features" if free else ""
        return ValueError(f"column {self.name!r} holds {str(value)[:60]!r}, {problem}{other_way}")

    def _as_missing(self, word: str) -> str:
        return "--gaps " + shlex.join([*(self.dialect.gaps or ()), word])

    def _refuse_number(self, texts: pa.Array, chosen: str | None, mark: DecimalMark) -> ValueError:
        numerals = self._numerals(texts)
        strays = numbers.strays(numerals, chosen)
        grouped = matching(strays, numbers.GROUPED) if self.dialect.decimal is None else []
        if len(grouped) and mark.mark is not None:
            return self._refuse(grouped[0], f"beside decimal marks {mark.mark!r}; correct it")
        decimal = "--decimal , or --decimal . (the other mark then groups thousands)"
        if len(grouped) == len(strays):
            return self._refuse(
                grouped[0], f"which is not a plain number; give the decimal mark, as {decimal}"
            )
        others = matching(strays, numbers.GROUPED, False) if len(grouped) else strays
        word = texts[pc.index(numerals, others[0]).as_py()].as_py()
        flags = self._as_missing(word[:60]) + (f", with {decimal}" if len(grouped) else "")
        return self._refuse(
            word, f"which is not a number; correct it, or for a missing value pass {flags}"
        )

    def _has_given_form(self, texts: pa.Array) -> bool:
        form = self.dialect.date_format
        return bool(form) and all(parse_as(text, form) for text in texts.to_pylist())

    def _find_kind(self, texts: pa.Array, mark: DecimalMark) -> str:
        if self._has_given_form(texts):
            return DATE
        numerals = self._numerals(texts)
        strays = numbers.strays(numerals, mark.fitting(numerals)[0])
        if self.role == LABEL and (len(strays) or len(matching(texts, _CHANGED_AS_NUMBER))):
            return CATEGORY
        if not len(strays):
            return NUMBER
        if 2 * len(matching(texts, DATE_LIKE)) > len(texts):
            return DATE
        words = matching(strays, numbers.DECORATED, False)
        if 2 * len(words) > len(texts):
            return CATEGORY
        if len(texts) > _FEW_LEVELS or len(words) < len(strays) or self.role == AMOUNT:
            raise self._refuse_number(texts, mark.fitting(numerals)[0], mark)
        word = texts[pc.index(numerals, words[0]).as_py()].as_py()
        warn(
            f"column {self.name!r} is read as categories, because {word!r} stands among its "
            f"numbers; correct that, pass {self._as_missing(word)} if it is missing, "
            "or list the column "
            "in --categorical-features"
        )
        return CATEGORY

    def _numbers(self, texts: pa.Array, mark: DecimalMark, last_chance: bool) -> Floats:
        if self.role == LABEL and len(changed := matching(texts, _CHANGED_AS_NUMBER)):
            raise self._refuse(changed[0], "unlike the plain numbers before it; correct it")
        numerals = self._numerals(texts)
        mark.learn(
            numerals, "." if self.role != LABEL else ""
        )  # It agrees with all that was read before.
        try:
            chosen = mark.settle(numerals, last_chance)
        except UnsettledError as error:
            if not last_chance:
                raise
            raise self._refuse(error, "which may be thousands; give --decimal . or ,") from None
        normal = numbers.normalised(numerals, chosen)
        if len(matching(normal, numbers.NUMBER, False)):
            raise self._refuse_number(texts, chosen, mark)
        return pc.cast(pc.ascii_ltrim(normal, "+"), pa.float64()).to_numpy(zero_copy_only=False)

    def _days(self, texts: pa.Array, order: DateOrder, last_chance: bool) -> Floats:
        if not (given := self.dialect.date_format):
            order.settle(texts.drop_null().to_pylist(), last_chance)
        reader = DateReader(given, order)

        def date(text: str) -> datetime.datetime:
            if (found := reader(text)) is None:
                raise self._refuse(
                    text, "which is not one clear date; give its form, as in --date-format %d/%m/%Y"
                )
            return found

        dates = np.array([text and date(text) for text in texts.to_pylist()], object)
        self.zone = zone_of(dates)
        return read_column(self.name, dates, DATE, self.tidy)[1]
