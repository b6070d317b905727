"""One tree for all classes."""

from fastml.data._arguments import check_number
from fastml.data._costs import cheapest
from fastml.data._inputs import ClassWeight, ColumnChoice, Costs, TableLike
from fastml.data._table import Table
from fastml.runtime._jit import Array, Codes, Floats
from fastml.tree._base import BaseTreeClassifier, SingleTree, model_of
from fastml.tree._recipe import Recipe, statistic_of
from fastml.tree.fitted._votes import VotingRule
from fastml.tree.growth._growth import TreeSpec
from fastml.tree.table._preparation import Plan


class TreeClassifier(BaseTreeClassifier, SingleTree):
    """An ID3 decision tree: every node asks the yes/no question of largest information gain.

    Parameters
    ----------
    beta : float in (0, 1]
        A node whose majority class has at least this share is a leaf.
    max_depth : int, optional
    min_samples_leaf : float, optional
        The least weight of a leaf; without weights, its number of rows.
    min_weight_fraction_leaf : float in [0, 0.5]
        The same, as a share of the total weight.
    min_gain : float
        A split must gain at least this many bits. At 0, a gain of zero still splits.
    prune_alpha : float, optional
        Prune the grown tree at this alpha; see `prune`.
    prune_risk : {"error", "entropy"}
    attributes : list of column names or positions, optional
        Only these columns are used.
    class_weight : dict or "balanced", optional
        Multiplies the weights of each class's rows.
    costs : dict or matrix, optional
        What it costs to get a row of each class wrong, or actual × predicted in the order of
        `classes_`. `predict` then takes the class of least expected cost.
    category_splits : {"subset", "one"}
        Whether a test asks about the best set of levels, or about one.
    gap_side : {"best", "no"}
        Whether a missing value in a number takes the better side, or says "no" to every threshold.
    shrinkage : float
        Draw each node's prediction toward its parent's, as if by this much weight.
    max_thresholds : int or None
        The most thresholds that a numeric column gets. None is 65,534.
    weighting : {"auto", "counts", "relative"}
        Whether a sample weight is so many copies of its row, or counts as if the weights' mean were
        1. By "auto", whole weights are counts.
    categorical_features : "auto" or list of column names or positions
        Columns to read as categories, beside text and categorical ones. These are never taken
        for ids, which are left out.
    max_categories : int
        The most levels kept for a column. Rarer ones count as unseen.
    tidy_text : bool
        Apply `tidy`'s rule to names and text, in `fit` and in `predict`.
    n_jobs : int, optional
        Threads; by default every core that the process may use.

    Attributes
    ----------
    classes_ : array
    tree_ : TreeView
    feature_importances_ : array, one share for each column of X
    n_features_in_ : int
    feature_names_in_ : array, if X had names

    Examples
    --------
    >>> X = {"age": [22, 31, 45, 52], "city": ["rome", "oslo", "rome", "oslo"]}
    >>> model = TreeClassifier().fit(X, ["no", "no", "yes", "yes"])
    >>> model.predict({"age": 60, "city": "bern"}).tolist()
    ['yes']
    """

    def __init__(
        self,
        *,
        beta: float = 1.0,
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
        check_number("beta", self.beta, 0, 1)
        super()._check_arguments()

    def _specs(self, recipe: Recipe, plan: Plan, all_classes: Array) -> list[TreeSpec]:
        rules = recipe.rules(plan.weights, plan)._replace(beta=float(self.beta))
        return [TreeSpec(statistic_of(plan), rules)]

    def _verdicts(self) -> Codes:
        """The class of each node."""
        model = self._model
        if self.costs is None or (costs := self._costs()) is None:
            return model.trees[0].majority
        return model.remember(costs.tobytes(), lambda: cheapest(model.values, costs))

    def _vote_rule(self) -> VotingRule:
        return VotingRule.plain(self._model.trees)._replace(verdict=self._verdicts())

    def _decide(self, table: Table) -> Codes:
        return self._verdicts().take(self._model.leaves(table)[0])

    def _probabilities(self, table: Table) -> Floats:
        return self._model.values.take(self._model.leaves(table)[0], axis=0)

    def predict(self, X: TableLike) -> Array:
        """The majority class of each row's leaf, or its cheapest; the first on a tie."""
        model = model_of(self)
        costs = self._costs()
        key = None if costs is None else costs.tobytes()
        labels = model.remember(("labels", key), lambda: self.classes_.take(self._verdicts()))
        return self._by_chunk(X, lambda table: labels.take(model.leaves(table)[0]))

    def predict_proba(self, X: TableLike) -> Floats:
        """The class shares of each row's leaf: rows × classes."""
        return self._by_chunk(X, self._probabilities)
