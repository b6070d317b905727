"""A sample of each column's distinct values that is the same for any order or batches of the rows.

A column of few values keeps them all. Any other keeps those whose hash starts with `halvings`
zeros, for the least number at which they fit. Small whole numbers always stay, since counts
pile up on them. Every kept value has its exact weight, so sketches merge without loss.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastml.data._table import as_strided, copy_strided, fetch_share
from fastml.data._thresholds import Tally, tally_block
from fastml.runtime._jit import Array, Counts, Floats, Words, frozen, kernel, step
from fastml.runtime._threads import checkpoint, parallel_map, slices, thread_count
from fastml.runtime._vectors import bits_of, lanes_equal, load, lowest_bit, prefetch

_SMALL = 256
_RUN = 64  # A bit of a word for each row.
_SET_CELLS = 2**19
_CHUNK_CELLS = 2**21
_NO_WEIGHTS = frozen(np.empty(0))


def sketch_size(n_thresholds: int) -> int:
    return max(8192, min(32 * n_thresholds, 2**17), 2 * n_thresholds)


@step
def _hash(value: float) -> np.uint64:
    bits = bits_of(value)
    return (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)


@step
def _is_small(value: float) -> bool:
    return abs(value) <= _SMALL and value == np.floor(value)


@step
def _is_kept(value: float, halvings: int) -> bool:
    return _hash(value) <= ~np.uint64(0) >> np.uint64(halvings) or _is_small(value)


class Run(NamedTuple):
    """Sorted values as in a Tally, and for each column its halvings and the weight of all
    values.
    """

    starts: Counts
    values: Floats
    weights: Floats
    halvings: Counts
    totals: Floats


@kernel
def _merge(first: Run, second: Run, size: int, merged: Run) -> None:
    """`merged.halvings` comes in as the larger of the two."""
    stop = 0
    for column in range(len(merged.halvings)):
        start = merged.starts[column] = stop
        one, other = first.starts[column], second.starts[column]
        while one < first.starts[column + 1] or other < second.starts[column + 1]:
            ours = first.values[one] if one < first.starts[column + 1] else np.inf
            theirs = second.values[other] if other < second.starts[column + 1] else np.inf
            weight = 0.0
            if ours <= theirs:
                weight = weight + first.weights[one]
                one = one + 1
            if theirs <= ours:
                weight = weight + second.weights[other]
                other = other + 1
            merged.values[stop] = min(ours, theirs) + 0.0
            merged.weights[stop] = weight
            stop += 1
        while merged.halvings[column] or stop - start > size:
            kept = start
            n_sampled = 0
            for entry in range(start, stop):
                value = merged.values[entry]
                merged.values[kept] = value
                merged.weights[kept] = merged.weights[entry]
                stays = _is_kept(value, merged.halvings[column])
                kept = kept + stays
                n_sampled = n_sampled + (stays and not _is_small(value))
            stop = kept
            if n_sampled <= size:
                break
            merged.halvings[column] += 1
    merged.starts[-1] = stop


def _merged(first: Run, second: Run, size: int) -> Run:
    halvings = np.maximum(first.halvings, second.halvings)
    totals = first.totals + second.totals
    most = len(first.values) + len(second.values)
    merged = Run(np.empty_like(first.starts), np.empty(most), np.empty(most), halvings, totals)
    _merge(first, second, size, merged)
    for array in merged.values, merged.weights:  # Shortened in place, as nothing views them yet.
        array.resize(merged.starts[-1], refcheck=False)
    return merged


def exact_run(tally: Tally) -> Run:
    width = len(tally.starts) - 1
    totals = np.bincount(tally.columns(), tally.weights, width).astype(np.float64)
    starts, values, weights = map(np.ascontiguousarray, tally[:3])
    return Run(starts, values, weights, np.zeros(width, np.int64), totals)


def _thinned(run: Run, size: int) -> Run:
    if np.diff(run.starts).max(initial=0) <= size:
        return run
    return _merged(run, run._replace(starts=0 * run.starts, totals=0 * run.totals), size)


class _Sets(NamedTuple):
    """An open-addressed hash set for each column: columns × cells × (value, weight)."""

    cells: Floats
    n_sampled: Counts
    halvings: Counts
    missing_weights: Floats
    spare: Floats
    notable: Words  # For each column, a bit for each row of a run.
    run: Floats  # One column's.
    passes: Array  # A byte for each of those.


@step
def _home(cells: Floats, value: float) -> np.uint64:
    state = _hash(value)
    shift = np.uint64(64 - lowest_bit(len(cells)))
    return ((state ^ state >> np.uint64(29)) * np.uint64(0x94D049BB133111EB)) >> shift


@step
def _insert(cells: Floats, value: float, weight: float) -> bool:
    """Whether the value is new. An empty cell has no weight."""
    at = _home(cells, value)
    mask = np.uint64(len(cells) - 1)
    while cells[at, 1] != 0 and cells[at, 0] != value:
        at = (at + np.uint64(1)) & mask
    before = cells[at, 1]
    cells[at, 0] = value
    cells[at, 1] = before + weight
    return before == 0


@step
def _halve(sets: _Sets, column: int) -> None:
    cells = sets.cells[column]
    spare = sets.spare
    kept = 0
    n_sampled = 0
    sets.halvings[column] += 1
    bar = ~np.uint64(0) >> np.uint64(sets.halvings[column])
    for at in range(len(cells)):
        value, weight = cells[at, 0], cells[at, 1]
        spare[np.uint64(kept), 0] = value
        spare[np.uint64(kept), 1] = weight
        cells[at, 1] = 0
        kept += (weight != 0) & ((_hash(value) <= bar) | _is_small(value))
    for at in range(kept):
        _insert(cells, spare[at, 0], spare[at, 1])
        n_sampled += not _is_small(spare[at, 0])
    sets.n_sampled[column] = n_sampled


@step
def _mark_notable(values: Floats, stride: int, n_rows: int, sets: _Sets, column: int) -> None:
    """Mark the values of a run that may be kept, and fetch their cells while others are read."""
    bar = ~np.uint64(0) >> np.uint64(sets.halvings[column])
    run = sets.run
    passes = sets.passes
    copy_strided(values, stride, run[:n_rows])
    for at in range(len(run)):
        is_short = bits_of(run[at]) << np.uint64(20) == 0  # As small numbers and infinity are.
        passes[at] = (_hash(run[at]) <= bar) | is_short | (run[at] != run[at])
    notable = lanes_equal(load(passes, 0, _RUN), 1) & ~np.uint64(0) >> np.uint64(_RUN - n_rows)
    sets.notable[column] = notable
    cells = sets.cells[column]
    while notable and sets.halvings[column]:
        at = lowest_bit(notable)
        notable = notable & (notable - np.uint64(1))
        prefetch(cells, 2 * np.int64(_home(cells, run[np.uint64(at)])))


@kernel
def _sift(
    cells: Floats, steps: tuple[int, int], n_rows: int, weights: Floats, size: int, sets: _Sets
) -> bool:
    """Cell (row, column) lies at `row * steps[0] + column * steps[1]`. False at an infinity."""
    for start in range(0, n_rows, _RUN):
        for column in range(len(sets.cells)):
            fetch_share(cells, steps, (start + _RUN, _RUN), (column, len(sets.cells)))
            own = cells[start * steps[0] + column * steps[1] :]
            _mark_notable(own, steps[0], min(_RUN, n_rows - start), sets, column)
        for column in range(len(sets.cells)):
            own = cells[start * steps[0] + column * steps[1] :]
            notable = sets.notable[column]
            while notable:
                at = lowest_bit(notable)
                notable = notable & (notable - np.uint64(1))
                value = own[np.uint64(at * steps[0])] + 0.0
                weight = weights[start + at] if len(weights) else 1.0
                if value != value:
                    sets.missing_weights[column] += weight
                elif abs(value) == np.inf:
                    return False
                elif _is_kept(value, sets.halvings[column]):
                    is_new = _insert(sets.cells[column], value, weight)
                    sets.n_sampled[column] += is_new and not _is_small(value)
                    while sets.n_sampled[column] > size:
                        _halve(sets, column)
    return True


def _set_length(size: int) -> int:
    return 1 << (3 * (size + 2 * _SMALL) // 2).bit_length()


def _head_start(block: Array, size: int) -> Counts:
    """Halvings that each column will very likely pass, judged by the repeats in some of
    its rows.
    """
    some = np.sort(block[:: len(block) // 2048 + 1].T.astype(np.float64, order="C"))
    known = (some == some).sum(axis=1)
    repeats = (some[:, 1:] == some[:, :-1]).sum(axis=1)
    distinct = np.minimum(len(block) * known / some.shape[1], known**2 / (2 * repeats + 4))
    return np.log2(np.maximum(1, distinct / (1.3 * size))).astype(np.int64)


def _sift_columns(
    block: Array, weights: Floats | None, size: int, hasty: bool = True
) -> tuple[Run, Array] | None:
    """None at an infinity. A column that never passes its head start may have lost too much."""
    start = _head_start(block, size) * hasty
    width = block.shape[1]
    length = _set_length(size)
    counters = np.zeros(width, np.int64), start.copy(), np.zeros(width)
    marks = np.empty(width, np.uint64), np.zeros(_RUN), np.empty(_RUN, np.uint8)
    sets = _Sets(np.zeros((width, length, 2)), *counters, np.empty((length, 2)), *marks)
    for rows in slices(len(block), _CHUNK_CELLS // width):
        checkpoint()
        own = _NO_WEIGHTS if weights is None else frozen(weights[rows])
        if not _sift(*as_strided(block[rows]), rows.stop - rows.start, own, size, sets):
            return None
    if (start * (sets.halvings == start)).any():
        return _sift_columns(block, weights, size, hasty=False)
    held = [cells.take(np.flatnonzero(cells[:, 1] > 0), axis=0) for cells in sets.cells]
    entries = np.concatenate([each.take(each[:, 0].argsort(), axis=0) for each in held]).T.copy()
    totals = (len(block) if weights is None else weights.sum()) - sets.missing_weights
    starts = np.cumsum([0, *map(len, held)])
    return Run(starts, entries[0], entries[1], sets.halvings, totals), sets.missing_weights > 0


def _side_by_side(runs: list[Run]) -> Run:
    if len(runs) == 1:
        return runs[0]
    starts = np.cumsum(np.concatenate([[0], *(np.diff(run.starts) for run in runs)]))
    return Run(starts, *map(np.concatenate, list(zip(*runs))[1:]))


def sketch_block(table: Any, weights: Floats | None, size: int) -> tuple[Run, Array]:
    """Of a table's block of numbers: its sketch, and which columns have missing values.

    Weights are positive.
    """
    block = table.numbers
    n_rows, width = block.shape
    if sparse.issparse(block) or not width:
        incomplete = table.find_missing()
        return _thinned(exact_run(tally_block(block, weights)), size), incomplete
    if n_rows <= 2 * size:  # Sorting so few is quicker.
        incomplete = table.find_missing()
        groups = slices(width, _SET_CELLS // max(1, 4 * n_rows))
        runs = parallel_map(
            lambda group: _thinned(exact_run(tally_block(block[:, group], weights)), size), groups
        )
        return _side_by_side(runs), incomplete
    groups = slices(width, min(_SET_CELLS // _set_length(size), -(-width // thread_count())))
    sifted: list[Any] = parallel_map(lambda at: _sift_columns(block[:, at], weights, size), groups)
    if None in sifted:
        table.find_missing()  # It names the infinity.
    return _side_by_side([run for run, _ in sifted]), np.concatenate(
        [missing for _, missing in sifted]
    )


class Sketch(NamedTuple):
    """Runs wait until they are of a size, so that many small batches merge in n log n."""

    runs: tuple[Run, ...]
    size: int

    def merge(self, other: "Sketch") -> "Sketch":
        runs = [*self.runs, *other.runs]
        while len(runs) > 1 and len(runs[-2].values) <= 2 * len(runs[-1].values):
            runs[-2:] = [_merged(runs[-2], runs[-1], self.size)]
        return Sketch(tuple(runs), self.size)

    def tally(self) -> Tally:
        """A sampled value stands for those that were dropped, but not for more spikes like it."""
        run = self.runs[-1]
        for earlier in reversed(self.runs[:-1]):
            run = _merged(earlier, run, self.size)
        tally = Tally(run.starts, run.values, run.weights.copy(), np.ones(len(run.values)))
        for column in np.flatnonzero(run.halvings).tolist():
            own = slice(*run.starts[column : column + 2])
            total = run.totals[column]
            values = run.values[own]
            weights = tally.weights[own]
            sampled = (np.abs(values) > _SMALL) | (values != np.floor(values))
            shares = sampled * np.minimum(weights, total / 1024)
            weights += max(0.0, total - weights.sum()) * shares / shares.sum()
            tally.distinct[own][sampled] = 2.0 ** run.halvings[column]
        return tally
