"""A graph's inputs, as a double for each number and a code for each category."""

import datetime
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fastml.data._levels import TRUTH_LEVELS, instant_of
from fastml.data._near_levels import loosely, near_levels, written_as_numbers
from fastml.data._schema import Level, tidy_text
from fastml.export._description import Description
from fastml.export._spellings import (
    WHITESPACE,
    is_a_float,
    lowerings,
    number_of,
    spellings,
)
from fastml.export.onnx._graph import DOUBLE, INT64, ROWS, STRING, Graph
from fastml.runtime._jit import Array
from fastml.runtime._limits import check_count

_LONGEST_TIDY_LEVEL = 2000  # Runtimes refuse a regular expression past some size.
_MOST_UNDERSCORES = 12


def _escaped(text: str) -> str:
    return "".join(c if c.isascii() and c.isalnum() else rf"\x{{{ord(c):x}}}" for c in text)


_SPACE = f"[{_escaped(WHITESPACE)}]"


def _underscores(count: int, opens: bool, closes: bool) -> str:
    """Each was itself or a run of spaces, but no two runs meet, and none `opens` or
    `closes` the text.
    """
    if not count:
        return ""
    literal = "_" + _underscores(count - 1, False, closes)
    if opens or (closes and count == 1):
        return literal
    return f"(?:{literal}|{_SPACE}+{_underscores(count - 1, True, closes)})"


def _untidy_pattern(text: str, sources: dict[str, list[str]]) -> str:
    """A regular expression for all that `tidy` makes this text."""

    def either(character: str) -> str:
        others = ([character.upper()] if character.isascii() else []) + sources.get(character, [])
        options = [
            *map(_escaped, dict.fromkeys([character, *others, *("Σ" if character == "ς" else "")]))
        ]
        if len(parts := unicodedata.normalize("NFD", character)) > 1:
            options.append("".join(map(either, parts)))
        return f"(?:{'|'.join(options)})"

    pattern = ""
    for piece in re.finditer("_+|i\u0307|.", text, re.DOTALL):
        if piece[0].startswith("_"):
            if len(piece[0]) > _MOST_UNDERSCORES:
                raise ValueError(
                    f"export_onnx cannot match the underscores of {text!r} with tidy_text"
                )
            pattern += _underscores(len(piece[0]), not piece.start(), piece.end() == len(text))
        else:
            own = "".join(map(either, piece[0]))
            pattern += own if len(piece[0]) == 1 else f"(?:{own}|İ)"
    return pattern


def _as_python_writes(level: str) -> list[str]:
    """What `str` gives for a truth value or a date that is this level."""
    if (microseconds := instant_of(level)) is None:
        return [*TRUTH_LEVELS]
    instant = datetime.datetime(1970, 1, 1) + datetime.timedelta(microseconds=microseconds)
    written = [str(instant), instant.isoformat()]
    zoned = [text + zone for text in written for zone in ("", "+00", "+00:00")]
    return [*zoned, str(instant.date()), written[0].rstrip("0")]


def _texts(name: str, levels: Sequence[Level], tidy: bool) -> list[list[str]]:
    """For each level, the strings that stand for it. ONNX has no null, so a missing value is ""."""
    known = [level for level in levels if level is not None]
    others = (text for level in known for text in _as_python_writes(level))
    texts = spellings(levels, map(tidy_text if tidy else str, others))
    numeric = all(number_of(level, tidy) is not None for level in known)
    if numeric or TRUTH_LEVELS.issuperset(known):  # Beside a missing value, these come as floats.
        for own in texts:
            floats = (str(float(text)) for text in own if number_of(text, tidy) is not None)
            own += [text for text in floats if text.removesuffix(".0") in own and text not in own]
    if None in levels[-1:]:
        if "" in known:
            raise ValueError(
                f'an ONNX input cannot tell a missing value from the level "" of column '
                f"{name!r}; fill them, or fit with tidy_text=True, which reads blanks as missing"
            )
        texts[-1] = ["", "nan"] if numeric and known else [""]
    return texts


def _sources(texts: Iterable[str]) -> dict[str, list[str]]:
    """For each character of tidy `texts`, those beyond ASCII that become it."""
    sources = defaultdict(list)
    for old, new in lowerings(texts):
        sources[new].append(old)
    return sources


def _exact_codes(graph: Graph, cells: str, levels: Sequence[Level], tidy: bool) -> str:
    texts = _texts(cells, levels, tidy)
    if not tidy or not levels:
        codes = {text: code for code, own in enumerate(texts, 1) for text in own} or {"": 0}
        return graph(
            "LabelEncoder",
            cells,
            domain="ai.onnx.ml",
            keys_strings=[*codes],
            values_int64s=[*codes.values()],
            default_int64=0,
        )
    longest = max(len(text) for own in texts for text in own)
    what = f"characters in a level of column {cells!r}, for ONNX with tidy_text,"
    check_count(longest, _LONGEST_TIDY_LEVEL, what, "drop the column, or fit without tidy_text")
    sources = _sources(text for own in texts for text in own)
    matches = []
    for level, own in zip(levels, texts):
        options = (
            _escaped(text) if level is None else _untidy_pattern(text, sources) for text in own
        )
        pattern = f"{_SPACE}*(?:{'|'.join(options)}){_SPACE}*"
        matches.append(graph.column(graph("RegexFullMatch", cells, pattern=pattern)))
    return _code_of(graph, graph("Concat", *matches, axis=1), np.arange(1, len(levels) + 1))


def _near_patterns(levels: Sequence[Level]) -> dict[int, list[str]]:
    """By code, for all that fits the level. The code past the last is for what fits several."""
    near = near_levels(levels)
    patterns: dict[int, list[str]] = defaultdict(list)
    sources = _sources(near)
    sources["σ"] = [*sources.get("σ", []), "ς"]
    codes = {level: code for code, level in enumerate(levels, 1)}
    for key, fits in near.items():
        if len(key) > _LONGEST_TIDY_LEVEL or "_" * (_MOST_UNDERSCORES + 1) in key:
            continue
        own = patterns[codes[fits[0]] if len(fits) == 1 else len(levels) + 1]
        own.append("0*" + _untidy_pattern(key, sources))
        if key.startswith("_"):  # After a zero, that may have been a space.
            own.append("0*" + _untidy_pattern("0" + key, sources))
    return patterns


def _text_codes(graph: Graph, cells: str, levels: Sequence[Level], tidy: bool) -> str:
    """Only the rows that hold no known level are searched for one that fits."""
    codes = _exact_codes(graph, cells, levels, tidy)
    if not (patterns := _near_patterns(levels)):
        return codes
    rows = graph("Reshape", graph("NonZero", graph("Equal", codes, 0)), [-1])
    unknown = graph.column(graph("Gather", cells, rows))
    matches = (
        graph("RegexFullMatch", unknown, pattern=f"{_SPACE}*(?:{'|'.join(own)}){_SPACE}*")
        for own in patterns.values()
    )
    found = _code_of(graph, graph("Concat", *matches, axis=1), np.array([*patterns]))
    found = graph("Gather", np.arange(len(levels) + 1), found)  # What fits several ends the run.
    return graph("ScatterElements", codes, rows, found)


def _code_of(graph: Graph, matches: str, codes: Array) -> str:
    """`matches` has a column for each of the `codes`."""
    found = graph("Mul", graph("Cast", matches, to=INT64), codes)
    return graph("ReduceMax", found, [1], keepdims=0)


def _number_codes(graph: Graph, cells: str, levels: Sequence[Level]) -> str:
    if not levels:
        return graph("Cast", graph("Greater", cells, np.inf), to=INT64)  # All zeros.
    codes = {level: code for code, level in enumerate(levels, 1)}
    near = near_levels(levels)
    for text in sorted(
        {each for level in filter(None, levels) for each in written_as_numbers(level)}
    ):
        if number_of(text, False) is not None and len(fits := near[loosely(text)]) == 1:
            codes.setdefault(text, codes[fits[0]])
    values = np.array([np.nan if level is None else float(level) for level in codes])
    cells = graph.column(cells)
    matches = graph(
        "Or", graph("Equal", cells, values), graph("And", graph.is_missing(cells), np.isnan(values))
    )
    return _code_of(graph, matches, np.array([*codes.values()]))


def read_inputs(
    graph: Graph, description: Description
) -> tuple[list[tuple[Any, ...]], dict[int, str], str]:
    """The inputs; each used column's value, of shape (rows,); and the number of rows, of
    shape (1,).
    """
    schema = description.schema
    values = {}
    inputs: list[tuple[Any, ...]] = [("X", DOUBLE, [ROWS, len(schema.kinds)])]
    if schema.names is not None:
        inputs = [
            (name, STRING if at in schema.levels else DOUBLE, [ROWS])
            for at, name in enumerate(schema.names)
        ]
    for column in description.used_columns():
        levels = schema.levels.get(column)
        values[column] = cells = (
            graph("Gather", "X", column, axis=1) if schema.names is None else schema.names[column]
        )
        if levels is not None and schema.names is not None:
            values[column] = _text_codes(graph, cells, levels, schema.tidy)
        elif levels is not None:
            known = [level for level in levels if level is not None]
            numbers = [number_of(level, schema.tidy) for level in known]
            if not all(number is not None and is_a_float(number) for number in numbers):
                raise ValueError(
                    f"export_onnx gives a model that was fitted on an array one input of numbers, "
                    f"and column {column} holds text, or other levels that a double cannot; "
                    "fit it on a frame or a dict of columns"
                )
            values[column] = _number_codes(graph, cells, levels)
    return inputs, values, graph("Shape", inputs[0][0], end=1)
