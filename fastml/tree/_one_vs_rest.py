"""One tree for each class, and a resolver for when they disagree."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fastml.base._scoring import Readout, Scoring
from fastml.data._arguments import check_choice, check_integer
from fastml.data._cells import as_list
from fastml.data._costs import cheapest
from fastml.data._hashing import draw_seed
from fastml.data._inputs import ClassWeight, ColumnChoice, Costs, Seed, TableLike
from fastml.data._table import Table
from fastml.data._targets import class_positions
from fastml.runtime._jit import Array, Codes, Floats
from fastml.runtime._threads import slices
from fastml.tree._base import BaseTreeClassifier
from fastml.tree._grower import Finished
from fastml.tree._recipe import Recipe, check_betas
from fastml.tree.fitted._model import TreeModel
from fastml.tree.fitted._view import TreeView
from fastml.tree.fitted._votes import (
    RESOLVERS,
    Votes,
    VotingRule,
    prototype_terms,
    resolve_rows,
    smoothed_share,
    with_merits,
)
from fastml.tree.growth._growth import TreeSpec
from fastml.tree.growth._statistic import Statistic
from fastml.tree.table._preparation import Plan

_CHUNK_VOTES = 2**21
_CHUNK_BITS = 2**26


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
    random_state: Seed

    def __init__(
        self,
        *,
        resolver: str | Callable[[Votes], Any] = "prototype",
        prototype_size: int | None = None,
        random_state: Seed = 0,
        beta: Any = 1.0,
        max_depth: int | None = None,
        min_samples_leaf: float | None = None,
        min_weight_fraction_leaf: float = 0.0,
        min_gain: float = 0.0,
        prune_alpha: float | None = None,
        prune_risk: str = "error",
        attributes: ColumnChoice = None,
        class_weight: ClassWeight = None,
        costs: Costs = None,
        category_splits: str = "subset",
        gap_side: str = "best",
        shrinkage: float = 0.0,
        max_thresholds: int | None = 64,
        weighting: str = "auto",
        categorical_features: ColumnChoice = "auto",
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
        if self.costs is not None and self.resolver != "probability":
            raise ValueError(
                f"costs need probabilities, so resolver='probability', not {self.resolver!r}"
            )

    def _specs(self, recipe: Recipe, plan: Plan, all_classes: Array) -> list[TreeSpec]:
        census = plan.census
        rules = recipe.rules(plan.weights, plan)
        betas = check_betas("beta", self.beta)
        classes = census.classes
        if np.ndim(self.beta) == 0:
            betas = betas.repeat(len(classes))
        elif len(betas) == len(all_classes):
            betas = betas[class_positions(as_list(classes), as_list(all_classes))]
        elif len(betas) == np.count_nonzero(census.class_totals):  # The others never split.
            betas = betas[(np.cumsum(census.class_totals > 0) - 1).clip(0)]
        elif len(betas) != len(classes):
            raise ValueError(f"beta has {len(betas)} values for {len(all_classes)} classes")
        codes = np.arange(len(classes))
        statistic = Statistic(2, plan.rows_a_count)
        return [
            TreeSpec(statistic, rules._replace(beta=beta), (codes == code).astype(np.int32))
            for code, beta in enumerate(betas.tolist())
        ]

    def _model_from(self, finished: Sequence[Finished], plan: Plan) -> TreeModel:
        means = np.array([counts / max(1, tree.sums[0, 1]) for tree, counts in finished])  # type: ignore[operator]
        model = super()._model_from(finished, plan)
        return replace(model, prototypes=means, seed=draw_seed(self.random_state))

    def _vote_rule(self) -> VotingRule:
        """Made when asked, so the resolver of a fitted model can be changed without a new fit."""

        def make() -> VotingRule:
            self._check_arguments()
            vote_rule = VotingRule.plain(model.trees, model.seed)
            if resolver == "prototype":
                weights = model.layout.bit_weights()
                assert model.prototypes is not None
                base, slope = prototype_terms(model.prototypes, weights, self.prototype_size)
                vote_rule = vote_rule._replace(base=base, slope=slope)
            vote_rule = with_merits(vote_rule, model.trees, resolver)
            weightless = [not tree.sums[0, 1] for tree in model.trees]
            vote_rule.merit[vote_rule.offsets[weightless]] = -np.inf
            return vote_rule

        model = self._model
        resolver = "random" if callable(self.resolver) else self.resolver
        return model.remember((resolver, self.prototype_size), make)

    def _scoring(self) -> Scoring:
        if self.resolver != "probability":
            raise ValueError(
                f"cannot reproduce resolver={self.resolver!r}; set resolver='probability'"
            )
        size = float(np.ptp(smoothed_share(self._model.trees[0])))
        return Scoring(self._model, Readout.SHARES, size)

    def _pictures(self) -> dict[str, str]:
        return {"trees": "trees"}

    def _leaves(self, table: Table) -> Codes:
        """Rows × trees, among the nodes of all trees."""
        return np.ascontiguousarray(self._model.leaves(table).T)

    def _votes_at(self, leaves: Array) -> Votes:
        def of_nodes() -> Votes:
            depth = np.concatenate([tree.depth for tree in trees])
            gain = np.concatenate([tree.above(tree.gain) for tree in trees])
            return Votes(VotingRule.plain(trees).verdict == 1, depth, gain)

        trees = self._model.trees
        return Votes(*(values[leaves] for values in self._model.remember("votes", of_nodes)))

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

    def _resolve(self, leaves: Codes, table: Table) -> Codes:
        layout = self._model.layout
        chunks = slices(len(leaves), _CHUNK_BITS // (len(layout.thresholds) + 1))
        words = (layout.encode(table if len(chunks) == 1 else table.take(at)) for at in chunks)
        return np.concatenate(
            [resolve_rows(self._vote_rule(), leaves[at], own) for at, own in zip(chunks, words)]
        )

    def _decide(self, table: Table) -> Codes:
        def decide(rows: Table) -> Codes:
            if (costs := self._costs()) is not None:
                self._check_arguments()
                return cheapest(self._probabilities(rows), costs)
            if callable(self.resolver):
                return self._ask_resolver(self.resolver, self._leaves(rows))
            return self._resolve(self._leaves(rows), rows)

        chunks = slices(len(table), _CHUNK_VOTES // len(self.classes_))
        return (
            decide(table)
            if len(chunks) == 1
            else np.concatenate([decide(table.take(at)) for at in chunks])
        )

    @property
    def trees_(self) -> tuple[TreeView, ...]:
        return self._views()

    def apply(self, X: TableLike) -> Array:
        """The index of each row's leaf in each of `trees_`: rows × classes."""
        return self._by_chunk(X, self._leaves) - self._model.routes.roots

    def votes(self, X: TableLike) -> Votes:
        """What every tree says of every row, before any resolver."""
        return self._votes_at(self._by_chunk(X, self._leaves))

    def predict(self, X: TableLike) -> Array:
        """The class of each row."""
        shared = not callable(self.resolver)  # The user's code runs on the user's thread.
        winners = self._by_chunk(X, self._decide, shared)
        return self.classes_.take(winners)

    @property
    def predict_proba(self) -> Callable[[Any], Floats]:
        """`predict_proba(X)`: smoothed leaf shares that sum to 1, rows × classes."""
        if self.resolver != "probability":
            raise AttributeError(
                f"predict_proba needs resolver='probability'; with resolver={self.resolver!r} "
                "it could contradict predict"
            )

        def predict_proba(X: TableLike) -> Floats:
            return self._by_chunk(X, self._probabilities)

        return predict_proba

    def _probabilities(self, table: Table) -> Floats:
        leaves = self._leaves(table)
        shares = np.exp(self._vote_rule().merit[leaves])
        shares /= shares.sum(axis=1, keepdims=True)
        winners = self._resolve(leaves, table)
        tied = np.flatnonzero(shares.argmax(axis=1) != winners)  # One ulp makes argmax agree.
        shares[tied, winners[tied]] = np.nextafter(shares[tied].max(axis=1), 1)
        return shares
