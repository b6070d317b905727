"""One tree for each class, and a resolver for when they disagree."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastml.data._arguments import check_choice, check_integer
from fastml.data._hashing import draw_seed
from fastml.data._layout import Layout
from fastml.data._table import Table
from fastml.data._targets import class_positions
from fastml.runtime._jit import Array, Codes, Floats, Words
from fastml.runtime._threads import slices
from fastml.tree._base import BaseTreeClassifier, check_betas
from fastml.tree.fitted._view import TreeView
from fastml.tree.fitted._votes import (
    RESOLVERS,
    Ballot,
    Votes,
    prototype_terms,
    reach,
    resolve_rows,
    with_merits,
)
from fastml.tree.growth._sample import Grown, Question
from fastml.tree.growth.bits._gain import Rules
from fastml.tree.table._survey import Census

_CHUNK_VOTES = 2**21


class OneVsRestTreeClassifier(BaseTreeClassifier):
    """One ID3 tree for each class, which learns "is it this class?".

    If exactly one tree says yes, that is the answer. Otherwise the resolver picks among the trees
    that said yes, or among all if none did.

    Parameters
    ----------
    resolver : {"prototype", "depth", "gain", "random", "probability"} or callable
        The class whose mean training row is nearest; the shortest yes or the longest no; the
        yes of most gain or the no of least; any; or, whatever the answers, the largest smoothed
        leaf share. Only "probability" offers `predict_proba`. A callable gets the `Votes` of the
        undecided rows, a chunk at a time, and returns an index into `classes_` for each.
    prototype_size : int, optional
        Measure distance over only this many of a prototype's largest bits.
    random_state : int or None
        Seeds the hash of a row's bits that settles ties. None draws a seed at `fit`.
    beta : float, or one for each class
        The remaining parameters are those of `TreeClassifier`, and apply to every tree.

    Attributes
    ----------
    classes_ : array
    trees_ : tuple of TreeView, one for each class
    feature_importances_ : array, one share for each column of X

    Examples
    --------
    >>> X, y = [[1, 0, 0], [0, 1, 0], [0, 0, 1]], ["anger", "fear", "joy"]
    >>> model = OneVsRestTreeClassifier().fit(X, y)
    >>> model.predict([[0, 1, 0]]).tolist(), model.votes([[1, 1, 0]]).answer.tolist()
    (['fear'], [[True, True, False]])
    """

    resolver: str | Callable[[Votes], Any]
    prototype_size: int | None
    random_state: Any
    _prototypes: Floats
    _seed: int

    def __init__(
        self,
        *,
        resolver: str | Callable[[Votes], Any] = "prototype",
        prototype_size: int | None = None,
        random_state: Any = 0,
        beta: Any = 1.0,
        max_depth: int | None = None,
        min_samples_leaf: float | None = None,
        min_weight_fraction_leaf: float = 0.0,
        min_gain: float = 0.0,
        prune_alpha: float | None = None,
        prune_risk: str = "error",
        attributes: Any = None,
        class_weight: Any = None,
        max_thresholds: int = 64,
        categorical_features: Any = "auto",
        max_categories: int = 256,
        tidy_text: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_arguments(locals())

    def _check_arguments(self) -> None:
        super()._check_arguments()
        if not callable(self.resolver):
            check_choice("resolver", self.resolver, RESOLVERS)
        if self.prototype_size is not None:
            check_integer("prototype_size", self.prototype_size, 1)

    def _questions(self, rules: Rules, census: Census, all_classes: Array) -> list[Question]:
        betas, classes = check_betas("beta", self.beta), census.classes
        if np.ndim(self.beta) == 0:
            betas = betas.repeat(len(classes))
        elif len(betas) == len(all_classes):
            betas = betas[class_positions(classes.tolist(), all_classes.tolist())]
        elif len(betas) == np.count_nonzero(census.class_totals):  # The others never split.
            betas = betas[(np.cumsum(census.class_totals > 0) - 1).clip(0)]
        elif len(betas) != len(classes):
            raise ValueError(f"beta has {len(betas)} values for {len(all_classes)} classes")
        codes = np.arange(len(classes))
        return [
            Question((codes == code).astype(np.int32), 2, rules._replace(beta=beta))
            for code, beta in enumerate(betas.tolist())
        ]

    def _extras(self, grown: Sequence[Grown], layout: Layout) -> dict[str, Any]:
        n_bits = len(layout.thresholds)
        means = [table[1, :n_bits] / max(1, nodes.counts[0, 1]) for nodes, table in grown]
        return {"_prototypes": np.array(means), "_seed": draw_seed(self.random_state)}

    def _ballot(self) -> Ballot:
        """Made when asked, so the resolver of a fitted model can be changed without a new fit."""

        def make() -> Ballot:
            self._check_arguments()
            ballot = Ballot.plain(self._trees, self._seed)
            if resolver == "prototype":
                weights = self._layout.bit_weights()
                base, slope = prototype_terms(self._prototypes, weights, self.prototype_size)
                ballot = ballot._replace(base=base, slope=slope)
            ballot = with_merits(ballot, self._trees, resolver)
            weightless = [not tree.counts[0, 1] for tree in self._trees]
            ballot.merit[ballot.offsets[weightless]] = -np.inf
            return ballot

        resolver = "random" if callable(self.resolver) else self.resolver
        return self._remember((resolver, self.prototype_size), make)

    def _votes_at(self, leaves: Array) -> Votes:
        def of_nodes() -> tuple[Array, Votes]:
            plain = Ballot.plain(self._trees)
            depth = np.concatenate([tree.depth for tree in self._trees])
            gain = np.concatenate([tree.above(tree.gain) for tree in self._trees])
            return plain.offsets, Votes(plain.verdict == 1, depth, gain)

        offsets, votes = self._remember("votes", of_nodes)
        return Votes(*(values[leaves + offsets] for values in votes))

    def _ask_resolver(self, resolver: Callable[[Votes], Any], leaves: Array) -> Codes:
        votes = self._votes_at(leaves)
        winners = votes.answer.argmax(axis=1).astype(np.int32)
        undecided = np.flatnonzero(votes.answer.sum(axis=1) != 1)
        if len(undecided):
            chosen = np.asarray(resolver(Votes(*(values[undecided] for values in votes))))
            valid = chosen.shape == undecided.shape and chosen.dtype.kind in "iu"
            if not valid or chosen.min() < 0 or chosen.max() >= len(self.classes_):
                raise ValueError(
                    f"resolver must return one class index from 0 to {len(self.classes_) - 1} "
                    f"for each of its {len(undecided)} rows, got {chosen!r}"
                )
            winners[undecided] = chosen
        return winners

    def _classify(self, words: Words) -> Codes:
        def classify(rows: slice) -> Codes:
            leaves = reach(self._trees, words[rows])
            if callable(self.resolver):
                return self._ask_resolver(self.resolver, leaves)
            return resolve_rows(self._ballot(), leaves, words[rows])

        return np.concatenate(
            [*map(classify, slices(len(words), _CHUNK_VOTES // len(self._trees)))]
        )

    @property
    def trees_(self) -> tuple[TreeView, ...]:
        self._check_fitted()
        return tuple(TreeView(tree, self._layout) for tree in self._trees)

    def apply(self, X: Any) -> Array:
        """The index of each row's leaf in each of `trees_`: rows × classes."""
        return self._by_chunk(X, lambda table: reach(self._trees, self._layout.encode(table)))

    def votes(self, X: Any) -> Votes:
        """What every tree says of every row, before any resolver."""
        leaves = self.apply(X)
        return self._votes_at(leaves)

    def predict(self, X: Any) -> Array:
        """The class of each row."""
        shared = not callable(self.resolver)  # The user's code runs on the user's thread.
        winners = self._by_chunk(
            X, lambda table: self._classify(self._layout.encode(table)), shared
        )
        return self.classes_.take(winners)

    @property
    def predict_proba(self) -> Callable[[Any], Floats]:
        """`predict_proba(X)`: smoothed leaf shares that sum to 1, rows × classes."""
        if self.resolver != "probability":
            raise AttributeError(
                f"predict_proba needs resolver='probability'; with resolver={self.resolver!r} "
                "it could contradict predict"
            )

        def predict_proba(X: Any) -> Floats:
            return self._by_chunk(X, self._probabilities)

        return predict_proba

    def _probabilities(self, table: Table) -> Floats:
        words, ballot = self._layout.encode(table), self._ballot()
        leaves = reach(self._trees, words)
        shares = np.exp(ballot.merit[leaves + ballot.offsets])
        shares /= shares.sum(axis=1, keepdims=True)
        winners = resolve_rows(ballot, leaves, words)
        tied = np.flatnonzero(shares.argmax(axis=1) != winners)  # One ulp makes argmax agree.
        shares[tied, winners[tied]] = np.nextafter(shares[tied].max(axis=1), 1)
        return shares
