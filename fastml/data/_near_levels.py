"""A level that a model does not know as it is spelt stands for the one known level that it fits.

It fits if both are the same but for case, spacing and leading zeros, or if it is the known number
as a program would write that.
"""

import decimal
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from fastml.data._levels import Category, level_text
from fastml.data._schema import DECIMAL, Level, tidy_text

_LONGEST_NUMBER = 50
_LARGEST_EXPONENT = 30


def loosely(level: str) -> str:
    """What is left without case, spacing and leading zeros. SQL and ONNX do the same."""
    text = tidy_text(level).replace("ς", "σ")
    return text.lstrip("0") or text[:1]


def written_as_numbers(level: str) -> set[str]:
    """The levels that the same number has as an integer or a float, of four bytes or eight."""
    text = level.strip()
    if len(text) > _LONGEST_NUMBER or not DECIMAL.fullmatch(text) or "e" in text.lower():
        return set()
    number = decimal.Decimal(text)
    if number == number.to_integral_value():
        return {str(int(number)), f"{int(number)}.0"}
    if abs(number.adjusted()) > _LARGEST_EXPONENT:
        return set()
    value = float(number)
    single = np.float32(value)
    other = float(str(single)) if float(single) == value else float(single)
    return {str(level_text(each, False)) for each in (value, other) if not each.is_integer()}


def near_levels(known: Sequence[Level]) -> dict[str, list[str]]:
    """By the loose form of a text, the known levels that it fits."""
    fitting = defaultdict(list)
    for level in filter(None, known):
        for key in sorted({*map(loosely, [level, *written_as_numbers(level)])} - {""}):
            fitting[key].append(level)
    return dict(fitting)


def as_known(category: Category, known: Sequence[Level], what: str) -> Category:
    """The same rows, with each unknown level that fits a known one in its place."""
    missed = np.flatnonzero(category.positions_in(known) < 0).tolist()
    if not missed or not any(known):
        return category
    levels = list(category.levels)
    near = near_levels(known)
    for code in missed:
        level = levels[code]
        fitting = near.get(loosely(level), []) if level else []
        if len(fitting) == 1:
            levels[code] = fitting[0]
        elif fitting and (category.codes == code).any():
            raise ValueError(
                f"{what} holds {level!r}, which may stand for {fitting[0]!r} or for "
                f"{fitting[1]!r}; spell it as in training"
            )
    if levels == category.levels:
        return category
    return Category.concatenate([Category(category.codes, levels)])
