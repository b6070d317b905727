"""A tree with the user's words for its tests and predictions, and its outline as text."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastml.data._arguments import check_integer, check_names
from fastml.data._costs import cheapest
from fastml.data._inputs import Model, NameList
from fastml.runtime._jit import Codes, Floats
from fastml.tree.fitted._conditions import Condition
from fastml.tree.fitted._tree import SQUARES, Tree
from fastml.tree.fitted._view import TreeView
from fastml.tree.table._binning import Binner

_LEVELS_IN_A_BOX = 4
_LISTED_CLASSES = 6


def amount(weight: float) -> str:
    return f"{weight:.0f}" if weight == round(weight) and weight < 1e15 else f"{weight:.4g}"


def number(value: float, spread: float) -> str:
    """In enough digits to show differences of a thousandth of `spread`."""
    if not value or not spread > 0:
        return f"{value:.6g}"
    digits = min(15, max(4, 4 + math.ceil(math.log10(abs(value) / spread))))
    return f"{value:.{max(digits, min(15, len(str(int(abs(value))))))}g}"


def percent(share: float) -> str:
    """With two digits of whichever of the share and its rest is the smaller."""
    smaller = min(share, 1 - share)
    decimals = min(10, max(1, -math.floor(math.log10(smaller)) - 1)) if smaller > 0 else 1
    return f"{share:.{decimals}%}"


@dataclass(frozen=True)
class NamedTree:
    """`labels` is None for regression. `title` is a one-vs-rest tree's class."""

    tree: Tree
    binner: Binner
    names: Sequence[str] | None
    labels: Sequence[str] | None
    title: str | None
    max_depth: int | None
    costs: Floats | None
    transform: str | None
    counts_draws: bool

    @cached_property
    def values(self) -> Floats:
        return self.tree.values()

    @cached_property
    def verdicts(self) -> Codes:
        return self.tree.majority if self.costs is None else cheapest(self.values, self.costs)

    @cached_property
    def is_weighted(self) -> bool:
        return self.tree.rows is not None or self.tree.unit != 1

    @cached_property
    def shares(self) -> Floats:
        """Of each node's real rows, where the model knows them."""
        counts = self.tree.sums if self.tree.rows is None else self.tree.rows
        return counts / counts.sum(axis=1, keepdims=True)

    @cached_property
    def predictions(self) -> Floats:
        """Of a regression tree, on the scale of y."""
        return (np.expm1(self.values) if self.transform else self.values)[:, 0]

    @cached_property
    def _spread(self) -> float:
        return float(np.ptp(self.predictions))

    def children(self, node: int) -> tuple[int, ...]:
        """The "no" and the "yes" child, unless this is a leaf or at the depth limit."""
        if self.tree.is_leaf[node] or self.tree.depth[node] == self.max_depth:
            return ()
        return int(self.tree.first_child[node]), int(self.tree.first_child[node]) + 1

    def visible(self) -> Iterator[int]:
        """Depth first, with "yes" before "no"."""
        stack = [0]
        while stack:
            yield (node := stack.pop())
            stack += self.children(node)

    def condition(self, node: int) -> Condition:
        """What a row must meet to step from a node's parent to the node."""
        return Condition.of(self.binner, self.tree.splits, self.tree.parent[node], node % 2 == 0)

    def text(self, condition: Condition, most_levels: int | None = None) -> str:
        return condition.text(self.names and self.names[condition.column], most_levels)  # type: ignore[arg-type]

    def label(self, node: int) -> str:
        if self.labels is None:
            return number(self.predictions[node], self._spread)
        return self.labels[self.verdicts[node]]

    def support(self, node: int) -> tuple[str, str]:
        """A node's size, and what it counts."""
        if self.tree.rows is not None:
            return str(self.tree.rows[node].sum()), "rows"
        kind = "draws" if self.counts_draws else "weight" if self.is_weighted else "rows"
        return amount(self.tree.size[node] * self.tree.unit), kind

    def evidence(self, node: int) -> str:
        size, kind = self.support(node)
        facts = [f"{'support' if kind == 'rows' else kind} {size}"]
        if self.labels is not None:
            facts.append(f"purity {percent(self.shares[node, self.verdicts[node]])}")
        elif self.tree.extent is not None:
            scale = f" of {self.transform}" if self.transform else ""
            facts.append(f"RMSE{scale} {math.sqrt(self.tree.extent[node, SQUARES]):.3g}")
        if self.tree.rows is not None:
            facts.append(f"weight {amount(self.tree.size[node] * self.tree.unit)}")
        return ", ".join(facts)

    def class_shares(self, shares: Floats, most: int | None = None) -> list[str]:
        """Of many classes, only those that occur, and at most the `most` largest."""
        assert self.labels is not None
        shown = np.arange(len(shares)) if len(shares) <= _LISTED_CLASSES else shares.nonzero()[0]
        shown = np.sort(shown[np.argsort(-shares[shown], kind="stable")[:most]])
        return [f"{self.labels[at]} {percent(shares[at])}" for at in shown.tolist()]

    def hidden(self, node: int) -> str:
        """What the depth limit hides below a node that does not show its children."""
        first = node
        stop = node + 1
        leaves = 0
        while first < stop:  # A subtree is one run of nodes on each level.
            splits = first + np.flatnonzero(~self.tree.is_leaf[first:stop])
            leaves += stop - first - len(splits)
            first = self.tree.first_child[splits[0]] if len(splits) else stop
            stop = first + 2 * len(splits)
        return f"... {leaves} leaves hidden" if leaves > 1 else ""

    def box(self, node: int) -> list[str]:
        """The lines of a node in a diagram."""
        size, kind = self.support(node)
        unit = kind.removesuffix("s") if size == "1" else kind
        facts = [f"weight {size}" if kind == "weight" else f"{size} {unit}"]
        if self.labels is None:
            if self.children(node):
                facts.append(f"mean {self.label(node)}")
        elif len(self.labels) == 2:
            facts.append(self.class_shares(self.shares[node])[self.focus])
        else:
            facts += self.class_shares(
                self.shares[node], min(3, int(np.count_nonzero(self.shares[node])))
            )
        if self.children(node):
            return [self.text(self.condition(self.children(node)[1]), _LEVELS_IN_A_BOX), *facts]
        return [f"→ {self.label(node)}", *facts, self.hidden(node) or f"leaf {node}"]

    @cached_property
    def focus(self) -> int:
        """Of two classes, the one whose rate is shown: a one-vs-rest tree's own, or the rarer."""
        return 1 if self.title is not None else int(self.shares[0, 1] <= self.shares[0, 0])


def _views_of(model: Model) -> Sequence[TreeView]:
    if isinstance(model, TreeView):
        return [model]
    if hasattr(model, "_shown_views"):
        return model._shown_views()
    raise ValueError(f"model must be one of fastml's tree models, got {type(model).__name__}")


def named_trees(
    model: Model, feature_names: NameList, class_names: NameList, max_depth: int | None
) -> list[NamedTree]:
    views = _views_of(model)
    fitted = views[0]._model
    labels = None
    named = []
    if max_depth is not None:
        check_integer("max_depth", max_depth, 0)
    if feature_names is not None:
        feature_names = check_names("feature_names", feature_names, len(fitted.layout.binary))
    if fitted.classes is not None:
        given = fitted.classes if class_names is None else class_names
        labels = check_names("class_names", given, len(fitted.classes))
    for view in views:
        title = None
        own = labels
        costs = view._costs
        if labels and fitted.is_voting:
            title = labels[view._place]
            costs = None
            own = [f"not {title}", title]
        words = feature_names, own, title, max_depth
        named.append(
            NamedTree(view._tree, fitted.binner, *words, costs, view._transform, fitted.is_bagged)
        )
    return named


def _one_line(text: str) -> str:
    return text if text.isprintable() else repr(text)[1:-1]


def in_sections(trees: list[NamedTree], lines_of: Any) -> str:
    sections = []
    for named in trees:
        heading = [] if named.title is None else [f"tree for {named.title}"]
        sections.append("".join(_one_line(line) + "\n" for line in [*heading, *lines_of(named)]))
    return "\n".join(sections)


def trees_as_text(
    model: Model, feature_names: NameList, class_names: NameList, max_depth: int | None
) -> str:
    def lines(named: NamedTree) -> Iterator[str]:
        for node in named.visible():
            start = (
                "|   " * (named.tree.depth[node] - 1) + named.text(named.condition(node))
                if node
                else "always"
            )
            if not named.children(node):
                verdict = f"{named.label(node)} ({named.evidence(node)}) {named.hidden(node)}"
                yield f"{start}: {verdict.rstrip()}"
            elif node:
                yield start

    return in_sections(named_trees(model, feature_names, class_names, max_depth), lines)
