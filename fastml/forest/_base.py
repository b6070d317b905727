"""What the two forests share: their arguments, growth, and out-of-bag results."""

import functools
import math
import numbers
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from fastml.base._result import plots, printable, sections_as_text
from fastml.data._arguments import check_choice, check_flag, check_integer, check_number
from fastml.data._hashing import draw_seed
from fastml.data._inputs import AxesLike, Seed, TableLike
from fastml.data._parts import Parts
from fastml.data._table import Table
from fastml.forest._bagging import Bagging
from fastml.forest._growers import ForestGrower, LocalForestGrower
from fastml.forest._out_of_bag import OutOfBag, Scores
from fastml.runtime._jit import Array, Floats
from fastml.runtime._limits import check_count, warn
from fastml.runtime._progress import Progress
from fastml.runtime._threads import use_threads
from fastml.tree._base import BaseTrees, model_of, recipe_of
from fastml.tree._recipe import Recipe, statistic_of
from fastml.tree.fitted._model import TreeModel
from fastml.tree.fitted._view import TreeView
from fastml.tree.table._block import Targets, WeightRange
from fastml.tree.table._preparation import Plan

MAX_TREES = 2**20
_MAX_DRAWS = 2**36
_MOST_LISTED_COLUMNS = 40


def _count_of(name: str, value: object, available: int, most_share: float) -> int:
    """A number, or a share of those `available`."""
    if isinstance(value, numbers.Integral):
        return check_integer(name, value, 1)
    if not (share := check_number(name, value, 0, most_share)):
        raise ValueError(f"{name} must be a count or a share above 0, got {value!r}")
    return max(1, int(share * available + 1e-9))


def _in_draws(n_rows: float, draws_a_row: float) -> float:
    """The draws that hold so many distinct rows, on average. One draw is always one row."""
    return 1 + max(0, n_rows - 1) * draws_a_row / -math.expm1(-draws_a_row)


class BaseForest(BaseTrees):
    """`_bagged` holds out-of-bag results as they are asked for, and `_rows` what they come from."""

    n_estimators: int
    max_features: Any
    bootstrap: bool
    max_samples: Any
    random_state: Seed
    verbose: bool | None
    _rows: OutOfBag | None
    _bagged: dict[str, Any]
    _growth = "forest"

    def _columns_drawn(self, n_columns: int) -> int:
        if self.max_features is None:
            return n_columns
        if isinstance(self.max_features, str):
            root = (
                math.log2
                if check_choice("max_features", self.max_features, ("sqrt", "log2")) == "log2"
                else math.sqrt
            )
            return max(1, int(root(max(1, n_columns))))
        return _count_of("max_features", self.max_features, n_columns, 1)

    def _rows_drawn(self, n_rows: int) -> int:
        if not check_flag("bootstrap", self.bootstrap):
            if self.max_samples is not None:
                raise ValueError(f"max_samples={self.max_samples!r} needs bootstrap=True")
            return 0
        count = _count_of(
            "max_samples", 1.0 if self.max_samples is None else self.max_samples, n_rows, math.inf
        )
        check_count(count, _MAX_DRAWS, "draws for a tree", "lower max_samples")
        return count

    def _check_arguments(self) -> None:
        super()._check_arguments()
        check_count(
            check_integer("n_estimators", self.n_estimators, 1),
            MAX_TREES,
            "trees",
            "lower n_estimators",
        )
        check_choice(
            "verbose",
            self.verbose if self.verbose is None else bool(self.verbose),
            (None, True, False),
        )
        self._columns_drawn(1)
        self._rows_drawn(1)

    def _bagging(self, recipe: Recipe, plan: Plan, seed: int, share: float) -> Bagging:
        columns = plan.binner.columns(plan.storage)
        statistic = statistic_of(plan)
        weights = plan.weights
        n_draws = self._rows_drawn(plan.census.n_rows)
        n_drawn = self._columns_drawn(len(columns.usable))
        if n_draws:
            n_draws = n_draws if share == 1 else min(n_draws, math.ceil(share * plan.census.n_rows))
            statistic = statistic._replace(unit=1.0)
            weights = WeightRange.of(None, n_draws)
            plan = plan._replace(row_weight=1.0)
            recipe = recipe._replace(
                min_samples_leaf=_in_draws(
                    recipe.min_samples_leaf, n_draws / (share * plan.census.n_rows)
                )
            )
        else:
            recipe = recipe._replace(
                min_weight_fraction_leaf=share * recipe.min_weight_fraction_leaf
            )
        n_drawn *= n_drawn < len(columns.usable)
        rules = recipe.rules(weights, plan)._replace(n_drawn=n_drawn)
        rules = rules._replace(centred=rules.centred or bool(n_draws or n_drawn))
        return Bagging(columns, statistic, rules, recipe.shrinkage, n_draws, seed)

    def _fit_parts(
        self,
        parts: Parts,
        quiet: bool = False,
        *,
        grower_of: Callable[[Any, Plan], ForestGrower] = LocalForestGrower,
        all_classes: Array | None = None,
    ) -> Self:
        recipe = recipe_of(self)
        recipe = recipe._replace(options=recipe.options._replace(keeps_weightless=True))
        plan = recipe.plan(parts, all_classes, quiet)
        seed = draw_seed(self.random_state)
        blocks, plan = plan.bin(), plan.without_rows()
        bagging_of = functools.partial(self._bagging, recipe, plan, seed)
        with Progress(self.n_estimators, "tree", self.verbose) as progress:
            trees, bag, stride = grower_of(blocks, plan).grow(
                bagging_of, self.n_estimators, progress.advance
            )
        classes = plan.census.classes if len(plan.census.classes) else None
        model = TreeModel(plan.binner, trees, classes, is_bagged=bool(self.bootstrap))
        self._adopt(
            model, _rows=OutOfBag(bag, plan.factors, stride) if self.bootstrap else None, _bagged={}
        )
        return self

    def _shown_views(self) -> tuple[TreeView, ...]:
        raise ValueError(
            f"a {type(self).__name__} is many trees, and none of them speaks for it; pass one, "
            "such as model.trees_[0]"
        )

    def _size_facts(self) -> list[str]:
        return [f"{len(self._model.trees):,} trees", *super()._size_facts()]

    def _contents(self, max_depth: int | None) -> str:
        shares = self.feature_importances_
        score = getattr(self, "oob_score_", None)
        ranked = np.argsort(-shares, kind="stable")[:_MOST_LISTED_COLUMNS]
        rows = ([printable(self._schema.name(at)), f"{shares[at]:.4f}"] for at in ranked)
        measure = "R²" if self._model.classes is None else "accuracy"
        heading = [] if score is None else [f"out-of-bag {measure} {score:.4f}"]
        return sections_as_text(
            [*heading, [["column", "importance"], *rows], "--tree N shows one tree.\n"]
        )

    def _pictures(self) -> dict[str, str]:
        curve = {"out-of-bag": "oob_curve"} if self.bootstrap else {}
        return {"importances": "importances", **curve}

    def _mean_values(self, table: Table) -> Floats:
        model = self._model
        _ = model.routes, model.values  # On all threads, and once.
        return model.by_chunk(table, model.mean_values, row_bytes=128 + 8 * model.values.shape[1])

    @property
    def trees_(self) -> tuple[TreeView, ...]:
        return self._views()

    def apply(self, X: TableLike) -> Array:
        """The index of each row's leaf in each of `trees_`: rows × trees."""
        routes = model_of(self).routes
        return self._by_chunk(X, lambda table: self._model.leaves(table).T - routes.roots)

    def _score_votes(self, scores: Scores, targets: Targets) -> tuple[Floats, float]:
        """The out-of-bag predictions, and their score over the rows that have weight and a vote."""
        raise NotImplementedError

    def _decision_costs(self) -> Floats | None:
        """The costs on which the out-of-bag score and errors depend."""
        return None

    def _has_current_scores(self) -> bool:
        if "score" not in self._bagged:
            return False
        now = self._decision_costs()
        return np.array_equal(self._bagged.get("costs", now), now)  # type: ignore[arg-type]

    def _remember_scores(self) -> None:
        if self._rows is None or self._has_current_scores():
            return
        with use_threads(self.n_jobs):
            scores = self._rows.scores(self._model, costs := self._decision_costs())
        predictions, score = self._score_votes(scores, self._rows.bag.block.targets)
        if self._rows.stride == 1:
            self._bagged["predictions"] = predictions
        missed = int(np.isnan(scores.means[:, 0]).sum())
        self._bagged.update(
            errors=scores.errors, n_rows=len(predictions), missed=missed, score=score, costs=costs
        )

    def _out_of_bag(self, name: str) -> Any:
        if not model_of(self).is_bagged:
            raise AttributeError(f"oob_{name}_ needs bootstrap=True; without it no row is left out")
        if name != "importances":
            self._remember_scores()
        elif name not in self._bagged and self._rows is not None:
            with use_threads(self.n_jobs):
                self._bagged[name] = self._rows.importances(self._model)
        if name not in self._bagged:
            raise AttributeError(
                f"oob_{name}_ needs all the training rows, which a saved, pickled or sharded "
                "forest does not keep; ask for it after a fit on one machine, before saving"
            )
        if name in ("score", "errors") and not self._has_current_scores():
            raise AttributeError(
                f"oob_{name}_ was taken under other costs, and a saved or pickled forest does not "
                "keep the rows to take it again; restore the costs, or fit again"
            )
        if name in ("score", "predictions") and (missed := self._bagged["missed"]):
            warn(
                f"{missed:,} of {self._bagged['n_rows']:,} rows were drawn by every tree, so they "
                "have no out-of-bag prediction and are left out of the score; raise n_estimators"
            )
        return self._bagged[name]

    @property
    def oob_score_(self) -> float:
        """What `score` gives, with each training row predicted by the trees that did not
        draw it.
        """
        return self._out_of_bag("score")

    @property
    def oob_predictions_(self) -> Floats:
        """Those predictions: class shares or values, and NaN for a row that every tree drew."""
        return self._out_of_bag("predictions")

    @property
    def oob_errors_(self) -> Floats:
        """The out-of-bag error rate, or RMSE on the fitted scale, of the first 1, 2, … trees."""
        return self._out_of_bag("errors")

    @property
    def oob_importances_(self) -> Floats:
        """For each column, the rise in a tree's out-of-bag Brier score or squared error
        if shuffled.
        """
        return self._out_of_bag("importances")

    def __dir__(self) -> list[str]:
        """Notebooks look at every attribute that is listed, and these cost a pass."""
        names = object.__dir__(self)  # scikit-learn's own would ask for each one's value.
        return [name for name in names if not name.startswith("oob_") and hasattr(self, name)]

    def __getstate__(self) -> dict[str, Any]:
        if not self.__sklearn_is_fitted__():
            return super().__getstate__()
        self._remember_scores()
        return dict(super().__getstate__()) | {"_rows": None}

    def plot(self, ax: AxesLike = None) -> AxesLike:
        """Draw the importances, and return the matplotlib axes. See `fastml.plot.importances`."""
        return plots().importances(self, ax=ax)


def out_of_bag_record(forest: BaseForest) -> dict[str, Any]:
    """The results that a model file keeps: all but those with a value for each row."""
    forest._remember_scores()
    record = {name: value for name, value in forest._bagged.items() if name != "predictions"}
    return record | {"stale": not forest._has_current_scores()}
