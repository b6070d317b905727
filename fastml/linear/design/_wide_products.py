"""Add the products of dense terms when the sums are too many to stay in the cache.

Rows are packed into panels of a few terms each. One panel stays in the first-level cache while
the terms from it onward stream past, four at a time:

    panels[p, row]   | terms p·PANEL … (p + 1)·PANEL − 1 of that row |
"""

from fastml.linear.design._products import Dense, copy_rows, count_terms
from fastml.runtime._blas import PLAIN, UPPER, dsyrk
from fastml.runtime._jit import Counts, Floats, kernel, step
from fastml.runtime._tiles import add_outer_product, add_tile, blank_tile
from fastml.runtime._vectors import (
    REGISTER,
    load,
    prefetch,
    store,
)

PANEL = 32 if REGISTER == 8 else 8  # A tile of this many sums a line takes half the registers.
_TILE_LINES = 4
PANEL_ROWS = 128
_PACKED_ROWS = 8


@step
def _pack(dense: Dense, rows: Counts, buffer: Floats, panels: Floats) -> None:
    for start in range(0, len(rows), _PACKED_ROWS):
        band = rows[start : start + _PACKED_ROWS]
        copy_rows(dense, band, buffer)
        for panel in range(len(panels)):
            for row in range(len(band)):
                terms = load(buffer[row], panel * PANEL, PANEL)
                store(panels[panel], (start + row) * PANEL, terms)


@step
def _add_products(panels: Floats, n_rows: int, top: int, left: int, sums: Floats) -> None:
    stride = sums.shape[1]
    for line in range(top, top + _TILE_LINES):
        for column in range(left, left + PANEL, 8):
            prefetch(sums, line * stride + column)
    downs, panel, first = panels[top // PANEL], panels[left // PANEL], top % PANEL
    tile = blank_tile(_TILE_LINES, PANEL)
    for row in range(n_rows):
        tile = add_outer_product(tile, downs, row * PANEL + first, load(panel, row * PANEL, PANEL))
    add_tile(sums, top * stride + left, stride, tile)


@kernel
def add_panel_products(
    dense: Dense, rows: Counts, buffer: Floats, panels: Floats, sums: Floats
) -> None:
    """Add to the lower triangle of `sums`, which like `buffer` is as wide as all the panels."""
    n_terms = count_terms(dense)
    for start in range(0, len(rows), PANEL_ROWS):
        packed = rows[start : start + PANEL_ROWS]
        _pack(dense, packed, buffer, panels)
        for left in range(0, n_terms, PANEL):
            for top in range(left, n_terms, _TILE_LINES):
                _add_products(panels, len(packed), top, left, sums)


@kernel
def add_blas_products(dense: Dense, rows: Counts, buffer: Floats, sums: Floats) -> None:
    """The same by BLAS, whose threads can share one matrix of sums."""
    n_terms, stride = count_terms(dense), buffer.shape[1]
    for start in range(0, len(rows), len(buffer)):
        n_rows = min(len(buffer), len(rows) - start)
        copy_rows(dense, rows[start : start + n_rows], buffer)
        dsyrk((UPPER, PLAIN, n_terms, n_rows, 1.0, buffer, stride, 1.0, sums, stride))
