"""The `costs` argument: what each mistake costs, and the decisions that follow."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastml.data._arguments import check_number
from fastml.data._cells import as_list
from fastml.data._inputs import Costs
from fastml.runtime._jit import Array, Codes, Floats
from fastml.runtime._limits import check_memory

TIE = 1e-12


def check_costs(costs: Costs) -> None:
    """What can be checked before the classes are known."""
    if isinstance(costs, Mapping):
        for cost in costs.values():
            check_number("costs", cost)
    elif costs is not None:
        try:
            matrix = np.asarray(costs, np.float64)
        except (TypeError, ValueError):
            matrix = np.empty(0)
        if matrix.ndim != 2 or len(matrix) != matrix.shape[1] or not np.isfinite(matrix).all():
            raise ValueError(
                "costs must be a dict of each class's cost, or a square matrix of finite numbers "
                f"with actual classes as rows, got {costs!r}"
            )


def cost_matrix(costs: Any, classes: Array) -> Floats | None:
    """Actual × predicted. A class that a dict leaves out costs 1."""
    if costs is None:
        return None
    check_costs(costs)
    labels = as_list(classes)
    if not isinstance(costs, Mapping):
        if len(costs) != len(labels):
            raise ValueError(f"costs has {len(costs)} rows, and y has {len(labels)} classes")
        return np.array(costs, np.float64)
    for label in costs.keys() - set(labels):
        raise ValueError(f"costs names {label!r}, which is not a class of y, such as {labels[0]!r}")
    check_memory(16 * len(labels) ** 2, f"the costs of {len(labels):,} classes", "merge classes")
    return np.array([costs.get(label, 1) for label in labels], float)[:, None] * (
        1 - np.eye(len(labels))
    )


def cheapest(shares: Floats, matrix: Floats | None) -> Codes:
    """For each row of class shares, the first class of least expected cost."""
    if matrix is None:
        return shares.argmax(axis=1).astype(np.int32)
    expected = shares @ matrix
    bar = expected.min(axis=1, keepdims=True) + TIE * np.abs(matrix).max()
    return (expected <= bar).argmax(axis=1).astype(np.int32)
