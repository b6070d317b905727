"""What every result shares: it is frozen, and shows as tables in text, notebooks and data
frames.
"""

import datetime
import html
import importlib
from collections.abc import Iterable, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from fastml.runtime._jit import frozen

MISSING = "(missing)"
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()


class Result:
    """The base of frozen dataclasses that say what they show."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                vars(self)[name] = frozen(value)

    def _sections(self) -> list[Any]:
        """Paragraphs of text, and tables as lists of rows, of which the first is the heading."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return sections_as_text(self._sections())

    def _repr_html_(self) -> str:
        return sections_as_html(self._sections())


def sections_as_text(sections: Iterable[Any]) -> str:
    return "\n\n".join(s if isinstance(s, str) else format_table(s[0], s[1:]) for s in sections)


def sections_as_html(sections: Iterable[Any]) -> str:
    """The classes keep MathJax from reading users' dollar signs as mathematics."""

    def row(tag: str, cells: Sequence[Any]) -> str:
        return (
            "<tr>" + "".join(f"<{tag}>{html.escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"
        )

    def section(part: Any) -> str:
        if isinstance(part, str):
            return f"<p>{html.escape(part)}</p>"
        body = "".join(row("td", cells) for cells in part[1:])
        return f"<table><thead>{row('th', part[0])}</thead><tbody>{body}</tbody></table>"

    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(map(section, sections))}</div>'


def printable(text: str) -> str:
    """Users' text on one line."""
    return text if text.isprintable() else repr(text)


def date_of(days: Any) -> Any:
    """From days since 1970, as tables hold them, to NumPy's dates."""
    return np.datetime64(0, "us") + np.rint(days * 86_400e6).astype("m8[us]")


def name_of_part(name: str, part: str | None) -> str:
    """Of a column, or of a part of its dates, such as "time (day of week)"."""
    return name if part is None else f"{name} ({part.replace('_', ' ')})"


def label_of(point: Any, part: str | None = None) -> str:
    """A value as users read it. It may be a position in some `part` of a date."""
    if isinstance(point, str):
        return point
    if np.isnan(point):
        return MISSING
    if part == "time_of_day":
        return "{:02}:{:02}".format(*divmod(round(60 * point), 60))
    if part == "day_of_year":
        date = datetime.date(2000, 1, 1) + datetime.timedelta(round(point))
        return f"{date.day} {_MONTHS[date.month - 1]}"
    if isinstance(point, np.datetime64):
        return str(np.datetime_as_string(point.astype("M8[s]"), "auto"))
    return f"{point:.0f}" if 1000 <= abs(point) < 1e9 else f"{point:.4g}"


def as_factor(factor: float) -> str:
    """A relativity, such as ×1.25. One near 1 keeps two digits of its distance from 1."""
    distance = abs(factor - 1)
    digits = 3 if not 0 < distance < 0.1 else min(12, 2 - int(np.floor(np.log10(distance))))
    return f"×{factor:.{digits}g}"


def format_table(heading: Sequence[Any], rows: Iterable[Sequence[Any]]) -> str:
    """Cells as text in right-aligned columns."""
    lines = [[*map(str, row)] for row in (heading, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    return "\n".join("  ".join(map(str.rjust, line, widths)).rstrip() for line in lines)


def scale_note(target_transform: str | None) -> str:
    return f" on the {target_transform} scale" if target_transform else ""


def plots() -> ModuleType:
    """`fastml.plot`, for the `plot` methods of models and results.

    It stands above them all and needs matplotlib, so it is looked up when a picture is asked for.
    """
    return importlib.import_module("fastml.plot")
