"""How SQLite writes literals and reads a raw column."""

from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from fastml.export._spellings import WHITESPACE, compositions, lowerings
from fastml.export.sql._dialects import HOLE, SqlDialect, Template
from fastml.export.sql._layout import case

_TWO = "[0-9][0-9]"
_DAY = f"{_TWO}{_TWO}-{_TWO}-{_TWO}"
# Of the text `v`. SQLite's own functions stop at milliseconds, so the fraction is taken apart.
_WHOLE = "SUBSTR(v, 1, 19) || LTRIM(SUBSTR(v, 20), '.0123456789')"
_PART = "CASE SUBSTR(v, 20, 1) WHEN '.' THEN SUBSTR(v, 20, 7) ELSE 0 END"
_MICROSECONDS = f"STRFTIME('%s', {_WHOLE}) * 1000000 + CAST(ROUND({_PART} * 1e6) AS INTEGER)"


class SQLite(SqlDialect):
    name = "SQLite"
    double = "REAL"
    greatest = "MAX"
    least = "MIN"
    infinity = "9e999"
    collation = "BINARY"
    reserved = frozenset(["true", "false"])
    most_columns = 2000
    most_cases = 100_000
    most_classes = 127

    def exact(self, value: float) -> str:
        """SQLite may read a long decimal one bit off, but it divides exactly."""
        if np.isinf(value):
            return self.number(value)
        decimals = -int(Decimal(text := self.number(value)).as_tuple().exponent)
        if 0 <= decimals <= 4 and abs(value) < 1e11:
            return text
        if 0 <= decimals <= 18 and abs(digits := int(Decimal(text).scaleb(decimals))) < 2**53:
            return f"({digits} / 1e{decimals})"
        fraction, exponent = np.frexp(value)
        whole, rest = divmod(abs(int(exponent) - 53), 62)
        factors = [f"{int(fraction * 2**53)}.0", *[str(2**62)] * whole, str(2**rest)]
        return "(" + (" * " if exponent > 53 else " / ").join(factors) + ")"

    def read_number(self, column: str) -> str:
        """A cast reads what it can of any text. It equals that text only if it read it all."""
        return case(
            [
                (f"CAST({column} AS NUMERIC) = {column}", f"CAST({column} AS REAL)"),
                (f"LOWER(TRIM({column})) NOT IN ('', 'nan')", self.infinity),
            ],
            "NULL",
        )

    def read_text(self, column: str, padded: bool = False) -> str:
        return f"CAST({column} AS TEXT) COLLATE {self.collation}"

    def is_opaque(self, column: str) -> str:
        """A blob's text is Python's if it is printable ASCII."""
        text = self.read_text(column)
        unprintable = f"{text} GLOB '*[^ -~]*' OR LENGTH({text}) < LENGTH({column})"
        return f"TYPEOF({column}) = 'blob' AND ({unprintable})"

    def is_fraction(self, column: str) -> str:
        return f"TYPEOF({column}) = 'real'"

    def fraction(self, column: str) -> str:
        return f"CAST({column} AS REAL)"

    def is_instant(self, column: str) -> str:
        return f"{column} GLOB '{_DAY}' OR {column} GLOB '{_DAY}[Tt ]{_TWO}*'"

    def instant(self, column: str) -> str:
        """From ISO text. SQLite itself wants minutes in a time and in an offset, and a colon
        before them. It also reads a number as a Julian day, and lets February have 31.
        """
        completed = case(
            [
                (f"v GLOB '*:*[-+]{_TWO}' OR v GLOB '{_DAY}?{_TWO}'", "v || ':00'"),
                (
                    f"v GLOB '*:*[-+]{_TWO}{_TWO}'",
                    "SUBSTR(v, 1, LENGTH(v) - 2) || ':' || SUBSTR(v, -2)",
                ),
            ],
            "v",
        )
        source = f"SELECT {completed} AS v FROM (SELECT UPPER(TRIM({column})) AS v)"
        is_a_day = "DATE(SUBSTR(v, 1, 10), '+0 days') = SUBSTR(v, 1, 10)"
        return f"(SELECT {_MICROSECONDS} FROM ({source}) WHERE {is_a_day})"

    def is_duration(self, column: str) -> str:
        clock = f"{_TWO}:{_TWO}:{_TWO}"
        fractional = f"{column} GLOB '{clock}.*' AND SUBSTR({column}, 10) NOT GLOB '*[^0-9]*'"
        return f"{column} GLOB '{clock}' OR {fractional}"

    def duration(self, column: str) -> str:
        return f"(SELECT {_MICROSECONDS} FROM (SELECT '1970-01-01 ' || {column} AS v))"

    def tidying(self, texts: Sequence[str]) -> list[Template]:
        """A run of spaces shrinks to one between two marks, which are spaces that are
        gone by then.
        """
        spaces = [(f"CHAR({ord(space)})", "' '") for space in WHITESPACE if space != " "]
        runs = [("' '", "CHAR(28, 29)"), ("CHAR(29, 28)", "''"), ("CHAR(28, 29)", "'_'")]
        letters = self._replacing_texts([*lowerings(texts), *compositions(texts)])
        joined = self._replacing(runs)[0].replace(HOLE, f"TRIM({HOLE})")
        return [f"LOWER({HOLE})", *letters, *self._replacing(spaces), f"NULLIF({joined}, '')"]
