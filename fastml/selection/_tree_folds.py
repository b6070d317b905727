"""Grow a tree model once in each fold, and score smaller versions of it without growing again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fastml.data._cells import as_list
from fastml.data._inputs import Model
from fastml.data._parts import Part
from fastml.data._table import Table
from fastml.data._targets import class_positions
from fastml.runtime._jit import Array, Codes, Counts, Floats, frozen
from fastml.runtime._threads import checkpoint
from fastml.tree._base import BaseTreeClassifier, model_of, risk_of, vote_rule_of, with_trees
from fastml.tree.fitted._pruning import Pruner
from fastml.tree.fitted._sweep import HITS, PREDICTED, Sweep
from fastml.tree.table._block import WeightRange
from fastml.tree.table._grouping import Packed


def check_tree_model(model: Model, function: str, kind: type, names: str) -> None:
    if not isinstance(model, kind):
        raise ValueError(f"{function} takes {names}, got {type(model).__name__}")
    if model._is_customised():  # type: ignore[attr-defined]
        raise ValueError(
            f"{function} works on the trees themselves, and does not call the fit or predict of "
            f"{type(model).__name__}; to score those, use cross_validate"
        )


def class_codes(model: Model, part: Part) -> Codes:
    """The place of each of a classifier's classes among the part's."""
    return class_positions(as_list(model.classes_), as_list(part.y.classes))


def predict_codes(model: Model, part: Part) -> Codes:
    """Predictions as codes of the part's classes."""
    return class_codes(model, part).take(model._decide(part.table))


@dataclass(frozen=True)
class Trial:
    """A fitted model and rows to test it on. `codes` places its classes among the data's."""

    model: BaseTreeClassifier
    table: Table
    sweep: Sweep
    codes: Codes
    n_classes: int
    unit: float
    prune_alpha: float | None = None

    @classmethod
    def of(cls, model: BaseTreeClassifier, test: Part) -> "Trial":
        fitted = model_of(model)
        codes = class_codes(model, test)
        n_rows = len(test.table)
        own_code = np.full(len(test.y.classes), -1, np.int32)
        own_code[codes] = np.arange(len(codes))
        words = (
            fitted.layout.encode(test.table)
            if fitted.is_voting
            else np.empty((n_rows, 0), np.uint64)
        )
        weights = WeightRange.of(test.weights, n_rows)
        rows = Packed(
            words, own_code.take(test.y.codes), frozen(weights.in_units(test.weights, n_rows))
        )
        leaves = np.ascontiguousarray(fitted.leaves(test.table).T)
        sweep = Sweep(fitted.trees, vote_rule_of(model), fitted.is_voting, rows, leaves)
        return cls(model, test.table, sweep, codes, len(own_code), weights.unit)

    def pruned_at(self, alpha: float | None) -> "Trial":
        """The trial in which each smaller version is then pruned, as a fit would do."""
        return replace(self, prune_alpha=alpha)

    def tally(self, stops: Sequence[Array], n_steps: int) -> Floats:
        """Weights, as steps × (HITS, PREDICTED) × the data's classes. See `Sweep`."""
        stops = [
            tree.lowest_on_path(stop * ~tree.is_leaf) for tree, stop in zip(self.sweep.trees, stops)
        ]
        opaque = self.prune_alpha is not None or callable(getattr(self.model, "resolver", None))
        opaque |= self.sweep.voting and self.model.costs is not None
        tally = np.zeros((n_steps, 2, self.n_classes))
        tally[:, :, self.codes] = (self._replay if opaque else self.sweep.tally)(stops, n_steps)
        return tally * self.unit

    def _replay(self, stops: Sequence[Array], n_steps: int) -> Counts:
        """The same tally, by cutting the trees and predicting at each step where they change."""
        _, actual, weights = self.sweep.test
        weights = weights if len(weights) else np.ones(len(actual), np.int64)
        pruner = Pruner.of(model_of(self.model), risk_of(self.model), self.model.costs)
        tally = np.zeros((n_steps, 2, len(self.codes)), np.int64)
        for step in np.unique(np.concatenate(stops)).astype(int):
            checkpoint()
            trees = [tree.cut(stop <= step) for tree, stop in zip(self.sweep.trees, stops)]
            if self.prune_alpha is not None:
                trees = pruner.prune(trees, self.prune_alpha)
            predicted = with_trees(self.model, trees)._decide(self.table)
            line = np.zeros_like(tally[0])
            np.add.at(line[HITS], predicted, weights * (predicted == actual))
            np.add.at(line[PREDICTED], predicted, weights)
            tally[step:] = line
        return tally
