"""From parts to an additive model.

survey  →  sample  →  on the sample: columns, then pairs  →  all rows, if there are more
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastml.data._parts import Part, Parts, mapped
from fastml.linear.additive._descent import Descent
from fastml.linear.additive._fitted import Additive, Scale, present
from fastml.linear.additive._knots import Resolution, choose_axes, without_ids
from fastml.linear.additive._sample import Survey, draw_sample
from fastml.linear.additive._search import Search
from fastml.linear.additive._sums import Summer, Sums
from fastml.runtime._blas import serial_blas
from fastml.runtime._jit import Floats

_UPDATES = 5
_SETTLED = 0.01  # The last step is taken too, and the next would be a twentieth of it.
_MOST_PASSES = 8  # Over all rows, for classes.


class Request(NamedTuple):
    """`pairs` is the pairs of columns to take, or the most to find; None leaves that open."""

    resolution: Resolution
    pairs: int | Sequence[tuple[int, int]] | None
    logistic: bool


def _scale_of(sample: Part) -> Scale:
    """About one of the targets, so that a constant one becomes exactly 0."""
    centre = float(np.sort(sample.y[:, 0])[len(sample.y) // 2])
    if not (largest := np.abs(sample.y - centre).max()):
        return Scale(centre, 1.0)
    deviations = (sample.y[:, 0] - centre) / largest
    deviations -= np.average(deviations, weights=sample.weights)
    return Scale(
        centre, float(largest * np.sqrt(np.average(deviations**2, weights=sample.weights)))
    )


def _scaled(scale: Scale, part: Part) -> Part:
    return part._replace(y=(part.y - scale.centre) / scale.unit)


def _sum_part(summer: Summer, coefficients: Floats, curved: bool, blocks: bool, part: Part) -> Sums:
    return summer.sum(summer.chunks(part), coefficients, curved, blocks)


def _fit_all_rows(parts: Parts, descent: Descent, summer: Summer) -> Floats:
    """Returns the plain Gram matrix within terms, which comes with the first pass."""
    blocks: list[Any] = []

    def measure(coefficients: Floats, curved: bool) -> Sums:
        of_part = functools.partial(_sum_part, summer, coefficients, curved, not blocks)
        blocks.append((sums := parts.reduce(of_part, Sums.merge)).blocks)
        return sums

    descent.run(measure, [_UPDATES], _MOST_PASSES, _SETTLED)
    return blocks[0]


def fit_additive(
    parts: Parts, survey: Survey, prepare: Callable[[Part], Part], request: Request
) -> Additive:
    """`prepare` gives a part its final weights, and its targets as (rows, outputs)."""
    levels, share = without_ids(survey.levels, survey.weight_unit), survey.sampled_share
    schema = survey.schema.with_levels(levels, request.resolution.levels)
    sample = draw_sample(parts, share, schema, prepare)
    scale = Scale(0.0, 1.0) if request.logistic else _scale_of(sample)
    layout = choose_axes(sample, levels, survey.gaps, request.resolution)
    with serial_blas():
        search = Search(_scaled(scale, sample), layout, request.logistic)
        if isinstance(request.pairs, Sequence):
            search.add_given_pairs(request.pairs)
        else:
            search.add_found_pairs(request.pairs)
        if share == 1:
            blocks = search.finish()
            return present(search.descent, blocks, scale)
        descent, summer = search.descent, search.summer
        del search, sample
        parts = mapped(mapped(parts, prepare), functools.partial(_scaled, scale))
        return present(descent, _fit_all_rows(parts, descent, summer), scale)
