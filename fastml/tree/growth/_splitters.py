"""Find the best split of one column, from its listing."""

from typing import NamedTuple

import numpy as np

from fastml.runtime._jit import Codes, Counts, Floats, Words, step, step_by_type
from fastml.tree.growth._criterion import AT_ONCE, Criterion, best_cut
from fastml.tree.growth._histogram import Listing
from fastml.tree.growth._nodes import ABOVE, ABOVE_OR_MISSING, AMONG, EQUAL, Split
from fastml.tree.growth._rules import Rules
from fastml.tree.table._storage import LEVELS, ORDERED, Columns

_BINS_IN_A_BYTE = 256
_MANY_LEVELS = 12  # Up to here, no level is too rare to stand alone.


class Best(NamedTuple):
    """A node's best split so far."""

    score: float
    split: Split


class Winner(NamedTuple):
    """What else is known of the best split: the sums of its "no" side, and its set of levels."""

    no: Counts
    levels: Words


class LevelRanking(NamedTuple):
    """Scratch for sorting a node's levels. A group is one of them, or all the rare ones."""

    group_of: Codes  # By place in the listing.
    sums: Counts  # Groups × lanes.
    keys: Floats
    order: Codes
    running: Counts


class Splitter(NamedTuple):
    """A table without unordered levels has no `ranking`, and their splitter is not compiled.

    Tables with many bins are rare enough that all have one, which spares `precompile` a variant.
    """

    listing: Listing
    winner: Winner
    ranking: LevelRanking | None

    @classmethod
    def blank(cls, columns: Columns, n_lanes: int, n_words: int) -> "Splitter":
        length = int(np.diff(columns.slots).max()) + 3 + AT_ONCE
        bins, group_of, order = np.empty((3, length), np.int32)
        bins[:2] = 1, 2  # The listing of a bit, which never changes.
        running, sums, ranked = np.zeros((3, length * n_lanes), np.int64)
        winner = Winner(np.empty(n_lanes, np.int64), np.empty(n_words, np.uint64))
        has_wide_bins = np.diff(columns.slots).max() > _BINS_IN_A_BYTE
        if not (has_wide_bins or (columns.kinds == LEVELS).any()):
            return cls(Listing(bins, running), winner, None)
        ranking = LevelRanking(group_of, sums.reshape(length, -1), np.empty(length), order, ranked)
        return cls(Listing(bins, running), winner, ranking)


@step
def _keep_side(criterion: Criterion, running: Counts, lines: tuple[int, int], no: Counts) -> int:
    """Write the sums between two lines to `no`, and return their size."""
    size = 0
    for lane in range(len(no)):
        no[lane] = running[lines[1] * len(no) + lane] - running[lines[0] * len(no) + lane]
        size += no[lane] if criterion.n_classes or not lane else 0
    return size


@step
def _flip(criterion: Criterion, no: Counts) -> None:
    for lane in range(len(no)):
        no[lane] = criterion.totals[lane] - no[lane]


@step
def _try_thresholds(
    splitter: Splitter,
    criterion: Criterion,
    manner: tuple[bool, bool],
    listed: tuple[int, int, int],
    best: Best,
) -> Best:
    """`listed` is the column, its number of bins and the length of its listing."""
    bins, running = splitter.listing
    column, n_bins, count = listed
    tries_missing, centred = manner
    has_missing = np.int64(bins[0] == 0)
    for missing_says_yes in range(1 + has_missing):
        first = 1 + missing_says_yes
        stop = count + missing_says_yes
        # Missing values alone are "no" to a threshold below all values.
        if has_missing and not missing_says_yes:
            first += tries_missing or bins[1] == 1
        if missing_says_yes and not tries_missing:
            first = count
        cut, score = best_cut(criterion, running, (first, stop, missing_says_yes, 0), best.score)
        if cut < 0:
            continue
        no_size = _keep_side(criterion, running, (missing_says_yes, cut), splitter.winner.no)
        last = np.int64(n_bins - 1 if cut == count else max(bins[cut - 1], 1))
        if centred and cut < count:
            last = (last + bins[cut] - 1) // 2
        follow_larger = tries_missing and not has_missing and 2 * no_size < criterion.size
        form = ABOVE_OR_MISSING if missing_says_yes or follow_larger else ABOVE
        best = Best(score, Split(column, form, last))
    return best


@step
def _group_levels(
    listing: Listing, count: int, n_classes: int, few: int, ranking: LevelRanking
) -> int:
    """Fill in `group_of` and `sums`. The unknown levels of bin 0 count as rare."""
    n_lanes = ranking.sums.shape[1]
    running = listing.running
    n_groups = 0
    rare = -1
    for at in range(count):
        size = 0
        for lane in range(max(1, n_classes)):
            size += running[(at + 1) * n_lanes + lane] - running[at * n_lanes + lane]
        group = rare if size < few and rare >= 0 else n_groups
        rare = group if size < few else rare
        for lane in range(n_lanes):
            own = running[(at + 1) * n_lanes + lane] - running[at * n_lanes + lane]
            ranking.sums[group, lane] = own + (ranking.sums[group, lane] if group < n_groups else 0)
        ranking.group_of[at] = group
        n_groups = max(n_groups, group + 1)
    return n_groups


@step
def _rank(ranking: LevelRanking, n_groups: int, n_classes: int, lane: int) -> None:
    """Sort the groups by their share of one class or their mean, and sum them in that order."""
    _, sums, keys, order, running = ranking
    for group in range(n_groups):
        size = 0
        for other in range(max(1, n_classes)):
            size += sums[group, other]
        keys[group] = sums[group, lane] / size
        order[group] = group
    stride = n_groups
    while stride > 1:  # Shell's sort. Equal keys keep the order of their levels.
        stride = max(1, stride * 5 // 16)
        for at in range(stride, n_groups):
            key = keys[at]
            group = order[at]
            place = at
            while place >= stride and (
                keys[place - stride] > key
                or (keys[place - stride] == key and order[place - stride] > group)
            ):
                keys[place] = keys[place - stride]
                order[place] = order[place - stride]
                place = place - stride
            keys[place] = key
            order[place] = group
    n_lanes = sums.shape[1]
    for at in range(n_groups):
        for other in range(n_lanes):
            running[(at + 1) * n_lanes + other] = (
                running[at * n_lanes + other] + sums[order[at], other]
            )


@step
def _keep_set(
    ranking: LevelRanking,
    splitter: Splitter,
    criterion: Criterion,
    column: int,
    count: int,
    cut: int,
) -> Split:
    """The first `cut` ranked groups against the rest. Levels that the node lacks say "no".

    So "yes" is the smaller side, unless that holds the unknown levels of bin 0.
    """
    bins = splitter.listing.bins
    no, levels = splitter.winner
    size = _keep_side(criterion, ranking.running, (0, cut), no)
    for group in range(count):
        ranking.keys[group] = 0
    for at in range(cut):
        ranking.keys[ranking.order[at]] = 1
    first_say_no = 2 * size >= criterion.size
    if bins[0] == 0:
        first_say_no = ranking.keys[ranking.group_of[0]] == 1
    if not first_say_no:
        _flip(criterion, no)
    for word in range(len(levels)):
        levels[word] = 0
    n_members = member = 0
    for at in range(count):
        if (ranking.keys[ranking.group_of[at]] == 1) != first_say_no:
            n_members = n_members + 1
            member = bins[at]
            levels[member >> 6] |= np.uint64(1) << np.uint64(member & 63)
    return Split(column, np.int64(EQUAL if n_members == 1 else AMONG), np.int64(member))


def _rank_levels(
    ranking: LevelRanking,
    splitter: Splitter,
    criterion: Criterion,
    rules: Rules,
    listed: tuple[int, int, int],
    best: Best,
) -> Best:
    column, n_bins, count = listed
    listing, winner, _ = splitter
    if not rules.few:
        first = np.int64(listing.bins[0] == 0)
        cut, score = best_cut(
            criterion, listing.running, (first + 1, count + 1, first, 1), best.score
        )
        if cut < 0:
            return best
        _keep_side(criterion, listing.running, (cut - 1, cut), winner.no)
        _flip(criterion, winner.no)
        return Best(score, Split(column, np.int64(EQUAL), np.int64(listing.bins[cut - 1])))
    few = rules.few if n_bins - 1 > _MANY_LEVELS else 0
    n_groups = _group_levels(listing, count, criterion.n_classes, few, ranking)
    lanes = (0, criterion.n_classes) if criterion.n_classes > 2 else (1, 2)
    for lane in range(lanes[0], lanes[1]):
        if criterion.totals[lane] or not criterion.n_classes:
            _rank(ranking, n_groups, criterion.n_classes, lane)
            cut, score = best_cut(criterion, ranking.running, (1, n_groups, 0, 0), best.score)
            if cut >= 0:
                best = Best(score, _keep_set(ranking, splitter, criterion, column, count, cut))
    return best


def _no_levels(
    _: None,
    splitter: Splitter,
    criterion: Criterion,
    rules: Rules,
    listed: tuple[int, int, int],
    best: Best,
) -> Best:
    return best


_try_levels = step_by_type(LevelRanking=_rank_levels, NoneType=_no_levels)


def _try_any(
    _: object,
    columns: Columns,
    splitter: Splitter,
    criterion: Criterion,
    rules: Rules,
    listed: tuple[int, int],
    best: Best,
) -> Best:
    column, count = listed
    kind = columns.kinds[column]
    n_bins = columns.slots[column + 1] - columns.slots[column]
    if kind == LEVELS:
        return _try_levels(
            splitter.ranking, splitter, criterion, rules, (column, n_bins, count), best
        )
    manner = rules.tries_missing or kind == ORDERED, rules.centred
    return _try_thresholds(splitter, criterion, manner, (column, n_bins, count), best)


def _try_bit(
    _: object,
    columns: Columns,
    splitter: Splitter,
    criterion: Criterion,
    rules: Rules,
    listed: tuple[int, int],
    best: Best,
) -> Best:
    running = splitter.listing.running
    cut, score = best_cut(criterion, running, (1, 2, 0, 0), best.score)
    if cut < 0:
        return best
    no_size = _keep_side(criterion, running, (0, 1), splitter.winner.no)
    form = ABOVE_OR_MISSING if rules.tries_missing and 2 * no_size < criterion.size else ABOVE
    return Best(score, Split(listed[0], form, 1))


try_column = step_by_type(Dense=_try_any, Bits=_try_bit, Sparse=_try_any)
