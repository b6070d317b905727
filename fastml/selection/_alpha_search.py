"""Choose logistic regression's λ by cross-validated log loss."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from fastml._results import Result
from fastml.data._arguments import check_numbers
from fastml.data._cells import as_list
from fastml.data._folds import make_folds
from fastml.data._parts import InMemory, Part
from fastml.data._targets import class_positions
from fastml.linear.glm._logistic import LogisticRegression
from fastml.runtime._jit import Floats
from fastml.runtime._limits import warn
from fastml.runtime._threads import use_threads

_DEFAULT_ALPHAS = 10.0 ** (np.arange(-6, 9) / 2)
_LEAST_SHARE = 1e-15  # What a class that a fold never saw is charged as.


@dataclass(frozen=True, eq=False, repr=False)
class AlphaSearch(Result):
    alphas: Floats
    log_loss: Floats
    best_alpha: float
    best_estimator: LogisticRegression

    def plot(self, ax: Any = None) -> Any:
        from fastml.plot._charts import penalty_curve

        return penalty_curve(self.alphas, self.log_loss, self.best_alpha, "log loss", ax)

    def _sections(self) -> list[Any]:
        rows = ([f"{a:.3g}", f"{loss:.6g}"] for a, loss in zip(self.alphas, self.log_loss))
        heading = f"best alpha {self.best_alpha:.3g}: log loss {self.log_loss.min():.6g}"
        return [heading, [["alpha", "log loss"], *rows]]


def _losses(model: LogisticRegression, alphas: Floats, train: Part, test: Part) -> Floats:
    """From the largest λ down, each fit starting where the last one ended."""
    rows = InMemory(train._replace(y=train.y.without_unused()))
    problem = model._problem(rows, quiet=True)
    own = class_positions(as_list(test.y.classes), as_list(problem.classes))[test.y.codes]
    weights = np.ones(len(own)) if test.weights is None else test.weights
    losses, fit = np.empty(len(alphas)), None
    for at in np.argsort(-alphas):
        fit = problem.solve(float(alphas[at]), model.max_iter, fit)
        logs = model._log_probabilities(fit.equation().formula.scores(test.table))
        right = np.where(own < 0, -np.inf, logs[np.arange(len(own)), own])
        losses[at] = -weights @ right.clip(np.log(_LEAST_SHARE))
    return losses


def tune_alpha(
    model: LogisticRegression,
    X: Any,
    y: Any,
    *,
    alphas: Any = None,
    cv: Any = 10,
    random_state: Any = 0,
    groups: Any = None,
    sample_weight: Any = None,
) -> AlphaSearch:
    grid = check_numbers("alphas", _DEFAULT_ALPHAS if alphas is None else alphas)
    with use_threads(model.n_jobs):
        part = model._reader().read_all(X, y, sample_weight)
        folds = make_folds(cv, part.y, groups, random_state)
        each = (
            _losses(model, grid, part.take(folds.train(fold)), part.take(rows))
            for fold, rows in enumerate(folds.tests)
        )
        losses = np.sum(list(each), axis=0) / folds.test_weight(part.weights)
        best = float(grid[losses.argmin()])
        ranked = np.sort(losses)
        if best in (grid.min(), grid.max()) and best and ranked[:2][-1] > 1.001 * ranked[0]:
            warn(f"the best alpha, {best:g}, ends --alphas, and the loss is still falling there")
        return AlphaSearch(grid, losses, best, clone(model).set_params(alpha=best)._fit_part(part))
