"""The time zone of a column of dates. The dates themselves are kept in UTC.

A zone is a name such as "Europe/Paris", or an offset such as "+02:00". A column whose cells have
several, as text written in summer and in winter does, has them all, parted by spaces.
"""

import datetime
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


def _zone_of_cell(cell: Any) -> str | None:
    if isinstance(cell, str) and _ZONED_TEXT.search(cell):
        cell = datetime.datetime.fromisoformat(cell.strip())
    if getattr(cell, "tzinfo", None) is None:
        return None
    offset = cell.strftime("%z")
    return _name(cell.tzinfo) or f"{offset[:3]}:{offset[3:5]}"


def zone_of(series: Any) -> str | None:
    """Of cells that have been read as dates, in any container. None means that they name none."""
    kind = getattr(series, "type", None) or series.dtype
    kind = getattr(kind, "pyarrow_dtype", kind)
    if (zone := getattr(kind, "tz", None) or getattr(kind, "time_zone", None)) is not None:
        return _name(zone) or joined_zones(map(_zone_of_cell, series.dropna().unique()))
    if hasattr(kind, "tz") or getattr(kind, "kind", "") == "M":
        return None
    cells = np.asarray(series)
    return joined_zones(map(_zone_of_cell, cells.tolist())) if cells.dtype.kind in "OUT" else None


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
