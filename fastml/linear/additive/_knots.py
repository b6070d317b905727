"""Choose each column's axis from a sample of the rows, within the cap on coefficients."""

import bisect
import itertools
from typing import NamedTuple

import numpy as np

from fastml.data._parts import Part
from fastml.data._schema import Level, LevelWeights, Schema
from fastml.data._thresholds import spread_values, tally_block
from fastml.linear.terms._axes import Axis
from fastml.linear.terms._layout import MAX_COEFFICIENTS, Layout
from fastml.runtime._jit import Array, Floats
from fastml.runtime._limits import check_count
from fastml.runtime._threads import parallel_map

MOST_FOR_COLUMNS = 4000  # The rest of the cap is for pairs.
_PAIR_LEVELS = 32
_ID_ROWS = 1.5  # Of many levels, the rows that each has on average if they are an id.


class Resolution(NamedTuple):
    knots: int
    levels: int


def check_width(schema: Schema) -> None:
    remedy = "select columns first, or use a linear model or a tree"
    check_count(len(schema.kinds), MAX_COEFFICIENTS // 3, "columns in an additive model", remedy)


def without_ids(levels: LevelWeights, unit: float) -> LevelWeights:
    """Levels that each have one row say nothing of any other row."""
    return {
        column: {} if len(seen) > 20 and sum(seen.values()) < _ID_ROWS * unit * len(seen) else seen
        for column, seen in levels.items()
    }


def _common_limit(sizes: list[int]) -> int:
    """The largest limit on each of the `sizes` at which they fit together."""
    limits = range(2, max([2, *sizes]) + 1)
    too_many = bisect.bisect(
        limits, MOST_FOR_COLUMNS, key=lambda limit: np.minimum(sizes, limit).sum()
    )
    return limits[max(0, too_many - 1)]


def choose_axes(sample: Part, levels: LevelWeights, gaps: Array, wanted: Resolution) -> Layout:
    """`levels` and `gaps` are those of all rows. Past the cap, the largest axes shrink alike."""
    schema, block = sample.table.schema, sample.table.numbers
    block = block.tocsc() if hasattr(block, "tocsc") else np.asarray(block)

    def curve(place: int, most: int) -> Axis:
        column = int(schema.number_columns[place])
        tally = tally_block(block[:, place : place + 1], sample.weights)
        knots = spread_values(tally, most) if len(tally.values) else np.zeros(1)
        return Axis(column, len(knots) + bool(gaps[column]), knots)

    def category(column: int, kept: tuple[Level, ...]) -> Axis:
        has_others = len(kept) < len(levels[column]) or not kept
        cells = np.append(np.arange(len(kept)), len(kept) if has_others else -1).astype(np.int32)
        return Axis(column, len(kept) + has_others, cells=cells)

    def layout_at(resolution: Resolution) -> Layout:
        cut = schema.with_levels(levels, resolution.levels)
        axes = parallel_map(lambda at: curve(at, resolution.knots), range(block.shape[1]))
        axes += itertools.starmap(category, cut.levels.items())
        return Layout(cut, sorted(axes, key=lambda axis: axis.column))

    if len(layout := layout_at(wanted)) <= MOST_FOR_COLUMNS + 1:
        return layout
    limit = _common_limit([axis.size for axis in layout.columns])  # With the gap and the others.
    return layout_at(
        Resolution(min(wanted.knots, max(2, limit - 1)), min(wanted.levels, max(1, limit - 2)))
    )


def coarser(axis: Axis, masses: Floats, n_knots: int) -> Axis:
    """For a pair: some of the knots, or the heaviest levels and one cell for the rest."""
    if axis.knots is not None:
        kept = np.unique(np.linspace(0, len(axis.knots) - 1, n_knots).round().astype(int))
        return Axis(axis.column, len(kept) + (axis.gap_cell >= 0), axis.knots[kept])
    assert axis.cells is not None
    heaviest = np.sort(np.argsort(-masses.round(6), kind="stable")[:_PAIR_LEVELS])
    groups = np.full(axis.size + 1, len(heaviest), np.int32)
    groups[heaviest], groups[-1] = np.arange(len(heaviest)), -1
    return Axis(axis.column, min(axis.size, _PAIR_LEVELS + 1), cells=groups[axis.cells])
