"""Find the pairs of columns whose cells explain the residuals.

With R and W a cell's sums of weighted residuals and of curvature, and Q its sum of squared
residuals, a pair's gain is Σ (R² − Q) / (W + c): what chance would give is taken off, cell by cell,
so that noise which is larger in some rows is no pair. c is the curvature of a few rows.
"""

import numpy as np
from scipy import special

from fastml.runtime._jit import Array, Counts, Floats, frozen, kernel
from fastml.runtime._threads import parallel_map, slices
from fastml.runtime._vectors import add, load, store

_DAMPING_ROWS = 5
_MANY_ROWS = 20_000
_CHUNK_CELLS = 2**20


@kernel
def score_pairs(
    cells: Array,
    sizes: Counts,
    rows: Floats,
    damping: float,
    pairs: Counts,
    table: Floats,
    scores: Floats,
) -> None:
    """`cells` is (columns, rows). `rows` is (rows, 4): R, W, Q and a spare lane.

    For each pair, add to `scores` its gain, and the mean and half the variance of Σ R² / (W + c).
    """
    for at in range(len(pairs)):
        first, second = cells[pairs[at, 0]], cells[pairs[at, 1]]
        width = sizes[pairs[at, 1]]
        n_cells = sizes[pairs[at, 0]] * width
        for cell in range(n_cells):
            for lane in range(4):
                table[cell, lane] = 0.0
        for row in range(len(rows)):
            place = 4 * (np.int64(first[row]) * width + second[row])
            store(table, place, add(load(table, place, 4), load(rows, 4 * row, 4)))
        for cell in range(n_cells):
            total = table[cell, 1] + damping
            chance = table[cell, 2] / total
            scores[at, 0] += table[cell, 0] ** 2 / total - chance
            scores[at, 1] += chance
            scores[at, 2] += chance**2


def _score_grid(cells: Array, sums: Floats, total: float, pairs: Counts) -> Floats:
    sizes = cells.max(axis=1).astype(np.int64) + 1
    scores = np.zeros((len(pairs), 3))
    dampings = _DAMPING_ROWS * sums[:, :, 1].sum(axis=1) / total

    def score(some: slice) -> None:
        table = np.empty((sizes.max() ** 2, 4))
        for rows, damping in zip(sums, dampings):
            score_pairs(
                frozen(cells), sizes, frozen(rows), damping, pairs[some], table, scores[some]
            )

    parallel_map(score, slices(len(pairs), _CHUNK_CELLS // cells.shape[1]))
    return scores


def rank_pairs(grids: Array, sums: Floats, total: float, pairs: Counts, n_searched: int) -> Counts:
    """The `pairs`, (pairs, 2), by falling gain, less the unpromising.

    `grids` is (resolutions, columns, rows), and `sums` is (outputs, rows, 4).
    """
    gain, mean, spread = np.array([_score_grid(cells, sums, total, pairs) for cells in grids]).T
    with np.errstate(all="ignore"):  # A scaled χ² of the same mean and variance.
        chances = special.chdtrc(mean**2 / spread, (gain + mean) * mean / spread)
    # Among few rows this test is weak, and fitting a pair is cheap, so nearly all may try.
    passed = np.flatnonzero((chances < (0.9 if total < _MANY_ROWS else 1 / n_searched)).any(axis=1))
    ranks = -(gain.max(axis=1) / np.abs(gain).max(initial=1e-300)).round(9)
    passed = passed[np.argsort(ranks[passed], kind="stable")]
    return pairs[passed]


def without_twins(cells: Array, weights: Floats) -> Array:
    """Which columns of (columns, rows) are no near copy of an earlier one, with the same pairs."""
    lines = cells.astype(float)
    shares = weights / weights.sum()
    lines -= (lines @ shares)[:, None]
    products = (lines * shares) @ lines.T
    alike = products**2 > 0.99 * np.outer(products.diagonal(), products.diagonal())
    return ~np.tril(alike, -1).any(axis=1)
