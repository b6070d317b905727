"""The read-only view of a fitted tree that users see."""

import numpy as np

from fastml.base._result import sections_as_html
from fastml.data._cells import as_list
from fastml.runtime._jit import Array, Counts, Floats, frozen
from fastml.tree.fitted._conditions import Condition
from fastml.tree.fitted._model import TreeModel
from fastml.tree.fitted._tree import SQUARES
from fastml.tree.growth._nodes import ABOVE_OR_MISSING

_SHOWN_NODES = 63


class TreeView:
    """A fitted tree, as arrays with one entry a node, breadth first. Node 0 is the root.

    The exports and diagrams take one, such as a forest's `trees_[0]`.

    Examples
    --------
    >>> from fastml import TreeClassifier
    >>> tree = TreeClassifier().fit({"age": [20, 37, 38, 60]}, ["a", "a", "b", "b"]).tree_
    >>> tree.test.tolist(), tree.children[0].tolist(), tree.counts[0].tolist()
    (['age > 37', None, None], [1, 2], [2.0, 2.0])
    """

    __slots__ = ("_costs", "_model", "_place", "_transform", "_tree")

    def __init__(
        self, model: TreeModel, place: int, costs: Floats | None, transform: str | None
    ) -> None:
        self._model = model
        self._place = place
        self._tree = model.trees[place]
        self._costs = costs
        self._transform = transform

    def __len__(self) -> int:
        return len(self._tree)

    def __repr__(self) -> str:
        return f"TreeView({self._tree.n_leaves} leaves, depth {self._tree.depth[-1]})"

    def to_dict(self) -> dict[str, Array]:
        """Columns with a row for each node."""
        columns = {"node": np.arange(len(self)), "depth": self.depth, "test": self.test}
        columns |= {"no": self.children[:, 0], "yes": self.children[:, 1], "gain": self.gain}
        columns["weight"] = self.counts.sum(axis=1)
        classes = self._model.classes
        if classes is None:
            return columns | {"value": self.value}
        labels = ["no", "yes"] if self._model.is_voting else as_list(classes)
        return columns | {f"share_{label}": shares for label, shares in zip(labels, self.value.T)}

    def _repr_html_(self) -> str:
        columns = self.to_dict()
        rows = zip(*(cells[:_SHOWN_NODES].tolist() for cells in columns.values()))
        cells = (
            [f"{c:.4g}" if isinstance(c, float) else "" if c in (None, -1) else c for c in row]
            for row in rows
        )
        return sections_as_html([repr(self), [[*columns], *cells]])

    def _of_tests(self, read: str) -> Array:
        """What a method of Condition gives for each node's "yes"; None for a leaf."""
        splits = self._tree.splits
        nodes = np.flatnonzero(~self._tree.is_leaf)
        keys = splits.column[nodes].astype(np.int64) << 34 | splits.cut[nodes].astype(np.int64) << 2
        _, firsts, which = np.unique(keys | splits.form[nodes], True, True)
        tests = (Condition.of(self._model.binner, splits, node, True) for node in nodes[firsts])
        results = np.full(len(self), None)
        results[nodes] = np.fromiter((getattr(test, read)() for test in tests), object)[which]
        return frozen(results)

    @property
    def test(self) -> Array:
        """Each node's question as text; None for a leaf."""
        return self._of_tests("text")

    @property
    def column(self) -> Counts:
        """The position in X of the column that is tested; -1 for a leaf."""
        return frozen(self._tree.splits.column.astype(np.int64))

    @property
    def threshold(self) -> Floats:
        """The t of a test `x > t`; NaN for a level, a missing value or a leaf."""
        layout = self._model.layout
        column, _, cut, _ = self._tree.splits
        is_cut = ~self._tree.is_leaf & (cut <= layout.n_thresholds[column])
        is_cut &= layout.n_thresholds[column] > 0
        places = np.where(is_cut, layout.starts[column] + cut - 1, -1)
        return frozen(np.append(layout.thresholds, np.nan)[places])

    @property
    def levels(self) -> Array:
        """For a test of a category, the tuple of levels that say "yes", with None for missing."""
        return self._of_tests("levels")

    @property
    def gaps_say_yes(self) -> Array:
        """Whether a missing value in a number, or a level that training did not see, says "yes"."""
        return frozen(self._tree.splits.form == ABOVE_OR_MISSING)

    @property
    def children(self) -> Counts:
        """Nodes × (the "no" child, the "yes" child); -1 for a leaf."""
        tree = self._tree
        return frozen(np.where(tree.is_leaf[:, None], -1, tree.first_child[:, None] + np.arange(2)))

    @property
    def counts(self) -> Floats:
        """Nodes × classes, as sums of weights; for regression, nodes × 1.

        A one-vs-rest tree's classes are no and yes. A forest's tree counts its draws.
        """
        tree = self._tree
        return frozen(tree.sums[:, : max(1, tree.statistic.n_classes)] * tree.unit)

    @property
    def value(self) -> Floats:
        """What each node predicts: nodes × classes of shares, or a number on the fitted scale."""
        values = self._tree.values()
        return frozen(values if self._tree.statistic.n_classes else values[:, 0])

    @property
    def error(self) -> Floats:
        """The share of each node's weight outside its largest class, or the variance of its
        targets.

        A forest keeps no variances, so its regression trees have NaN.
        """
        tree = self._tree
        if tree.statistic.n_classes:
            return frozen(1 - tree.purity)
        return frozen(
            np.full(len(tree), np.nan) if tree.extent is None else tree.extent[:, SQUARES]
        )

    @property
    def gain(self) -> Floats:
        """Each split's information gain in bits, or its fall in mean squared error; 0 for
        a leaf.
        """
        return frozen(self._tree.gain)

    @property
    def depth(self) -> Counts:
        """The number of tests above each node."""
        return frozen(self._tree.depth)
