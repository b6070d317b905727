"""Stream delimited text as Arrow batches of raw cells."""

import codecs
import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fastml.data._schema import tidy_text
from fastml.io.data_files._dialect import Dialect
from fastml.runtime._limits import warn

_SEPARATORS = "\t;|,"  # Of two that fit equally, the comma is likelier to be a decimal mark.
_HEAD_LINES = 100
_LONGEST_LINE = 2**26
_BLOCK_BYTES = 2**20
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)


class Head(NamedTuple):
    """`skipped` counts the lines before the data."""

    separator: str
    names: list[str]
    skipped: int
    line_length: int


def encoding_error(where: str, dialect: Dialect) -> ValueError:
    return ValueError(
        f"{where} is not {dialect.encoding} text; give the file's encoding, "
        "such as --encoding cp1252 or --encoding utf-16"
    )


def _read_lines(path: Path, dialect: Dialect) -> list[str]:
    with io.TextIOWrapper(pa.input_stream(path), dialect.encoding, "replace", newline="") as text:
        lines = list(itertools.islice(iter(lambda: text.readline(_LONGEST_LINE), ""), _HEAD_LINES))
    if not any(line.strip("\ufeff \t\r\n") for line in lines):
        raise ValueError("the file is empty")
    if "\0" in lines[0] + lines[-1]:
        raise encoding_error("the file", dialect)
    if max(map(len, lines)) == _LONGEST_LINE:
        raise ValueError(f"a line is past the limit of {_LONGEST_LINE:,} characters")
    return [lines[0].removeprefix("\ufeff"), *lines[1:]]


def _rows(lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, after the number of its last line."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    try:
        yield from ((reader.line_num, row) for row in reader if "".join(row).strip())
    except csv.Error:  # One long cell, as under the wrong separator.
        return


def _usual_width(lines: list[str], separator: str) -> tuple[int, int]:
    """The commonest number of cells in a row, and how many rows have it."""
    return max(
        Counter(len(row) for _, row in _rows(lines, separator)).most_common(1), default=(0, 0)
    )


def _find_head(lines: list[str], dialect: Dialect, wanted: Collection[str]) -> Head:
    separators, length = dialect.separator or _SEPARATORS, max(map(len, lines))
    widths = {separator: _usual_width(lines, separator) for separator in separators}
    if not dialect.header and max(widths.values())[0] == 1:
        widths[" "] = _usual_width(lines, " ")
    likeliest = max(widths, key=lambda separator: widths[separator][1] * (widths[separator][0] > 1))
    if not dialect.header:
        return Head(likeliest, [f"x{at}" for at in range(widths[likeliest][0])], 0, length)
    keys, best, head = set(map(tidy_text, wanted)), (-1, False), None
    for separator in dict.fromkeys([likeliest, *separators]):
        for line, row in _rows(lines, separator):
            names = [name.strip() for name in row]
            fit = len(keys & set(map(tidy_text, names))), sum(map(bool, names)) > 1
            if fit > best:
                best, head = fit, Head(separator, names, line, length)
    if head is None:
        raise ValueError("the file has no header; check its quotes, or pass --no-header")
    if "\ufffd" in (text := "".join(head.names)):
        raise encoding_error(f"the header {text[:80]!r}", dialect)
    return head


def _blanks(cells: Any) -> Any:
    return pc.equal(pc.binary_length(pc.ascii_trim_whitespace(cells.view(pa.string()))), 0)


class DelimitedFile:
    """The header is the first row that holds most of the `wanted` names.

    `spacers` are the columns with no name and, as far as the file has been read, no value.
    """

    def __init__(self, path: Path, dialect: Dialect, wanted: Collection[str]) -> None:
        self._path, self._dialect, self.n_blank_rows = path, dialect, 0
        lines = _read_lines(path, dialect)
        self._head = _find_head(lines, dialect, wanted)
        self._ends_with_head = self._head.skipped == len(lines) < _HEAD_LINES
        self.names, self.separator = self._head.names, self._head.separator
        self.spacers = {at for at, name in enumerate(self.names) if not name}

    def _open(self, ragged: list[Any]) -> Any:
        def on_ragged(row: Any) -> str:
            if row.text.strip(self.separator + ' \t"\x1a'):
                ragged.append(row)
            return "error" if ragged else "skip"

        keys = [str(at) for at in range(len(self.names))]
        reading = pa.csv.ReadOptions(
            use_threads=False,
            block_size=max(_BLOCK_BYTES, 8 * self._head.line_length),
            skip_rows=self._head.skipped,
            column_names=keys,
            encoding=codecs.lookup(self._dialect.encoding).name,
        )
        parsing = pa.csv.ParseOptions(
            delimiter=self.separator, newlines_in_values=True, invalid_row_handler=on_ragged
        )
        converting = pa.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.binary()))
        return pa.csv.open_csv(pa.input_stream(self._path), reading, parsing, converting)

    def batches(self) -> Iterator[Any]:
        if self._ends_with_head:
            return
        ragged: list[Any] = []
        last_row = None
        try:
            with self._open(ragged) as reader:
                for batch in filter(len, map(self._without_blank_rows, reader)):
                    last_row = batch[len(batch) - 1 :]
                    self.spacers = {at for at in self.spacers if not _blanks(batch[at]).false_count}
                    yield batch
        except UnicodeError:
            raise encoding_error("the file", self._dialect) from None
        except pa.ArrowInvalid as error:
            if not ragged:
                raise ValueError(
                    f"a quote may be left open, or the file is no table: {error}"
                ) from None
            row = ragged[0]
            raise ValueError(
                f"row {row.number} has {row.actual_columns} cells where the table has "
                f"{row.expected_columns}: {row.text[:80]!r}; mend it, quote cells that hold "
                f"{self.separator!r}, or give the --separator"
            ) from None
        if last_row is not None:
            self._check_end(
                [cells[0].as_py().decode(errors="replace") for cells in last_row.columns]
            )

    def _check_end(self, cells: list[str]) -> None:
        if cells[-1].endswith(("\n", "\r")):
            raise ValueError(f"a quote is left open at {cells[-1][:40]!r}")
        if _TOTAL.fullmatch(first := next(filter(None, map(str.strip, cells)), "")):
            warn(f"{self._path}: the last row starts with {first!r}; if it is a sum, remove it")

    def _without_blank_rows(self, batch: Any) -> Any:
        if batch.num_columns == 1:  # There, `""` is how a gap is written.
            return batch
        blank = None
        for column in batch.columns:
            blank = _blanks(column) if blank is None else pc.and_(blank, _blanks(column))
            if not blank.true_count:
                return batch
        kept = batch.filter(pc.invert(blank))
        self.n_blank_rows += len(batch) - len(kept)
        return kept
