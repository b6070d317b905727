"""Write fitted trees as rules and as Graphviz DOT."""

from collections.abc import Iterator

from fastml.data._inputs import Model, NameList
from fastml.tree.fitted._colours import Palette
from fastml.tree.fitted._conditions import Condition
from fastml.tree.fitted._text import NamedTree, in_sections, named_trees


def _details(named: NamedTree, node: int) -> str:
    details = f"leaf {node}"
    if named.labels is None:
        return details
    details += ": " + ", ".join(named.class_shares(named.shares[node]))
    if abs(named.values[node] - named.shares[node]).max() > 1e-12:
        basis = "with shrinkage" if named.tree.shrinkage else "by weight"
        details += f"; {basis} " + ", ".join(named.class_shares(named.values[node]))
    return details


def export_rules(
    model: Model, *, feature_names: NameList = None, class_names: NameList = None
) -> str:
    """One if/then rule for each leaf, with one condition for each column.

    `support` counts the training rows that meet a rule, and `purity` is the share of them in its
    class. Then come the leaf's number, as `apply` gives it, and each class's share of those rows.
    Weights are named where there are any. The arguments are those of `export_text`.

    Examples
    --------
    >>> from fastml import TreeClassifier
    >>> model = TreeClassifier().fit({"age": [20, 30, 31, 40]}, ["a", "b", "b", "a"])
    >>> print(export_rules(model), end="")
    if age > 35 then a (support 1, purity 100.0%) [leaf 4: a 100.0%, b 0.0%]
    if 25 < age <= 35 then b (support 2, purity 100.0%) [leaf 3: a 0.0%, b 100.0%]
    if age <= 25 then a (support 1, purity 100.0%) [leaf 1: a 100.0%, b 0.0%]
    """

    def lines(named: NamedTree) -> Iterator[str]:
        path: list[dict[int, tuple[Condition, str]]] = [{}]  # By depth, and then by column.
        for node in named.visible():
            if node:
                del path[named.tree.depth[node] :]
                own = named.condition(node)
                own = own.both(path[-1][own.column][0]) if own.column in path[-1] else own
                path.append(path[-1] | {own.column: (own, named.text(own))})
            if not named.children(node):
                conditions = " and ".join(text for _, text in path[-1].values()) or "true"
                verdict = f"{named.label(node)} ({named.evidence(node)})"
                yield f"if {conditions} then {verdict} [{_details(named, node)}]"

    return in_sections(named_trees(model, feature_names, class_names, None), lines)


# Graphviz reads backslash escapes and HTML entities inside quoted labels.
_DOT_ESCAPES = str.maketrans(
    {"\\": "\\\\", '"': '\\"', "&": "&amp;", "\n": "\\n", "\r": "", "\0": ""}
)


def _quoted(*lines: str) -> str:
    return '"' + "\n".join(lines).translate(_DOT_ESCAPES) + '"'


def export_dot(
    model: Model,
    *,
    feature_names: NameList = None,
    class_names: NameList = None,
    max_depth: int | None = None,
) -> str:
    """A fitted model's trees in Graphviz's DOT language. Arguments as in `export_text`.

    Examples
    --------
    >>> from fastml import TreeClassifier
    >>> export_dot(TreeClassifier().fit([[0], [1]], [0, 1])).splitlines()[0]
    'digraph trees {'
    """
    lines = ["digraph trees {", 'node [shape=box, style="rounded,filled", fontname="Helvetica"];']
    for number, named in enumerate(named_trees(model, feature_names, class_names, max_depth)):
        palette = Palette.of(named)
        if named.title is not None:
            lines.append(f"subgraph cluster_{number} {{")
        lines.append(f"label={_quoted(*filter(None, [named.title, palette.legend]))};")
        for node in named.visible():
            fill = f'fillcolor="{palette.colour(node)}"'
            lines.append(f"t{number}n{node} [label={_quoted(*named.box(node))}, {fill}];")
            for child, answer in zip(named.children(node), ("no", "yes")):
                lines.append(f't{number}n{node} -> t{number}n{child} [label="{answer}"];')
        if named.title is not None:
            lines.append("}")
    return "\n".join([*lines, "}", ""])
