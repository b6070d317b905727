"""Stream delimited text as Arrow batches of raw cells.

Arrow reads the rows for as long as they are regular. From the first that is not, Python's `csv`
goes on: it is slower, but takes runs of spaces and a space before a quote. Arrow is given no Python
callback for such rows, since one that its threads still hold at exit aborts the process.
"""

import contextlib
import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fastml.io.data_files._dialect import Dialect
from fastml.io.data_files._formats import open_bytes
from fastml.io.data_files._head import Sought, encoding_error, find_head, open_text, read_lines

_BLOCK_BYTES = 2**20
_SLOW_CELLS = 2**17
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)


def _blanks(cells: Any) -> Any:
    return pc.equal(pc.binary_length(pc.ascii_trim_whitespace(cells.view(pa.string()))), 0)


def _blank_rows(batch: Any) -> Any:
    """Which rows hold only separators, or None if none does.

    In one column that is a missing value.
    """
    blank = None
    for column in batch.columns if batch.num_columns > 1 else ():
        blank = _blanks(column) if blank is None else pc.and_(blank, _blanks(column))
        if not blank.true_count:
            return None
    return blank


def _has_lone_return(cells: Any) -> bool:
    """Arrow drops the LF of a CRLF that straddles two of its blocks, even within quotes."""
    if b"\r" not in bytes(cells.buffers()[2] or b""):
        return False
    return bool(pc.match_substring_regex(cells, r"\r([^\n]|$)").true_count)


class DelimitedFile:
    """The header is the first row that holds most of the `sought` names.

    `spacers` are the columns with no name and, as far as the file has been read, no value.
    """

    n_pieces = 1
    n_unlisted = 0

    def __init__(self, path: Path, dialect: Dialect, sought: Sought) -> None:
        self._path = path
        self._dialect = dialect
        self.keeps_blank_rows = False  # Those at the end of the file always go.
        lines = read_lines(path, dialect)
        self._head = find_head(lines, dialect, sought)
        self._line_length = max(map(len, lines))
        self.names = self._head.names
        self.separator = self._head.syntax.separator
        self.spacers = {at for at, name in enumerate(self.names) if not name}
        self._keys = [str(at) for at in range(len(self.names))]

    def _read_by_arrow(self) -> Iterator[Any]:
        reading = pa.csv.ReadOptions(
            use_threads=False,
            block_size=max(_BLOCK_BYTES, 8 * self._line_length),
            skip_rows=self._head.skipped,
            column_names=self._keys,
            encoding=self._dialect.encoding or "utf-8",
        )
        parsing = pa.csv.ParseOptions(
            delimiter=self.separator,
            quote_char='"' if self._head.syntax.quotes else False,
            newlines_in_values=True,
            # In one column, an empty line is a missing value.
            ignore_empty_lines=len(self.names) > 1,
        )
        converting = pa.csv.ConvertOptions(column_types=dict.fromkeys(self._keys, pa.binary()))
        with pa.csv.open_csv(open_bytes(self._path), reading, parsing, converting) as reader:
            yield from reader

    def _whole_rows(self, text: Iterable[str], done: int) -> Iterator[list[str]]:
        width = len(self.names)
        skipped = self._head.skipped
        reader = self._head.syntax.reader(itertools.islice(text, skipped, None))
        rows = (row or [""] for row in reader) if width == 1 else filter(None, reader)
        for row in itertools.islice(rows, done, None):
            if len(row) == width:
                yield row
            elif "".join(row).strip(' \t"\x1a'):
                raise ValueError(
                    f"row {skipped + reader.line_num} has {len(row)} cells where the table has "
                    f"{width}: {self.separator.join(row)[:80]!r}; mend it, quote cells that hold "
                    f"{self.separator!r}, or give the --separator or --no-quotes"
                )

    def _raw_batches(self) -> Iterator[Any]:
        done = 0
        if not self._head.syntax.aligned:
            with contextlib.suppress(pa.ArrowInvalid):
                for batch in self._read_by_arrow():
                    if any(map(_has_lone_return, batch.columns)):
                        break
                    done += len(batch)
                    yield batch
                else:
                    return
        with open_text(self._path, self._dialect, "strict") as text:
            rows = self._whole_rows(text, done)
            while some := list(itertools.islice(rows, 1 + _SLOW_CELLS // len(self.names))):
                columns = [pa.array(cells, pa.binary()) for cells in zip(*some)]
                yield pa.record_batch(columns, self._keys)

    def batches(self) -> Iterator[Any]:
        last = None
        try:
            for batch in filter(len, self._filled_batches()):
                self._check_quotes(batch)
                last = batch
                self.spacers = {at for at in self.spacers if not _blanks(batch[at]).false_count}
                yield batch
        except UnicodeError:
            raise encoding_error("the file", self._dialect) from None
        except csv.Error as error:
            raise ValueError(
                f"a quote may be left open, or the file is no table: {error}"
            ) from None
        if last is not None:
            self._check_end(last)

    def _check_quotes(self, batch: Any) -> None:
        """A stray quote that a later one closes makes a cell of the rows between them."""
        for cells in batch.columns if len(self.names) > 1 and self._dialect.quotes is None else ():
            if b"\n" not in bytes(cells.buffers()[2] or b""):
                continue
            breaks = pc.count_substring(cells, "\n")
            separators = pc.count_substring(cells, self.separator)
            as_rows = pc.equal(separators, pc.multiply(breaks, len(self.names) - 1))
            for cell in cells.filter(pc.and_(as_rows, pc.greater(breaks, 0)))[:1]:
                raise ValueError(
                    f"the quoted cell {cell.as_py().decode(errors='replace')[:60]!r} seems to hold "
                    "whole rows; pass --no-quotes if its quotes are text, and else --quotes"
                )

    def _check_end(self, batch: Any) -> None:
        """Of the last batch."""
        raw = [cells[len(cells) - 1].as_py() for cells in batch.columns]
        cells = [cell.decode(errors="replace") for cell in raw]
        if cells[-1].endswith(("\n", "\r")):
            raise ValueError(f"a quote is left open at {cells[-1][:40]!r}")
        at = next((at for at, cell in enumerate(cells) if cell.strip()), 0)
        if _TOTAL.fullmatch(cells[at].strip()) and pc.equal(batch[at], raw[at]).true_count == 1:
            raise ValueError(
                f"the last row starts with {cells[at].strip()!r}; remove it if it holds sums, and "
                "else move it up"
            )

    def _filled_batches(self) -> Iterator[Any]:
        """Without the rows of only separators, or without those that end the file."""
        waiting: list[Any] = []
        for batch in self._raw_batches():
            if (blank := _blank_rows(batch)) is None:
                yield from [*waiting, batch]
                waiting = []
            elif not self.keeps_blank_rows:
                yield batch.filter(pc.invert(blank))
            elif filled := pc.indices_nonzero(pc.invert(blank)).to_pylist():
                yield from [*waiting, batch[: filled[-1] + 1]]
                waiting = [batch[filled[-1] + 1 :]]
            else:
                waiting.append(batch)
