"""Each row's strongest columns toward a class, or toward a high or a low prediction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastml.base._result import Result, printable
from fastml.data._arguments import check_choice
from fastml.data._cells import as_list
from fastml.data._inputs import Label
from fastml.data._targets import find_class
from fastml.runtime._jit import Array, Floats

MOST_REASONS = 100
_PRINTED_ROWS = 10
_RESOLUTION = 2.0**-30


@dataclass(frozen=True, eq=False, repr=False)
class Reasons(Result):
    """The result of an explanation's `reasons`.

    Attributes
    ----------
    columns : array of rows × top
        The names of the columns, the strongest first. None follows once no other pushes that way.
    values : array of rows × top
        How far each pushes, on the explanation's scale; NaN beside None.
    toward : a class, or "high" or "low"
    """

    columns: Array
    values: Floats
    toward: Label

    def to_dict(self) -> dict[str, Any]:
        """Columns `reason_1`, `reason_2` and so on, and then `value_1` and so on."""
        return {
            f"{name}_{place}": own
            for name, table in (("reason", self.columns), ("value", self.values))
            for place, own in enumerate(table.T, 1)
        }

    def _sections(self) -> list[Any]:
        def cell(name: str | None, value: float) -> str:
            return "" if name is None else f"{printable(name)} ({value:+.3g})"

        lines = zip(self.columns[:_PRINTED_ROWS], self.values)
        rows = ([row, *map(cell, *line)] for row, line in enumerate(lines))
        heading = ["row", *(f"reason {place + 1}" for place in range(self.columns.shape[1]))]
        more = (
            [f"({_PRINTED_ROWS} of {len(self.columns):,} rows)"]
            if len(self.columns) > _PRINTED_ROWS
            else []
        )
        return [f"Reasons toward {self.toward}", [heading, *rows], *more]


class Ranking(NamedTuple):
    """What Python and SQL must agree on, to give the same reasons.

    Values are compared in whole `units`, so that no rounding parts a tie, and of those that tie the
    earlier column comes first.
    """

    names: Sequence[str]  # Of the columns.
    pairs: Sequence[tuple[int, int]]  # Each gives half its value to either column.
    exposure: int | None  # It is no reason.
    unit: float

    @staticmethod
    def unit_for(size: float) -> float:
        """For values of about this size. It is a power of two, by which division is exact."""
        return float(np.ldexp(_RESOLUTION, np.frexp(size)[1]))

    def top(self, values: Floats, count: int, toward: Label) -> Reasons:
        """`values` is rows × (columns, and then pairs), signed so that higher is further toward."""
        shares = values[:, : len(self.names)].copy()
        for own, pair in zip(values[:, len(self.names) :].T, self.pairs):
            for column in pair:
                shares[:, column] += own / 2
        if self.exposure is not None:
            shares[:, self.exposure] = 0
        keys = np.floor(shares / self.unit + 0.5)
        order = np.argsort(-keys, axis=1, kind="stable")[:, :count]
        pushes = np.take_along_axis(keys, order, axis=1) > 0
        names = np.full((len(keys), count), None)
        sizes = np.full((len(keys), count), np.nan)
        names[:, : order.shape[1]] = np.array([*self.names, None], object)[
            np.where(pushes, order, -1)
        ]
        sizes[:, : order.shape[1]] = np.where(pushes, np.take_along_axis(shares, order, 1), np.nan)
        return Reasons(names, sizes, toward)


def aim(toward: Label, classes: Array | None, n_targets: int) -> tuple[int, int, Any]:
    """The output and the sign that `toward` stands for, and `toward` with its default filled in."""
    if classes is None:
        if n_targets > 1:
            raise ValueError("reasons need a single target; fit a model of each")
        toward = check_choice("toward", "high" if toward is None else toward, ("high", "low"))
        return 0, 1 if toward == "high" else -1, toward
    labels = as_list(classes)
    code = 1 if toward is None and len(labels) == 2 else find_class("toward", toward, labels)
    return code, 1, labels[code]
