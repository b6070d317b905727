"""One neutral description of any fitted model, which is all that the exporters read.

    raw columns  →  scores, from a `body` of trees or of terms  →  a `link`  →  a decision

A category's cell has a *code*: 1 plus its place among the schema's levels, or 0 if it is none.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastml.base._estimator import TableEstimator
from fastml.base._scoring import Readout
from fastml.data._cells import as_list
from fastml.data._inputs import Model
from fastml.data._schema import Schema
from fastml.export._reasons import Ranking
from fastml.linear.fitted._formula import Formula
from fastml.runtime._jit import Array, Floats
from fastml.tree.fitted._conditions import Condition
from fastml.tree.fitted._model import TreeModel
from fastml.tree.fitted._tree import Tree
from fastml.tree.fitted._votes import smoothed_share


class Test(NamedTuple):
    """A number meets it if it is above the `threshold`, or is a missing value and `missing` is set.

    A category meets it if its code is marked in `codes`.
    """

    column: int
    threshold: float = np.inf
    missing: bool = False
    codes: Array | None = None


class Ensemble(NamedTuple):
    """Trees whose values are averaged; or if the model is voting, that each give one score."""

    model: TreeModel

    def values(self, tree: Tree) -> Floats:
        """Nodes × the tree's scores."""
        return smoothed_share(tree)[:, None] if self.model.is_voting else tree.values()

    def condition(self, tree: Tree, node: int, answer: bool = True) -> Condition:
        return Condition.of(self.model.binner, tree.splits, node, answer)

    def test(self, tree: Tree, node: int) -> Test:
        """What sends a row to a node's "yes" child."""
        yes = self.condition(tree, node)
        if (levels := self.model.layout.schema.levels.get(yes.column)) is not None:
            return Test(yes.column, codes=np.resize(yes.allowed, len(levels) + 1))
        return Test(yes.column, (yes.bounds() or [np.inf])[0], bool(yes.allowed[0]))


@dataclass(frozen=True)
class Description:
    """`classes` is None for regression. The column of `exposure` multiplies the prediction."""

    schema: Schema
    body: Ensemble | Formula
    link: Readout
    classes: Array | None
    costs: Floats | None
    target_shape: tuple[int, ...]
    exposure: int | None = None
    means: Floats | None = None  # Columns × outputs: what a line or a level adds on average.
    size: float = 1.0  # About that of the largest term's values.

    def ranking(self) -> Ranking:
        names = [*map(self.schema.name, range(len(self.schema.kinds)))]
        pairs = [(first.column, second.column) for first, second in getattr(self.body, "pairs", ())]
        return Ranking(names, pairs, self.exposure, Ranking.unit_for(self.size))

    def used_columns(self) -> list[int]:
        if isinstance(self.body, Ensemble):
            tested = [np.unique(tree.splits.column) for tree in self.body.model.trees]
            return [column for column in np.unique(np.concatenate(tested)).tolist() if column >= 0]
        axes = [axis for grid in self.body.grids for axis in grid.axes]
        columns = {line.column for line in self.body.lines} | {axis.column for axis in axes}
        return sorted(columns if self.exposure is None else columns | {self.exposure})

    def column_name(self, column: int) -> str:
        """As the training data spelt it."""
        return f"x{column}" if self.schema.names is None else self.schema.names[column]


def describe(model: Model, purpose: str) -> Description:
    """`purpose` names the caller in messages."""
    if not isinstance(model, TableEstimator):
        raise ValueError(
            f"{purpose} takes one of fastml's fitted estimators, got {type(model).__name__}"
        )
    model._check_fitted()
    if model._is_customised():
        raise ValueError(
            f"{purpose} cannot reproduce the fit or predict of the subclass {type(model).__name__}"
        )
    try:
        body, readout, size, means = model._scoring()
    except ValueError as refusal:
        raise ValueError(f"{purpose} {refusal}") from None
    return Description(
        model._schema,
        Ensemble(body) if isinstance(body, TreeModel) else body,
        readout,
        getattr(model, "classes_", None),
        model._costs(),
        model._target_shape,
        model._exposure_column(),
        means,
        size,
    )


def _path(ensemble: Ensemble, tree: Tree, node: int) -> Iterator[Condition]:
    while node:
        yield ensemble.condition(tree, tree.parent[node], node % 2 == 0)
        node = tree.parent[node]


def _reachable(ensemble: Ensemble, tree: Tree, allowed: dict[int, Condition]) -> Iterator[int]:
    """The leaves that a row can reach if it meets these conditions, by column."""
    stack = [0]
    while stack:
        if tree.is_leaf[node := stack.pop()]:
            yield node
            continue
        for answer in False, True:
            own = ensemble.condition(tree, node, answer)
            if own.both(allowed.get(own.column, own)).allowed.any():
                stack.append(tree.first_child[node] + answer)


def refuse_hashed_ties(description: Description, purpose: str) -> None:
    """Where classes tie for first place, a one-vs-rest model asks a hash of the row."""
    ensemble = description.body
    if description.link != Readout.SHARES or description.costs is not None:
        return
    assert isinstance(ensemble, Ensemble)
    trees = ensemble.model.trees
    merits = [np.log(ensemble.values(tree)[:, 0]) for tree in trees]
    leaves: list[Any] = sorted(
        (merits[at][leaf], at, leaf)
        for at, t in enumerate(trees)
        for leaf in np.flatnonzero(t.is_leaf)
    )
    for place, (merit, *first) in enumerate(leaves):
        for later in range(place + 1, len(leaves)):
            higher, *second = leaves[later]
            if higher > merit + 1e-9:
                break
            if first[0] == second[0]:
                continue
            allowed: dict[int, Condition] = {}
            for own in (
                c for at, leaf in (first, second) for c in _path(ensemble, trees[at], leaf)
            ):
                allowed[own.column] = own.both(allowed.get(own.column, own))
            if all(each.allowed.any() for each in allowed.values()) and all(
                any(own[leaf] <= higher for leaf in _reachable(ensemble, tree, allowed))
                for tree, own in zip(trees, merits)
            ):
                one, other = as_list(np.asarray(description.classes)[[first[0], second[0]]])
                raise ValueError(
                    f"{purpose} cannot reproduce the hash that settles a tie between the classes "
                    f"{one!r} and {other!r}; set costs={{}}, under which the first of them wins"
                )
