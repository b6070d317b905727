"""A frame's columns as a block of numbers, without the copy that stacking them would be."""

from functools import cached_property
from typing import Any

import numpy as np

from fastml.data._inputs import NumberBlock
from fastml.runtime._jit import Array, Counts

_FEW_ROWS = 2048


class ColumnBlock:
    """Acts as the stacked array, which it makes only if asked for more than some of its rows."""

    def __init__(self, columns: list[Array]) -> None:
        self._columns = columns
        self.shape = (len(columns[0]), len(columns))
        self.dtype = np.result_type(*{column.dtype for column in columns})

    @cached_property
    def _whole(self) -> Array:
        return np.stack(self._columns).T

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Array:
        if isinstance(index, np.ndarray) and index.ndim == 1:
            return np.stack([column[index] for column in self._columns]).T
        if not isinstance(index, slice):
            return self._whole[index]
        return (
            np.concatenate([column[index] for column in self._columns]).reshape(self.shape[1], -1).T
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._whole, dtype, copy=copy)


def column_addresses(block: NumberBlock) -> Counts | None:
    """Where each column starts, if the block is long and each is an unbroken run of float64."""
    if isinstance(block, ColumnBlock):
        columns = block._columns
    elif isinstance(block, np.ndarray) and block.strides[0] == 8 and len(block) > _FEW_ROWS:
        columns = list(block.T)
    else:
        return None
    if not columns or not all(
        c.dtype == np.float64 and c.flags.c_contiguous and c.flags.aligned for c in columns
    ):
        return None
    return np.array([column.ctypes.data for column in columns], np.int64)
