"""Read ARFF as Weka does: by tokens, which commas and white space both separate.

SciPy's reader guesses the quoting from the first row and takes only ASCII. liac-arff has no dates
and no comments after a row.
"""

import datetime
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa

_TOKEN = re.compile(
    r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|%.*|[{}'"]|[^ \t\r\n,{}%'"][^ \t\r\n,{}%]*"""
)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_DATE_FIELDS = {
    **{"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m"},
    **{"dd": "%d", "d": "%d", "HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "mm": "%M"},
    **{"ss": "%S", "SSS": "%f", "a": "%p", "EEE": "%a", "Z": "%z", "X": "%z", "XXX": "%z"},
}


class _Attribute(NamedTuple):
    """`details` are a nominal attribute's values, or a date's pattern."""

    name: str
    kind: str
    details: list[str]


def _unquoted(token: str) -> str:
    if token[0] not in "'\"":
        return token
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), token[1:-1])


def _rows_of_tokens(lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(lines, 1):
        tokens = [token for token in _TOKEN.findall(line) if token[0] != "%"]
        if "'" in tokens or '"' in tokens:
            raise ValueError(f"line {number} leaves a quote open")
        if tokens:
            yield number, tokens


def _attribute(tokens: list[str]) -> _Attribute:
    name, kind, *details = map(_unquoted, tokens[1:])
    if kind == "{":
        return _Attribute(name, "nominal", details[:-1])
    if kind.lower() not in ("numeric", "real", "integer", "string", "date"):
        raise ValueError(f"attribute {name!r} has the type {kind!r}, which fastml does not read")
    return _Attribute(name, kind.lower(), details)


def _date(text: str, attribute: _Attribute) -> datetime.datetime:
    """The pattern is one of Java's SimpleDateFormat, and by default ISO."""

    def field(found: re.Match[str]) -> str:
        if found[1] is None and found[0] not in _DATE_FIELDS:
            raise ValueError(f"its pattern has {found[0]!r}, which fastml does not read")
        return _DATE_FIELDS[found[0]] if found[1] is None else found[1]

    if not attribute.details:
        return datetime.datetime.fromisoformat(text)
    form = re.sub(r"'([^']*)'|([A-Za-z])\2*", field, " ".join(attribute.details))
    return datetime.datetime.strptime(text, form)


def _column(attribute: _Attribute, tokens: Iterable[str]) -> Any:
    texts = [None if token == "?" else _unquoted(token) for token in tokens]
    try:
        if attribute.kind == "date":
            dates = [None if text is None else _date(text, attribute) for text in texts]
            return pa.array(dates, pa.timestamp("us"))
        if attribute.kind == "nominal" and (strays := {*texts} - {*attribute.details, None}):
            raise ValueError(f"{strays.pop()!r} is not among its declared values")
        if attribute.kind in ("nominal", "string"):
            return pa.array(texts, pa.string())
        return pa.array([None if text is None else float(text) for text in texts], pa.float64())
    except ValueError as error:
        raise ValueError(f"attribute {attribute.name!r}: {error}") from None


def _left_out(attribute: _Attribute) -> str:
    """The token that a sparse row stands for by leaving an attribute out: Weka's number 0."""
    if attribute.kind == "nominal":
        return "'" + re.sub(r"['\\]", r"\\\g<0>", attribute.details[0]) + "'"
    return "?" if attribute.kind in ("string", "date") else "0"


def read_arff(lines: Iterable[str]) -> Any:
    """An Arrow table."""
    rows = _rows_of_tokens(lines)
    attributes = []
    for _, tokens in rows:
        if tokens[0].lower() == "@data":
            break
        if tokens[0].lower() == "@attribute":
            attributes.append(_attribute(tokens))
    else:
        raise ValueError("it has no line @data")
    zeros = [*map(_left_out, attributes)]
    table = []
    for number, tokens in rows:
        if "{" in tokens[1:]:
            if float(tokens[-2]) != 1:
                raise ValueError(
                    f"line {number} ends in a weight; make the weights an attribute, and name it "
                    "with --weight"
                )
            tokens = tokens[:-3]
        if tokens[0] == "{":
            given = dict(zip(map(int, tokens[1:-1:2]), tokens[2:-1:2], strict=True))
            tokens = [given.pop(at, zero) for at, zero in enumerate(zeros)] + [*given.values()]
        if len(tokens) != len(attributes):
            raise ValueError(
                f"line {number} has {len(tokens)} values for {len(attributes)} attributes"
            )
        table.append(tokens)
    columns = [_column(own, (row[at] for row in table)) for at, own in enumerate(attributes)]
    return pa.table(columns, [attribute.name for attribute in attributes])
