"""How a data file is written, as far as the user has to say, and what a model remembers of it."""

import codecs
from typing import Any, NamedTuple


class Dialect(NamedTuple):
    """The command line's flags of the same names. None is a flag that was not given."""

    header: bool | None = None
    separator: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    gaps: list[str] | None = None
    quotes: bool | None = None

    def over(self, other: "Dialect", *fields: str) -> "Dialect":
        """With these fields of `other` where no flag gave them."""
        unset = [field for field in fields if getattr(self, field) is None]
        return self._replace(**{field: getattr(other, field) for field in unset})


class Reading(NamedTuple):
    """How a model's training files were read. The columns are those of the first file."""

    dialect: Dialect = Dialect()
    n_columns: int | None = None
    target: int | None = None
    weight: int | None = None
    first_index: int | None = None  # Of a LIBSVM file.
    day_first: bool | None = None  # Of dates such as 20/02/2022.

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {"dialect": self.dialect._asdict()}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Reading":
        dialect = Dialect(**fields["dialect"])
        reading = cls(**fields)._replace(dialect=dialect)
        kinds = zip(
            [*dialect, *reading[1:]], [bool, str, str, str, str, list, bool, *[int] * 4, bool]
        )
        if not (
            all(value is None or type(value) is kind for value, kind in kinds)
            and len(dialect.separator or ",") == 1
            and codecs.lookup(dialect.encoding or "utf-8")
            and dialect.decimal in (None, ".", ",")
            and all(type(word) is str for word in dialect.gaps or ())
            and reading.first_index in (None, 0, 1)
        ):
            raise ValueError("the description of its data files is wrong")
        return reading
