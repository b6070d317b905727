"""Cross-validate every subtree on the pruning path."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastml._results import Result, format_table
from fastml.data._arguments import check_choice
from fastml.data._folds import make_folds
from fastml.data._parts import Part
from fastml.runtime._jit import Counts, Floats
from fastml.runtime._threads import use_threads
from fastml.selection._tree_folds import (
    Trial,
    check_tree_model,
    fit_copy,
    map_folds,
    read_for_trees,
)
from fastml.tree._base import BaseTreeClassifier
from fastml.tree.fitted._pruning import RISKS, Path, collapse_alphas, first_alpha_reaching
from fastml.tree.fitted._sweep import HITS, PREDICTED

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
    """

    alphas: Floats
    n_leaves: Counts
    train_error: Floats
    cv_error: Floats
    cv_standard_error: Floats
    risk: str
    _unpruned: BaseTreeClassifier

    def best_index(self, rule: str = "1se") -> int:
        """The smallest tree of least error ("min"), or within one standard error of it ("1se")."""
        best = np.flatnonzero(self.cv_error <= self.cv_error.min() + 1e-12)[-1]
        margin = self.cv_standard_error[best] * (check_choice("rule", rule, RULES) == "1se")
        return int(np.flatnonzero(self.cv_error <= self.cv_error[best] + margin + 1e-12)[-1])

    def best_estimator(self, rule: str = "1se") -> Any:
        """The model fitted on all rows, and pruned to `best_index(rule)`."""
        if (index := self.best_index(rule)) == 0:
            return self._unpruned._with_trees(self._unpruned._trees)
        return self._unpruned.prune(alpha=float(self.alphas[index]), risk=self.risk)

    def plot(self, ax: Any = None, *, rule: str = "1se") -> Any:
        """Draw both errors against the number of leaves, and return the matplotlib axes."""
        from fastml.plot import error_curve

        return error_curve(self, rule=rule, ax=ax)

    def __repr__(self) -> str:
        chosen, count = {rule: self.best_index(rule) for rule in RULES}, len(self.alphas)
        spread = np.linspace(0, count - 1, min(count, _PRINTED_ROWS)).round().astype(int)
        shown = np.union1d(spread, list(chosen.values()))
        errors = np.column_stack([self.train_error, self.cv_error, self.cv_standard_error])
        rows = (
            [
                f"{self.alphas[at]:.3g}",
                self.n_leaves[at],
                *map("{:.4f}".format, errors[at]),
                ", ".join(rule for rule in RULES if chosen[rule] == at),
            ]
            for at in shown
        )
        heading = ["alpha", "leaves", "train error", "CV error", "standard error", "chosen by"]
        note = f"\n({len(shown)} of {count:,} subtrees)" * (len(shown) < count)
        return format_table(heading, rows) + note


def _errors(
    model: BaseTreeClassifier, collapse: list[Floats], test: Part, alphas: Floats
) -> Floats:
    """The weight of the wrong predictions at each alpha."""
    stops = [first_alpha_reaching(alphas, each) for each in collapse]
    tally = Trial.of(model, test).tally(stops, len(alphas))
    return (tally[:, PREDICTED] - tally[:, HITS]).sum(axis=1)


def pruning_curve(
    model: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = 10,
    risk: str | None = None,
    random_state: Any = 0,
    groups: Any = None,
    sample_weight: Any = None,
) -> PruningCurve:
    """The training and cross-validated error of every subtree, growing each fold once.

    Parameters
    ----------
    model : TreeClassifier or OneVsRestTreeClassifier
        Its own `prune_alpha` is ignored.
    risk : {"error", "entropy"}, optional
        What pruning trades against leaves; by default the model's `prune_risk`.
        The curve reports the error either way.
    X, y, cv, random_state, groups, sample_weight : as in `cross_validate`

    Examples
    --------
    >>> from fastml import TreeClassifier
    >>> X, y = [[row] for row in range(40)], [row > 19 or row == 7 for row in range(40)]
    >>> curve = pruning_curve(TreeClassifier(), X, y)
    >>> curve.n_leaves.tolist(), curve.best_estimator().get_n_leaves()
    ([4, 2, 1], 2)
    """
    check_tree_model(model, "pruning_curve")
    risk = check_choice("risk", model.prune_risk if risk is None else risk, RISKS)

    def grow(part: Part, quiet: bool) -> tuple[BaseTreeClassifier, list[Floats]]:
        fitted = fit_copy(model, part, quiet, prune_alpha=None, prune_risk=risk)
        return fitted, [collapse_alphas(tree, risk) for tree in fitted._trees]

    with use_threads(model.n_jobs):
        part = read_for_trees(model, X, y, sample_weight)
        folds = make_folds(cv, part.y, groups, random_state)
        tested = folds.test_weight(part.weights)
        whole, collapse = grow(part, quiet=False)
        alphas, n_leaves = Path.of(collapse)
        alphas[0], between = _UNPRUNED, np.full(len(alphas), np.inf)
        between[0], between[1:-1] = _UNPRUNED, np.sqrt(alphas[1:-1] * alphas[2:])
        wrong = map_folds(
            model, part, folds, lambda train, test: _errors(*grow(train, True), test, between)
        )
        weights = np.ones(folds.n_rows) if part.weights is None else part.weights
        train_error = _errors(whole, collapse, part, alphas) / weights.sum()
    error = np.minimum(np.sum(wrong, axis=0) / tested, 1)
    per_row = np.square(
        weights[np.concatenate(folds.tests)] / tested
    ).sum()  # 1 / n, if unweighted.
    standard_error = np.sqrt(error * (1 - error) * per_row)
    return PruningCurve(alphas.clip(0), n_leaves, train_error, error, standard_error, risk, whole)
