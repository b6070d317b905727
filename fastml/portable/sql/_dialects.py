"""What an engine must supply: names, literals and the reading of a raw column."""

from collections.abc import Sequence
from typing import Any

import numpy as np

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


def underscored(text: str, escape: str) -> str:
    others = "".join(
        escape.format(ord(space))
        for space in "\x0b\x1c\x1d\x1e\x1f\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000"
    )
    spaces = rf"[\t\n\f\r {others}{escape.format(0x2000)}-{escape.format(0x200A)}]+"
    return f"NULLIF(REPLACE(TRIM(REGEXP_REPLACE({text}, '{spaces}', ' ', 'g'), ' '), ' ', '_'), '')"
