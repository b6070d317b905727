"""Read `.mat` and `.npz` files that hold `x` and `y`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fastml.io.data_files._names import Names

SUFFIXES = (".mat", ".npz")


def _load(path: Path) -> dict[str, Any]:
    try:
        if path.suffix.lower() == ".npz":
            with np.load(path) as arrays:
                return {name: arrays[name] for name in arrays}
        from scipy.io import loadmat

        return {name: array for name, array in loadmat(path).items() if not name.startswith("__")}
    except Exception as error:  # Both readers fail in many types on bad bytes.
        raise ValueError(f"the file cannot be read as {path.suffix}: {error}") from error


def read_arrays(path: Path, *names: str | None) -> list[Any]:
    """The named arrays, in any letter case, or None for None. After the first, vectors are flat."""
    arrays = _load(path)
    lowered = {name.lower(): array for name, array in arrays.items()} | arrays
    found: list[Any] = []
    for name in names:
        if name is not None and name not in lowered:
            raise ValueError(f"the file holds no array {name!r}, only {sorted(arrays)}")
        array = None if name is None else lowered[name]
        is_vector = found and array is not None and array.ndim == 2 and 1 in array.shape
        found.append(array.ravel() if array is not None and is_vector else array)
    return found


def without_columns(X: Any, dropped: Sequence[str]) -> Any:
    """The columns that remain of a dense array keep their names, x0, x1 and so on."""
    if not dropped or X.ndim != 2:
        return X
    kept = Names([f"x{at}" for at in range(X.shape[1])]).kept(dropped)
    return X.tocsr()[:, kept] if hasattr(X, "tocsr") else {f"x{at}": X[:, at] for at in kept}
