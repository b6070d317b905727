"""The `pairs` argument."""

import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from fastml.additive._first_axes import AxisRequest
from fastml.additive.terms._cycles import CALENDAR
from fastml.base._result import name_of_part
from fastml.data._arguments import check_integer
from fastml.data._schema import DATE, Schema
from fastml.linear.fitted._axes import Key


def check_pairs(pairs: Any) -> None:
    if isinstance(pairs, numbers.Number):
        check_integer("pairs", pairs, 0)
    elif not (isinstance(pairs, str) and pairs == "auto"):
        listed = isinstance(pairs, Iterable) and not isinstance(pairs, str)
        if not listed or any(
            not isinstance(pair, tuple | list | np.ndarray) or len(pair) != 2 for pair in pairs
        ):
            raise ValueError(
                f"pairs must be 'auto', a number or a list of (column, column), got {pairs!r}"
            )


def _key_of(item: Any, schema: Schema) -> Key:
    """A part of a date is named as its term is, such as "time (day of week)"."""
    for part in CALENDAR if isinstance(item, str) and item not in (schema.names or ()) else ():
        if item.endswith(suffix := name_of_part("", part)):
            (column,) = schema.find("pairs", [item.removesuffix(suffix)])
            if schema.kinds[column] == DATE:
                return column, part
    return schema.find("pairs", [item])[0], None


def read_pairs(
    pairs: Any, schema: Schema, request: AxisRequest
) -> int | list[tuple[Key, Key]] | None:
    """Those to take; or the most to find, which is None for "auto"."""
    if isinstance(pairs, str) or not isinstance(pairs, Iterable):
        return None if isinstance(pairs, str) else int(pairs)
    found: dict[tuple[Key, Key], None] = {}
    for pair in pairs:
        keys = (_key_of(item, schema) for item in pair)
        first, second = sorted(keys, key=lambda key: (key[1] or "", key[0]))
        if first == second:
            raise ValueError(f"pairs holds {pair!r}, which is not two different columns")
        for column, part in first, second:
            if column == request.exposure:
                raise ValueError(f"pairs holds {pair!r}, and the exposure is no feature")
            if part is None and column in request.shapes and request.shapes[column].lone_key:
                raise ValueError(
                    f"pairs holds {pair!r}, which could undo the {request.shapes[column].lone_key} "
                    f"that shapes gives to column {schema.name(column)!r}; drop one of the two"
                )
        found[first, second] = None
    return list(found)
