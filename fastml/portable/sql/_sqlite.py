"""How SQLite writes literals and reads a raw column."""

from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from fastml.portable._spellings import WHITESPACE, compositions, lowerings
from fastml.portable.sql._dialects import HOLE, Dialect, Template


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
