"""The time zone of a column of dates. The dates themselves are kept in UTC.

A zone is a name such as "Europe/Paris", or an offset such as "+02:00". A column whose cells have
several, as text written in summer and in winter does, has them all, parted by spaces.
"""

import datetime
import itertools
import re
import zoneinfo
from collections.abc import Iterable
from typing import Any

import numpy as np

_OFFSET = re.compile(r"([-+])(\d\d):?(\d\d)")
_ZONED_TEXT = re.compile(r"\d:\d\d.*([-+]\d\d(:?\d\d)?|[Zz])\s*$")


def joined_zones(zones: Iterable[str | None]) -> str | None:
    return " ".join(sorted({one for zone in zones if zone for one in zone.split()})) or None


def _name(zone: Any) -> str | None:
    """zoneinfo, pytz and dateutil each keep the name in a place of their own."""
    if zone is None or isinstance(zone, str):
        return zone
    path = getattr(zone, "_filename", "").partition("zoneinfo/")[2]
    return getattr(zone, "key", None) or getattr(zone, "zone", None) or path or None


def _offset_text(offset: datetime.timedelta) -> str:
    minutes = round(offset.total_seconds() / 60)
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"


def _zone_of_cell(cell: Any) -> str | None:
    if isinstance(cell, str) and _ZONED_TEXT.search(cell):
        cell = datetime.datetime.fromisoformat(cell.strip())
    if getattr(cell, "tzinfo", None) is None:
        return None
    return _name(cell.tzinfo) or _offset_text(cell.utcoffset())


def _zone_of_type(zone: Any, series: Any) -> str | None:
    """Only a zone without a name, whose offset changes, needs a look at the cells."""
    if name := _name(zone):
        return name
    if (offset := zone.utcoffset(None)) is not None:
        return _offset_text(offset) if offset else "UTC"
    return joined_zones(map(_zone_of_cell, series.dropna().unique()))


def zone_of(series: Any) -> str | None:
    """Of cells that have been read as dates, in any container. None means that they name none."""
    kind = getattr(series, "type", None) or series.dtype
    kind = getattr(kind, "pyarrow_dtype", kind)
    if (zone := getattr(kind, "tz", None) or getattr(kind, "time_zone", None)) is not None:
        return _zone_of_type(zone, series)
    if hasattr(kind, "tz") or hasattr(kind, "time_zone") or getattr(kind, "kind", "") == "M":
        return None
    cells = np.asarray(series)
    if cells.dtype.kind not in "OUT":
        return None
    values = cells.tolist()
    texts = {value for value in values if isinstance(value, str)}
    others = (value for value in values if not isinstance(value, str))
    return joined_zones(map(_zone_of_cell, itertools.chain(texts, others)))


def is_fixed(zone: str) -> bool:
    """Whether it holds only offsets, which do not say what the clock does at other times."""
    return all(map(_OFFSET.fullmatch, zone.split()))


def time_zone(zone: str) -> datetime.tzinfo:
    """Of one name or offset."""
    if found := _OFFSET.fullmatch(zone):
        minutes = int(found[1] + "1") * (60 * int(found[2]) + int(found[3]))
        return datetime.timezone(datetime.timedelta(minutes=minutes))
    try:
        return datetime.UTC if zone == "UTC" else zoneinfo.ZoneInfo(zone)
    except (KeyError, ValueError, OSError):
        raise ValueError(
            f"the time zone {zone!r} is unknown; name one such as 'Europe/Paris', and install "
            "tzdata if this machine has no list of zones"
        ) from None
