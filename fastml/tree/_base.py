"""What all tree estimators share: a recipe before the fit, and a TreeModel after it."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np

from fastml.base._classifier import TableClassifier
from fastml.base._estimator import TableEstimator
from fastml.base._scoring import Scoring
from fastml.data._arguments import check_choice, check_integer, check_number
from fastml.data._inputs import ColumnLike, TableLike
from fastml.data._level_review import LevelCounts
from fastml.data._parts import InMemory, Part, Parts
from fastml.data._table import Table
from fastml.data._weighting import declared_copies
from fastml.runtime._jit import Array, Floats
from fastml.runtime._threads import use_threads
from fastml.tree._grower import Finished, Grower, LocalGrower
from fastml.tree._recipe import Recipe, check_betas
from fastml.tree.fitted._model import TreeModel
from fastml.tree.fitted._pruning import RISKS, SQUARED_ERROR, Path, Pruner
from fastml.tree.fitted._text import trees_as_text
from fastml.tree.fitted._view import TreeView
from fastml.tree.fitted._votes import VotingRule
from fastml.tree.growth._growth import TreeSpec
from fastml.tree.table._preparation import Plan
from fastml.tree.table._survey import Census

_Estimator = TypeVar("_Estimator", bound="BaseTrees")


class BaseTrees(TableEstimator):
    _model: TreeModel

    def _check_arguments(self) -> None:
        recipe_of(self)

    def _adopt(self, model: TreeModel, **state: object) -> None:
        if model.classes is not None:
            state["classes_"] = model.classes
        else:
            state = {"_target_shape": (), "_transform": vars(self)["target_transform"]} | state
        self._become(model.layout.schema, _model=model, **state)

    def _by_chunk(
        self, X: TableLike, predict: Callable[[Table], Array], shared: bool = True
    ) -> Array:
        table = self._read(X)
        with use_threads(self.n_jobs):
            return self._model.by_chunk(table, predict, shared)

    def _views(self) -> tuple[TreeView, ...]:
        model = model_of(self)
        costs = self._costs()
        return tuple(TreeView(model, at, costs, self._transform) for at in range(len(model.trees)))

    def _shown_views(self) -> tuple[TreeView, ...]:
        """The trees that text and diagrams show when they are given the whole model."""
        return self._views()

    def _read_for_folds(self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike) -> Part:
        """Packed once, if they are all 0/1."""
        part = super()._read_for_folds(X, y, sample_weight)
        return part._replace(table=part.table.packed())

    def _scoring(self) -> Scoring:
        size = float(np.ptp(self._model.trees[0].values()))
        return Scoring(self._model, self._readout(1), size)

    def _size_facts(self) -> list[str]:
        return [f"{self.get_n_leaves():,} leaves{self._scale_note()}", f"depth {self.get_depth()}"]

    def get_n_leaves(self) -> int:
        """The number of leaves, summed over all trees."""
        return sum(tree.n_leaves for tree in model_of(self).trees)

    def get_depth(self) -> int:
        """The number of tests on the longest path."""
        return max(int(tree.depth[-1]) for tree in model_of(self).trees)

    @property
    def feature_importances_(self) -> Floats:
        """Each original column's share of what all splits gain."""
        return model_of(self).importances()


def recipe_of(estimator: BaseTrees) -> Recipe:
    return Recipe.of(vars(estimator))


def model_of(estimator: BaseTrees) -> TreeModel:
    estimator._check_fitted()
    return estimator._model


def adopt(estimator: BaseTrees, model: TreeModel, **state: object) -> None:
    estimator._adopt(model, **state)


def with_trees(estimator: _Estimator, trees: Sequence[Any], **arguments: Any) -> _Estimator:
    """A fitted copy with other trees, and the arguments under which a fit would grow them."""
    other = copy.copy(estimator)
    known = {name: value for name, value in arguments.items() if name in vars(other)}
    other.__dict__.update(known, _model=replace(estimator._model, trees=trees))
    return other


class PrunableTrees(BaseTrees):
    """Subclasses say what their trees are asked."""

    prune_alpha: float | None
    _shared_rows = range(4_000, 2**20)
    _growth = "tree"

    def _specs(self, recipe: Recipe, plan: Plan, all_classes: Array) -> list[TreeSpec]:
        """In a fold, `all_classes` also has those that only other rows have."""
        raise NotImplementedError

    def _model_from(self, finished: Sequence[Finished], plan: Plan) -> TreeModel:
        classes = plan.census.classes if len(plan.census.classes) else None
        return TreeModel(plan.binner, [each.tree for each in finished], classes)

    def _check_arguments(self) -> None:
        super()._check_arguments()
        if self.prune_alpha is not None:
            check_number("prune_alpha", self.prune_alpha)

    def _fit_parts(
        self,
        parts: Parts,
        quiet: bool = False,
        *,
        grower_of: Callable[[Any, Plan], Grower] = LocalGrower,
        all_classes: Array | None = None,
    ) -> Self:
        recipe = recipe_of(self)
        plan = recipe.plan(parts, all_classes, quiet)
        specs = self._specs(
            recipe, plan, plan.census.classes if all_classes is None else all_classes
        )
        blocks = plan.bin()
        plan = plan.without_rows()
        model = self._model_from(grower_of(blocks, plan).grow(specs), plan)
        if recipe.shrinkage:
            model = replace(
                model, trees=[replace(t, shrinkage=recipe.shrinkage) for t in model.trees]
            )
        if self.prune_alpha is not None:
            pruner = Pruner.of(model, risk_of(self), vars(self).get("costs"))
            model = replace(model, trees=pruner.prune(model.trees, self.prune_alpha))
        self._adopt(model)
        return self

    def _review(self, part: Part) -> bool:
        recipe = recipe_of(self)
        copies = declared_copies(recipe.options.weighting, part.weights)
        levels = LevelCounts.of(part.table, part.weights, copies)
        recipe.review(part.table.schema, levels, Census.of(part, False))
        return True

    def _contents(self, max_depth: int | None) -> str:
        return trees_as_text(self, None, None, max_depth)

    def prune(
        self, *, alpha: float | None = None, max_leaves: int | None = None, risk: str | None = None
    ) -> Self:
        """A new fitted model, cut back by cost-complexity pruning.

        Its `prune_alpha` and `prune_risk` are set, so a clone of it prunes too. Pruning cannot
        restore what an earlier pruning has cut.

        Parameters
        ----------
        alpha : float, optional
            Keep the smallest subtree that minimises `risk + alpha * leaves`.
        max_leaves : int, optional
            Instead, keep the largest subtree on the pruning path with at most this many leaves.
        risk : {"error", "entropy"}, optional
            The share of misclassified training rows, or with `costs` their mean cost; or the mean
            entropy of the leaves. By default, the model's `prune_risk`. A regressor's is always
            the mean squared error.

        Examples
        --------
        >>> from fastml import TreeClassifier
        >>> model = TreeClassifier().fit([[0], [1], [2], [3], [4], [5]], [0, 0, 0, 1, 1, 0])
        >>> model.get_n_leaves(), model.prune(alpha=0.2).get_n_leaves()
        (3, 1)
        """
        model = model_of(self)
        risk = risk_of(self, risk)
        if (alpha is None) == (max_leaves is None):
            raise ValueError("prune takes either alpha or max_leaves")
        if self.prune_alpha is not None and risk != risk_of(self):
            raise ValueError(
                f"this model was pruned by risk={risk_of(self)!r}; pass the same risk, "
                "or prune the unpruned model"
            )
        pruner = Pruner.of(model, risk, vars(self).get("costs"))
        trees = model.trees
        if max_leaves is not None:
            path = Path.of(pruner.collapse_alphas(trees))
            fitting = path.n_leaves <= check_integer("max_leaves", max_leaves, len(trees))
            if fitting[0]:
                return with_trees(self, trees, prune_risk=risk)
            alpha = path.alphas[fitting.argmax()]
        alpha = max(check_number("alpha", alpha), self.prune_alpha or 0.0)
        return with_trees(self, pruner.prune(trees, alpha), prune_alpha=alpha, prune_risk=risk)


def risk_of(estimator: PrunableTrees, given: str | None = None) -> str:
    own = vars(estimator).get("prune_risk", SQUARED_ERROR)
    choices = RISKS if "prune_risk" in vars(estimator) else [SQUARED_ERROR]
    return check_choice("risk", own if given is None else given, choices)


class SingleTree(PrunableTrees):
    def _pictures(self) -> dict[str, str]:
        return {"tree": "tree"}

    @property
    def tree_(self) -> TreeView:
        return self._views()[0]

    def apply(self, X: TableLike) -> Array:
        """The index in `tree_` of each row's leaf."""
        return self._by_chunk(X, lambda table: self._model.leaves(table)[0].astype(np.intp))

    def decision_path(self, X: TableLike) -> Any:
        """A sparse matrix of rows × the nodes of `tree_`, with a one for each that a row passes."""
        leaves = self.apply(X)
        return self._model.paths(leaves)


class BaseTreeClassifier(TableClassifier, PrunableTrees):
    beta: Any
    prune_risk: str

    def _check_arguments(self) -> None:
        check_betas("beta", self.beta)
        check_choice("prune_risk", self.prune_risk, RISKS)
        super()._check_arguments()

    def _fit_part(self, part: Part, quiet: bool = False) -> Self:
        present = part._replace(y=part.y.without_unused())
        return self._fit_parts(InMemory(present), quiet, all_classes=part.y.classes)

    def _vote_rule(self) -> VotingRule:
        raise NotImplementedError


def vote_rule_of(classifier: BaseTreeClassifier) -> VotingRule:
    return classifier._vote_rule()
