"""Find, in the first lines of delimited text, its separator and its header."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from fastml.data._schema import tidy_text
from fastml.io.data_files._dialect import Dialect
from fastml.io.data_files._formats import open_bytes
from fastml.runtime._limits import warn

_SEPARATORS = "\t;|,"  # Of two that fit equally, the comma is likelier to be a decimal mark.
_PADDED_NUMBERS = re.compile(r"[\d.?] {2,}[-+.?\d]")
_HEAD_LINES = 100
_LONGEST_LINE = 2**26


class Sought(NamedTuple):
    """What the table should hold. A model that is `padded` took each space for a separator.

    If the `target_is_first`, the header may lack its name.
    """

    names: Collection[str]
    least_columns: int
    padded: bool = False
    target_is_first: bool = False


def _without_tabs(line: str) -> str:
    if "\t" in line:
        line = re.sub(r'("[^"]*")|\t', lambda found: found[1] or " ", line)
    return line.strip(" \r\n") + "\n"


class Syntax(NamedTuple):
    """With `aligned`, a run of spaces and tabs is one separator."""

    separator: str
    quotes: bool
    aligned: bool = False

    def reader(self, lines: Iterable[str]) -> Any:
        csv.field_size_limit(_LONGEST_LINE)
        return csv.reader(
            map(_without_tabs, lines) if self.aligned else lines,
            delimiter=self.separator,
            skipinitialspace=self.aligned or self.separator != " ",
            quoting=csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE,
        )

    def rows(self, lines: list[str]) -> list[tuple[int, list[str]]]:
        """Each row that is not blank, after the number of its last line."""
        reader = self.reader(lines)
        return [(reader.line_num, row) for row in reader if "".join(row).strip()]

    def widths(self, lines: list[str]) -> Counter[int]:
        return Counter(len(row) for _, row in self.rows(lines))


class Head(NamedTuple):
    """`skipped` counts the lines before the data."""

    syntax: Syntax
    names: list[str]
    skipped: int


def encoding_error(where: str, dialect: Dialect) -> ValueError:
    return ValueError(
        f"{where} is not {dialect.encoding or 'utf-8'} text; give the file's encoding, "
        "such as --encoding cp1252 or --encoding utf-16"
    )


def open_text(path: Path, dialect: Dialect, errors: str) -> io.TextIOWrapper:
    encoding = "utf-8-sig" if dialect.encoding in (None, "utf-8") else dialect.encoding
    return io.TextIOWrapper(open_bytes(path), encoding, errors, newline="")


def read_lines(path: Path, dialect: Dialect) -> list[str]:
    with open_text(path, dialect, "replace") as text:
        lines = list(itertools.islice(iter(lambda: text.readline(_LONGEST_LINE), ""), _HEAD_LINES))
    if not any(line.strip("\ufeff \t\r\n") for line in lines):
        raise ValueError("the file is empty")
    if "\0" in lines[0] + lines[-1]:
        raise encoding_error("the file", dialect)
    if max(map(len, lines)) == _LONGEST_LINE:
        raise ValueError(f"a line is past the limit of {_LONGEST_LINE:,} characters")
    return [lines[0].removeprefix("\ufeff"), *lines[1:]]


def _rank_syntaxes(lines: list[str], dialect: Dialect, sought: Sought) -> list[tuple[Syntax, int]]:
    """Each syntax with its commonest width, those first under which most rows have theirs."""

    def usual(separator: str) -> tuple[Syntax, int, int]:
        syntax = Syntax(separator, dialect.quotes is not False)
        if separator == " " and syntax.rows(lines) != (
            aligned := syntax._replace(aligned=True)
        ).rows(lines):
            incomplete = len(syntax.widths(lines)) == 1 and (
                sought.padded or len(aligned.widths(lines)) > 1
            )
            syntax = syntax if incomplete else aligned
        return syntax, *max(syntax.widths(lines).most_common(1), default=(0, 0))

    found = [*map(usual, dialect.separator or _SEPARATORS)]
    one_column = max(width for _, width, _ in found) == 1 and not dialect.separator
    if one_column and (dialect.header is False or sought.least_columns > 1):
        found.append(usual(" "))
    elif not dialect.separator and max(found, key=lambda each: each[1])[0].separator == "\t":
        padded = sum(bool(_PADDED_NUMBERS.search(line)) for line in lines)
        spaced = usual(" ")
        if 2 * padded > len(lines) and spaced[1] > found[0][1] and spaced[2] >= found[0][2]:
            found.insert(0, spaced)  # The tabs stand among runs of spaces.
    found.sort(key=lambda each: -each[2] * (each[1] > 1))
    return [(syntax, width) for syntax, width, _ in found]


def _with_row_names(head: Head, lines: list[str], sought: Sought) -> Head:
    """R leaves the column of row names out of the header. Rows may also end in a separator."""
    rows = [row for _, row in head.syntax.rows(lines[head.skipped :])]
    if {len(row) for row in rows} != {len(head.names) + 1}:
        return head
    if not any(row[-1].strip() for row in rows):
        return head._replace(names=[*head.names, ""])
    firsts = [row[0] for row in rows]
    numbered = [int(name) for name in firsts if name.isdecimal()]
    counting = len(head.names) > 1 and numbered == sorted(numbered)
    quoted = lines[-1].startswith('"')
    if len(set(firsts)) == len(firsts) and (quoted or counting or len(numbered) < len(firsts)):
        return head._replace(names=["", *head.names])
    if not sought.target_is_first:
        return head
    if numbered:  # They might as well be the halves of numbers with a decimal comma.
        warn("the header lacks one name, which is taken to be that of the first column")
    return head._replace(names=["", *head.names])


def find_head(lines: list[str], dialect: Dialect, sought: Sought) -> Head:
    ranked = _rank_syntaxes(lines, dialect, sought)
    if dialect.header is False:
        return Head(ranked[0][0], [f"x{at}" for at in range(ranked[0][1])], 0)
    keys = set(map(tidy_text, sought.names))
    best = (-1, False)
    head = None
    for syntax, _ in ranked:
        for line, row in syntax.rows(lines):
            names = [name.strip() for name in row]
            fit = len(keys & set(map(tidy_text, names))), sum(map(bool, names)) > 1
            if fit > best:
                best = fit
                head = Head(syntax, names, line)
    if head is None:
        raise ValueError("the file has no header; check its quotes, or pass --no-header")
    if "\ufffd" in (text := "".join(head.names)):
        raise encoding_error(f"the header {text[:80]!r}", dialect)
    return _with_row_names(head, lines, sought)
