"""Read what goes with the rows: labels, numeric targets and weights."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import DataConversionWarning

from fastml.data._cells import Coded, as_cells, as_list, as_series, extract, factorise, is_missing
from fastml.data._columns import durations_or_dates_as_days
from fastml.data._inputs import ColumnLike, Label
from fastml.runtime._jit import Array, Codes, Floats, frozen, kernel
from fastml.runtime._limits import MAX_CLASSES, check_count, warn
from fastml.runtime._threads import parallel_map, slices

_CACHED_LABELS = 2**17


class Labels(NamedTuple):
    """Row i has the label `classes[codes[i]]`. Classes are sorted."""

    classes: Array
    codes: Codes

    def take(self, rows: Array | slice) -> "Labels":
        return Labels(self.classes, self.codes[rows])

    def among(self, classes: Array) -> "Labels":
        """Coded by the classes that a first pass over the data has found."""
        if np.array_equal(self.classes, classes):
            return self
        codes = class_positions(as_list(self.classes), as_list(classes)).take(self.codes)
        if codes.min(initial=0) < 0:
            raise ValueError("y has a class that the first pass over the data did not see")
        return Labels(classes, codes)

    def without_unused(self) -> "Labels":
        used = np.zeros(len(self.classes), bool)
        _mark_used(frozen(self.codes), used)
        if used.all():
            return self
        return Labels(self.classes[used], (np.cumsum(used, dtype=np.int32) - 1).take(self.codes))


@kernel
def _mark_used(codes: Codes, used: Array) -> None:
    n_unseen = len(used)
    for code in codes:
        if not used[np.uint32(code)]:
            used[np.uint32(code)] = True
            n_unseen = n_unseen - 1
            if not n_unseen:
                return


def _check_length(name: str, values: Any, n_rows: int | None) -> None:
    if n_rows is not None and len(values) != n_rows:
        raise ValueError(
            f"X and {name} have inconsistent lengths: {n_rows} rows and {len(values)} values"
        )


def _require(y: ColumnLike) -> None:
    if y is None:
        raise ValueError("this estimator requires y to be passed, but the target y is None")


def refuse_rows(problem: str, rows: Any) -> None:
    if rows.any():
        raise ValueError(
            f"{problem} in {rows.sum():,} of {len(rows):,} rows, first in row {rows.argmax()}; "
            "drop those rows or correct them"
        )


def _flat_labels(y: ColumnLike) -> Array | Coded:
    _require(y)
    if (series := as_series(y)) is not None:
        return extract(series)
    cells = as_cells(y)
    if cells.ndim == 2 and cells.shape[1] == 1:
        warn(
            "A column-vector y was passed when a 1d array was expected; it is read as y.ravel()",
            DataConversionWarning,
        )
        cells = cells[:, 0]
    if cells.ndim != 1:
        raise ValueError(f"y should be a 1d array of labels, got shape {cells.shape}")
    return cells


def _class_array(values: list[Any]) -> Array:
    numeric = all(isinstance(value, int | float | np.number | np.bool_) for value in values)
    if numeric and (classes := np.array(values)).tolist() == values:
        return classes
    return np.fromiter(values, object, len(values))


def _sorted_labels(values: Iterable[Any]) -> list[Any]:
    try:
        return sorted(values)
    except TypeError:
        return sorted(values, key=lambda value: (type(value).__name__, str(value)))


def _check_classes(values: list[Any]) -> None:
    for value in values:
        if isinstance(value, complex) or (isinstance(value, float) and not value.is_integer()):
            raise ValueError(
                f"Unknown label type: y is continuous (it holds {value!r}), and a classifier "
                "needs classes; use Ridge, or cut y into bins"
            )
    check_count(len(values), MAX_CLASSES, "classes", "check that y is not an id, or use Ridge")


def warn_about_classes(classes: Array, n_rows: int) -> None:
    """Many numbers are amounts, unless they count up from 0 or 1 as the codes of classes do."""
    count = len(classes)
    if classes.dtype.kind not in "iuf" or count <= 50 or count < min(n_rows / 10, 2000):
        return
    if not (classes[0] in (0, 1) and classes[-1] < count + 1 and n_rows >= 2 * count):
        warn(
            f"y holds {count:,} distinct numbers, and each becomes a class of its own; if they "
            "are amounts, use a regressor such as Ridge or RidgeCV"
        )


def _narrowed(integers: Array) -> tuple[Codes, int, int]:
    """They as int32, which may wrap, and their least and greatest. Memory is read just once."""
    codes = np.empty(len(integers), np.int32)

    def narrow(rows: slice) -> tuple[int, int]:
        codes[rows] = integers[rows]
        return int(integers[rows].min()), int(integers[rows].max())

    lows, highs = zip(*parallel_map(narrow, slices(len(integers), _CACHED_LABELS)))
    return codes, min(lows), max(highs)


def read_labels(y: ColumnLike, n_rows: int | None = None) -> Labels:
    cells = _flat_labels(y)
    _check_length("y", cells.codes if isinstance(cells, Coded) else cells, n_rows)
    if not isinstance(cells, Coded) and cells.dtype.kind in "biu" and len(cells):
        codes, low, high = _narrowed(cells)
        if high - low < MAX_CLASSES and -(2**30) < low < 2**30:
            if low:
                codes -= low
            return Labels(np.arange(low, high + 1).astype(cells.dtype), codes).without_unused()
    codes, values, *_ = cells if isinstance(cells, Coded) else factorise(cells)
    missing = np.array([*map(is_missing, values), True])
    refuse_rows("y has missing labels (None or NaN)", missing[codes])
    used, codes = Labels(np.arange(len(values)), codes.astype(np.int32)).without_unused()
    values = [values[code] for code in used]
    _check_classes(values)
    typed = not isinstance(cells, Coded) and cells.dtype != object
    ordered = _sorted_labels(values)
    classes = np.array(ordered, getattr(cells, "dtype", None)) if typed else _class_array(ordered)
    return Labels(classes, class_positions(values, ordered).take(codes))


def class_positions(some: Iterable[Any], classes: Iterable[Any]) -> Codes:
    """The place of each of `some` among `classes`, or -1."""
    places = {label: place for place, label in enumerate(classes)}
    return np.array([places.get(label, -1) for label in some], np.int32)


def find_class(argument: str, label: Label, classes: list[Any]) -> int:
    if (code := int(class_positions([label], classes)[0])) < 0:
        raise ValueError(f"{argument} must be one of the classes {classes[:10]}, got {label!r}")
    return code


def merge_classes(ours: Array, theirs: Array) -> Array:
    if ours.dtype.kind == theirs.dtype.kind != "O":
        merged = np.union1d(ours, theirs)
    else:
        merged = _class_array(_sorted_labels({*as_list(ours), *as_list(theirs)}))
    _check_classes(merged.tolist())
    return merged


def merge_class_totals(*both: tuple[Array, Floats]) -> tuple[Array, Floats]:
    """Of two pairs of classes and their weights."""
    classes = merge_classes(both[0][0], both[1][0])
    totals = np.zeros(len(classes))
    for own, weights in both:
        totals[class_positions(as_list(own), as_list(classes))] += weights
    return classes, totals


def _read_floats(name: str, values: Any) -> Floats:
    cells = as_cells(values)
    if cells.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} is {cells.dtype}")
    if cells.dtype.kind in "mMO":
        cells = durations_or_dates_as_days(cells)
    if cells.dtype == object:
        missing = np.array([is_missing(value) for value in cells.flat], bool).reshape(cells.shape)
        cells = np.where(missing, np.nan, cells)
    try:
        return frozen(np.asarray(cells, np.float64))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from None


def read_targets(y: ColumnLike, n_rows: int | None = None, name: str = "y") -> Floats:
    """One finite number a row, or a 2-D array of several."""
    _require(y)
    targets = _read_floats(name, y)
    if targets.ndim not in (1, 2) or 0 in targets.shape[1:]:
        raise ValueError(f"{name} must hold one or more numbers a row, got shape {targets.shape}")
    _check_length(name, targets, n_rows)
    if targets.size and not np.isfinite(targets).all():
        table = targets.reshape(len(targets), -1)
        refuse_rows(f"{name} has missing values (NaN)", np.isnan(table).any(axis=1))
        refuse_rows(f"{name} contains infinity", np.isinf(table).any(axis=1))
    return targets


def read_weights(sample_weight: ColumnLike, n_rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = read_targets(sample_weight, n_rows, "sample_weight")
    if weights.ndim != 1:
        raise ValueError(f"sample_weight must hold one number a row, got shape {weights.shape}")
    refuse_rows("sample_weight is negative", weights < 0)
    if n_rows and weights.max() > 1e290:
        raise ValueError(f"sample_weight holds {weights.max()}, too large to add up; rescale it")
    return weights


def are_whole(weights: Floats | None) -> bool:
    some_then_all = () if weights is None else (weights[:64], weights)
    return all((each == np.rint(each)).all() for each in some_then_all)


def refuse_weightless(total: float) -> None:
    if not total > 0:
        raise ValueError("there is nothing to learn from: every row's weight is zero")
