"""How a data file is written, as far as the user has to say."""

from typing import NamedTuple


class Dialect(NamedTuple):
    """The command line's flags of the same names. None leaves a choice to the file."""

    header: bool = True
    separator: str | None = None
    encoding: str = "utf-8"
    decimal: str | None = None
    date_format: str | None = None
