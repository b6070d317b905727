"""How PostgreSQL writes literals and reads a raw column."""

from collections.abc import Sequence

from fastml.export._spellings import lowerings
from fastml.export.sql._dialects import CLOCK, HOLE, SqlDialect, Template, underscored
from fastml.export.sql._layout import case

_NUMBER = "^[[:space:]]*(nan|[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)(e[-+]?[0-9][0-9]?)?)[[:space:]]*$"
_DAY = "[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])"
_TIME = "[T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]{1,6})?)?"
_ZONE = " ?(Z|[-+](0[0-9]|1[0-5])(:?[0-5][0-9]){0,2})"


def _text(column: str) -> str:
    return f'CAST({column} AS TEXT) COLLATE "C"'


def _has_type(column: str, *types: str) -> str:
    """COALESCE gives a domain's values the type beneath it."""
    return f"PG_TYPEOF(COALESCE({column}, NULL)) = ANY(CAST('{{{','.join(types)}}}' AS REGTYPE[]))"


def _microseconds(value: str) -> str:
    return f"EXTRACT(EPOCH FROM {value}) * 1000000"


class PostgreSQL(SqlDialect):
    name = "PostgreSQL"
    folds_case = False
    infinity = "CAST('Infinity' AS DOUBLE PRECISION)"
    collation = '"C"'
    most_columns = 1600
    most_cases = 500_000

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

    def read_number(self, column: str) -> str:
        """All goes through text, which is the only type to which every other has a cast."""
        text = _text(column)
        is_number = _has_type(column, "float8", "numeric", "int2", "int4", "int8")
        number = case(
            [
                (is_number, self.fraction(column)),
                (self.is_single(column), f"CAST({text} AS REAL)"),
                (_has_type(column, "bool"), f"CAST({text} = 'true' AS INTEGER)"),
                (
                    _has_type(column, "time", "interval"),
                    f"{self.as_double(self.duration(column))} / 86400e6",
                ),
                (f"{text} ~* '{_NUMBER}'", self.fraction(column)),
                (f"{text} ~ '[^[:space:]]'", self.infinity),
            ],
            "NULL",
        )
        return f"NULLIF({number}, 'NaN')"

    def read_date(self, column: str) -> str:
        return f"CAST(EXTRACT(EPOCH FROM {column}) * 1000000 AS {self.double}) / 86400e6"

    def read_text(self, column: str, padded: bool = False) -> str:
        """A cast to text would trim a CHAR, and write a date as the session's DateStyle asks."""
        text = f"(TO_JSON({column}) #>> '{{}}')"
        return text if padded else case([(_has_type(column, "bpchar"), _text(column))], text)

    def is_opaque(self, column: str) -> str:
        return _has_type(column, "bytea", "json", "jsonb", "interval", "timetz")

    def is_fraction(self, column: str) -> str:
        return _has_type(column, "float4", "float8", "numeric")

    def is_single(self, column: str) -> str:
        return _has_type(column, "float4")

    def fraction(self, column: str) -> str:
        return self.as_double(_text(column))

    def is_instant(self, column: str) -> str:
        return f"{self.read_text(column, padded=True)} ~ '^{_DAY}($|[Tt ][0-9][0-9])'"

    def instant(self, column: str) -> str:
        """A cast of text that is no timestamp would end the query, so its form is checked."""
        text = self.read_text(column, padded=True)
        return case(
            [
                (
                    f"{text} ~* '^{_DAY}{_TIME}{_ZONE}$'",
                    _microseconds(f"CAST({text} AS TIMESTAMPTZ)"),
                ),
                (f"{text} ~* '^{_DAY}({_TIME})?$'", _microseconds(f"CAST({text} AS TIMESTAMP)")),
            ],
            "NULL",
        )

    def is_duration(self, column: str) -> str:
        return f"{_has_type(column, 'interval')} OR {_text(column)} ~ '{CLOCK}'"

    def duration(self, column: str) -> str:
        """A year is 365 days to Python's drivers, and a quarter of a day more to PostgreSQL."""
        span = f"CAST({_text(column)} AS INTERVAL)"
        return f"({_microseconds(span)} - EXTRACT(YEAR FROM {span}) * 21600e6)"

    def tidying(self, texts: Sequence[str]) -> list[Template]:
        lowered = f'NORMALIZE(LOWER({HOLE} COLLATE "C"))'  # Any other depends on the server.
        return [*self._replacing_texts(lowerings(texts)), underscored(lowered, r"\u{:04x}")]
