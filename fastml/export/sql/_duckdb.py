"""How DuckDB writes literals and reads a raw column."""

import math
from collections.abc import Sequence

from fastml.export._spellings import lowerings
from fastml.export.sql._dialects import CLOCK, HOLE, SqlDialect, Template, underscored
from fastml.export.sql._layout import case


def _text(column: str) -> str:
    return f"CAST({column} AS TEXT)"


def _has_type(column: str, *types: str) -> str:
    return f"TYPEOF({column}) IN ({', '.join(map(repr, types))})"


class DuckDB(SqlDialect):
    name = "DuckDB"
    double = "DOUBLE"
    materialized = ""
    infinity = "CAST('Infinity' AS DOUBLE)"
    collation = '"binary"'
    most_columns = 10_000
    most_cases = 100_000

    def number(self, value: float) -> str:
        """Without an exponent it would be a DECIMAL."""
        text = super().number(value)
        return text if "e" in text or not math.isfinite(value) else text.removesuffix(".0") + "e0"

    def read_number(self, column: str) -> str:
        number = f"TRY_CAST({column} AS DOUBLE)"
        return case(
            [
                (f"{number} IS NOT NULL", f"NULLIF({number}, 'NaN')"),
                (
                    _has_type(column, "TIME", "TIME_NS", "INTERVAL"),
                    f"{self.duration(column)} / 86400e6",
                ),
                (f"TRIM({_text(column)}) <> ''", self.infinity),
            ],
            "NULL",
        )

    def read_text(self, column: str, padded: bool = False) -> str:
        return f"{_text(column)} COLLATE {self.collation}"

    def is_opaque(self, column: str) -> str:
        """A blob's text is Python's unless it has an escape."""
        escaped = f"{_has_type(column, 'BLOB')} AND CONTAINS({_text(column)}, '\\x')"
        return f"{_has_type(column, 'INTERVAL', 'TIME WITH TIME ZONE')} OR {escaped}"

    def is_fraction(self, column: str) -> str:
        return f"{_has_type(column, 'DOUBLE', 'FLOAT')} OR TYPEOF({column}) LIKE 'DECIMAL(%)'"

    def is_single(self, column: str) -> str:
        return _has_type(column, "FLOAT")

    def fraction(self, column: str) -> str:
        return f"TRY_CAST({_text(column)} AS DOUBLE)"

    def is_instant(self, column: str) -> str:
        iso = r"'^\d{4}-\d\d-\d\d($|[Tt ]\d\d)'"
        return f"REGEXP_MATCHES({self.read_text(column)}, {iso})"

    def instant(self, column: str) -> str:
        """A cast to a plain timestamp would drop the offset of text, and round nanoseconds."""
        text = f"UPPER({_text(column)})"
        plain = _has_type(column, "DATE", "TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS")
        return case(
            [
                (plain, f"EPOCH_US(TRY_CAST({column} AS TIMESTAMP))"),
                (
                    _has_type(column, "TIMESTAMP WITH TIME ZONE"),
                    f"EPOCH_US(TRY_CAST({column} AS TIMESTAMPTZ))",
                ),
                (
                    f"REGEXP_MATCHES({text}, ':.*[-+Z]')",
                    f"EPOCH_US(TRY_CAST({text} AS TIMESTAMPTZ))",
                ),
            ],
            f"EPOCH_US(TRY_CAST({text} AS TIMESTAMP))",
        )

    def is_duration(self, column: str) -> str:
        return f"{_has_type(column, 'INTERVAL')} OR REGEXP_MATCHES({_text(column)}, '{CLOCK}')"

    def duration(self, column: str) -> str:
        return f"EPOCH_US(TRY_CAST({_text(column)} AS INTERVAL))"

    def tidying(self, texts: Sequence[str]) -> list[Template]:
        steps = self._replacing_texts([pair for pair in lowerings(texts) if len(pair[1]) > 1])
        return [*steps, underscored(f"NFC_NORMALIZE(LOWER({HOLE}))", r"\x{{{:x}}}")]
