"""Share each prediction out among the columns."""

from typing import Any

import numpy as np

from fastml.base._result import name_of_part
from fastml.base._scoring import Readout
from fastml.data._cells import as_list
from fastml.data._inputs import Model, TableLike
from fastml.data._table import Table
from fastml.export._description import Description, Ensemble, describe
from fastml.export._explanation import Explanation, column_names
from fastml.export._tree_shap import RUN, Walk, add_shapley_values, gauss_rule
from fastml.runtime._jit import Floats, frozen
from fastml.runtime._limits import check_memory
from fastml.runtime._threads import checkpoint, parallel_map, slices, thread_count, use_threads

_WALK_BYTES = 2**26
_SCALES = {
    Readout.EXP: "the logarithm of the target",
    Readout.EXPM1: "log1p of the target",
    Readout.LOGISTIC: "the log-odds",
    Readout.SOFTMAX: "the class's score",
    Readout.ODDS_AGAINST_THE_REST: "the log-odds against the rest",
    Readout.SHARES: "the class's score",
}


def _explain_trees(ensemble: Ensemble, table: Table, values: Floats) -> Floats:
    """Fill in `values`, and return the base.

    A voting tree's score is the logarithm of its share.
    """
    model = ensemble.model
    width = values.shape[1]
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
            tree = model.routes.some(slice(at, at + 1))
            rule = gauss_rule(min(depth, width))
            add_shapley_values(tree, (sizes, leaves), bins, numbers, rule, walk, credits)
            if model.is_voting:
                values[rows, :, at] = credits[:, 0].T
                credits[:] = 0
        if not model.is_voting:
            values[rows] = credits.transpose(2, 0, 1) / len(depths)

    parallel_map(explain, slices(len(table), run) if len(table) else [])
    shares = sizes * np.concatenate([tree.is_leaf for tree in model.trees])
    bases = np.add.reduceat(shares[:, None] * leaves, model.routes.roots)
    return bases[:, 0] if model.is_voting else bases.mean(axis=0)


def _explain_terms(model: Model, description: Description, table: Table, values: Floats) -> Floats:
    """Fill in `values`, and return the base. The exposure gets what it does to the rate."""
    formula = model._formula
    means = description.means
    formula.contribute(table, values)
    if means is not None:
        values -= means
    base = formula.height if means is None else formula.height + means.sum(axis=0)
    if description.exposure is not None:
        exposures = model._response.exposures(table)[:, None]
        if description.link == Readout.EXP:
            with np.errstate(divide="ignore"):
                values[:, description.exposure] = np.log(exposures)
        else:
            values[:, description.exposure] = (base + values.sum(axis=1)) * (exposures - 1)
    return base


def _names(description: Description) -> list[str]:
    name = description.schema.name
    pairs = getattr(description.body, "pairs", ())
    columns = map(name, range(len(description.schema.kinds)))
    parts = ([name_of_part(name(axis.column), axis.part) for axis in pair] for pair in pairs)
    return [*columns, *map(" × ".join, parts)]


def _outputs(description: Description) -> Any:
    if description.classes is None and description.target_shape:
        return np.arange(description.target_shape[0])
    return description.classes


def explanation_columns(model: Model) -> list[str]:
    """The keys of the `to_dict` of any of the model's explanations."""
    outputs = _outputs(description := describe(model, "explain"))
    return column_names(_names(description), None if outputs is None else as_list(outputs))


def explain(model: Model, X: TableLike) -> Explanation:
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
    description = describe(model, "explain")
    table = model._read(X)
    body = description.body
    names = _names(description)
    outputs = _outputs(description)
    shape = (
        len(table),
        len(names),
        1 if outputs is None or description.link == Readout.LOGISTIC else len(outputs),
    )
    check_memory(
        24 * shape[0] * shape[1] * shape[2], f"explaining {shape[0]:,} rows", "pass fewer at a time"
    )
    values = np.zeros(shape)
    with use_threads(model.n_jobs):
        if isinstance(body, Ensemble):
            base = _explain_trees(body, table, values)
        else:
            base = _explain_terms(model, description, table, values)
    if description.link == Readout.LOGISTIC:
        base = np.append(-base, base)
        values = np.concatenate([-values, values], axis=2)
    scale = _SCALES.get(
        description.link, "the target" if description.classes is None else "the probability"
    )
    shown: Any = (float(base[0]), values[:, :, 0]) if outputs is None else (base, values)
    return Explanation(
        shown[0],
        shown[1],
        np.array(names, object),
        outputs,
        scale,
        table,
        description.ranking(),
        description.link,
        description.classes is not None,
    )
