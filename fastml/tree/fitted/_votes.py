"""Turn the answers of one tree per class into one class.

Every resolver is the same contest. The candidates are the trees that say yes, or all if none
does, and the highest score wins: the `merit` of the node that the row reached, plus the row's
nearness to the class prototype. A resolver just decides which of the two are not zero.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastml.data._hashing import mix
from fastml.runtime._jit import Array, Codes, Counts, Floats, Words, frozen, kernel, step
from fastml.runtime._vectors import lowest_bit
from fastml.tree.fitted._tree import Tree

RESOLVERS = ("prototype", "depth", "gain", "random", "probability")
_TIE = 1e-9
_SMOOTHING = 10


class Votes(NamedTuple):
    """What each class's tree says of each row. All three arrays are rows × classes.

    Attributes
    ----------
    answer : bool array
    depth : int array
        The length of the row's path.
    gain : float array
        The sum of the information gains along it.
    """

    answer: Array
    depth: Counts
    gain: Floats


class VotingRule(NamedTuple):
    """`verdict` and `merit` cover the nodes of all trees, which start at `offsets`.

    A row's nearness to the prototypes is `base` plus the lines of `slope` of its set bits.
    """

    offsets: Codes
    verdict: Codes
    merit: Floats
    base: Floats
    slope: Floats
    seed: np.uint64

    @classmethod
    def plain(cls, trees: Sequence[Tree], seed: int = 0) -> "VotingRule":
        """Each node's majority, and no preference among candidates."""
        verdict = np.concatenate([tree.majority for tree in trees])
        offsets = np.cumsum([0, *map(len, trees[:-1])], dtype=np.int32)
        nowhere = np.zeros(len(trees)), np.empty((0, len(trees)))
        return cls(offsets, verdict, np.zeros(len(verdict)), *nowhere, np.uint64(seed))


def smoothed_share(tree: Tree) -> Floats:
    """Each node's share of positives, drawn toward its parent's."""
    shares = tree.shrunk(tree.sums[:, 1:] / tree.size[:, None], _SMOOTHING + tree.shrinkage)
    return np.maximum(shares[:, 0], np.finfo(float).tiny)


def prototype_terms(
    prototypes: Floats, bit_weights: Floats, size: int | None
) -> tuple[Floats, Floats]:
    """Minus the squared distance is linear in a row's bits, because x² = x."""
    weights = np.tile(bit_weights, (len(prototypes), 1))
    if size is not None:
        np.put_along_axis(weights, np.argsort(-prototypes, kind="stable")[:, size:], 0, axis=1)
    return -(weights * prototypes**2).sum(axis=1), (weights * (2 * prototypes - 1)).T.copy()


def with_merits(vote_rule: VotingRule, trees: Sequence[Tree], resolver: str) -> VotingRule:
    sign = 2 * vote_rule.verdict - 1  # What makes a yes convincing makes a no unconvincing.
    if resolver == "depth":
        return vote_rule._replace(
            merit=-1.0 * sign * np.concatenate([tree.depth for tree in trees])
        )
    if resolver == "gain":
        return vote_rule._replace(merit=sign * np.concatenate([t.above(t.gain) for t in trees]))
    if resolver == "probability":
        merit = np.log(np.concatenate([smoothed_share(tree) for tree in trees]))
        return vote_rule._replace(verdict=np.zeros_like(vote_rule.verdict), merit=merit)
    return vote_rule


@step
def _measure_nearness(vote_rule: VotingRule, row: Words, nearness: Floats) -> None:
    for label in range(len(nearness)):
        nearness[label] = vote_rule.base[label]
    for word in range(len(row) if len(vote_rule.slope) else 0):
        bits = row[word]
        while bits:
            slope = vote_rule.slope[np.uint64(64 * word + lowest_bit(bits))]
            bits &= bits - np.uint64(1)
            for label in range(len(nearness)):
                nearness[label] += slope[label]


@step
def resolve(vote_rule: VotingRule, nodes: Codes, row: Words, scratch: Floats) -> int | np.int64:
    """The class of a row that stands at `nodes`.

    `scratch` is 2 × classes. Its first line caches the row's nearness: set its first cell to NaN
    for each new row.
    """
    n_yes = winner = 0
    for label in range(len(nodes)):
        yes = vote_rule.verdict[np.uint32(nodes[label])]
        n_yes = n_yes + yes
        winner = winner + yes * label
    if n_yes == 1:
        return winner
    nearness, scores = scratch[0], scratch[1]
    if nearness[0] != nearness[0]:
        _measure_nearness(vote_rule, row, nearness)
    best = -np.inf
    for label in range(len(nodes)):
        node = np.uint32(nodes[label])
        is_candidate = vote_rule.verdict[node] == min(n_yes, 1)
        scores[label] = vote_rule.merit[node] + nearness[label] if is_candidate else -np.inf
        best = max(best, scores[label])
    n_tied = 0
    for label in range(len(nodes)):
        if scores[label] >= best - _TIE:
            scores[n_tied] = label
            n_tied += 1
    if n_tied == 1:
        return np.int64(scores[0])
    state = vote_rule.seed
    for word in row:
        state = mix(state, word)
    return np.int64(scores[state % np.uint64(n_tied)])


@kernel
def _resolve_rows(
    vote_rule: VotingRule, nodes: Codes, words: Words, scratch: Floats, winners: Codes
) -> None:
    for row in range(len(words)):
        scratch[0, 0] = np.nan
        winners[row] = resolve(vote_rule, nodes[row], words[row], scratch)


def resolve_rows(vote_rule: VotingRule, leaves: Codes, words: Words) -> Codes:
    """`leaves` is rows × trees, among the nodes of all trees."""
    winners = np.empty(len(words), np.int32)
    scratch = np.empty((2, leaves.shape[1]))
    _resolve_rows(vote_rule, leaves, frozen(words), scratch, winners)
    return winners
