"""Dates as people write them, where only one reading fits."""

import contextlib
import datetime
import itertools

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE_LIKE = (
    rf"^(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d|\d{{4}})"
    rf"|\d\d?[-. ]+{_MONTH}[-., ]+\d{{2,4}}|{_MONTH}\.? \d\d?,? \d{{4}})([ t]\d.*)?$"
)
_DAYS = ["%Y/%m/%d", "%Y-%m-%d", "%Y.%m.%d"] + [
    form.replace("%b", month)
    for form in ("%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y")
    for month in ("%b", "%B")
]
_FORMS = list(map("".join, itertools.product(_DAYS, ["", " %H:%M", " %H:%M:%S"])))


def parse_as(text: str, form: str | None) -> datetime.datetime | None:
    with contextlib.suppress(ValueError):
        return datetime.datetime.strptime(text, form) if form else None
    return None


class DateReader:
    """Tries the user's form, ISO, and then the forms with the year first or a month's name."""

    def __init__(self, given: str | None) -> None:
        self._given, self._last = given, _FORMS[0]

    def __call__(self, text: str) -> datetime.datetime | None:
        with contextlib.suppress(ValueError):
            return parse_as(text, self._given) or datetime.datetime.fromisoformat(text.upper())
        for form in self._last, *_FORMS:
            if date := parse_as(text, form):
                self._last = form
                return date
        return None
