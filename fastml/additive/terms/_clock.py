"""A time zone as a table of its offsets from UTC, which a model keeps and its exports carry."""

import datetime
import functools
import itertools
from typing import NamedTuple

import numpy as np

from fastml.data._zones import time_zone
from fastml.runtime._jit import Floats

DAY = 86_400
# The table runs from 1970 to 2100, in seconds. No zone has changed twice within one probe.
_PROBES = range(0, 47_482 * DAY, 4 * DAY)


class Clock(NamedTuple):
    """`offsets[i + 1]` holds from the instant `changes[i]` on. All are in seconds."""

    zone: str | None  # None for dates that name no zone, and are taken as they read.
    changes: Floats
    offsets: Floats


@functools.lru_cache(16)
def clock_of(zone: str | None) -> Clock:
    """Of several zones, that which is furthest ahead, so that no midnight falls a day early."""
    if zone is None:
        return Clock(None, np.empty(0), np.zeros(1))
    if len(zones := zone.split()) > 1:
        return max(map(clock_of, zones), key=lambda clock: clock.offsets[-1])._replace(zone=zone)
    rules = time_zone(zone)

    def offset(second: int) -> float:
        ahead = datetime.datetime.fromtimestamp(second, rules).utcoffset()
        return ahead.total_seconds() if ahead else 0.0

    changes, offsets = [], [offset(0)]
    for before, after in itertools.pairwise(_PROBES):
        if offset(after) == offsets[-1]:
            continue
        while after - before > 1:
            middle = (before + after) // 2
            before, after = (middle, after) if offset(middle) == offsets[-1] else (before, middle)
        changes.append(after)
        offsets.append(offset(after))
    return Clock(zone, np.array(changes, float), np.array(offsets))
