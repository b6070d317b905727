"""How each engine writes names, literals and the reading of a raw column."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from fastml.portable._spellings import WHITESPACE, compositions, lowerings

Template = str  # An expression in which HOLE stands for its argument.
HOLE = "\0"
_NESTED_CALLS = 10  # SQLite's parser overflows at about thirty.


class Dialect:
    """Standard SQL.

    The limits on the `cases` of a query are where parsing it takes many seconds.
    """

    name: str
    double = "DOUBLE PRECISION"
    greatest, least = "GREATEST", "LEAST"
    materialized = "MATERIALIZED "  # Or a column's expression is worked out for every use.
    folds_case = True
    most_columns: int
    most_cases: int
    most_classes = 1000

    def _checked(self, text: str) -> str:
        if HOLE in text:
            raise ValueError(f"SQL cannot hold the NUL character of {text!r}; rename it")
        return text

    def identifier(self, name: str) -> str:
        if not name:
            raise ValueError("SQL cannot name a column or a table ''; rename it")
        return '"' + self._checked(name).replace('"', '""') + '"'

    def text(self, text: str) -> str:
        return "'" + self._checked(text).replace("'", "''") + "'"

    def number(self, value: float) -> str:
        return repr(float(value) + 0.0)

    def exact(self, value: float) -> str:
        """For a comparison, in which the last bit counts."""
        return self.number(value)

    def as_double(self, expression: str) -> str:
        """For an expression that may hold only literals."""
        return expression

    def label(self, label: Any) -> str:
        if isinstance(label, bool | np.bool_):
            return "TRUE" if label else "FALSE"
        if isinstance(label, float):
            return self.as_double(self.number(label))
        return str(label) if isinstance(label, int) else self.text(str(label))

    def read_number(self, column: str, may_be_boolean: bool) -> str:
        return f"NULLIF(CAST({column} AS {self.double}), 'NaN')"

    def read_date(self, column: str) -> str:
        """As days since 1970."""
        raise NotImplementedError

    def read_text(self, column: str) -> str:
        return f"CAST({column} AS TEXT)"

    def tidying(self, texts: Sequence[str]) -> list[Template]:
        """Steps that do what `tidy` does, to any text that it would make one of these."""
        raise NotImplementedError

    def _replacing(self, pairs: Sequence[tuple[str, str]]) -> list[Template]:
        """`pairs` are literals."""
        steps = [HOLE] * -(-len(pairs) // _NESTED_CALLS)
        for at, (old, new) in enumerate(pairs):
            steps[at // _NESTED_CALLS] = f"REPLACE({steps[at // _NESTED_CALLS]}, {old}, {new})"
        return steps

    def _replacing_texts(self, pairs: Sequence[tuple[str, str]]) -> list[Template]:
        return self._replacing([(self.text(old), self.text(new)) for old, new in pairs])


def _underscored(text: str, escape: str) -> str:
    others = "".join(
        escape.format(ord(space))
        for space in "\x0b\x1c\x1d\x1e\x1f\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000"
    )
    spaces = rf"[\t\n\f\r {others}{escape.format(0x2000)}-{escape.format(0x200A)}]+"
    return f"NULLIF(REPLACE(TRIM(REGEXP_REPLACE({text}, '{spaces}', ' ', 'g'), ' '), ' ', '_'), '')"


class DuckDB(Dialect):
    name, double, materialized = "DuckDB", "DOUBLE", ""
    most_columns, most_cases = 10_000, 100_000

    def number(self, value: float) -> str:
        """Without an exponent it would be a DECIMAL."""
        text = super().number(value)
        return text if "e" in text else text.removesuffix(".0") + "e0"

    def read_date(self, column: str) -> str:
        return f"EPOCH_US({column}) / 86400e6"

    def tidying(self, texts: Sequence[str]) -> list[Template]:
        steps = self._replacing_texts([pair for pair in lowerings(texts) if len(pair[1]) > 1])
        return [*steps, _underscored(f"NFC_NORMALIZE(LOWER({HOLE}))", r"\x{{{:x}}}")]


class PostgreSQL(Dialect):
    name, folds_case = "PostgreSQL", False
    most_columns, most_cases = 1600, 500_000

    def identifier(self, name: str) -> str:
        if len(name.encode()) > 63:
            raise ValueError(
                f"PostgreSQL cuts names at 63 bytes, and {name!r} is longer; rename it"
            )
        return super().identifier(name)

    def text(self, text: str) -> str:
        """A backslash is then itself under any setting of the server."""
        return (
            "E" + super().text(text.replace("\\", "\\\\")) if "\\" in text else super().text(text)
        )

    def as_double(self, expression: str) -> str:
        return f"CAST({expression} AS {self.double})"

    def read_number(self, column: str, may_be_boolean: bool) -> str:
        """A boolean has no cast to a float, so it goes through text."""
        if may_be_boolean:
            text = self.read_text(column)
            column = (
                f"CASE CAST(PG_TYPEOF({column}) AS TEXT) "
                f"WHEN 'boolean' THEN CAST({text} = 'true' AS INTEGER) "
                f"WHEN 'real' THEN CAST({text} AS REAL) ELSE CAST({text} AS {self.double}) END"
            )
        return super().read_number(column, False)

    def read_date(self, column: str) -> str:
        return f"CAST(EXTRACT(EPOCH FROM {column}) * 1000000 AS {self.double}) / 86400e6"

    def tidying(self, texts: Sequence[str]) -> list[Template]:
        lowered = f'NORMALIZE(LOWER({HOLE} COLLATE "C"))'  # Any other depends on the server.
        return [*self._replacing_texts(lowerings(texts)), _underscored(lowered, r"\u{:04x}")]


class SQLite(Dialect):
    name, double, greatest, least = "SQLite", "REAL", "MAX", "MIN"
    most_columns, most_cases, most_classes = 2000, 100_000, 127

    def exact(self, value: float) -> str:
        """SQLite may read a long decimal one bit off, but it divides exactly."""
        decimals = -int(Decimal(text := self.number(value)).as_tuple().exponent)
        if 0 <= decimals <= 4 and abs(value) < 1e11:
            return text
        if 0 <= decimals <= 18 and abs(digits := int(Decimal(text).scaleb(decimals))) < 2**53:
            return f"({digits} / 1e{decimals})"
        fraction, exponent = np.frexp(value)
        whole, rest = divmod(abs(int(exponent) - 53), 62)
        factors = [f"{int(fraction * 2**53)}.0", *[str(2**62)] * whole, str(2**rest)]
        return "(" + (" * " if exponent > 53 else " / ").join(factors) + ")"

    def read_number(self, column: str, may_be_boolean: bool) -> str:
        return f"CASE WHEN TRIM({column}) <> '' THEN CAST({column} AS REAL) END"

    def read_date(self, column: str) -> str:
        """From ISO text. SQLite's own functions stop at milliseconds."""
        whole = f"SUBSTR({column}, 1, 19) || LTRIM(SUBSTR({column}, 20), '.0123456789')"
        part = f"CASE SUBSTR({column}, 20, 1) WHEN '.' THEN SUBSTR({column}, 20, 7) ELSE 0 END"
        return f"(STRFTIME('%s', {whole}) * 1e6 + ROUND(CAST({part} AS REAL) * 1e6)) / 86400e6"

    def tidying(self, texts: Sequence[str]) -> list[Template]:
        """A run of spaces shrinks to one between two marks, which are spaces that are
        gone by then.
        """
        spaces = [(f"CHAR({ord(space)})", "' '") for space in WHITESPACE if space != " "]
        runs = [("' '", "CHAR(28, 29)"), ("CHAR(29, 28)", "''"), ("CHAR(28, 29)", "'_'")]
        letters = self._replacing_texts([*lowerings(texts), *compositions(texts)])
        joined = self._replacing(runs)[0].replace(HOLE, f"TRIM({HOLE})")
        return [f"LOWER({HOLE})", *letters, *self._replacing(spaces), f"NULLIF({joined}, '')"]


DIALECTS = {"duckdb": DuckDB(), "sqlite": SQLite(), "postgres": PostgreSQL()}
