"""Draw actual against expected values, in groups of rows."""

from typing import Any

import numpy as np
from matplotlib import ticker

from fastml.plot._charts import LITERAL, axes, shortened

_BAND = 1.96


def actual_against_expected(breakdown: Any, *, ax: Any = None) -> Any:
    """The result of a report's `by` or `lift`, with 95% intervals, over each group's weight."""
    ax, places = axes(ax), np.arange(len(breakdown.groups))
    heights = 0.15 * breakdown.weight / breakdown.weight.max()
    ax.bar(places, heights, color="0.85", zorder=0, transform=ax.get_xaxis_transform())
    margins = _BAND * breakdown.standard_error
    ax.errorbar(
        places, breakdown.actual, margins, fmt="o", color="0.15", ms=4, lw=0.8, label="actual"
    )
    ax.plot(places, breakdown.expected, "_", color="C3", ms=14, mew=2, label="expected")
    ends = np.concatenate([breakdown.actual, breakdown.expected])
    spare = max(0.25 * np.ptp(ends), 1.2 * np.median(margins)) or 1.0
    ax.set_ylim(ends.min() - spare, ends.max() + spare)
    labels = [shortened(group, 26) for group in breakdown.groups]
    is_long = len(labels) * max(map(len, labels)) > 40
    slanted = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if is_long else {}
    ax.set_xticks(places, labels, size="small", **slanted, **LITERAL)
    ax.set_xlabel(shortened(breakdown.name), **LITERAL)
    ax.set_ylabel(shortened(breakdown.measure), **LITERAL)
    if breakdown.measure.startswith("share"):
        ax.yaxis.set_major_formatter(ticker.PercentFormatter(1))
        ax.set_ylim(max(ax.get_ylim()[0], -0.02 * ends.max()), min(ax.get_ylim()[1], 1.02))
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderaxespad=0)
    return ax


def lift_curve(report: Any, *, label: Any = None, bins: int = 10, ax: Any = None) -> Any:
    """Actual against expected values by deciles of the prediction, from the highest down."""
    options = {} if label is None else {"label": label}
    lift = report.lift(bins=bins, **options)
    ax = actual_against_expected(lift, ax=ax)
    ax.axhline(np.average(lift.actual, weights=lift.weight), color="0.55", ls="--", lw=1)
    ax.set_title(f"Gini {report.gini:.3f}", loc="left", size="medium")
    return ax
