"""Choose β by cross-validation. A tree stopped at β is a prefix of one stopped at a larger β."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastml.base._metrics import f_score
from fastml.base._result import Result, plots
from fastml.data._arguments import check_choice, check_flag
from fastml.data._folds import Folds, make_folds, select_rows
from fastml.data._indexes import check_indexes
from fastml.data._inputs import AxesLike, ColumnLike, FoldsLike, Model, Seed, TableLike
from fastml.data._parts import Part
from fastml.runtime._jit import Array, Counts, Floats
from fastml.runtime._threads import parallel_map, use_threads
from fastml.selection._fold_fits import fit_copy, map_folds
from fastml.selection._tree_folds import (
    Trial,
    check_tree_model,
    predict_codes,
)
from fastml.tree._base import BaseTreeClassifier, model_of
from fastml.tree._one_vs_rest import OneVsRestTreeClassifier
from fastml.tree._recipe import check_betas
from fastml.tree.fitted._sweep import HITS, PREDICTED

SCORINGS = ("accuracy", "f1_macro")
_DEFAULT_BETAS = np.arange(75, 101) / 100
_TIE = 1e-12


@dataclass(frozen=True, eq=False, repr=False)
class BetaSearch(Result):
    """The result of `tune_beta`.

    Attributes
    ----------
    betas, scores : arrays
        The candidates, and the score of each when all trees share it.
    best_beta : float, or an array with one for each class
    best_score : float
        Optimistic, because the search chose by it.
    best_estimator : the model at `best_beta`, fitted on all rows
    held_out_score : float, or None without `outer_cv`
        The score of the whole search on rows that it never saw.
    scoring : str
    """

    betas: Floats
    scores: Floats
    best_beta: Any
    best_score: float
    best_estimator: Any
    held_out_score: float | None
    scoring: str

    def plot(self, ax: AxesLike = None) -> AxesLike:
        """Draw the score against β, and return the matplotlib axes."""
        return plots().beta_curve(self, ax=ax)

    def to_dict(self) -> dict[str, Any]:
        """Columns with a row for each candidate."""
        return {"beta": self.betas, self.scoring: self.scores}

    def _sections(self) -> list[Any]:
        best = ", ".join(map("{:g}".format, np.atleast_1d(self.best_beta)))
        heading = f"best beta {best}: {self.scoring} {self.best_score:.4f}"
        if self.held_out_score is not None:
            heading += f", and {self.held_out_score:.4f} on held-out rows"
        rows = ([f"{beta:g}", f"{score:.4f}"] for beta, score in zip(self.betas, self.scores))
        return [heading, [["beta", self.scoring], *rows]]


def _class_weights(part: Part, folds: Folds) -> Floats:
    folds.test_weight(part.weights)
    rows = np.concatenate(folds.tests)
    weights = None if part.weights is None else part.weights[rows]
    return np.bincount(part.y.codes[rows], weights, len(part.y.classes))


def _score(scoring: str, tally: Floats, actual: Floats) -> Floats:
    hits = tally[..., HITS, :]
    predicted = tally[..., PREDICTED, :]
    if scoring == "accuracy":
        return hits.sum(axis=-1) / actual.sum()
    return f_score(hits, predicted, actual).sum(axis=-1) / (predicted + actual > 0).sum(axis=-1)


def _last_best(scores: Floats) -> int:
    return int(np.flatnonzero(scores >= scores.max() - _TIE)[-1])


class _GrownFold(NamedTuple):
    """A fold's trial, and the step of the descending β at which each node stops."""

    trial: Trial
    stops: list[Array]

    def tally_one(self, steps: Counts, moving: int, n_steps: int) -> Floats:
        """The tree of class `moving` takes every step, while each other stays at its own."""
        stops = [
            stop if code == moving else n_steps * (stop > steps[code])
            for stop, code in zip(self.stops, self.trial.codes)
        ]
        return self.trial.tally(stops, n_steps)


@dataclass(frozen=True)
class _Search:
    model: Model
    descending: Floats
    per_class: bool
    scoring: str

    def _grow(self, train: Part, test: Part) -> tuple[Floats, _GrownFold | None]:
        fitted = fit_copy(self.model, train, beta=self.descending[0], prune_alpha=None)
        trial = Trial.of(fitted, test).pruned_at(self.model.prune_alpha)
        stops = [np.searchsorted(-self.descending, -tree.purity) for tree in model_of(fitted).trees]
        tally = trial.tally(stops, len(self.descending))
        return tally, _GrownFold(trial, stops) if self.per_class else None

    def _climb(
        self, grown: Sequence[_GrownFold], actual: Floats, start: int, best: float
    ) -> tuple[Floats, float]:
        """Improve one class's β at a time, until a whole round changes nothing."""
        steps = np.full(len(actual), start)
        moving = 0
        settled = 0
        shared = not callable(self.model.resolver) and len(grown[0].trial.sweep.leaves) > 2000

        def tally(fold: _GrownFold) -> Floats:
            return fold.tally_one(steps, moving, len(self.descending))

        while settled < len(steps):
            scores = _score(
                self.scoring, np.sum(parallel_map(tally, grown, shared), axis=0), actual
            )
            if scores.max() > best + _TIE:
                steps[moving] = _last_best(scores)
                settled = 0
                best = float(scores[steps[moving]])
            moving = (moving + 1) % len(steps)
            settled = settled + 1
        return self.descending[steps], best

    def run(self, part: Part, folds: Folds) -> tuple[Floats, Any, float]:
        """The shared scores, the best β and its score."""
        actual = _class_weights(part, folds)
        tallies, grown = zip(*map_folds(self.model, part, folds, self._grow))
        scores = _score(self.scoring, np.sum(tallies, axis=0), actual)
        step = _last_best(scores)
        if self.per_class:
            return scores, *self._climb(grown, actual, step, float(scores[step]))
        return scores, float(self.descending[step]), float(scores[step])

    def held_out(
        self, part: Part, outer: Folds, cv: FoldsLike, groups: ColumnLike, random_state: Seed
    ) -> float:
        actual = _class_weights(part, outer)
        tally = np.zeros((2, len(actual)))
        for fold, test in enumerate(map(part.take, outer.tests)):
            train = part.take(rows := outer.train(fold))
            inner_groups = None if groups is None else select_rows(groups, rows)
            _, beta, _ = self.run(train, make_folds(cv, train.y, inner_groups, random_state))
            predicted = predict_codes(fit_copy(self.model, train, beta=beta), test)
            weights = np.ones(len(predicted)) if test.weights is None else test.weights
            tally[HITS] += np.bincount(
                predicted, weights * (predicted == test.y.codes), len(actual)
            )
            tally[PREDICTED] += np.bincount(predicted, weights, len(actual))
        return float(_score(self.scoring, tally, actual))


def tune_beta(
    model: Model,
    X: TableLike,
    y: ColumnLike,
    *,
    betas: ArrayLike | None = None,
    cv: FoldsLike = 10,
    per_class: bool = False,
    scoring: str = "accuracy",
    outer_cv: FoldsLike = None,
    random_state: Seed = 0,
    groups: ColumnLike = None,
    sample_weight: ColumnLike = None,
) -> BetaSearch:
    """Find the β of best cross-validated score, growing each fold once.

    The scores equal those of refitting at every β. Of equal scores, the smallest β wins.

    Parameters
    ----------
    model : TreeClassifier or OneVsRestTreeClassifier
    betas : list of floats in (0, 1], optional
        By default 0.75 to 1 in hundredths.
    per_class : bool
        Give each one-vs-rest tree its own β, starting from the best shared one.
    scoring : {"accuracy", "f1_macro"}
    outer_cv : like `cv`, optional
        Repeat the whole search inside these folds, for an unbiased `held_out_score`.
    X, y, cv, random_state, groups, sample_weight : as in `cross_validate`

    Examples
    --------
    >>> from fastml import TreeClassifier
    >>> X, y = [[1]] * 4 + [[0]] * 36, [1] * 4 + [0] * 36
    >>> search = tune_beta(TreeClassifier(), X, y, cv=4)
    >>> search.best_beta, search.best_score
    (0.91, 1.0)
    """
    check_tree_model(
        model, "tune_beta", BaseTreeClassifier, "a TreeClassifier or a OneVsRestTreeClassifier"
    )
    grid = check_betas("betas", _DEFAULT_BETAS if betas is None else betas)
    if check_flag("per_class", per_class) and not isinstance(model, OneVsRestTreeClassifier):
        raise ValueError("per_class=True needs a tree for each class: a OneVsRestTreeClassifier")
    if outer_cv is not None and not (isinstance(cv, numbers.Number) or hasattr(cv, "get_n_splits")):
        raise ValueError("with outer_cv, cv must be a number or a splitter, to cut each outer fold")
    ascending, places = np.unique(grid, return_inverse=True)
    search = _Search(model, ascending[::-1], per_class, check_choice("scoring", scoring, SCORINGS))
    check_indexes({"X": X, "y": y, "sample_weight": sample_weight, "groups": groups})
    with use_threads(model.n_jobs):
        part = model._read_for_folds(X, y, sample_weight)
        held_out = None
        folds = make_folds(cv, part.y, groups, random_state)
        if outer_cv is not None:
            outer = make_folds(outer_cv, part.y, groups, random_state, "outer_cv")
            held_out = search.held_out(part, outer, cv, groups, random_state)
        scores, beta, score = search.run(part, folds)
        best = fit_copy(model, part, quiet=False, beta=beta)
    return BetaSearch(grid, scores[::-1][places], beta, score, best, held_out, scoring)
