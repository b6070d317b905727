"""Numbers and dates that come as text: which are read as such, and which are in doubt."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from fastml.data._cells import Coded, is_missing
from fastml.data._schema import CATEGORY, DATE, DECIMAL, NUMBER, Level

FEW_LEVELS = 32  # Up to here, a weight or a test for each value loses little.
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE_LIKE = (
    rf"^(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d|\d{{4}})"
    rf"|\d\d?[-. ]+{_MONTH}[-., ]+\d{{2,4}}|{_MONTH}\.? \d\d?,? \d{{4}})([ t]\d.*)?$"
)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")
_TIME_LIKE = re.compile(
    rf"{DATE_LIKE}|(19|20)\d\d-(0\d|1[012])|\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?", re.IGNORECASE
)
_DIGITS = r"(\d{1,3}([,.' \u00a0\u202f]\d{3})+|\d+)([.,]\d+)?"
_AMOUNT = re.compile(rf"{DECIMAL.pattern}|[-+(]?[$€£¥]? ?-?{_DIGITS} ?[%$€£¥)]?")
_CODE = re.compile(r"0\d[\d.]*|\d{16,}")  # As a number it would lose its zeros or its last digits.
BLANKS = ("", "nan", "nat")  # Text that is a missing value among numbers or dates.


def _texts(values: Collection[Any]) -> Iterator[str]:
    texts = (str(value).strip() for value in values if not is_missing(value))
    return (text for text in texts if text.lower() not in BLANKS)


def kind_of_text(column: Coded) -> str:
    """Decimals are numbers, and ISO dates are dates. Whole numbers alone may be codes.

    A categorical type is taken at its word, unless it has many levels, and they are text.
    """
    if column.categorical:
        is_text = all(isinstance(value, str) for value in column.values)
        if column.ordered or len(column.values) <= FEW_LEVELS or not is_text:
            return CATEGORY
    if next(_texts(column.values), None) is None:
        return CATEGORY
    if all(map(_ISO_DATE.fullmatch, _texts(column.values))):
        return DATE
    if all(DECIMAL.fullmatch(text) and not _CODE.fullmatch(text) for text in _texts(column.values)):
        return NUMBER if any("." in text for text in _texts(column.values)) else CATEGORY
    return CATEGORY


def _mostly(pattern: re.Pattern[str], texts: list[str]) -> bool:
    some = texts[:: 1 + len(texts) // 1000]
    return 2 * sum(bool(pattern.fullmatch(text)) for text in some) > len(some)


def refuse_misread(name: str, levels: Collection[Level], is_categorical: bool) -> None:
    """Of a category with many levels. Those of a categorical type may well be numbers."""
    texts = [text.replace("_", " ") for text in _texts(levels)]  # As before any tidying.
    if _mostly(_TIME_LIKE, texts):
        what = "dates or times"
        plain = _ISO_DATE
        remedy = "pandas.to_datetime does, given their format"
    elif _mostly(_AMOUNT, texts) and not any(map(_CODE.fullmatch, texts)):
        what = "numbers"
        plain = DECIMAL
        remedy = "pandas.to_numeric does, once signs and separators are removed"
    else:
        return
    stray = next((text for text in texts if not plain.fullmatch(text)), None)
    if is_categorical and stray is None:
        return
    raise ValueError(
        f"column {name!r} holds text such as {(stray or texts[0])[:40]!r}, among what may be "
        f"{what} or the names of levels. Convert it to {what}, as {remedy}; or list it in "
        "categorical_features; or drop it if it is an id"
    )
