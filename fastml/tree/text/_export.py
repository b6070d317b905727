"""Write fitted trees as text, as rules and as Graphviz DOT."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastml.data._arguments import check_integer, check_names
from fastml.data._layout import Layout
from fastml.runtime._jit import Counts
from fastml.tree._base import BaseTreeClassifier
from fastml.tree._one_vs_rest import OneVsRestTreeClassifier
from fastml.tree.fitted._tree import Tree


def _amount(weight: float) -> str:
    return f"{weight:.0f}" if weight == round(weight) and weight < 1e15 else f"{weight:.4g}"


@dataclass(frozen=True)
class NamedTree:
    """A tree with the words for its tests and classes. `title` is a one-vs-rest tree's class."""

    tree: Tree
    layout: Layout
    labels: Sequence[str]
    title: str | None
    max_depth: int | None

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

    def condition(self, node: int) -> str:
        """What a row must meet to step from a node's parent to the node."""
        parent = self.tree.parent[node]
        is_yes = bool(node != self.tree.first_child[parent])
        return self.layout.describe(self.tree.attribute[parent], is_yes)

    def label(self, node: int) -> str:
        return self.labels[self.tree.majority[node]]

    def evidence(self, node: int) -> str:
        support = _amount(self.tree.size[node] * self.tree.unit)
        return f"support {support}, purity {self.tree.purity[node]:.1%}"

    def hidden(self, node: int) -> str:
        """What the depth limit hides below a node that does not show its children."""
        first, stop, leaves = node, node + 1, 0
        while first < stop:  # A subtree is one run of nodes on each level.
            splits = first + np.flatnonzero(~self.tree.is_leaf[first:stop])
            leaves += stop - first - len(splits)
            first = self.tree.first_child[splits[0]] if len(splits) else stop
            stop = first + 2 * len(splits)
        return f"... {leaves} leaves hidden" if leaves > 1 else ""

    def box(self, node: int) -> list[str]:
        """The lines of a node in a diagram."""
        amounts: Counts = self.tree.counts[node]
        counts = [_amount(count * self.tree.unit) for count in amounts]
        rows = [", ".join(counts[at : at + 6]) for at in range(0, len(counts), 6)]
        count_lines = ("[" + ",\n".join(rows) + "]").split("\n")
        if self.children(node):
            test = self.layout.describe(self.tree.attribute[node])
            return [test, f"gain {self.tree.gain[node]:.3f}", *count_lines]
        return [self.label(node), *count_lines, *filter(None, [self.hidden(node)])]


def named_trees(
    model: Any, feature_names: Any, class_names: Any, max_depth: int | None
) -> list[NamedTree]:
    if not isinstance(model, BaseTreeClassifier):
        raise ValueError(
            f"model must be one of fastml's tree classifiers, got {type(model).__name__}"
        )
    model._check_fitted()
    if max_depth is not None:
        check_integer("max_depth", max_depth, 0)
    layout = model._layout
    if feature_names is not None:
        names = tuple(check_names("feature_names", feature_names, len(layout.schema.kinds)))
        layout = replace(layout, schema=replace(layout.schema, names=names, tidy=False))
    given = model.classes_ if class_names is None else class_names
    labels = check_names("class_names", given, len(model.classes_))
    if not isinstance(model, OneVsRestTreeClassifier):
        return [NamedTree(model._trees[0], layout, labels, None, max_depth)]
    return [
        NamedTree(tree, layout, [f"not {label}", label], label, max_depth)
        for tree, label in zip(model._trees, labels)
    ]


def _one_line(text: str) -> str:
    return text if text.isprintable() else repr(text)[1:-1]


def _sections(trees: list[NamedTree], lines_of: Any) -> str:
    sections = []
    for named in trees:
        heading = [] if named.title is None else [f"tree for {named.title}"]
        sections.append("".join(_one_line(line) + "\n" for line in [*heading, *lines_of(named)]))
    return "\n".join(sections)


def trees_as_text(model: Any, feature_names: Any, class_names: Any, max_depth: int | None) -> str:
    def lines(named: NamedTree) -> Iterator[str]:
        for node in named.visible():
            start = (
                "|   " * (named.tree.depth[node] - 1) + named.condition(node) if node else "always"
            )
            if not named.children(node):
                verdict = f"{named.label(node)} ({named.evidence(node)}) {named.hidden(node)}"
                yield f"{start}: {verdict.rstrip()}"
            elif node:
                yield start

    return _sections(named_trees(model, feature_names, class_names, max_depth), lines)


def export_rules(model: Any, *, feature_names: Any = None, class_names: Any = None) -> str:
    """One if/then rule for each leaf, with its support and purity. Arguments as in `export_text`.

    Examples
    --------
    >>> from fastml import TreeClassifier
    >>> model = TreeClassifier().fit({"make": ["ford", "ford", "kia"]}, [1, 1, 0])
    >>> print(export_rules(model), end="")
    if make = ford then 1 (support 2, purity 100.0%)
    if make != ford then 0 (support 1, purity 100.0%)
    """

    def lines(named: NamedTree) -> Iterator[str]:
        path: list[str] = []
        for node in named.visible():
            if node:
                path[named.tree.depth[node] - 1 :] = [named.condition(node)]
            if not named.children(node):
                conditions = " and ".join(path) or "true"
                yield f"if {conditions} then {named.label(node)} ({named.evidence(node)})"

    return _sections(named_trees(model, feature_names, class_names, None), lines)


# Graphviz reads backslash escapes and HTML entities inside quoted labels.
_DOT_ESCAPES = str.maketrans(
    {"\\": "\\\\", '"': '\\"', "&": "&amp;", "\n": "\\n", "\r": "", "\0": ""}
)


def _quoted(*lines: str) -> str:
    return '"' + "\n".join(lines).translate(_DOT_ESCAPES) + '"'


def export_dot(
    model: Any, *, feature_names: Any = None, class_names: Any = None, max_depth: int | None = None
) -> str:
    """A fitted classifier's trees in Graphviz's DOT language. Arguments as in `export_text`.

    Examples
    --------
    >>> from fastml import TreeClassifier
    >>> export_dot(TreeClassifier().fit([[0], [1]], [0, 1])).splitlines()[0]
    'digraph trees {'
    """
    lines = ["digraph trees {", 'node [shape=box, style=rounded, fontname="Helvetica"];']
    for number, named in enumerate(named_trees(model, feature_names, class_names, max_depth)):
        if named.title is not None:
            lines += [f"subgraph cluster_{number} {{", f"label={_quoted(named.title)};"]
        for node in named.visible():
            lines.append(f"t{number}n{node} [label={_quoted(*named.box(node))}];")
            for child, answer in zip(named.children(node), ("no", "yes")):
                lines.append(f't{number}n{node} -> t{number}n{child} [label="{answer}"];')
        if named.title is not None:
            lines.append("}")
    return "\n".join([*lines, "}", ""])
