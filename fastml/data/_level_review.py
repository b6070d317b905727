"""Warnings about categories: too many levels, text that should be something else, unseen levels."""

import contextlib
import re
from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np

from fastml.data._schema import DECIMAL, Level, LevelWeights, Schema, tidy_text
from fastml.data._table import Table
from fastml.runtime._limits import warn

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([Tt _]\d\d:\d\d.*)?")
_SUSPICIOUSLY_MANY = 32
_SIZEABLE_BATCH = 20
_LONGEST_NUMBER = 50


def _misread(levels: Collection[str | None]) -> str | None:
    """What is wrong and its remedy, if nine in ten of the levels are numbers, or dates."""
    texts = [level.strip() for level in levels if level and not level.isspace()]
    for pattern, what, remedy in (
        (DECIMAL, "numbers", "pandas.to_numeric(column, errors='coerce')"),
        (_ISO_DATE, "dates", "pandas.to_datetime(column, errors='coerce')"),
    ):
        strays = [text for text in texts if not pattern.fullmatch(text)]
        if 10 * len(strays) < len(texts):
            beside = f" (and {strays[0][:40]!r})" if strays else ""
            return (
                f"{what} as text or categories{beside}, so each is a level of its own. Convert it "
                f"to {what}, as {remedy} does, or list it in categorical_features"
            )
    return None


def warn_about_levels(schema: Schema, weights: LevelWeights, cap: int, declared: Any) -> None:
    """Name the columns that look misread, or else that lost levels to the cap."""
    meant = schema.declared(declared) if weights else ()
    for column, seen in weights.items():
        name, count = schema.name(column), len(seen) - (None in seen)
        if count > _SUSPICIOUSLY_MANY and column not in meant and (problem := _misread(seen)):
            lost = f". Only max_categories={cap} of its levels are kept" * (count > cap)
            warn(f"column {name!r} holds {problem}{lost}")
        elif count > cap:
            warn(
                f"column {name!r} has more than max_categories={cap} levels: the most frequent "
                "are kept and the rest count as unseen. Drop the column if it is an id, "
                "or raise max_categories"
            )


def _loosely(level: str) -> str | Decimal:
    """What is left of a level without its case, spaces and leading zeros."""
    text = tidy_text(level).replace("_", "")
    if len(text) < _LONGEST_NUMBER and DECIMAL.fullmatch(text):
        with contextlib.suppress(InvalidOperation):
            return Decimal(text)
    return text.lstrip("0")


def _in_float32(level: str) -> float | None:
    with np.errstate(over="ignore"):
        return float(np.float32(level)) if DECIMAL.fullmatch(level) else None


def _near_miss(unseen: Iterable[str], known: Sequence[Level]) -> tuple[str, str] | None:
    """An unseen level, and the known one that it probably stands for."""
    texts = [level for level in known if level is not None]
    by_text = {_loosely(level): level for level in texts}
    by_value = {float(level): level for level in texts if DECIMAL.fullmatch(level)}
    by_rounded = {_in_float32(level): level for level in by_value.values()}
    for level in unseen:
        meant = by_text.get(_loosely(level))
        if meant is None and by_value and DECIMAL.fullmatch(level):
            meant = by_rounded.get(value := float(level))
            if meant is None and value not in by_value:
                meant = by_value.get(_in_float32(level))  # type: ignore[arg-type]
        if meant is not None:
            return level, meant
    return None


def warn_about_unseen(table: Table, schema: Schema, cap: int) -> None:
    """Of a column that was cut to `cap` levels, many rows are expected to be unseen."""
    for column, category in table.categories.items():
        known = schema.levels[column]
        unseen = category.positions_in(known) < 0
        if not known or not unseen.any():
            continue
        unseen &= np.array([level is not None for level in category.levels])
        rows = np.bincount(category.codes, minlength=len(unseen)) * unseen
        are_most = (
            (2 * rows.sum() > len(table)) if len(known) < cap else rows.sum() == len(table) >= 100
        )
        if are_most and len(table) >= _SIZEABLE_BATCH:
            example = category.levels[int(rows.argmax())]
            warn(
                f"in most rows, column {schema.name(column)!r} holds levels that training did not "
                f"see, such as {example!r} where it saw {known[0]!r}. Spell "
                "them as in training, fit with tidy_text=True, or drop the column if it is an id"
            )
        elif miss := _near_miss(
            (str(category.levels[at]) for at in rows.nonzero()[0].tolist()), known
        ):
            remedy = "Give the column the type and the spelling that it had in training"
            if tidy_text(miss[0]) == tidy_text(miss[1]):
                remedy += ", or fit with tidy_text=True"
            warn(
                f"column {schema.name(column)!r} holds {miss[0]!r}, which counts as an unseen "
                f"level, though the model knows {miss[1]!r}. {remedy}"
            )
