"""A linear or additive model as one tidy table."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastml.additive.terms._curves import Curve
from fastml.additive.terms._cycles import CalendarCycle, Cycle
from fastml.base._result import MISSING, label_of, name_of_part
from fastml.base._scoring import Readout
from fastml.data._arguments import check_number
from fastml.data._cells import as_list
from fastml.data._inputs import Label, Model
from fastml.data._schema import DATE
from fastml.export._description import Description, describe
from fastml.export._reasons import aim
from fastml.linear.fitted._axes import Axis, Levels
from fastml.linear.fitted._formula import Formula, Grid
from fastml.linear.fitted._summary import INTERCEPT
from fastml.runtime._jit import Array, Floats

_SCALES = {  # What the sum of the values is.
    Readout.IDENTITY: "prediction",
    Readout.EXP: "log",
    Readout.EXPM1: "log1p",
    Readout.LOGISTIC: "log-odds",
    Readout.SOFTMAX: "softmax score",
    Readout.ODDS_AGAINST_THE_REST: "log-odds against the rest",
}


class _Place(NamedTuple):
    """Where a row of the table lies on one column. These are the table's own columns too."""

    column: str | None = None
    kind: str | None = None
    label: str | None = None
    point: float = math.nan
    cycle: str | None = None


class _Row(NamedTuple):
    term: str
    first: _Place
    second: _Place
    values: Floats  # (outputs,)


def _places(description: Description, axis: Axis) -> Iterator[tuple[_Place, int]]:
    """Each with its cell."""
    schema = description.schema
    name = description.column_name(axis.column)
    if isinstance(axis, Levels):
        places = [
            _Place(name, "missing", MISSING) if level is None else _Place(name, "level", level)
            for level in schema.levels[axis.column]
        ]
        pairs = zip([*places, _Place(name, "other", "(others)")], axis.cells.tolist())
        yield from sorted((pair for pair in pairs if pair[1] >= 0), key=lambda pair: pair[1])
        return
    assert isinstance(axis, Curve)
    cycle = "value" if isinstance(axis, Cycle) else None
    if isinstance(axis, CalendarCycle):
        cycle = f"{axis.part} {axis.clock.zone or ''}".strip()
    for cell, (knot, point) in enumerate(zip(axis.knots.tolist(), axis.points(schema))):
        yield _Place(name, "knot", label_of(point, axis.part), knot, cycle), cell
    if axis.missing_cell >= 0:
        yield _Place(name, "missing", MISSING, cycle=cycle), axis.missing_cell


def _rows_of_grid(description: Description, grid: Grid) -> Iterator[_Row]:
    names = (name_of_part(description.schema.name(axis.column), axis.part) for axis in grid.axes)
    term = " × ".join(names)
    for both in itertools.product(*(_places(description, axis) for axis in grid.axes)):
        places, cells = zip(*both)
        yield _Row(term, places[0], (*places, _Place())[1], grid.values[cells])


def _rows(description: Description, formula: Formula) -> list[_Row]:
    """In the order of the columns, and then the pairs."""
    intercept = formula.height.copy()
    keyed = []
    schema = description.schema
    for column, centre, fill, weights, for_missing in formula.lines:
        name = description.column_name(column)
        term = schema.name(column)
        unit = "for each day since 1970" if schema.kinds[column] == DATE else "for each unit"
        own = [_Row(term, _Place(name, "slope", unit), _Place(), weights)]
        own.append(
            _Row(term, _Place(name, "missing", MISSING), _Place(), weights * fill + for_missing)
        )
        keyed.append((column, own))
        intercept -= weights * centre
    for grid in formula.grids:
        column = grid.axes[0].column if len(grid.axes) == 1 else len(schema.kinds)
        keyed.append((column, list(_rows_of_grid(description, grid))))
    rows = [
        _Row(INTERCEPT, _Place(None, "intercept", _SCALES[description.link]), _Place(), intercept)
    ]
    if description.exposure is not None:
        place = _Place(
            description.column_name(description.exposure), "exposure", "multiplies the result"
        )
        rows.append(_Row(schema.name(description.exposure), place, _Place(), 0 * intercept))
    return rows + [row for _, own in sorted(keyed, key=lambda pair: pair[0]) for row in own]


def _points(description: Description, values: Floats, points: Any, sign: int) -> Floats:
    if description.link != Readout.LOGISTIC:
        raise ValueError("points are for a model of two classes")
    if not hasattr(points, "__len__") or len(points) != 3:
        raise ValueError(
            f"points must be (points, odds, points to double the odds), got {points!r}"
        )
    base, odds, doubling = (check_number("points", each, -math.inf) for each in points)
    if odds <= 0 or not doubling:
        raise ValueError(f"points needs odds above 0, and a doubling other than 0, got {points!r}")
    scaled = sign * values * doubling / math.log(2)
    scaled[0] += base - doubling * math.log2(odds)
    return scaled + 0.0


def export_table(model: Model, *, points: Any = None, toward: Label = None) -> dict[str, Array]:
    """A whole linear or additive model as a dict of columns, from which any row can be scored.

    Each term adds the `value` that a row finds among its lines, by their `kind`:

    - "intercept": always. Its `label` says what the sum is, such as "log-odds".
    - "slope": the value times the row's number. A date counts in days since 1970.
    - "knot": linear between the `point`s, and flat beyond them. With a `cycle`, they are of the
      time of day, the day of the week or of the year, or of the "value" modulo the last point.
    - "level": if the cell is the `label`. Else "other", if the term has such a line, and else 0.
    - "missing": if the cell is empty. Without that line, a missing value is "other" or 0.
    - "exposure": the prediction is multiplied by this column.

    A pair has a second set of these, `column_2` and so on. Several outputs are told by `output`.

    Parameters
    ----------
    points : (points, odds, points to double the odds), optional
        Adds a scorecard's `points`: (600, 50, 20) is 600 at odds of 50 to 1, and 620 at 100 to 1.
    toward : one of two classes, optional
        The class whose odds the points count. By default the second, as for `value`.

    Examples
    --------
    >>> from fastml import GeneralizedLinearRegressor
    >>> model = GeneralizedLinearRegressor(0, family="poisson")
    >>> table = export_table(model.fit({"town": ["a", "b", "a", "b"]}, [1, 4, 1, 4]))
    >>> table["label"].tolist(), table["relativity"].round(3).tolist()
    (['log', 'a', 'b'], [2.0, 0.5, 2.0])
    """
    description = describe(model, "export_table")
    if not isinstance(description.body, Formula):
        raise ValueError(
            "export_table takes a linear or an additive model; trees have export_rules"
        )
    if toward is not None and points is None:
        raise ValueError("toward says whose odds the points count; pass points as well")
    rows = _rows(description, description.body)
    table = {"term": np.array([row.term for row in rows], object)}
    for suffix, places in ("", [row.first for row in rows]), ("_2", [row.second for row in rows]):
        for name, cells in zip(_Place._fields, zip(*places)):
            if any(place.cycle if name == "cycle" else place.kind for place in places):
                table[name + suffix] = np.array(cells, float if name == "point" else object)
    values = np.array([row.values for row in rows]).T
    if len(values) > 1:
        outputs = np.arange(len(values)) if description.classes is None else description.classes
        repeated = {name: np.tile(cells, len(values)) for name, cells in table.items()}
        table = {"output": np.repeat(outputs, len(rows))} | repeated
    table["value"] = values.ravel() + 0.0
    if description.link == Readout.EXP:
        with np.errstate(over="ignore"):
            table["relativity"] = np.exp(table["value"])
    if description.link == Readout.LOGISTIC and description.classes is not None:
        table["label"][0] += f" of {as_list(description.classes)[1]}"
    if points is not None:
        sign = (
            2 * aim(toward, description.classes, 1)[0] - 1
            if description.link == Readout.LOGISTIC
            else 1
        )
        table["points"] = _points(description, table["value"], points, sign)
    return table
