"""Cut rows into folds, or into training, validation and test sets."""

import contextlib
import numbers
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_narwhals_dataframe, is_narwhals_series
from scipy import sparse

from fastml.data._arguments import check_integer, check_number
from fastml.data._cells import as_series
from fastml.data._hashing import draw_seed, mix
from fastml.data._indexes import check_indexes
from fastml.data._inputs import ColumnLike, FoldsLike, Seed, TableLike
from fastml.data._reading import as_frame
from fastml.data._targets import Labels
from fastml.runtime._jit import Array, Codes, Counts, Floats, kernel


@kernel
def _assign_folds(seed: np.uint64, first_row: int, n_folds: int, folds: Codes) -> None:
    block, place = divmod(first_row, n_folds)
    turn = np.int64(mix(seed, block) % np.uint64(n_folds))
    for row in range(len(folds)):
        if place == n_folds:
            block = block + 1
            place = 0
            turn = np.int64(mix(seed, block) % np.uint64(n_folds))
        folds[row] = place + turn - (n_folds if place + turn >= n_folds else 0)
        place += 1


def hashed_folds(seed: int, n_folds: int, n_rows: int, first_row: int = 0) -> Codes:
    """Row i goes to fold `(i + hash(seed, i // k)) mod k`, which needs no other row."""
    folds = np.empty(n_rows, np.int32)
    _assign_folds(np.uint64(seed), first_row, n_folds, folds)
    return folds


def rows_by_fold(folds: Codes, n_folds: int) -> list[Counts]:
    order = np.argsort(folds.astype(np.min_scalar_type(n_folds)), kind="stable")
    return np.split(order, np.cumsum(np.bincount(folds, minlength=n_folds))[:-1])


def _stratified_folds(seed: int, n_folds: int, labels: Labels) -> Codes:
    """The folds of scikit-learn's shuffled StratifiedKFold, but for classes of any size."""
    order = np.argsort(labels.codes.astype(np.uint16), kind="stable")
    classes = filter(len, np.split(order, np.cumsum(np.bincount(labels.codes))))
    folds = np.empty(len(order), np.int32)
    shuffler = np.random.RandomState(seed)
    dealt = 0
    for rows in sorted(classes, key=lambda rows: rows[0]):
        folds[rows] = shuffler.permutation(np.sort((dealt + np.arange(len(rows))) % n_folds))
        dealt += len(rows)
    return folds


@dataclass(frozen=True)
class Folds:
    """Test rows for each fold. Without `trains`, a fold trains on all the other rows."""

    n_rows: int
    tests: list[Counts]
    trains: list[Counts] | None = None

    def __len__(self) -> int:
        return len(self.tests)

    def train(self, fold: int) -> Counts:
        if self.trains is not None:
            return self.trains[fold]
        others = np.ones(self.n_rows, bool)
        others[self.tests[fold]] = False
        return np.flatnonzero(others)

    def test_weight(self, weights: Floats | None) -> float:
        total = sum(len(rows) if weights is None else weights[rows].sum() for rows in self.tests)
        if not total > 0:
            raise ValueError("there is nothing to score: every test row's weight is zero")
        return total

    def tests_every_row_once(self) -> bool:
        if self.trains is None:
            return True
        return bool((np.bincount(np.concatenate(self.tests), minlength=self.n_rows) == 1).all())


@contextlib.contextmanager
def naming_fold(fold: int, n_folds: int) -> Iterator[None]:
    """What is wrong with a fold's training rows need not be wrong with all rows."""
    try:
        yield
    except ValueError as error:
        if type(error) is not ValueError:
            raise
        raise ValueError(
            f"in the training rows of fold {fold + 1} of {n_folds}: {error}"
        ) from error


def check_fold_count(n_folds: int, n_rows: int, name: str = "cv") -> None:
    if n_folds > n_rows:
        raise ValueError(f"{name}={n_folds} asks for more folds than rows (n_samples={n_rows})")


def _check_rows(name: str, rows: Any, n_rows: int) -> Counts:
    rows = np.asarray(rows)
    if rows.dtype == bool and rows.shape == (n_rows,):
        rows = np.flatnonzero(rows)
    if rows.ndim != 1 or not rows.size or rows.dtype.kind not in "iu":
        raise ValueError(f"each side of a split of {name} must be a non-empty list of row numbers")
    if rows.min() < 0 or rows.max() >= n_rows:
        raise ValueError(f"{name} names rows from {rows.min()} to {rows.max()} among {n_rows}")
    return rows.astype(np.int64, copy=False)


def _from_pairs(name: str, pairs: Iterable[Any], n_rows: int) -> Folds:
    trains = []
    tests = []
    for pair in pairs:
        if not hasattr(pair, "__len__") or len(pair) != 2:
            raise ValueError(f"{name} must give (train, test) pairs, got {pair!r}")
        trains.append(_check_rows(name, pair[0], n_rows))
        tests.append(_check_rows(name, pair[1], n_rows))
    if not tests:
        raise ValueError(f"{name} gave no splits")
    general = Folds(n_rows, tests, trains)
    plain = Folds(n_rows, tests)
    complementary = (np.array_equal(rows, plain.train(at)) for at, rows in enumerate(trains))
    return plain if general.tests_every_row_once() and all(complementary) else general


def make_folds(
    cv: FoldsLike, y: Labels | Array, groups: ColumnLike, random_state: Seed, name: str = "cv"
) -> Folds:
    """Folds from a number, a scikit-learn splitter or (train, test) pairs."""
    values = y.codes if isinstance(y, Labels) else y
    n_rows = len(values)
    if groups is not None and len(groups) != n_rows:
        raise ValueError(f"groups has {len(groups)} values for {n_rows} rows")
    if isinstance(cv, numbers.Number):
        n_folds = check_integer(name, cv, 2)
        seed = draw_seed(random_state)
        check_fold_count(n_folds, n_rows, name)
        if groups is None:
            if isinstance(y, Labels):
                folds = _stratified_folds(seed, n_folds, y)
            else:
                folds = hashed_folds(seed, n_folds, n_rows)
            return Folds(n_rows, rows_by_fold(folds, n_folds))
        from sklearn.model_selection import GroupKFold

        cv = GroupKFold(n_folds, shuffle=True, random_state=seed)
    if hasattr(cv, "get_n_splits"):
        cv = cv.split(np.empty((n_rows, 1), bool), values, groups)
    if isinstance(cv, str) or not isinstance(cv, Iterable):
        raise ValueError(f"{name} must be a number, a splitter or (train, test) pairs, got {cv!r}")
    return _from_pairs(name, cv, n_rows)


def count_rows(data: Any) -> int:
    if isinstance(data, Mapping):
        return len(next(iter(data.values()), ()))
    return data.shape[0] if hasattr(data, "shape") else len(data)


def select_rows(data: Any, rows: Counts) -> Any:
    """Rows of anything that a user may pass, in the same container."""
    if is_narwhals_dataframe(data) or is_narwhals_series(data):
        return data[rows]
    if isinstance(data, Mapping):
        return {name: select_rows(column, rows) for name, column in data.items()}
    if isinstance(data, list | tuple | range):
        return [data[row] for row in rows]
    if sparse.issparse(data):
        return data.tocsr()[rows]
    if hasattr(data, "iloc"):
        return data.iloc[rows]
    if hasattr(data, "take") and as_series(data) is not None:
        return data.take(rows)
    data = as_frame(data)
    wrapped = nw.from_native(data, pass_through=True, allow_series=True)
    return data[rows] if wrapped is data else wrapped[rows].to_native()


def split(
    X: TableLike,
    y: ColumnLike,
    *,
    validation: float = 0.2,
    test: float = 0.2,
    random_state: Seed = 0,
) -> tuple[tuple[Any, Any], tuple[Any, Any], tuple[Any, Any]]:
    """Shuffle the rows and cut them into training, validation and test sets.

    Parameters
    ----------
    X, y : arrays, frames, lists or sparse matrices
    validation, test : float
        The shares to hold out. Their sizes round down.
    random_state : int or None
        The order is `np.random.RandomState(random_state).permutation(n_rows)`.

    Returns
    -------
    Three (X, y) pairs, in the containers that were given.

    Examples
    --------
    >>> train, validation, test = split([[row] for row in range(10)], list(range(10)))
    >>> train[1], validation[1], test[1]
    ([2, 8, 4, 9, 1, 6], [7, 3], [0, 5])
    """
    n_rows = count_rows(X)
    if count_rows(y) != n_rows:
        raise ValueError(f"X and y have inconsistent lengths: {n_rows} and {count_rows(y)} rows")
    if not n_rows:
        raise ValueError("X is empty: it has no rows")
    check_indexes({"X": X, "y": y})
    shares = check_number("validation", validation, 0, 1), check_number("test", test, 0, 1)
    if sum(shares) >= 1:
        raise ValueError(f"validation={validation} and test={test} leave no rows for training")
    n_validation, n_test = (int(round(share * n_rows, 6)) for share in shares)  # 0.29 × 100 is 29.
    order = np.random.RandomState(draw_seed(random_state)).permutation(n_rows)
    cuts = np.split(order, [n_rows - n_validation - n_test, n_rows - n_test])
    first, second, third = ((select_rows(X, rows), select_rows(y, rows)) for rows in cuts)
    return first, second, third
