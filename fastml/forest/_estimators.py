"""The forests for classes and for numbers."""

from typing import Any, Self

import numpy as np

from fastml.base._classifier import TableClassifier
from fastml.base._metrics import r_squared
from fastml.base._regressor import SingleTargetRegressor
from fastml.data._arguments import check_choice
from fastml.data._costs import cheapest
from fastml.data._inputs import ClassWeight, ColumnChoice, Costs, Seed, TableLike
from fastml.data._links import TRANSFORMS
from fastml.data._parts import InMemory, Part
from fastml.data._table import Table
from fastml.forest._base import BaseForest
from fastml.forest._out_of_bag import Scores
from fastml.runtime._jit import Array, Floats, frozen
from fastml.runtime._threads import use_threads
from fastml.tree.table._block import Targets


class ForestClassifier(TableClassifier, BaseForest):
    """A random forest: the mean class shares of trees that each draw their rows and columns.

    Parameters
    ----------
    n_estimators : int
    max_features : "sqrt", "log2", int, share or None
        The columns that a node draws. If none of them splits it, it draws on.
    bootstrap : bool
        Each tree draws its rows with replacement, in proportion to their weights. Its sizes
        then count draws, and `min_samples_leaf` becomes the draws that hold so many rows on
        average.
    max_samples : int or share, optional
        The draws of a tree; by default as many as there are rows.
    random_state : int or None
        A seed gives the same forest on any threads, batches or workers.
    verbose : bool, optional
        Show a progress bar. By default one appears on a terminal after two seconds.
    max_depth, min_samples_leaf, min_weight_fraction_leaf, min_gain, attributes, class_weight, \\
costs, category_splits, gap_side, shrinkage, max_thresholds, categorical_features, \\
max_categories, tidy_text, weighting, n_jobs
        As in `TreeClassifier`, but with 254 thresholds by default.

    Attributes
    ----------
    classes_ : array
    trees_ : tuple of TreeView
    feature_importances_ : array, one share for each column of X
    oob_score_, oob_predictions_, oob_errors_, oob_importances_
        Computed when first asked for, from the binned rows that the model keeps.

    Examples
    --------
    >>> X, y = [[row % 7, row] for row in range(60)], [row >= 30 for row in range(60)]
    >>> model = ForestClassifier().fit(X, y)
    >>> model.predict([[3, 5], [3, 55]]).tolist(), model.oob_score_ > 0.9
    ([False, True], True)
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_features: Any = "sqrt",
        bootstrap: bool = True,
        max_samples: float | None = None,
        random_state: Seed = 0,
        max_depth: int | None = None,
        min_samples_leaf: float | None = None,
        min_weight_fraction_leaf: float = 0.0,
        min_gain: float = 0.0,
        attributes: ColumnChoice = None,
        class_weight: ClassWeight = None,
        costs: Costs = None,
        category_splits: str = "subset",
        gap_side: str = "best",
        shrinkage: float = 0.0,
        max_thresholds: int | None = 254,
        weighting: str = "auto",
        categorical_features: ColumnChoice = "auto",
        max_categories: int = 256,
        tidy_text: bool = False,
        verbose: bool | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_arguments(locals())

    def _fit_part(self, part: Part, quiet: bool = False) -> Self:
        present = InMemory(part._replace(y=part.y.without_unused()))
        return self._fit_parts(present, all_classes=part.y.classes, quiet=quiet)

    def _probabilities(self, table: Table) -> Floats:
        return self._mean_values(table)

    def _decision_costs(self) -> Floats | None:
        return self._costs()

    def _score_votes(self, scores: Scores, targets: Targets) -> tuple[Floats, float]:
        hits = cheapest(np.nan_to_num(scores.means), self._costs()) == targets.codes
        return scores.means, float(
            np.average(hits, weights=scores.weights)
        ) if scores.weights.any() else np.nan

    def predict_proba(self, X: TableLike) -> Floats:
        """The mean of the trees' class shares: rows × classes."""
        table = self._read(X)
        with use_threads(self.n_jobs):
            return self._probabilities(table)

    def predict(self, X: TableLike) -> Array:
        """The likeliest class of each row, or with `costs` the one of least expected cost."""
        shares = self.predict_proba(X)
        return self.classes_.take(cheapest(shares, self._costs()))


class ForestRegressor(SingleTargetRegressor, BaseForest):
    """A random forest of regression trees. See `ForestClassifier` and `TreeRegressor`.

    Examples
    --------
    >>> X = [[row] for row in range(100)]
    >>> model = ForestRegressor().fit(X, [row // 50 for row in range(100)])
    >>> model.predict([[10], [90]]).round(6).tolist()
    [0.0, 1.0]
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_features: Any = 1 / 3,
        bootstrap: bool = True,
        max_samples: float | None = None,
        random_state: Seed = 0,
        max_depth: int | None = None,
        min_samples_leaf: float | None = None,
        min_weight_fraction_leaf: float = 0.0,
        min_gain: float = 0.0,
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
        verbose: bool | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_arguments(locals())

    def _check_arguments(self) -> None:
        check_choice("target_transform", self.target_transform, TRANSFORMS)
        super()._check_arguments()

    def _fit_part(self, part: Part, quiet: bool = False) -> Self:
        return self._fit_parts(InMemory(part), quiet=quiet)

    def _scores(self, table: Table) -> Floats:
        return self._mean_values(table)

    def _score_votes(self, scores: Scores, targets: Targets) -> tuple[Floats, float]:
        predicted = self._as_targets(scores.means)
        actual = self._as_targets(targets.values)
        if not (scored := scores.weights > 0).any():
            return frozen(predicted), np.nan
        return frozen(predicted), r_squared(
            actual[scored], predicted[scored], scores.weights[scored]
        )
