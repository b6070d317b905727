"""What the two classifiers share: fitting from memory, batches or a survey, and pruning."""

import copy
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from fastml._metrics import ratio
from fastml.data._arguments import check_choice, check_integer, check_number, check_numbers
from fastml.data._estimator import TableEstimator
from fastml.data._layout import Layout
from fastml.data._parts import Part, PartReader, Stream, need_second_pass
from fastml.data._schema import LevelWeights, Schema, warn_about_levels
from fastml.data._table import Table
from fastml.data._targets import class_positions, read_labels, refuse_weightless
from fastml.data._thresholds import Cuts, choose_cuts, cut_block
from fastml.runtime._jit import Array, Codes, Floats, Words
from fastml.runtime._threads import parallel_map, use_threads
from fastml.tree._gain import Rules
from fastml.tree._nodes import Tree
from fastml.tree._pruning import RISKS, Path, collapse_alphas, prune_tree
from fastml.tree._sample import Grown, LocalSample, Question, Sample
from fastml.tree._survey import Packer, Survey, is_all_bits, weigh
from fastml.tree._votes import Ballot
from fastml.tree._weights import (
    WeightRange,
    balancing_factors,
    check_class_weight,
    is_balanced,
    scale,
)


def check_betas(name: str, betas: Any) -> Floats:
    values = check_numbers(name, betas, high=1)
    if not values.all():
        raise ValueError(f"{name} must be above 0 and at most 1, got {betas!r}")
    return values


class BaseTreeClassifier(ClassifierMixin, TableEstimator):
    """Subclasses say what their trees are asked, and how the answers make a class."""

    beta: Any
    max_depth: int | None
    min_samples_leaf: float | None
    min_weight_fraction_leaf: float
    min_gain: float
    prune_alpha: float | None
    prune_risk: str
    attributes: Any
    class_weight: Any
    max_thresholds: int
    classes_: Array
    _layout: Layout
    _trees: Sequence[Tree]

    def _questions(self, rules: Rules, classes: Array, all_classes: Array) -> list[Question]:
        """`all_classes` also has those of which no row has weight."""
        raise NotImplementedError

    def _extras(self, grown: Sequence[Grown], layout: Layout) -> dict[str, Any]:
        """Fitted state beside the trees."""
        return {}

    def _classify(self, words: Words) -> Codes:
        raise NotImplementedError

    def _ballot(self) -> Ballot:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from labelled rows.

        Parameters
        ----------
        X : array, frame, sparse matrix, BitMatrix, list of rows or dict of columns
        y : labels of any type, one a row
        sample_weight : non-negative numbers, one a row, optional
            A whole weight gives the same model as repeating the row.
        """
        with use_threads(self.n_jobs):
            return self._fit_part(self._reader().read_all(X, y, sample_weight))

    def _reader(self) -> PartReader:
        """Checks the arguments first, so that a mistake shows before the data are read."""
        self._check_arguments()
        return self._reader_of(read_labels)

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

    def _allowed(self, schema: Schema) -> list[int] | None:
        return None if self.attributes is None else schema.find("attributes", self.attributes)

    def _warn_about_levels(self, schema: Schema, levels: LevelWeights) -> None:
        if (allowed := self._allowed(schema)) is not None:
            levels = {column: levels[column] for column in allowed if column in levels}
        warn_about_levels(schema, levels, self._level_cap(), self.categorical_features)

    def _build_layout(
        self, schema: Schema, levels: LevelWeights, cuts: Cuts, gappy: Array, quiet: bool
    ) -> Layout:
        if not quiet:
            self._warn_about_levels(schema, levels)
        schema = schema.with_levels(levels, self._level_cap())
        return Layout.build(schema, cuts, gappy, self._allowed(schema))

    def _learn_layout(self, table: Table, weights: Floats | None, quiet: bool) -> Layout:
        if is_all_bits(table) and self.attributes is None:
            return Layout.of_bits(table.schema)
        gappy = table.find_gaps()
        cuts = cut_block(table.numbers, weights, int(self.max_thresholds))
        return self._build_layout(table.schema, table.level_weights(weights), cuts, gappy, quiet)

    def _fit_part(self, part: Part, quiet: bool = False) -> Self:
        all_classes = part.y.classes
        check_class_weight(self.class_weight, all_classes)
        table, labels, weights, _ = weigh(part, self.class_weight)
        refuse_weightless(len(table))
        table, labels = table.packed(), labels.without_unused()
        if is_balanced(self.class_weight):
            weights = scale(
                weights, balancing_factors(np.bincount(labels.codes, weights)), labels.codes
            )
        weight_range = WeightRange.of(weights, len(table))
        layout = self._learn_layout(table, None if weight_range.equal else weights, quiet)
        packer = Packer(layout, labels.classes, None, weight_range)
        sample = LocalSample([packer.pack(Part(table, labels, weights))])
        return self._fit_sample(sample, packer, all_classes)

    def _plan(self, survey: Survey) -> Packer:
        """How to pack the data that a first pass has surveyed."""
        check_class_weight(self.class_weight, survey.classes)
        refuse_weightless(survey.weights.total)
        cuts = choose_cuts(survey.number_tally(), int(self.max_thresholds))
        gappy = survey.gappy[survey.schema.number_columns]
        layout = self._build_layout(survey.schema, survey.levels, cuts, gappy, quiet=False)
        present, weights, factors = survey.class_totals > 0, survey.weights, None
        if is_balanced(self.class_weight) and np.ptp(survey.class_totals[present]):
            factors = balancing_factors(survey.class_totals[present])
            weights = WeightRange(weights.total, 0, math.inf, whole=False)
        return Packer(layout, survey.classes[present], factors, weights)

    def _fit_stream(self, stream: Stream) -> Self:
        """One pass while every batch packs as it is; otherwise a second, to pack by the survey."""
        packed: list[Part] | None = []

        def survey(part: Part) -> Survey:
            nonlocal packed
            part = weigh(part._replace(table=part.table.packed()), self.class_weight)
            if not is_all_bits(part.table):
                need_second_pass(stream, "a tree over columns that are not all 0/1")
                packed = None
            elif packed is not None:
                packed.append(part._replace(weights=copy.copy(part.weights)))
            return Survey.of(part, int(self.max_thresholds))

        whole = stream.reduce(survey, Survey.merge)
        packer, blocks = self._plan(whole), []
        if packed is None:
            blocks = [packer.pack(weigh(part, self.class_weight)) for part in stream]
        while packed:
            blocks.append(packer.pack(packed.pop()))
        return self._fit_sample(LocalSample(blocks), packer, whole.classes)

    def _fit_sample(self, sample: Sample, packer: Packer, all_classes: Array) -> Self:
        grown = sample.grow(
            self._questions(self._rules(packer.weights), packer.classes, all_classes)
        )
        trees = [Tree(n.attribute, n.gain, n.counts, packer.weights.unit) for n, _ in grown]
        if self.prune_alpha is not None:
            trees = [prune_tree(tree, self.prune_alpha, self.prune_risk) for tree in trees]
        self._adopt(packer.layout, packer.classes, trees, **self._extras(grown, packer.layout))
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

    def _by_chunk(self, X: Any, predict: Callable[[Table], Array]) -> Array:
        """Rows are packed and walked a chunk at a time, while they are in the cache."""
        table = self._read(X)
        chunks = self._layout.chunks(table)
        if len(chunks) == 1:
            return predict(table)
        table = table.recoded(self._schema)
        with use_threads(self.n_jobs):
            return np.concatenate(parallel_map(lambda rows: predict(table.take(rows)), chunks))

    def _class_codes(self, classes: Array) -> Codes:
        """The place of each of this model's classes among `classes`."""
        return class_positions(self.classes_.tolist(), classes.tolist())

    def prune(
        self, *, alpha: float | None = None, max_leaves: int | None = None, risk: str = "error"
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
        risk : {"error", "entropy"}
            The share of misclassified training rows, or the mean entropy of the leaves.

        Examples
        --------
        >>> from fastml import TreeClassifier
        >>> model = TreeClassifier().fit([[0], [1], [2], [3], [4], [5]], [0, 0, 0, 1, 1, 0])
        >>> model.get_n_leaves(), model.prune(alpha=0.2).get_n_leaves()
        (3, 1)
        """
        self._check_fitted()
        check_choice("risk", risk, RISKS)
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
