"""What every result shares: it is frozen, and prints as a table."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fastml.runtime._jit import frozen


class Result:
    """The base of frozen dataclasses that define `__repr__`."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                vars(self)[name] = frozen(value)


def printable(text: str) -> str:
    """Users' text on one line."""
    return text if text.isprintable() else repr(text)


def format_table(heading: Sequence[Any], rows: Iterable[Sequence[Any]]) -> str:
    """Cells as text in right-aligned columns."""
    lines = [[*map(str, row)] for row in (heading, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    return "\n".join("  ".join(map(str.rjust, line, widths)).rstrip() for line in lines)


def scale_note(target_transform: str | None) -> str:
    return f" on the {target_transform} scale" if target_transform else ""
