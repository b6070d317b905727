"""The kinds of input, each named once.

Some have no type in common, or come from packages that need not be installed. To a type checker
those are `Any`, and the reader of each checks it.
"""

from collections.abc import Collection, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

# An array, a sparse matrix, a frame, a BitMatrix, a dict of columns or a list of rows.
TableLike: TypeAlias = Any
# One value for each row, as a list, an array or a series. y may also have several columns.
ColumnLike: TypeAlias = Any
# The numbers of a table that was read: a 2-D array, or a CSR matrix.
NumberBlock: TypeAlias = Any
# A class as the user writes it: a number, a text, a truth value or a date.
Label: TypeAlias = Any
# Columns by name or position; for some arguments "auto" or None.
ColumnChoice: TypeAlias = Any
# A number of folds, a scikit-learn splitter, or pairs of training and test rows.
FoldsLike: TypeAlias = Any
# One of fastml's models. Some functions also take one of a forest's `trees_`.
Model: TypeAlias = Any
# matplotlib's axes, or None for new ones.
AxesLike: TypeAlias = Any

NameList: TypeAlias = Collection[str] | None
Seed: TypeAlias = int | np.random.RandomState | np.random.Generator | None
ClassWeight: TypeAlias = Mapping[Label, float] | str | None
Costs: TypeAlias = Mapping[Label, float] | ArrayLike | None
