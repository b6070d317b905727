"""Dates as people write them, where only one reading fits."""

import contextlib
import datetime
import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass

from fastml.io.data_files._numbers import UnsettledError

_DAYS = ["%Y/%m/%d", "%Y-%m-%d", "%Y.%m.%d"] + [
    form.replace("%b", month)
    for form in ("%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y")
    for month in ("%b", "%B")
]
_TIMES = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"]
_FORMS = list(map("".join, itertools.product(_DAYS, _TIMES)))
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4})( .*)?")


def parse_as(text: str, form: str | None) -> datetime.datetime | None:
    with contextlib.suppress(ValueError):
        return datetime.datetime.strptime(text, form) if form else None
    return None


@dataclass
class DateOrder:
    """Whether one file's dates, such as 3/4/2022, have the day first. A number past 12 settles it.

    `usual` is the order of the training files, for a file that does not show its own.
    """

    day_first: bool | None = None
    usual: bool | None = None

    def settle(self, texts: Iterable[str], last_chance: bool) -> None:
        """Raises UnsettledError, unless this is the `last_chance`."""
        found = filter(None, map(_YEAR_LAST.fullmatch, texts))
        pairs = {(int(each[1]), int(each[3])) for each in found if int(each[1]) != int(each[3])}
        if self.day_first is not None or not pairs:
            return
        shown = {first > 12 for first, second in pairs if max(first, second) > 12}
        if not shown and not last_chance:
            raise UnsettledError
        self.day_first = self.usual if not shown else shown.pop() if len(shown) == 1 else None

    def year_first(self, text: str) -> str:
        if not (found := _YEAR_LAST.fullmatch(text)):
            return text
        first, _, second, year, time = found.groups("")
        if self.day_first is None and int(first) != int(second):
            return text
        day, month = (first, second) if self.day_first else (second, first)
        return f"{year}/{month}/{day}{time}"


class DateReader:
    """Tries the user's form, ISO, and then the forms with the year first or a month's name."""

    def __init__(self, given: str | None, order: DateOrder) -> None:
        self._given = given
        self._order = order
        self._last = _FORMS[0]

    def __call__(self, text: str) -> datetime.datetime | None:
        with contextlib.suppress(ValueError):
            return parse_as(text, self._given) or datetime.datetime.fromisoformat(text.upper())
        text = self._order.year_first(text)
        for form in self._last, *_FORMS:
            if date := parse_as(text, form):
                self._last = form
                return date
        return None
