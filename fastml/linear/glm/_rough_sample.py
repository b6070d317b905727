"""A weighted sample whose loss estimates that of all rows, for Newton's first steps.

Rows with a rare class or level, a large claim or a heavy weight steer the fit, and an even sample
would have too few of them. So a row's chance grows with each of those, and its weight in the sample
is divided by that chance.
"""

import numpy as np

from fastml.base._metrics import ratio
from fastml.linear.families._observations import Observations
from fastml.linear.glm._problem import Problem
from fastml.runtime._jit import Counts, Floats
from fastml.runtime._threads import parallel_map, slices

_CHUNK_ROWS = 2**16


def _draw(chances: Floats, n_draws: int) -> tuple[Counts, Floats]:
    """Some rows, each with its draws over those expected. Each draw has a stretch of its own."""
    ends = np.cumsum(chances)
    points = (np.arange(n_draws) + np.random.default_rng(0).random(n_draws)) / n_draws
    rows, counts = np.unique(np.searchsorted(ends[:-1], points * ends[-1]), return_counts=True)
    return rows, counts / (n_draws * chances[rows] / ends[-1])


def _leverages(problem: Problem, rows: Observations) -> dict[int, Floats]:
    """What each level adds to a row's leverage, roughly: one over its share of the weight."""
    survey = problem.survey
    leverages = {}
    for column, category in rows.table.categories.items():
        seen = survey.levels[column]
        weights = np.array([seen.get(level, survey.total) for level in category.levels])
        leverages[column] = 1 / (weights / survey.total).clip(1 / survey.n_rows)
    return leverages


def rough_sample(problem: Problem, rows: Observations, share: int) -> Observations:
    """About one in `share` of the problem's `rows`."""
    table = rows.table
    of_levels = _leverages(problem, rows)

    def of_chunk(some: slice) -> tuple[Counts, Floats]:
        surprises = problem.design.family.surprises(rows.y[some], problem.means)
        weights = np.ones(len(surprises)) if rows.weights is None else rows.weights[some]
        leverages = np.full(len(weights), 1.0 + table.numbers.shape[1])
        for column, own in of_levels.items():
            leverages += own.take(table.categories[column].codes[some])
        usual = np.average(surprises, weights=weights)
        chances = weights / weights.max() * leverages * (1 + ratio(surprises, usual))
        chosen, factors = _draw(chances, 1 + len(chances) // share)
        return some.start + chosen, weights[chosen] * factors

    chosen, weights = map(np.hstack, zip(*parallel_map(of_chunk, slices(len(table), _CHUNK_ROWS))))
    return rows.take(chosen)._replace(weights=weights)
