"""Write predictions as CSV."""

import re
from collections.abc import Iterable
from typing import Any, BinaryIO

from fastml.runtime._jit import Array

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[-+]?\d+\.?\d*")
_PLAIN = re.compile(r'[^,;\t"\r\n]+')


def _cell(value: Any) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    text = str(value)
    if _FORMULA.match(text) and not _NUMBER.fullmatch(text):
        text = "'" + text
    return text if _PLAIN.fullmatch(text) else '"' + text.replace('"', '""') + '"'


def write_predictions(file: BinaryIO, batches: Iterable[Array], n_outputs: int) -> None:
    """Nothing is written until the first batch is known to be good."""
    names = ["prediction"] if n_outputs == 1 else [f"prediction_{at}" for at in range(n_outputs)]
    heading = [",".join(names)]
    for values in batches:
        items = values.ravel().tolist()
        if values.dtype.kind in "biuf":
            cells = map(repr, items)
        else:
            cells = map({item: _cell(item) for item in set(items)}.__getitem__, items)
        lines = map(",".join, zip(*[cells] * n_outputs))
        file.write("\n".join([*heading, *lines, ""]).encode())
        heading = []
    file.write("\n".join([*heading, ""]).encode())
