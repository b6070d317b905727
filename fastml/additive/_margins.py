"""Split a pair's values into what each of its columns can say alone, and the rest."""

import numpy as np

from fastml.linear.fitted._axes import Axis
from fastml.runtime._jit import Floats

_DAMPING = 1e-11  # Either column can hold the constant, and a cell may have no rows.


class Margins:
    """`products` is the pair's XᵀWX, by which the rest is made orthogonal to both columns."""

    def __init__(self, axes: tuple[Axis, ...], products: Floats) -> None:
        down, across = self._sizes = axes[0].size, axes[1].size
        cube = products.reshape(down, across, -1)
        weighted = np.vstack([cube.sum(axis=1), cube.sum(axis=0)])
        cube = weighted.reshape(-1, down, across)
        first, second = (axis.ties() for axis in axes)  # A cycle's ends stay joined.
        ties = np.zeros((down + across, first.shape[1] + second.shape[1]))
        ties[:down, : first.shape[1]], ties[down:, first.shape[1] :] = first, second
        normal = ties.T @ np.hstack([cube.sum(axis=2), cube.sum(axis=1)]) @ ties
        diagonal = normal.diagonal()
        normal += np.diag(_DAMPING * np.where(diagonal > 0, diagonal, 1))
        self._fit = ties @ np.linalg.solve(normal, ties.T @ weighted)

    def split(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        """From (cells, any) to the rest, the first column's part, and the second's."""
        parts = self._fit @ values
        down, across = parts[: self._sizes[0]], parts[self._sizes[0] :]
        return values - (down[:, None] + across).reshape(values.shape), down, across
