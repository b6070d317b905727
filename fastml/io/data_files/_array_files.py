"""Read files that hold a matrix `x` and a vector `y`: `.mat`, `.npz` and LIBSVM."""

import contextlib
import io
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from fastml.data._inputs import TableLike
from fastml.io.data_files._formats import open_bytes
from fastml.io.data_files._names import Names
from fastml.runtime._jit import Floats
from fastml.runtime._limits import MAX_COLUMNS, check_count


@contextlib.contextmanager
def reading_as(name: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise
    except Exception as error:  # Other libraries' readers fail in many types on bad bytes.
        raise ValueError(f"the file cannot be read as {name}: {error}") from error


def _as_vector(array: Any) -> Any:
    """MATLAB has no vectors, and wraps each item of a cell array in an array of its own."""
    array = array.toarray() if sparse.issparse(array) else array
    if array.dtype == object:
        if any(np.size(item) > 1 for item in array.flat):
            raise ValueError("a cell of the target holds several values")
        items = [np.ravel(item).tolist()[0] if np.size(item) else None for item in array.flat]
        array = np.array(items, object).reshape(array.shape)
    return array.ravel() if array.ndim == 2 and 1 in array.shape else array


def _pick(arrays: Mapping[str, Any], name: str, suffix: str) -> Any:
    held = [key for key in arrays if not key.startswith("__")]
    if (key := name if name in held else {key.lower(): key for key in held}.get(name)) is None:
        raise ValueError(f"the file holds no array {name!r}, only {sorted(held)}")
    with reading_as(suffix):
        return arrays[key]


def read_arrays(path: Path, x: str, *vectors: str | None) -> list[Any]:
    """The named arrays, in any letter case, or None for None. No other array is unpacked."""
    from scipy.io import loadmat

    with contextlib.ExitStack() as stack:
        with reading_as(suffix := path.suffix.lower()):
            arrays = stack.enter_context(np.load(path)) if suffix == ".npz" else loadmat(path)
        rest = [name and _as_vector(_pick(arrays, name, suffix)) for name in vectors]
        return [_pick(arrays, x, suffix), *rest]


def read_libsvm(path: Path) -> tuple[Any, Floats]:
    """Column j holds the index j, so a file that counts from 1 leaves column 0 empty."""
    from sklearn.datasets import load_svmlight_file

    with reading_as("LIBSVM"), io.BufferedReader(open_bytes(path)) as file:
        X, y = load_svmlight_file(file, zero_based=True)
    check_count(X.shape[1], MAX_COLUMNS, "columns", "number them from 1")
    return sparse.csr_array(X), y


def index_range(X: TableLike) -> range:
    """The indices that a LIBSVM file seems to use: from 1, unless it has a 0."""
    return range(int(X.indices.min(initial=1) > 0), X.shape[1])


def at_indices(X: TableLike, indices: range) -> Any:
    """A file may end before the model's last index, or go on to ones that training never saw."""
    X.resize((X.shape[0], indices.stop))
    return X[:, indices.start :]


def without_columns(X: TableLike, dropped: Sequence[str]) -> Any:
    """The columns that remain of a dense array keep their names, x0, x1 and so on."""
    if not dropped or X.ndim != 2:
        return X
    kept = Names([f"x{at}" for at in range(X.shape[1])]).kept(dropped)
    return X.tocsr()[:, kept] if hasattr(X, "tocsr") else {f"x{at}": X[:, at] for at in kept}
