"""One tree for a numeric target."""

from typing import Self

from fastml.base._regressor import SingleTargetRegressor
from fastml.data._arguments import check_choice
from fastml.data._inputs import ColumnChoice
from fastml.data._links import TRANSFORMS
from fastml.data._parts import InMemory, Part
from fastml.data._table import Table
from fastml.runtime._jit import Array, Floats
from fastml.tree._base import SingleTree
from fastml.tree._recipe import Recipe, statistic_of
from fastml.tree.growth._growth import TreeSpec
from fastml.tree.table._preparation import Plan


class TreeRegressor(SingleTargetRegressor, SingleTree):
    """A regression tree: every node asks the question that lowers the squared error most.

    Parameters
    ----------
    min_gain : float
        A split must lower its node's mean squared error by at least this.
    target_transform : {None, "log1p"}
        Fit `log1p(y)`. Predictions come back on the scale of y.
    max_depth, min_samples_leaf, min_weight_fraction_leaf, prune_alpha, attributes, \\
category_splits, gap_side, shrinkage, max_thresholds, categorical_features, max_categories, \\
tidy_text, weighting, n_jobs
        As in `TreeClassifier`, but with 254 thresholds by default.

    Attributes
    ----------
    tree_ : TreeView
    feature_importances_ : array, one share for each column of X

    Examples
    --------
    >>> X = {"make": ["audi", "bmw", "fiat", "kia", "seat"]}
    >>> model = TreeRegressor(max_depth=1).fit(X, [50, 54, 18, 20, 22])
    >>> model.tree_.test[0], model.predict({"make": ["bmw", "lada"]}).tolist()
    ('make in {audi, bmw}', [52.0, 20.0])
    """

    def __init__(
        self,
        *,
        max_depth: int | None = None,
        min_samples_leaf: float | None = None,
        min_weight_fraction_leaf: float = 0.0,
        min_gain: float = 0.0,
        prune_alpha: float | None = None,
        attributes: ColumnChoice = None,
        category_splits: str = "subset",
        gap_side: str = "best",
        shrinkage: float = 0.0,
        max_thresholds: int | None = 254,
        target_transform: str | None = None,
        weighting: str = "auto",
        categorical_features: ColumnChoice = "auto",
        max_categories: int = 256,
        tidy_text: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_arguments(locals())

    def _check_arguments(self) -> None:
        check_choice("target_transform", self.target_transform, TRANSFORMS)
        super()._check_arguments()

    def _specs(self, recipe: Recipe, plan: Plan, all_classes: Array) -> list[TreeSpec]:
        return [TreeSpec(statistic_of(plan), recipe.rules(plan.weights, plan))]

    def _fit_part(self, part: Part, quiet: bool = False) -> Self:
        return self._fit_parts(InMemory(part), quiet=quiet)

    def _scores(self, table: Table) -> Floats:
        model = self._model
        return model.by_chunk(table, lambda rows: model.values.take(model.leaves(rows)[0], axis=0))
