"""The read-only view of a fitted tree that users see."""

import numpy as np

from fastml.data._layout import Layout
from fastml.runtime._jit import Array, Counts, Floats, frozen
from fastml.tree.fitted._tree import Tree


class TreeView:
    """A fitted tree, as arrays with one entry a node, breadth first. Node 0 is the root.

    Examples
    --------
    >>> from fastml import TreeClassifier
    >>> tree = TreeClassifier().fit({"age": [20, 37, 38, 60]}, ["a", "a", "b", "b"]).tree_
    >>> tree.test.tolist(), tree.children[0].tolist(), tree.counts[0].tolist()
    (['age > 37', None, None], [1, 2], [2.0, 2.0])
    """

    __slots__ = ("_layout", "_tree")

    def __init__(self, tree: Tree, layout: Layout) -> None:
        self._tree, self._layout = tree, layout

    def __len__(self) -> int:
        return len(self._tree)

    def __repr__(self) -> str:
        return f"TreeView({self._tree.n_leaves} leaves, depth {self._tree.depth[-1]})"

    @property
    def test(self) -> Array:
        """Each node's question as text; None for a leaf."""
        bits, which = np.unique(self._tree.attribute, return_inverse=True)
        texts = [None, *map(self._layout.describe, bits[1:].tolist())]
        return frozen(np.array(texts, object)[which])

    @property
    def column(self) -> Counts:
        """The position in X of the column that is tested; -1 for a leaf."""
        return frozen(np.append(self._layout.column_of_bit, -1)[self._tree.attribute])

    @property
    def threshold(self) -> Floats:
        """The t of a test `x > t`; NaN for a level, a gap or a leaf."""
        return frozen(np.append(self._layout.thresholds, np.nan)[self._tree.attribute])

    @property
    def children(self) -> Counts:
        """Nodes × (the "no" child, the "yes" child); -1 for a leaf."""
        tree = self._tree
        return frozen(np.where(tree.is_leaf[:, None], -1, tree.first_child[:, None] + np.arange(2)))

    @property
    def counts(self) -> Floats:
        """Nodes × classes, as sums of weights. A one-vs-rest tree's classes are no and yes."""
        return frozen(self._tree.counts * self._tree.unit)

    @property
    def gain(self) -> Floats:
        """The information gain of each split, in bits; 0 for a leaf."""
        return frozen(self._tree.gain)

    @property
    def depth(self) -> Counts:
        """The number of tests above each node."""
        return frozen(self._tree.depth)
