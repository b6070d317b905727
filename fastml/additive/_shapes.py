"""The `shapes` argument: what a user imposes on a column's term."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastml.additive.terms._curves import Curve
from fastml.base._result import label_of
from fastml.data._arguments import check_choice, check_integer, check_number
from fastml.data._columns import read_column
from fastml.data._inputs import Label
from fastml.data._levels import Category, level_text
from fastml.data._schema import CATEGORY, DATE, EMPTY, KIND_NAMES, NUMBER, Level, Schema
from fastml.data._targets import find_class
from fastml.data._zones import time_zone
from fastml.linear.design._survey import ColumnSurvey
from fastml.runtime._limits import check_count, warn

MOST_POINTS = 256  # Knots, fixed points or ordered levels of one column.
DIRECTIONS = {1: "never falls", -1: "never rises"}  # A shape's words start with these.
_SIGNS = {"up": 1, "down": -1}
_KINDS_OF_KEY = {  # The kinds of column that each key applies to.
    "direction": (NUMBER, DATE, CATEGORY),
    "clip": (NUMBER, DATE),
    "knots": (NUMBER, DATE),
    "gap": (NUMBER, DATE, CATEGORY),
    "order": (CATEGORY,),
    "cycle": (NUMBER, DATE),
    "values": (NUMBER, DATE, CATEGORY),
    "zone": (DATE,),
    "toward": (NUMBER, DATE, CATEGORY),
}
_CLASHES = [
    ("cycle", "direction"),
    ("cycle", "clip"),
    ("values", "direction"),
    ("values", "clip"),
    ("values", "knots"),
]


@dataclass(frozen=True)
class Shape:
    """Of one column, in the table's own terms: days for dates, and text for levels."""

    direction: int = 0  # 1 for up, and -1 for down.
    clip: tuple[float, float] = (-math.inf, math.inf)
    knots: int | tuple[float, ...] | None = None
    has_neutral_missing: bool = False
    order: tuple[Level, ...] | None = None
    cycle: float | None = None
    values: Mapping[Any, float] | None = None
    zone: str | None = None
    imposed: str = ""  # All this in words.

    @property
    def lone_key(self) -> str | None:
        """What keeps the column out of pairs, since a pair could undo it."""
        keys = {"direction": self.direction, "values": self.values, "gap": self.has_neutral_missing}
        return next((key for key, is_set in keys.items() if is_set), None)

    @property
    def listed_levels(self) -> list[Level]:
        return [*(self.order or ()), *(self.values or ())]


def _is_list(given: object) -> bool:
    return isinstance(given, Collection) and not isinstance(given, str | Mapping | set | frozenset)


def _check_keys(where: str, keys: Mapping[Any, Any]) -> None:
    for key in (key for key in keys if key not in _KINDS_OF_KEY):
        raise ValueError(f"{where} holds the key {key!r}; the keys are {', '.join(_KINDS_OF_KEY)}")
    for one, other in (pair for pair in _CLASHES if set(pair) <= set(keys)):
        raise ValueError(f"{where} holds both {one!r} and {other!r}, which cannot go together")
    if "toward" in keys and not {"direction", "values"} & keys.keys():
        raise ValueError(f"{where} holds 'toward', which needs a 'direction' or 'values' beside it")
    for key, given in keys.items():
        name = f"{where}[{key!r}]"
        if key in ("direction", "gap"):
            check_choice(name, given, _SIGNS if key == "direction" else ["neutral"])
        elif key == "clip" and not (_is_list(given) and len(given) == 2):
            raise ValueError(f"{name} must be (lowest, highest), with None for no bound")
        elif key == "knots":
            count = len(given) if _is_list(given) else given
            check_integer(f"{name}, or the length of its list,", count, 2)
            check_count(count, MOST_POINTS, f"knots in {where}", "ask for fewer")
        elif key == "order" and not (_is_list(given) and len(given)):
            raise ValueError(f"{name} must list the levels from first to last, got {given!r}")
        elif key == "cycle" and not check_number(name, given) > 0:
            raise ValueError(f"{name} must be the length of the cycle, above 0, got {given!r}")
        elif key == "values":
            if not (isinstance(given, Mapping) and given):
                raise ValueError(f"{name} must be a dict from points or levels to values")
            for point, value in given.items():
                check_number(f"{name}[{point!r}]", value, -math.inf)
        elif key == "zone":
            time_zone(str(given))


def check_shapes(shapes: Any) -> dict[Any, dict[str, Any]]:
    """All that can be checked without the data. Returns each column's keys, less those of None."""
    if not isinstance(shapes, Mapping | None):
        raise ValueError(f"shapes must be a dict such as {{'income': 'down'}}, got {shapes!r}")
    checked = {}
    for column, given in (shapes or {}).items():
        where = f"shapes[{column!r}]"
        if not isinstance(given, Mapping):
            given = {"direction": check_choice(where, given, _SIGNS)}
        checked[column] = {
            key: value
            for key, value in given.items()
            if value is not None or key not in _KINDS_OF_KEY
        }
        _check_keys(where, checked[column])
    return checked


class _ShapeReader:
    """Reads the points and the levels that a shape names, as the column's cells were read."""

    def __init__(self, survey: ColumnSurvey, column: int, where: str) -> None:
        self._schema = survey.schema
        self._column = column
        self.where = where
        self.kind = survey.schema.kinds[column]
        self.seen = [level for level in survey.levels.get(column, ()) if level is not None]

    def points(self, key: str, given: Collection[Any]) -> list[float]:
        """None becomes NaN."""
        cells = np.fromiter(given, object)
        kind = DATE if self.kind == DATE else NUMBER
        try:
            return read_column("", cells, kind, False)[1].tolist()
        except (ValueError, TypeError):
            raise ValueError(
                f"{self.where}[{key!r}] must hold {KIND_NAMES[kind]}, got {list(given)[:5]!r}"
            ) from None

    def distinct_points(self, key: str, given: Collection[Any]) -> list[float]:
        points = self.points(key, given)
        if not np.isfinite(points).all() or len(set(points)) < len(points):
            raise ValueError(f"{self.where}[{key!r}] must hold finite points, each once")
        check_count(len(points), MOST_POINTS, f"points in {self.where}", "give fewer")
        return points

    def levels(self, key: str, given: Collection[Any]) -> list[Level]:
        texts = [level_text(level, self._schema.tidy) for level in given]
        levels = list(Category(np.arange(len(texts)), texts).spelt_as(self.seen).levels)
        if len(set(levels)) < len(texts):
            raise ValueError(f"{self.where}[{key!r}] holds a level twice")
        return levels

    def label(self, point: float) -> str:
        return label_of(Curve.of(self._column, np.array([point]), False).points(self._schema)[0])


def _with_clip(shape: Shape, column: _ShapeReader, given: Collection[Any]) -> Shape:
    low, high = column.points("clip", given)
    low = -math.inf if math.isnan(low) else low
    high = math.inf if math.isnan(high) else high
    if not low < high:
        raise ValueError(f"{column.where}['clip'] must have its lower bound first, got {given!r}")
    return replace(shape, clip=(low, high))


def _with_order(shape: Shape, column: _ShapeReader, order: Collection[Level]) -> Shape:
    """A missing value is outside the order."""
    levels = tuple(level for level in order if level is not None)
    check_count(len(levels), MOST_POINTS, f"ordered levels in {column.where}", "merge some")
    for level in sorted(set(column.seen) - set(levels)):
        raise ValueError(
            f"{column.where}['order'] lacks the level {level!r}, which the column holds"
        )
    return replace(shape, order=levels)


def _in_words(shape: Shape, column: _ShapeReader, keys: Mapping[str, Any]) -> str:
    low, high = (column.label(end) if math.isfinite(end) else None for end in shape.clip)
    n_knots = len(shape.knots) if isinstance(shape.knots, tuple) else shape.knots
    words = [
        DIRECTIONS.get(shape.direction),
        low and f"flat below {low}",
        high and f"flat above {high}",
        n_knots and f"{n_knots} knots",
        "order" in keys and "in the given order",
        shape.cycle and f"repeats every {shape.cycle:g}",
        shape.values and "fixed by hand",
        shape.has_neutral_missing and "missing is neutral",
    ]
    return ", ".join(each for each in words if isinstance(each, str))


def _sign_toward(where: str, keys: Mapping[str, Any], classes: Sequence[Label]) -> int:
    """-1 if the shape speaks of the first class, since the scores are those of the second."""
    if "toward" not in keys:
        return 1
    if not classes:
        raise ValueError(f"{where} holds 'toward', which names a class, and y is an amount")
    return 1 if find_class(f"{where}['toward']", keys["toward"], list(classes)) else -1


def _shape_of(
    column: _ShapeReader,
    keys: Mapping[str, Any],
    declared: Collection[Level] | None,
    classes: Sequence[Label],
) -> Shape:
    """`declared` is the order that the column's own type has, if any."""
    for key in (key for key in keys if column.kind not in _KINDS_OF_KEY[key]):
        remedy = "; list it in categorical_features" if key == "order" else ""
        raise ValueError(
            f"{column.where} holds {key!r}, which does not apply to a column of "
            f"{KIND_NAMES[column.kind]}{remedy}"
        )
    sign = _sign_toward(column.where, keys, classes)
    shape = Shape(
        direction=sign * _SIGNS.get(keys.get("direction", ""), 0),
        has_neutral_missing="gap" in keys,
        cycle=keys.get("cycle") and float(keys["cycle"]),
        zone=keys.get("zone") and str(keys["zone"]),
    )
    if "clip" in keys:
        shape = _with_clip(shape, column, keys["clip"])
    if _is_list(knots := keys.get("knots")):
        shape = replace(shape, knots=tuple(sorted(column.distinct_points("knots", keys["knots"]))))
    elif knots is not None:
        shape = replace(shape, knots=int(knots))
    if "order" in keys:
        shape = _with_order(shape, column, column.levels("order", keys["order"]))
    elif declared is not None:
        shape = _with_order(shape, column, declared)
    if shape.direction and column.kind == CATEGORY and shape.order is None:
        raise ValueError(
            f"{column.where} gives a direction to levels that have no order; add 'order': [...], "
            "or make the column an ordered categorical"
        )
    if (values := keys.get("values")) is not None:
        read = column.levels if column.kind == CATEGORY else column.distinct_points
        if column.kind != CATEGORY and len(values) < 2:
            raise ValueError(
                f"{column.where}['values'] gives the whole curve, so one point would erase it; "
                "give at least two"
            )
        heights = [sign * float(height) + 0.0 for height in values.values()]
        shape = replace(shape, values=dict(zip(read("values", values), heights)))
    return replace(shape, imposed=_in_words(shape, column, keys))


def _find_columns(shapes: Mapping[Any, Any], schema: Schema) -> dict[int, Any]:
    names: dict[int, Any] = {}
    for name in shapes:
        (column,) = schema.find("shapes", [name])
        if names.setdefault(column, name) is not name:
            raise ValueError(f"shapes holds {names[column]!r} and {name!r}, which are one column")
    return names


def read_shapes(
    given: object, survey: ColumnSurvey, max_levels: int, classes: Sequence[Label]
) -> dict[int, Shape]:
    """By column. An ordered categorical has a shape too, which is just its order."""
    shapes = check_shapes(given)
    schema = survey.schema
    names = _find_columns(shapes, schema)
    found = {}
    for at in sorted({*names, *survey.orders}):
        column = _ShapeReader(survey, at, f"shapes[{names.get(at)!r}]")
        declared = survey.orders.get(at)
        if declared and (
            len(declared) > min(MOST_POINTS, max_levels) or {*column.seen} - {*declared}
        ):
            declared = None
        if column.kind != EMPTY:  # Such a column has no term to shape.
            found[at] = _shape_of(
                column, shapes[names[at]] if at in names else {}, declared, classes
            )
            n_listed = len({*found[at].listed_levels})
            what = f"points or levels in {column.where}"
            if column.kind == CATEGORY:
                check_count(n_listed, max_levels, what, "raise max_categories")
    return found


def refuse_for_many_classes(shapes: Any, n_classes: int) -> None:
    for column, keys in check_shapes(shapes).items():
        for key in sorted({"direction", "values"}.intersection(keys)):
            raise ValueError(
                f"shapes[{column!r}] holds {key!r}, which needs two classes, and y has "
                f"{n_classes}; merge classes, or fit one against the rest"
            )


def warn_about_absent_levels(shapes: Mapping[int, Shape], survey: ColumnSurvey) -> None:
    for column, seen in survey.levels.items():
        values = shapes.get(column, Shape()).values or ()
        for level in [level for level in values if level not in seen][:1]:
            warn(
                f"shapes gives a value to {level!r}, which column {survey.schema.name(column)!r} "
                "never holds; check its spelling"
            )
