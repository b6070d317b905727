"""How PostgreSQL writes literals and reads a raw column."""

from collections.abc import Sequence

from fastml.portable._spellings import lowerings
from fastml.portable.sql._dialects import HOLE, Dialect, Template, underscored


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
        return [*self._replacing_texts(lowerings(texts)), underscored(lowered, r"\u{:04x}")]
