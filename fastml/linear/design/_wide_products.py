"""Add the products of dense terms when the sums are too many to stay in the cache.

Rows are packed into panels of a few terms each. One panel stays in the first-level cache while
the terms from it onward stream past, a register of them at a time:

    panels[p, row]   | terms p·PANEL … (p + 1)·PANEL − 1 of that row |
"""

from fastml.linear.design._products import DenseRows, copy_rows, count_terms
from fastml.runtime._blas import PLAIN, UPPER, dsyrk
from fastml.runtime._jit import Counts, Floats, kernel, step
from fastml.runtime._tiles import TILE_TERMS, TILE_WIDTH, add_outer_product, add_tile, blank_tile
from fastml.runtime._vectors import (
    REGISTER,
    load,
    prefetch,
    store,
)

PANEL = TILE_TERMS
PANEL_ROWS = 128
_PACKED_ROWS = 8
_ROWS_AHEAD = 8


@step
def _pack(dense: DenseRows, rows: Counts, buffer: Floats, panels: Floats) -> None:
    for start in range(0, len(rows), _PACKED_ROWS):
        band = rows[start : start + _PACKED_ROWS]
        copy_rows(dense, band, buffer)
        for panel in range(len(panels)):
            for row in range(len(band)):
                for term in range(0, PANEL, REGISTER):
                    terms = load(buffer[row], panel * PANEL + term, REGISTER)
                    store(panels[panel], (start + row) * PANEL + term, terms)


@step
def _add_products(panels: Floats, n_rows: int, top: int, left: int, sums: Floats) -> None:
    """The tile's sums are fetched a line at a time, since all at once they would stall the rows."""
    stride = sums.shape[1]
    rows_a_line = PANEL_ROWS // REGISTER
    downs = panels[top // PANEL]
    panel = panels[left // PANEL]
    first = top % PANEL
    tile = blank_tile(REGISTER, TILE_WIDTH)
    for line in range(REGISTER):
        for column in range(left, left + PANEL, REGISTER):
            prefetch(sums, (top + line) * stride + column)
        for row in range(line * rows_a_line, min((line + 1) * rows_a_line, n_rows)):
            prefetch(downs, (row + _ROWS_AHEAD) * PANEL + first)
            tile = add_outer_product(tile, downs, row * PANEL + first, panel, row * PANEL)
    add_tile(sums, top * stride + left, stride, tile)


@kernel
def add_panel_products(
    dense: DenseRows, rows: Counts, buffer: Floats, panels: Floats, sums: Floats
) -> None:
    """Add to the lower triangle of `sums`, which like `buffer` is as wide as all the panels."""
    n_terms = count_terms(dense)
    for start in range(0, len(rows), PANEL_ROWS):
        packed = rows[start : start + PANEL_ROWS]
        _pack(dense, packed, buffer, panels)
        for left in range(0, n_terms, PANEL):
            for top in range(left, n_terms, REGISTER):
                _add_products(panels, len(packed), top, left, sums)


@kernel
def add_blas_products(dense: DenseRows, rows: Counts, buffer: Floats, sums: Floats) -> None:
    """The same by BLAS, whose threads can share one matrix of sums."""
    n_terms = count_terms(dense)
    stride = buffer.shape[1]
    for start in range(0, len(rows), len(buffer)):
        n_rows = min(len(buffer), len(rows) - start)
        copy_rows(dense, rows[start : start + n_rows], buffer)
        dsyrk((UPPER, PLAIN, n_terms, n_rows, 1.0, buffer, stride, 1.0, sums, stride))
