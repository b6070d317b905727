"""The horizontal axis of a curve: it follows the rows, and not a few far values."""

from typing import NamedTuple

import numpy as np
from matplotlib import dates, ticker
from matplotlib.axes import Axes

from fastml.base._result import date_of, label_of
from fastml.data._inputs import AxesLike
from fastml.runtime._jit import Array, Floats

_TAIL = 0.005  # The share of the rows that may lie beyond each end of the axis.
_FAR = 10  # Times the span of the other knots: a placeholder, however many rows have it.
_CROWDED = 0.08  # If half the rows lie within this share of the axis, it becomes logarithmic.
_N_BARS, _FEW_KNOTS, _FEW_COUNTS = 30, 12, 50
_BARS = {"color": "0.85", "zorder": 0, "linewidth": 0}
_PART_TICKS = {
    "time_of_day": np.arange(0, 25, 6),
    "day_of_year": np.array([0, 60, 121, 182, 244, 305]),
}
_YEARS_2_TO_9000 = -718_000, 2_560_000  # In days. Matplotlib's dates end near them.


def as_numbers(points: Array) -> Floats:
    """Dates in days since 1970."""
    if points.dtype.kind != "M":
        return points
    return (points - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def shown_knots(knots: Floats, shares: Floats) -> slice:
    """All of them, unless a tail would take much of the axis."""
    running = np.cumsum(shares) / (shares.sum() or 1)
    first, last = np.searchsorted(running, [_TAIL, 1 - _TAIL]).clip(max=len(knots) - 1)
    if (
        last - first > 2
        and knots[last] / _FAR - knots[last - 1] / _FAR > knots[last - 1] - knots[first]
    ):
        last -= 1
    if (
        last - first > 2
        and knots[first + 1] / _FAR - knots[first] / _FAR > knots[last] - knots[first + 1]
    ):
        first += 1
    if not (width := knots[last] - knots[first]) > 0:
        return slice(0, len(knots))
    is_near = knots[first] - knots[0] < width / 3, knots[-1] - knots[last] < width / 3
    return slice(0 if is_near[0] else first, len(knots) if is_near[1] else last + 1)


class NumberAxis(NamedTuple):
    """Of the knots that are shown, with the rows' share at each."""

    knots: Floats
    shares: Floats
    is_date: bool
    part: str | None

    @property
    def is_calendar(self) -> bool:
        """Whether matplotlib can take them as dates."""
        return (
            self.is_date
            and _YEARS_2_TO_9000[0] < self.knots[0] <= self.knots[-1] < _YEARS_2_TO_9000[1]
        )

    def places(self) -> Floats:
        return dates.date2num(date_of(self.knots)) if self.is_calendar else self.knots

    def _set_scale(self, ax: Axes) -> None:
        knots = self.knots
        running = np.cumsum(self.shares)
        upper = knots[min(np.searchsorted(running, running[-1] / 2), len(knots) - 1)]
        is_crowded = upper - knots[0] < _CROWDED * (knots[-1] - knots[0])
        is_short = len(knots) <= _FEW_KNOTS or (not (knots % 1).any() and knots[-1] <= _FEW_COUNTS)
        if self.is_date or is_short or knots[0] < 0 or not is_crowded:
            ax.xaxis.set_major_locator(
                ticker.MaxNLocator(6, integer=not (knots % 1).any(), steps=[1, 2, 5, 10])
            )
            return
        if knots[0] > 0 and knots[-1] < 10 * knots[0]:
            return
        if knots[0] > 0:
            ax.set_xscale("log")
        else:
            ax.set_xscale(
                "symlog", linthresh=10 ** np.floor(np.log10(max(upper, knots[1]))), linscale=0.5
            )
        ax.xaxis.set_major_formatter(lambda value, _: f"{value:,.10g}")
        ax.xaxis.set_minor_formatter(ticker.NullFormatter())

    def set_up(self, ax: AxesLike, room: float) -> None:
        """With so much `room` on the right, as a share of the axis."""
        self._set_scale(ax)
        scale = ax.xaxis.get_transform()
        low, high = scale.transform(self.places()[[0, -1]])
        width = high - low or 1.0
        ax.set_xlim(
            scale.inverted().transform(np.array([low - 0.04 * width, high + (0.04 + room) * width]))
        )
        if self.part in _PART_TICKS:
            ticks = _PART_TICKS[self.part]
            ax.set_xticks(ticks, [label_of(tick, self.part) for tick in ticks])
        elif self.is_calendar:
            ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=6))
            ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
        elif self.is_date:
            ax.set_xticks(
                ends := np.unique(self.knots[[0, -1]]), [*map(label_of, date_of(np.floor(ends)))]
            )
        if room:  # No tick may seem to label what stands there.
            ax.set_xticks(
                [tick for tick in ax.get_xticks() if ax.get_xlim()[0] <= tick <= self.places()[-1]]
            )

    def draw_rows(self, ax: AxesLike) -> None:
        """Grey bars along the bottom. A knot's rows are spread halfway to its neighbours."""
        scale = ax.xaxis.get_transform()
        places = scale.transform(self.places())
        steps = np.diff(places) if len(places) > 1 else np.ones(1)
        is_counted = (
            not (self.knots % 1).any()
            and np.median(np.diff(self.knots, prepend=self.knots[0] - 1)) == 1
        )
        if is_counted or len(places) == 1:
            width = min(steps.min() * 0.9, (np.ptp(places) or 1) / 20)
            lefts = places - width / 2
            rights = places + width / 2
            masses = self.shares
        else:
            cells = np.concatenate([places[:1], places[:-1] + steps / 2, places[-1:]])
            edges = np.linspace(places[0], places[-1], _N_BARS + 1)
            masses = np.diff(np.interp(edges, cells, np.append(0, np.cumsum(self.shares))))
            lefts = edges[:-1]
            rights = edges[1:]
        lefts, rights = (scale.inverted().transform(own) for own in (lefts, rights))
        heights = 0.15 * masses / (masses.max() or 1)
        ax.bar(
            lefts,
            heights,
            rights - lefts,
            align="edge",
            transform=ax.get_xaxis_transform(),
            **_BARS,
        )
