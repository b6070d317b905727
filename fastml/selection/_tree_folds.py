"""Grow a classifier once in each fold, and score smaller versions of it without growing again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from sklearn.base import clone

from fastml.data._folds import Folds
from fastml.data._parts import Part
from fastml.runtime._jit import Array, Codes, Counts, Floats, frozen
from fastml.runtime._limits import warn
from fastml.runtime._threads import checkpoint, parallel_map
from fastml.tree._base import BaseTreeClassifier
from fastml.tree._one_vs_rest import OneVsRestTreeClassifier
from fastml.tree.fitted._pruning import prune_tree
from fastml.tree.fitted._sweep import HITS, PREDICTED, Sweep
from fastml.tree.fitted._votes import reach
from fastml.tree.growth.bits._grouping import Block
from fastml.tree.table._weights import WeightRange

_Result = TypeVar("_Result")
_SHARED_ROWS = range(4_000, 2**20)  # Fewer are all Python, and more keep the threads busy anyway.


def read_for_trees(model: Any, X: Any, y: Any, sample_weight: Any) -> Part:
    """The data, packed once if they are all 0/1."""
    part = model._reader().read_all(X, y, sample_weight)
    return part._replace(table=part.table.packed())


def check_tree_model(model: Any, function: str) -> None:
    if not isinstance(model, BaseTreeClassifier):
        raise ValueError(
            f"{function} takes a TreeClassifier or a OneVsRestTreeClassifier, "
            f"got {type(model).__name__}"
        )
    if model._is_customised():
        warn(
            f"{function} works on the trees themselves, and does not call the fit or predict of "
            f"{type(model).__name__}; to score those, use cross_validate"
        )


def fit_copy(model: Any, part: Part, quiet: bool = True, **arguments: Any) -> BaseTreeClassifier:
    copy = clone(model)
    vars(copy).update(arguments)
    return copy._fit_part(part, quiet)


def predict_codes(model: BaseTreeClassifier, part: Part) -> Codes:
    """Predictions as codes of the part's classes."""
    return model._class_codes(part.y.classes).take(
        model._classify(model._layout.encode(part.table))
    )


def map_folds(
    model: Any, part: Part, folds: Folds, task: Callable[[Part, Part], _Result]
) -> list[_Result]:
    """`task` of each fold's training and test rows. A user's resolver stays on this thread."""
    shared = folds.n_rows in _SHARED_ROWS and not callable(getattr(model, "resolver", None))

    def run(fold: int) -> _Result:
        return task(part.take(folds.train(fold)), part.take(folds.tests[fold]))

    return parallel_map(run, range(len(folds))) if shared else list(map(run, range(len(folds))))


@dataclass(frozen=True)
class Trial:
    """A fitted model and rows to test it on. `codes` places its classes among the data's."""

    model: BaseTreeClassifier
    sweep: Sweep
    codes: Codes
    n_classes: int
    unit: float
    prune_alpha: float | None = None

    @classmethod
    def of(cls, model: BaseTreeClassifier, test: Part) -> "Trial":
        codes, n_classes = model._class_codes(test.y.classes), len(test.y.classes)
        own_code = np.full(n_classes, -1, np.int32)
        own_code[codes] = np.arange(len(codes))
        words, weights = (
            model._layout.encode(test.table),
            WeightRange.of(test.weights, len(test.table)),
        )
        units = weights.in_units(test.weights, len(words))
        block = Block(words, frozen(own_code.take(test.y.codes)), units)
        voting = isinstance(model, OneVsRestTreeClassifier)
        sweep = Sweep(model._trees, model._ballot(), voting, block, reach(model._trees, words))
        return cls(model, sweep, codes, n_classes, weights.unit)

    def pruned_at(self, alpha: float | None) -> "Trial":
        """The trial in which each smaller version is then pruned, as a fit would do."""
        return replace(self, prune_alpha=alpha)

    def tally(self, stops: Sequence[Array], n_steps: int) -> Floats:
        """Weights, as steps × (HITS, PREDICTED) × the data's classes. See `Sweep`."""
        stops = [
            tree.lowest_on_path(stop * ~tree.is_leaf) for tree, stop in zip(self.sweep.trees, stops)
        ]
        opaque = self.prune_alpha is not None or callable(getattr(self.model, "resolver", None))
        tally = np.zeros((n_steps, 2, self.n_classes))
        tally[:, :, self.codes] = (self._replay if opaque else self.sweep.tally)(stops, n_steps)
        return tally * self.unit

    def _replay(self, stops: Sequence[Array], n_steps: int) -> Counts:
        """The same tally, by cutting the trees and predicting at each step where they change."""
        words, actual, weights = self.sweep.test
        weights = weights if len(weights) else np.ones(len(actual), np.int64)
        tally = np.zeros((n_steps, 2, len(self.codes)), np.int64)
        for step in np.unique(np.concatenate(stops)).astype(int):
            checkpoint()
            trees = [tree.cut(stop <= step) for tree, stop in zip(self.sweep.trees, stops)]
            if self.prune_alpha is not None:
                trees = [
                    prune_tree(tree, self.prune_alpha, self.model.prune_risk) for tree in trees
                ]
            predicted = self.model._with_trees(trees)._classify(words)
            line = np.zeros_like(tally[0])
            np.add.at(line[HITS], predicted, weights * (predicted == actual))
            np.add.at(line[PREDICTED], predicted, weights)
            tally[step:] = line
        return tally
