"""What an engine must supply: names, literals and the reading of a raw column."""

from collections.abc import Sequence

import numpy as np

from fastml.data._inputs import Label
from fastml.export.sql._layout import case

Template = str  # An expression in which HOLE stands for its argument.
HOLE = "\0\0"  # Users' text holds no NUL, and a line of the layout is never empty.
CLOCK = "^[0-9]+:[0-5][0-9]:[0-5][0-9]([.][0-9]+)?$"
_NESTED_CALLS = 10  # SQLite's parser overflows at about thirty.


class SqlDialect:
    """Standard SQL.

    A model does not know the types of a table's columns. So whatever reads a column must compile
    for any type, and ask for the type when it runs.

    The limits on the `cases` of a query are where parsing it takes many seconds.
    """

    name: str
    double = "DOUBLE PRECISION"
    infinity: str
    collation: str  # Under which only equal bytes are equal.
    greatest = "GREATEST"
    least = "LEAST"
    materialized = "MATERIALIZED "  # Or a column's expression is worked out for every use.
    folds_case = True
    most_columns: int
    most_cases: int
    most_classes = 1000
    reserved: frozenset[str] = frozenset()  # Names that no quoting gives to a stage's column.

    def _checked(self, text: str) -> str:
        if "\0" in text:
            raise ValueError(f"SQL cannot hold the NUL character of {text!r}; rename it")
        return text

    def identifier(self, name: str) -> str:
        if not name:
            raise ValueError("SQL cannot name a column or a table ''; rename it")
        return '"' + self._checked(name).replace('"', '""') + '"'

    def text(self, text: str) -> str:
        return "'" + self._checked(text).replace("'", "''") + "'"

    def number(self, value: float) -> str:
        if np.isinf(value):
            return self.infinity if value > 0 else f"(-{self.infinity})"
        return repr(float(value) + 0.0)

    def exact(self, value: float) -> str:
        """For a comparison, in which the last bit counts."""
        return self.number(value)

    def as_double(self, expression: str) -> str:
        """For an expression that may hold only literals."""
        return expression

    def floor(self, expression: str) -> str:
        """Of a double, as a double."""
        return f"FLOOR({expression})"

    def label(self, label: Label) -> str:
        if isinstance(label, bool | np.bool_):
            return "TRUE" if label else "FALSE"
        if isinstance(label, float):
            return self.as_double(self.number(label))
        return str(label) if isinstance(label, int) else self.text(str(label))

    def read_number(self, column: str) -> str:
        """A double: NULL if missing, days for a duration, and infinity for what is no number."""
        raise NotImplementedError

    def read_date(self, column: str) -> str:
        """Days since 1970 in UTC: NULL for a missing value, and infinity for what is no date."""
        return case(
            [
                (
                    f"TRIM({self.read_text(column)}) <> ''",
                    f"COALESCE({self.instant(column)} / 86400e6, {self.infinity})",
                )
            ],
            "NULL",
        )

    def read_text(self, column: str, padded: bool = False) -> str:
        """Text that is compared byte by byte. Fixed-width text keeps its spaces if `padded`."""
        raise NotImplementedError

    def is_opaque(self, column: str) -> str:
        """Whether the value's text may differ from the one that Python would make its level."""
        raise NotImplementedError

    def is_fraction(self, column: str) -> str:
        """Whether the column's type holds numbers that need not be whole."""
        raise NotImplementedError

    def is_single(self, column: str) -> str | None:
        """Whether it is a float of four bytes, or None if the engine has none."""
        return None

    def fraction(self, column: str) -> str:
        """The double that a fraction is printed as."""
        raise NotImplementedError

    def is_instant(self, column: str) -> str:
        """Whether the value is a date or a timestamp, or text that starts as one does in ISO."""
        raise NotImplementedError

    def instant(self, column: str) -> str:
        """Whole microseconds since 1970 in UTC, or NULL."""
        raise NotImplementedError

    def is_duration(self, column: str) -> str:
        """Whether the value is a duration or a time of day, or text such as 12:30:00."""
        raise NotImplementedError

    def duration(self, column: str) -> str:
        """Whole microseconds, or NULL."""
        raise NotImplementedError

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


def underscored(text: str, escape: str) -> str:
    others = "".join(
        escape.format(ord(space))
        for space in "\x0b\x1c\x1d\x1e\x1f\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000"
    )
    spaces = rf"[\t\n\f\r {others}{escape.format(0x2000)}-{escape.format(0x200A)}]+"
    return f"NULLIF(REPLACE(TRIM(REGEXP_REPLACE({text}, '{spaces}', ' ', 'g'), ' '), ' ', '_'), '')"
