"""What a pruning curve measures, for every subtree of a fitted model at once."""

from typing import NamedTuple

import numpy as np

from fastml.base._metrics import ratio
from fastml.data._arguments import check_choice
from fastml.data._costs import cost_matrix
from fastml.data._inputs import Model
from fastml.data._parts import Part
from fastml.data._targets import Labels
from fastml.data._weighting import balancing_factors, is_balanced, listed_factors
from fastml.runtime._jit import Array, Floats
from fastml.selection._tree_folds import Trial, class_codes
from fastml.tree._base import model_of
from fastml.tree.fitted._sweep import (
    BRIER,
    DECISION,
    HITS,
    LOG_LOSS,
    PREDICTED,
    Loss,
    class_losses,
    squared_errors,
    vote_losses,
)
from fastml.tree.fitted._votes import smoothed_share

SCORINGS = ("error", "balanced_accuracy", "brier", "log_loss")
RMSE = "rmse"
TITLES = {
    "balanced_accuracy": "balanced error",
    "brier": "Brier score",
    "log_loss": "log loss",
    "weighted_error": "weighted error",
    RMSE: "RMSE",
}


class Measure(NamedTuple):
    """A loss for each row, and a weight: the user's, times the `factors` of its class."""

    name: str
    loss: Loss | None
    factors: Floats | None = None

    @classmethod
    def of(cls, model: Model, scoring: str | None, part: Part) -> "Measure":
        """Without a `scoring`, the model's own: its `costs`, by its `class_weight`."""
        if not isinstance(part.y, Labels):
            return cls(check_choice("scoring", RMSE if scoring is None else scoring, [RMSE]), None)
        classes, codes = part.y
        costs = cost_matrix(model.costs, classes)
        factors = None
        balancing = balancing_factors(np.bincount(codes, part.weights, len(classes)))
        if scoring is None:
            if model.class_weight is not None:
                given = model.class_weight
                factors = balancing if is_balanced(given) else listed_factors(given, classes)
            name = "cost" if costs is not None else "error" if factors is None else "weighted_error"
            return cls(name, Loss(DECISION, len(classes), costs, costs), factors)
        kind = {"brier": BRIER, "log_loss": LOG_LOSS}.get(
            check_choice("scoring", scoring, SCORINGS), DECISION
        )
        if kind != DECISION and not hasattr(model, "predict_proba"):
            raise ValueError(f"scoring={scoring!r} needs probabilities, so resolver='probability'")
        return cls(
            scoring,
            Loss(kind, len(classes), costs),
            balancing if scoring == "balanced_accuracy" else None,
        )

    def over(self, part: Part, rows: Array) -> "Measure":
        """Balanced accuracy weighs the classes alike among the `rows` that are scored."""
        if self.name != "balanced_accuracy":
            return self
        weights = None if part.weights is None else part.weights[rows]
        return self._replace(
            factors=balancing_factors(np.bincount(part.y.codes[rows], weights, len(part.y.classes)))
        )

    def weights(self, part: Part) -> Floats:
        weights = np.ones(len(part.table)) if part.weights is None else part.weights
        return weights if self.factors is None else weights * self.factors[part.y.codes]

    def sums(self, model: Model, stops: list[Array], n_steps: int, test: Part) -> Floats:
        """The weighted sums of the losses and of their squares: 2 × steps."""
        fitted = model_of(model)
        loss = self.loss
        weights = self.weights(test)
        trees = fitted.trees
        if loss is None:
            return squared_errors(
                trees[0], stops[0], n_steps, (fitted.leaves(test.table)[0], test.y, weights)
            )
        if fitted.is_voting and loss.kind == DECISION and loss.costs is None:
            tally = Trial.of(model, test._replace(weights=weights)).tally(stops, n_steps)
            return np.tile((tally[:, PREDICTED] - tally[:, HITS]).sum(axis=1), (2, 1))
        leaves = fitted.leaves(test.table)
        codes = class_codes(model, test)
        if fitted.is_voting:
            scoring = loss, np.concatenate([*map(smoothed_share, trees)]), codes
            return vote_losses(trees, stops, n_steps, scoring, (leaves.T, test.y.codes, weights))
        losses = loss.of_nodes(trees[0], codes)
        return class_losses(trees[0], stops[0], n_steps, losses, (leaves[0], test.y.codes, weights))

    def scores(self, sums: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """The mean loss at each step, and its standard error, for rows of these `weights`."""
        mean, square = sums / weights.sum()
        if self.name != "cost":
            mean = mean.clip(0, 1 if "error" in TITLES.get(self.name, self.name) else None)
        per_row = np.square(weights / weights.sum()).sum()  # 1 / n, if unweighted.
        error = np.sqrt((square - mean**2).clip(0) * per_row)
        return (
            (np.sqrt(mean), ratio(error, 2 * np.sqrt(mean))) if self.name == RMSE else (mean, error)
        )
