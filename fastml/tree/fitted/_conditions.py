"""What one or more tests demand of a column, and how that reads in the user's terms."""

from typing import NamedTuple

import numpy as np

from fastml.data._schema import CATEGORY, DATE, Level
from fastml.runtime._jit import Array
from fastml.tree.growth._nodes import ABOVE_OR_MISSING, AMONG, EQUAL, Splits
from fastml.tree.table._binning import Binner


def _date_text(days: float) -> str:
    microseconds = np.clip(days * 86_400e6, -9e18, 9e18)
    return str(np.datetime_as_string(np.datetime64(round(microseconds), "us"), "auto"))


def _member(level: str) -> str:
    return repr(level) if level != level.strip() or not level or {*level} & {*",{}"} else level


class Condition(NamedTuple):
    """`allowed` says of each bin of the column whether it meets the condition."""

    binner: Binner
    column: int
    allowed: Array

    @classmethod
    def of(cls, binner: Binner, splits: Splits, node: int, answer: bool) -> "Condition":
        column, form, cut = (int(each[node]) for each in splits[:3])
        yes = np.zeros(binner.n_bins[column], bool)
        if form == AMONG:
            yes[:] = np.unpackbits(
                splits.levels[cut].view(np.uint8), count=len(yes), bitorder="little"
            )
        elif form == EQUAL:
            yes[cut] = True
        else:
            yes[cut + 1 :] = True
            yes[0] = form == ABOVE_OR_MISSING
        return cls(binner, column, yes if answer else ~yes)

    def both(self, other: "Condition") -> "Condition":
        return self._replace(allowed=self.allowed & other.allowed)

    def levels(self) -> tuple[Level, ...] | None:
        """Of a category, the known levels that are allowed.

        An ordered one's missing value is in bin 0.
        """
        if (known := self.binner.layout.schema.levels.get(self.column)) is None:
            return None
        return tuple(level for level, fits in zip(known, np.roll(self.allowed, -1)) if fits)

    def bounds(self) -> tuple[float, float] | None:
        """Of a number, the low and high of `low < x <= high`, or None if it must be missing."""
        layout = self.binner.layout
        held = np.flatnonzero(self.allowed[1:])
        if not len(held):
            return None
        own = layout.thresholds[layout.starts[self.column] :][: layout.n_thresholds[self.column]]
        low = own[held[0] - 1] if held[0] else -np.inf
        return float(low), float(own[held[-1]] if held[-1] < len(own) else np.inf)

    def _category_text(self, name: str, most: int | None) -> str:
        negated = bool(self.allowed[0]) and self.column not in self.binner.layout.ordered
        listed = (self._replace(allowed=~self.allowed) if negated else self).levels() or ()
        levels = [level for level in listed if level is not None]
        if not levels:
            return f"{name} is not missing" if negated else f"{name} is missing"
        if len(levels) == 1:
            test = f"{name} {'!=' if negated else '='} {levels[0]}"
        else:
            shown = [*map(_member, levels[:most])]
            if len(shown) < len(levels):
                shown.append(f"… {len(levels) - len(shown)} more")
            test = f"{name} {'not in' if negated else 'in'} {{{', '.join(shown)}}}"
        return f"({test} {'and not' if negated else 'or'} missing)" if None in listed else test

    def _number_text(self, name: str) -> str:
        layout = self.binner.layout
        column = self.column
        if (bounds := self.bounds()) is None:
            return f"{name} is missing"
        if bounds == (-np.inf, np.inf):
            return f"{name} is not missing"
        is_date = layout.schema.kinds[column] == DATE
        low, high = (
            None if np.isinf(end) else _date_text(end) if is_date else repr(end).removesuffix(".0")
            for end in bounds
        )
        if layout.prints_as_bit[column]:
            test = f"{name} = {int(high is None)}"
        elif high is None:
            test = f"{name} > {low}"
        else:
            test = f"{name} <= {high}" if low is None else f"{low} < {name} <= {high}"
        incomplete = np.isnan(layout.thresholds[layout.starts[column + 1] - 1])
        return f"({test} or missing)" if incomplete and self.allowed[0] else test

    def text(self, name: str | None = None, most_levels: int | None = None) -> str:
        schema = self.binner.layout.schema
        name = schema.name(self.column) if name is None else name
        if schema.kinds[self.column] == CATEGORY:
            return self._category_text(name, most_levels)
        return self._number_text(name)
