"""Write predictions as CSV."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO

from fastml.data._cells import as_list
from fastml.runtime._jit import Array

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[-+]?\d+\.?\d*([eE][-+]?\d+)?")
_PLAIN = re.compile(r'[^,;\t"\r\n]+')


def _cell(value: object) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    if value is None:
        return ""
    text = str(value)
    if _FORMULA.match(text) and not _NUMBER.fullmatch(text):
        text = "'" + text
    return text if _PLAIN.fullmatch(text) else '"' + text.replace('"', '""') + '"'


def _cells(values: Array) -> Iterator[str]:
    items = as_list(values)
    if values.dtype.kind in "biuf":
        return ("" if item != item else repr(item) for item in items)
    return map({item: _cell(item) for item in set(items)}.__getitem__, items)


def write_columns(file: BinaryIO, names: Sequence[str], batches: Iterable[Sequence[Array]]) -> None:
    """Nothing is written until the first batch is known to be good."""
    heading = [",".join(map(_cell, names))]
    for columns in batches:
        file.write("\n".join([*heading, *map(",".join, zip(*map(_cells, columns))), ""]).encode())
        heading = []
    file.write("\n".join([*heading, ""]).encode())
