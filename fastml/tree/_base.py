"""What the two classifiers share: their arguments, growing from parts, and pruning."""

import copy
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, Self

import numpy as np

from fastml._metrics import ratio
from fastml.data._arguments import check_choice, check_integer, check_number, check_numbers
from fastml.data._class_weights import check_class_weight
from fastml.data._classifying import TableClassifier
from fastml.data._layout import Layout
from fastml.data._parts import InMemory, Part, Parts
from fastml.data._schema import LevelWeights, Schema
from fastml.data._table import Table
from fastml.data._targets import class_positions, warn_about_classes
from fastml.runtime._jit import Array, Codes, Floats, Words
from fastml.runtime._limits import warn
from fastml.runtime._threads import parallel_map, use_threads
from fastml.tree.fitted._pruning import RISKS, Path, collapse_alphas, prune_tree
from fastml.tree.fitted._tree import Tree
from fastml.tree.fitted._votes import Ballot
from fastml.tree.growth._sample import Grown, LocalSample, Question, Sample
from fastml.tree.growth.bits._gain import Rules
from fastml.tree.table._preparation import Options, Plan, make_plan
from fastml.tree.table._survey import Census
from fastml.tree.table._weights import WeightRange


def check_betas(name: str, betas: Any) -> Floats:
    values = check_numbers(name, betas, high=1)
    if not values.all():
        raise ValueError(f"{name} must be above 0 and at most 1, got {betas!r}")
    return values


class BaseTreeClassifier(TableClassifier):
    """Subclasses say what their trees are asked, and how the answers make a class."""

    beta: Any
    max_depth: int | None
    min_samples_leaf: float | None
    min_weight_fraction_leaf: float
    min_gain: float
    prune_alpha: float | None
    prune_risk: str
    attributes: Any
    max_thresholds: int
    _layout: Layout
    _trees: Sequence[Tree]

    def _questions(self, rules: Rules, census: Census, all_classes: Array) -> list[Question]:
        """In a fold, `all_classes` also has those that only other rows have."""
        raise NotImplementedError

    def _extras(self, grown: Sequence[Grown], layout: Layout) -> dict[str, Any]:
        """Fitted state beside the trees."""
        return {}

    def _classify(self, words: Words) -> Codes:
        raise NotImplementedError

    def _ballot(self) -> Ballot:
        raise NotImplementedError

    def _check_arguments(self) -> None:
        check_betas("beta", self.beta)
        self._rules(WeightRange.of(None, 1))
        self._level_cap()
        check_integer("max_thresholds", self.max_thresholds, 1)
        check_choice("prune_risk", self.prune_risk, RISKS)
        if self.prune_alpha is not None:
            check_number("prune_alpha", self.prune_alpha)

    def _rules(self, weights: WeightRange) -> Rules:
        share = check_number("min_weight_fraction_leaf", self.min_weight_fraction_leaf, 0, 0.5)
        lightest = share * weights.total
        if self.min_samples_leaf is not None:
            lightest = max(lightest, check_number("min_samples_leaf", self.min_samples_leaf))
        units = Fraction(lightest * (1 - 1e-13)) / Fraction(weights.unit)  # 0.07 × 100 is 7.
        depth = 2**62 if self.max_depth is None else check_integer("max_depth", self.max_depth, 0)
        min_leaf = min(max(1, math.ceil(units)), 2**62)
        return Rules(1.0, depth, min_leaf, check_number("min_gain", self.min_gain))

    def _options(self) -> Options:
        limits = int(self.max_thresholds), self._level_cap()
        return Options(self.class_weight, *limits, self.categorical_features, self.attributes)

    def _warn_about_leaf_size(self, census: Census) -> None:
        least, (total, lightest, _, whole) = self.min_samples_leaf, census.weights
        if least and least < 1 and whole and lightest >= 1:
            problem = "has no effect, as every row weighs at least 1"
        elif (
            least
            and least >= 1
            and (10 * total < census.n_rows or total < 2 * least <= census.n_rows)
        ):
            problem = f"is large here, as a row weighs only {total / census.n_rows:.1g} on average"
        else:
            return
        warn(
            f"min_samples_leaf={least} is a weight, and {problem}; for a share of the total "
            "weight, use min_weight_fraction_leaf"
        )

    def _review(self, schema: Schema, levels: LevelWeights, census: Census) -> None:
        self._options().warn_about_levels(schema, levels)
        warn_about_classes(census.classes, census.n_rows)
        self._warn_about_leaf_size(census)

    def _fit_part(self, part: Part, quiet: bool = False) -> Self:
        present = part._replace(y=part.y.without_unused())
        return self._fit_parts(InMemory(present), LocalSample.of, part.y.classes, quiet)

    def _fit_parts(
        self,
        parts: Parts,
        sample_of: Callable[[Any, Plan], Sample] = LocalSample.of,
        all_classes: Array | None = None,
        quiet: bool = False,
    ) -> Self:
        """`sample_of` says where the trees grow, given the packed parts."""
        check_class_weight(self.class_weight)
        plan = make_plan(parts, self._options())
        census, layout = plan.census, plan.layout
        all_classes = census.classes if all_classes is None else all_classes
        check_class_weight(self.class_weight, all_classes)
        if not quiet:
            self._review(layout.schema, plan.levels, census)
        questions = self._questions(self._rules(census.weights), census, all_classes)
        sample = sample_of(plan.pack(), plan)
        del plan  # It may hold a second copy of the labels.
        grown = sample.grow(questions)
        trees = [Tree(n.attribute, n.gain, n.counts, census.weights.unit) for n, _ in grown]
        if self.prune_alpha is not None:
            trees = [prune_tree(tree, self.prune_alpha, self.prune_risk) for tree in trees]
        self._adopt(layout, census.classes, trees, **self._extras(grown, layout))
        return self

    def _adopt(self, layout: Layout, classes: Array, trees: Sequence[Tree], **extras: Any) -> None:
        self._become(
            layout.schema, _layout=layout, classes_=classes, _trees=trees, _derived={}, **extras
        )

    def _with_trees(self, trees: Sequence[Tree], **arguments: Any) -> Self:
        """A fitted copy with other trees, and the arguments under which a fit would grow them."""
        model = copy.copy(self)
        model.__dict__.update(arguments, _trees=trees, _derived={})
        return model

    def _remember(self, key: Any, make: Callable[[], Any]) -> Any:
        """Something derived from the trees, made once."""
        derived = vars(self)["_derived"]
        if key not in derived:
            derived[key] = make()
        return derived[key]

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        return state | {"_derived": {}} if "_derived" in state else state

    def _tested_binary_columns(self) -> Array:
        """Their places in a table's block of numbers."""
        layout, bits = self._layout, np.concatenate([tree.attribute for tree in self._trees])
        tested = np.isin(self._schema.number_columns, layout.column_of_bit[bits[bits >= 0]])
        return np.flatnonzero(tested & layout.prints_as_bit[self._schema.number_columns])

    def _by_chunk(self, X: Any, predict: Callable[[Table], Array], shared: bool = True) -> Array:
        """Rows are packed and walked a chunk at a time, while they are in the cache."""
        table, strays = self._read(X), set()
        binary = self._remember("binary", self._tested_binary_columns)

        def walk(chunk: Table) -> Array:
            chunk = chunk.packed() if self._layout.is_plain and len(chunk) else chunk
            strays.update(chunk.not_binary(binary))
            return predict(chunk)

        if len(chunks := self._layout.chunks(table, 4 * (len(self._trees) - 1))) == 1:
            results = walk(table)
        else:
            table = table.recoded(self._schema)
            with use_threads(self.n_jobs):
                pieces = parallel_map(lambda rows: walk(table.take(rows)), chunks, shared)
            results = np.concatenate(pieces)
        for name in map(self._schema.name, sorted(strays)) if strays else ():
            warn(
                f"column {name!r} was 0 or 1 in training and now holds other values, so the test "
                f"'{name} = 1' is applied as '{name} > 0'; recode them, or train on such rows"
            )
        return results

    def _class_codes(self, classes: Array) -> Codes:
        """The place of each of this model's classes among `classes`."""
        return class_positions(self.classes_.tolist(), classes.tolist())

    def prune(
        self, *, alpha: float | None = None, max_leaves: int | None = None, risk: str | None = None
    ) -> Self:
        """A new fitted model, cut back by cost-complexity pruning.

        Its `prune_alpha` and `prune_risk` are set, so a clone of it prunes too. Pruning cannot
        restore what an earlier pruning has cut.

        Parameters
        ----------
        alpha : float, optional
            Keep the smallest subtree that minimises `risk + alpha * leaves`.
        max_leaves : int, optional
            Instead, keep the largest subtree on the pruning path with at most this many leaves.
        risk : {"error", "entropy"}, optional
            The share of misclassified training rows, or the mean entropy of the leaves. By
            default, the model's `prune_risk`.

        Examples
        --------
        >>> from fastml import TreeClassifier
        >>> model = TreeClassifier().fit([[0], [1], [2], [3], [4], [5]], [0, 0, 0, 1, 1, 0])
        >>> model.get_n_leaves(), model.prune(alpha=0.2).get_n_leaves()
        (3, 1)
        """
        self._check_fitted()
        risk = check_choice("risk", self.prune_risk if risk is None else risk, RISKS)
        if (alpha is None) == (max_leaves is None):
            raise ValueError("prune takes either alpha or max_leaves")
        if self.prune_alpha is not None and risk != self.prune_risk:
            raise ValueError(
                f"this model was pruned by risk={self.prune_risk!r}; pass the same risk, "
                "or prune the unpruned model"
            )
        if max_leaves is not None:
            path = Path.of([collapse_alphas(tree, risk) for tree in self._trees])
            fitting = path.n_leaves <= check_integer("max_leaves", max_leaves, len(self._trees))
            if fitting[0]:
                return self._with_trees(self._trees, prune_risk=risk)
            alpha = path.alphas[fitting.argmax()]
        alpha = max(check_number("alpha", alpha), self.prune_alpha or 0.0)
        trees = [prune_tree(tree, alpha, risk) for tree in self._trees]
        return self._with_trees(trees, prune_alpha=alpha, prune_risk=risk)

    def get_n_leaves(self) -> int:
        """The number of leaves, summed over all trees."""
        self._check_fitted()
        return sum(tree.n_leaves for tree in self._trees)

    def get_depth(self) -> int:
        """The number of tests on the longest path."""
        self._check_fitted()
        return max(int(tree.depth[-1]) for tree in self._trees)

    @property
    def feature_importances_(self) -> Floats:
        """Each original column's share of the information gained by all splits."""
        self._check_fitted()
        gained = np.zeros(len(self._schema.kinds))
        for tree in self._trees:
            columns = self._layout.column_of_bit[tree.attribute[~tree.is_leaf]]
            gained += np.bincount(columns, (tree.gain * tree.size)[~tree.is_leaf], len(gained))
        return ratio(gained, gained.sum())
