"""How DuckDB writes literals and reads a raw column."""

from collections.abc import Sequence

from fastml.portable._spellings import lowerings
from fastml.portable.sql._dialects import HOLE, Dialect, Template, underscored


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
        return [*steps, underscored(f"NFC_NORMALIZE(LOWER({HOLE}))", r"\x{{{:x}}}")]
