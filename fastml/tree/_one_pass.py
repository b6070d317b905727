"""Grow one tree from a large 0/1 array, which is packed, grouped and counted in a single pass.

The usual preparation keeps a packed table for any number of trees, and each groups a copy of it.
"""

import numpy as np

from fastml.data._level_review import NO_LEVELS
from fastml.data._parts import Held, Part
from fastml.tree._grower import Finished
from fastml.tree.growth._growth import TreeSpec
from fastml.tree.growth.bits._builder import grow_from_bits
from fastml.tree.growth.bits._unpacked import NotBitsError, Unpacked
from fastml.tree.table._binning import Binner
from fastml.tree.table._layout import Layout
from fastml.tree.table._preparation import Options, Plan
from fastml.tree.table._storage import Bits
from fastml.tree.table._survey import Census

_LEAST_CELLS = 2**22  # A smaller table does not repay compiling another kernel.


def suits_one_pass(part: Part, options: Options) -> bool:
    """Only the first row is read, so the pass may yet find a cell that is neither 0 nor 1."""
    cells = part.table.numbers
    if not isinstance(cells, np.ndarray) or cells.size < _LEAST_CELLS or part.table.categories:
        return False
    weighted = part.weights is not None or options.class_weight is not None
    if weighted or options.attributes is not None or not cells.flags.c_contiguous:
        return False
    return bool(((cells[0] == 0) | (cells[0] == 1)).all())


def plan_one_pass(part: Part) -> Plan:
    census, binner = Census.of(part, count_classes=False), Binner(Layout.of_bits(part.table.schema))
    return Plan(
        Held([]), None, census, NO_LEVELS, binner, Bits, census.weights, keeps_weightless=False
    )


def grow_in_one_pass(part: Part, plan: Plan, spec: TreeSpec) -> Finished | None:
    """None if a cell is neither 0 nor 1."""
    rows = Unpacked(part.table.numbers, part.y.codes)
    try:
        grown = grow_from_bits([rows], plan.binner.columns(Bits), *spec)
    except NotBitsError:
        return None
    return Finished.of(grown, spec, plan)
