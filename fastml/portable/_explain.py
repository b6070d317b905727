"""Share each prediction out among the columns."""

import functools
from typing import Any

import numpy as np
from scipy import sparse

from fastml.data._cells import as_list
from fastml.data._table import Table
from fastml.linear.terms._axes import Locator
from fastml.portable._description import Description, Ensemble, Link, Terms, describe
from fastml.portable._explanation import Explanation, column_names
from fastml.portable._tree_shap import RUN, Walk, add_shapley_values, gauss_rule
from fastml.runtime._jit import Floats, frozen
from fastml.runtime._limits import check_memory
from fastml.runtime._threads import checkpoint, parallel_map, slices, thread_count, use_threads

_WALK_BYTES = 2**26
_SCALES = {
    Link.EXPM1: "log1p of the target",
    Link.LOGISTIC: "the log-odds",
    Link.SOFTMAX: "the class's score",
    Link.ODDS_AGAINST_THE_REST: "the log-odds against the rest",
    Link.SHARES: "the class's score",
}


def _explain_trees(ensemble: Ensemble, table: Table, values: Floats) -> Floats:
    """Fill in `values`, and return the base.

    A voting tree's score is the logarithm of its share.
    """
    model, width = ensemble.model, values.shape[1]
    leaves = (
        frozen(np.log(np.concatenate([*map(ensemble.values, model.trees)])))
        if model.is_voting
        else model.values
    )
    sizes = np.concatenate([tree.size / tree.size[0] for tree in model.trees])
    depths = [int(tree.depth[-1]) for tree in model.trees]
    bins = model.binner.bin(model.binner.packed(table))
    row_bytes = 4 * (max(depths) + 1) * (min(max(depths), width) + 2) * (leaves.shape[1] + 1)
    run = max(1, min(RUN, _WALK_BYTES // row_bytes, -(-len(table) // thread_count())))

    def explain(rows: slice) -> None:
        numbers = np.arange(rows.start, rows.stop, dtype=np.uint32)
        walk = Walk.blank(max(depths), width, leaves.shape[1], len(numbers))
        credits = np.zeros((width, leaves.shape[1], len(numbers)))
        for at, depth in enumerate(depths):
            checkpoint()
            tree, rule = model.routes.some(slice(at, at + 1)), gauss_rule(min(depth, width))
            add_shapley_values(tree, (sizes, leaves), bins, numbers, rule, walk, credits)
            if model.is_voting:
                values[rows, :, at], credits[:] = credits[:, 0].T, 0
        if not model.is_voting:
            values[rows] = credits.transpose(2, 0, 1) / len(depths)

    parallel_map(explain, slices(len(table), run) if len(table) else [])
    shares = sizes * np.concatenate([tree.is_leaf for tree in model.trees])
    bases = np.add.reduceat(shares[:, None] * leaves, model.routes.roots)
    return bases[:, 0] if model.is_voting else bases.mean(axis=0)


def _explain_terms(terms: Terms, description: Description, table: Table, values: Floats) -> None:
    schema, table = description.schema, table.conformed(description.schema)
    axes = [axis for grid in terms.grids for axis in grid.axes]
    locate = Locator(axes, schema.number_columns)
    pairs = iter(range(len(schema.kinds), values.shape[1]))
    places = [next(pairs) if len(grid.axes) > 1 else grid.axes[0].column for grid in terms.grids]
    columns: Any
    columns, centres, fills, weights = (
        map(np.array, zip(*terms.lines)) if terms.lines else [np.empty(0)] * 4
    )

    def explain(rows: slice) -> None:
        own = table.take(rows)
        levels = {
            at: c.positions_in(schema.levels[at]).take(c.codes) for at, c in own.categories.items()
        }
        positions = zip(*locate(own, levels))
        if terms.lines:
            own.find_gaps()
            cells = np.asarray(
                own.numbers.toarray() if sparse.issparse(own.numbers) else own.numbers, np.float64
            )
            values[rows, columns] = (np.where(np.isnan(cells), fills, cells) - centres)[
                :, :, None
            ] * weights
        for grid, place in zip(terms.grids, places):
            padded = np.pad(
                grid.values, [(0, 1)] * len(grid.axes) + [(0, 0)]
            )  # The cell -1 is zero.
            corners: list[tuple[tuple[Any, ...], Any]] = [((), 1.0)]
            for _, (cell, part) in zip(grid.axes, positions):
                corners = [
                    ((*at, c), share * p)
                    for at, share in corners
                    for c, p in ((cell, 1 - part), (cell + 1, part))
                ]
            values[rows, place] = functools.reduce(
                np.add, (share[:, None] * padded[at] for at, share in corners)
            )

    parallel_map(explain, slices(len(table), 2**20 // values[:1].size) if len(table) else [])


def _names(description: Description) -> list[str]:
    name, grids = description.schema.name, getattr(description.body, "grids", ())
    pairs = (sorted(axis.column for axis in grid.axes) for grid in grids if len(grid.axes) > 1)
    return [
        *map(name, range(len(description.schema.kinds))),
        *(" × ".join(map(name, p)) for p in pairs),
    ]


def _outputs(description: Description) -> Any:
    if description.classes is None and description.target_shape:
        return np.arange(description.target_shape[0])
    return description.classes


def explanation_columns(model: Any) -> list[str]:
    """The keys of the `to_dict` of any of the model's explanations."""
    outputs = _outputs(description := describe(model, "explain"))
    return column_names(_names(description), None if outputs is None else as_list(outputs))


def explain(model: Any, X: Any) -> Explanation:
    """For each row of X, what each column adds to the model's prediction.

    Trees and forests give path-dependent Shapley values of the probabilities or the target. Linear
    and additive models give each term, measured from its training mean, on the fitted scale: for
    classes, that of `decision_function`.

    Examples
    --------
    >>> from fastml import Ridge
    >>> model = Ridge(0).fit({"age": [20, 30, 40], "cars": [1, 0, 2]}, [25, 30, 50])
    >>> reasons = explain(model, {"age": 33, "cars": 2})
    >>> round(reasons.base, 6), reasons.values.round(6).tolist()
    (35.0, [[3.0, 5.0]])
    """
    description, table = describe(model, "explain"), model._read(X)
    body, names, outputs = description.body, _names(description), _outputs(description)
    shape = (
        len(table),
        len(names),
        1 if outputs is None or description.link == Link.LOGISTIC else len(outputs),
    )
    check_memory(
        24 * shape[0] * shape[1] * shape[2], f"explaining {shape[0]:,} rows", "pass fewer at a time"
    )
    values = np.zeros(shape)
    with use_threads(model.n_jobs):
        if isinstance(body, Ensemble):
            base = _explain_trees(body, table, values)
        else:
            _explain_terms(body, description, table, values)
            base = body.intercept
            if body.means is not None:
                base, values = base + body.means.sum(axis=0), values - body.means
    if description.link == Link.LOGISTIC:
        base, values = np.append(-base, base), np.concatenate([-values, values], axis=2)
    scale = _SCALES.get(
        description.link, "the target" if description.classes is None else "the probability"
    )
    if outputs is None:
        return Explanation(
            float(base[0]), values[:, :, 0], np.array(names, object), None, scale, table
        )
    return Explanation(base, values, np.array(names, object), outputs, scale, table)
