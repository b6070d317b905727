"""Cross-validate every subtree on the pruning path."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastml.base._result import Result, plots
from fastml.data._arguments import check_choice
from fastml.data._folds import make_folds
from fastml.data._indexes import check_indexes
from fastml.data._inputs import AxesLike, ColumnLike, FoldsLike, Model, Seed, TableLike
from fastml.data._parts import Part
from fastml.data._targets import refuse_weightless
from fastml.runtime._jit import Counts, Floats
from fastml.runtime._threads import use_threads
from fastml.selection._fold_fits import fit_copy, map_folds
from fastml.selection._measures import RMSE, TITLES, Measure
from fastml.selection._tree_folds import check_tree_model
from fastml.tree._base import PrunableTrees, model_of, risk_of, with_trees
from fastml.tree.fitted._pruning import Path, Pruner, first_alpha_reaching

RULES = ("1se", "min")
_UNPRUNED = -0.5  # An alpha that reaches the leaves and nothing else.
_PRINTED_ROWS = 30


@dataclass(frozen=True, eq=False, repr=False)
class PruningCurve(Result):
    """The result of `pruning_curve`: one entry a subtree, from the unpruned tree to the root.

    Attributes
    ----------
    alphas : array
        The least alpha that gives each subtree. The unpruned tree's is listed as 0.
    n_leaves, train_error, cv_error, cv_standard_error : arrays
    risk : str
    scoring : str
        What the errors measure; less is always better, so "balanced_accuracy" is given as 1 less
        that. A model's own measure may be "weighted_error" or "cost".
    """

    alphas: Floats
    n_leaves: Counts
    train_error: Floats
    cv_error: Floats
    cv_standard_error: Floats
    risk: str
    _unpruned: PrunableTrees
    scoring: str = "error"

    @property
    def _title(self) -> str:
        return TITLES.get(self.scoring, self.scoring)

    def best_index(self, rule: str = "1se") -> int:
        """The smallest tree of least error ("min"), or within one standard error of it ("1se")."""
        tie = 1e-12 * (self.cv_error.max() if self.scoring == RMSE else 1)
        best = np.flatnonzero(self.cv_error <= self.cv_error.min() + tie)[-1]
        margin = self.cv_standard_error[best] * (check_choice("rule", rule, RULES) == "1se")
        return int(np.flatnonzero(self.cv_error <= self.cv_error[best] + margin + tie)[-1])

    def best_estimator(self, rule: str = "1se") -> Any:
        """The model fitted on all rows, and pruned to `best_index(rule)`."""
        if (index := self.best_index(rule)) == 0:
            return with_trees(self._unpruned, model_of(self._unpruned).trees)
        return self._unpruned.prune(alpha=float(self.alphas[index]), risk=self.risk)

    def plot(self, ax: AxesLike = None, *, rule: str = "1se") -> AxesLike:
        """Draw both errors against the number of leaves, and return the matplotlib axes."""
        return plots().error_curve(self, rule=rule, ax=ax)

    def to_dict(self) -> dict[str, Any]:
        """Columns with a row for each subtree."""
        names = "n_leaves", "train_error", "cv_error", "cv_standard_error"
        return {"alpha": self.alphas} | {name: getattr(self, name) for name in names}

    def _sections(self) -> list[Any]:
        chosen = {rule: self.best_index(rule) for rule in RULES}
        count = len(self.alphas)
        spread = np.linspace(0, count - 1, min(count, _PRINTED_ROWS)).round().astype(int)
        shown = np.union1d(spread, list(chosen.values()))
        errors = np.column_stack([self.train_error, self.cv_error, self.cv_standard_error])
        rows = (
            [
                f"{self.alphas[at]:.3g}",
                self.n_leaves[at],
                *map(("{:.5g}" if self.scoring == RMSE else "{:.4f}").format, errors[at]),
                ", ".join(rule for rule in RULES if chosen[rule] == at),
            ]
            for at in shown
        )
        titles = f"train {self._title}", f"CV {self._title}"
        table = [["alpha", "leaves", *titles, "standard error", "chosen by"], *rows]
        return [table, *([f"({len(shown)} of {count:,} subtrees)"] if len(shown) < count else [])]


def pruning_curve(
    model: Model,
    X: TableLike,
    y: ColumnLike,
    *,
    cv: FoldsLike = 10,
    risk: str | None = None,
    scoring: str | None = None,
    random_state: Seed = 0,
    groups: ColumnLike = None,
    sample_weight: ColumnLike = None,
) -> PruningCurve:
    """The training and cross-validated error of every subtree, growing each fold once.

    Parameters
    ----------
    model : TreeClassifier, TreeRegressor or OneVsRestTreeClassifier
        Its own `prune_alpha` is ignored.
    risk : {"error", "entropy"}, optional
        What pruning trades against leaves; by default the model's `prune_risk`, or "entropy" where
        probabilities are scored. A regressor's is its squared error.
    scoring : {"error", "balanced_accuracy", "brier", "log_loss"}, optional
        What the curve reports. By default the error, weighted by the model's `class_weight` and
        charged by its `costs`. A regressor's is "rmse".
    X, y, cv, random_state, groups, sample_weight : as in `cross_validate`

    Examples
    --------
    >>> from fastml import TreeClassifier
    >>> X, y = [[row] for row in range(40)], [row > 19 or row == 7 for row in range(40)]
    >>> curve = pruning_curve(TreeClassifier(), X, y)
    >>> curve.n_leaves.tolist(), curve.best_estimator().get_n_leaves()
    ([4, 2, 1], 2)
    """
    check_tree_model(
        model,
        "pruning_curve",
        PrunableTrees,
        "a TreeClassifier, a TreeRegressor or a OneVsRestTreeClassifier",
    )
    of_shares = (
        isinstance(scoring, str)
        and scoring in ("brier", "log_loss")
        and hasattr(model, "prune_risk")
    )
    risk = risk_of(model, "entropy" if risk is None and of_shares else risk)

    def grow(part: Part, quiet: bool) -> tuple[PrunableTrees, list[Floats]]:
        fitted = fit_copy(model, part, quiet, prune_alpha=None, prune_risk=risk)
        pruner = Pruner.of(model_of(fitted), risk, vars(fitted).get("costs"))
        return fitted, pruner.collapse_alphas(model_of(fitted).trees)

    def sums(
        by: Measure, grown: tuple[PrunableTrees, list[Floats]], test: Part, alphas: Floats
    ) -> Floats:
        return by.sums(
            grown[0], [first_alpha_reaching(alphas, each) for each in grown[1]], len(alphas), test
        )

    check_indexes({"X": X, "y": y, "sample_weight": sample_weight, "groups": groups})
    with use_threads(model.n_jobs):
        part = model._read_for_folds(X, y, sample_weight)
        folds = make_folds(cv, part.y, groups, random_state)
        measure = Measure.of(model, scoring, part)
        folds.test_weight(part.weights)
        held_out = measure.over(part, tested := np.concatenate(folds.tests))
        whole = grow(part, quiet=False)
        refuse_weightless((weights := held_out.weights(part)[tested]).sum())
        alphas, n_leaves = Path.of(whole[1])
        alphas[0] = _UNPRUNED
        between = np.full(len(alphas), np.inf)
        between[0] = _UNPRUNED
        between[1:-1] = np.sqrt(alphas[1:-1]) * np.sqrt(alphas[2:])
        each = map_folds(
            model, part, folds, lambda train, test: sums(held_out, grow(train, True), test, between)
        )
        train_error, _ = measure.scores(sums(measure, whole, part, alphas), measure.weights(part))
    errors = held_out.scores(np.sum(each, axis=0), weights)
    return PruningCurve(
        alphas.clip(0), n_leaves, train_error, *errors, risk, whole[0], measure.name
    )
