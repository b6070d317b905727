"""Find a category's level from a raw column of any type.

An engine writes a number or a time in its own way, which may depend on the session. So they are
looked up by value, and replaced by the text of their level.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from fastml.data._levels import duration_of, instant_of
from fastml.export._spellings import is_a_float, number_of
from fastml.export.sql._dialects import SqlDialect
from fastml.export.sql._layout import case

Branch = tuple[str, str]
_NO_TIME = str(-(2**62))


def _no_level(name: str, texts: Sequence[str]) -> str:
    """A mark that is none of the `texts`, and that tidying leaves alone."""
    mark = f"<{name}>"
    while mark in texts:
        mark += ">"
    return mark


def _printed_as_single(value: float) -> float | None:
    """The shorter number that a float of four bytes is printed as, if this is one."""
    with np.errstate(over="ignore"):
        single = np.float32(value)
    return float(str(single)) if float(single) == value else None


class LevelReader:
    """Of one column. `texts` are all that stand for a level."""

    def __init__(self, dialect: SqlDialect, column: str, texts: Sequence[str], tidy: bool) -> None:
        self._dialect = dialect
        self._column = column
        self._texts = texts
        self._tidy = tidy
        self._text = dialect.read_text(column, padded=any(text.endswith(" ") for text in texts))
        self._unseen = dialect.text(_no_level("unseen", texts))
        self.unreadable = dialect.text(_no_level("unreadable", texts))

    def expression(self) -> str:
        """The value as text: its level's if it has one, NULL if missing, or `unreadable`."""
        dialect = self._dialect
        column = self._column
        branches = [
            *self._numbers(),
            *self._times(instant_of, dialect.is_instant(column), dialect.instant(column)),
            *self._times(duration_of, dialect.is_duration(column), dialect.duration(column)),
            (dialect.is_opaque(column), self.unreadable),
        ]
        return case([(f"{column} IS NULL", "NULL"), *branches], self._text)

    def _look_up(self, subject: str, levels: Mapping[str, str], *others: Branch) -> str:
        """`levels` are by the literal of their value."""
        found = [(value, self._dialect.text(level)) for value, level in levels.items()]
        return case([*found, *others], self._unseen, subject)

    def _numbers(self) -> list[Branch]:
        """Integer types need no branch, since their text is their level."""
        dialect = self._dialect
        column = self._column
        found = ((number_of(text, self._tidy), text) for text in self._texts)
        levels = {number: text for number, text in found if number is not None}
        if self._texts and not levels:
            return []
        is_fraction = dialect.is_fraction(column)
        branches = [(f"({is_fraction}) AND LOWER({self._text}) LIKE '%nan'", "NULL")]
        if not all(map(is_a_float, levels)):  # The model has read more digits than a float has.
            text = self._text
            digits = (
                f"CASE WHEN {text} LIKE '%.%' THEN RTRIM(RTRIM({text}, '0'), '.') ELSE {text} END"
            )
            written = {dialect.text(f"{number:f}"): text for number, text in levels.items()}
            is_short = f"LOWER({text}) NOT LIKE '%e%'"
            branches.append((f"({is_fraction}) AND {is_short}", self._look_up(digits, written)))
            return [*branches, (is_fraction, self.unreadable)]
        doubles = {float(number): text for number, text in levels.items()}
        printed = ((_printed_as_single(number), text) for number, text in doubles.items())
        singles = {number: text for number, text in printed if number is not None}
        is_single = dialect.is_single(column)
        if is_single and doubles | singles != doubles:
            branches.append((is_single, self._look_up_doubles(doubles | singles)))
        return [*branches, (is_fraction, self._look_up_doubles(doubles))]

    def _look_up_doubles(self, levels: Mapping[float, str]) -> str:
        literals = {self._dialect.exact(number): text for number, text in levels.items()}
        return self._look_up(self._dialect.fraction(self._column), literals)

    def _times(
        self, value_of: Callable[[str], int | None], is_time: str, value: str
    ) -> list[Branch]:
        """Text may spell one time in several ways, each a level. So its own spelling goes first."""
        spelt = defaultdict(list)
        for text in self._texts:
            if (microseconds := value_of(text)) is not None:
                spelt[str(microseconds)].append(text)
        if not spelt:
            return []
        text = f"REPLACE(LOWER(TRIM({self._text})), ' ', '_')" if self._tidy else self._text
        listed = ", ".join(self._dialect.text(own) for texts in spelt.values() for own in texts)
        levels = {value: texts[0] for value, texts in spelt.items() if len(texts) == 1}
        unclear = [_NO_TIME, *(value for value in spelt if value not in levels)]
        refusals = [(value, self.unreadable) for value in unclear]
        return [
            (f"{text} IN ({listed})", text),
            (is_time, self._look_up(f"COALESCE({value}, {_NO_TIME})", levels, *refusals)),
        ]
