"""One tree for all classes."""

from typing import Any

import numpy as np

from fastml.data._arguments import check_number
from fastml.data._table import Table, as_floats
from fastml.runtime._jit import Array, Codes, Floats, Words
from fastml.tree._base import BaseTreeClassifier
from fastml.tree.fitted._traversal import find_leaves, find_leaves_by_value
from fastml.tree.fitted._tree import Route
from fastml.tree.fitted._view import TreeView
from fastml.tree.fitted._votes import Ballot
from fastml.tree.growth._sample import Question
from fastml.tree.growth.bits._gain import Rules
from fastml.tree.table._survey import Census


class TreeClassifier(BaseTreeClassifier):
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
    max_thresholds : int
        The most thresholds that a numeric column gets.
    categorical_features : "auto" or list of column names or positions
        Columns to read as categories, beside text and categorical ones.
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
        check_number("beta", self.beta, 0, 1)
        super()._check_arguments()

    def _questions(self, rules: Rules, census: Census, all_classes: Array) -> list[Question]:
        own_class = np.arange(len(census.classes), dtype=np.int32)
        return [Question(own_class, len(own_class), rules._replace(beta=float(self.beta)))]

    def _ballot(self) -> Ballot:
        return Ballot.plain(self._trees)

    def _classify(self, words: Words) -> Codes:
        return self._trees[0].majority.take(find_leaves(self._trees[0], words))

    def _value_tests(self) -> tuple[Route, Floats]:
        columns = self.tree_.column.clip(0).astype(np.uint32)
        return self._trees[0].route._replace(place=columns), self.tree_.threshold

    def _leaves(self, table: Table) -> Codes:
        if self._layout.is_plain or table.categories or not isinstance(table.numbers, np.ndarray):
            return find_leaves(self._trees[0], self._layout.encode(table))
        # A row meets few of its columns, so comparing those beats turning all into bits.
        values = as_floats(table.numbers)
        if np.isinf(values).any():
            table.find_gaps()
        route, thresholds = self._remember("value tests", self._value_tests)
        return find_leaves_by_value(route, thresholds, values)

    @property
    def tree_(self) -> TreeView:
        self._check_fitted()
        return TreeView(self._trees[0], self._layout)

    def apply(self, X: Any) -> Array:
        """The index in `tree_` of each row's leaf."""
        return self._by_chunk(X, lambda table: self._leaves(table).astype(np.intp))

    def predict(self, X: Any) -> Array:
        """The majority class of each row's leaf; the first on a tie."""
        self._check_fitted()
        labels = self._remember("labels", lambda: self.classes_.take(self._trees[0].majority))
        return self._by_chunk(X, lambda table: labels.take(self._leaves(table)))

    def predict_proba(self, X: Any) -> Floats:
        """The class shares of each row's leaf: rows × classes."""

        def shares(table: Table) -> Floats:
            tree, leaves = self._trees[0], self._leaves(table)
            return tree.counts.take(leaves, axis=0) / tree.size.take(leaves)[:, None]

        return self._by_chunk(X, shares)
