"""Put a model's query together: read the columns, add up the scores, link them, and decide."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastml.base._scoring import Readout
from fastml.data._arguments import check_choice, check_integer
from fastml.data._cells import as_list
from fastml.data._costs import TIE, cheapest
from fastml.data._inputs import Label, Model
from fastml.export._description import (
    Description,
    Ensemble,
    describe,
    refuse_hashed_ties,
)
from fastml.export._reasons import MOST_REASONS
from fastml.export.sql._dialects import SqlDialect
from fastml.export.sql._duckdb import DuckDB
from fastml.export.sql._expressions import (
    grid_expression,
    line_expression,
    tree_expressions,
)
from fastml.export.sql._inputs import Inputs
from fastml.export.sql._layout import case, lines
from fastml.export.sql._postgres import PostgreSQL
from fastml.export.sql._query import Query
from fastml.export.sql._reasons import add_reasons
from fastml.export.sql._sqlite import SQLite
from fastml.linear.fitted._formula import Formula
from fastml.runtime._limits import check_count
from fastml.runtime._threads import slices

DIALECTS = {"duckdb": DuckDB(), "sqlite": SQLite(), "postgres": PostgreSQL()}
_ADDENDS_A_STAGE = 200  # Engines refuse an expression that is 1000 deep.
_LEAVES_BY_LOOKUP = 256
_OVERFLOW = 709.782712893384  # The logarithm of the largest double.
_LARGEST_EXPONENT = 300  # PostgreSQL's floats raise an error where others become 0.


def _count_cases(body: Ensemble | Formula) -> int:
    if isinstance(body, Formula):
        cells = sum(grid.values.size * len(grid.axes) for grid in body.grids)
        return cells + len(body.lines) * len(body.height)
    copies = 1 if body.model.is_voting else max(1, body.model.trees[0].statistic.n_classes)
    return copies * sum(tree.n_leaves for tree in body.model.trees)


def _addends(inputs: Inputs, body: Ensemble | Formula) -> list[list[str]]:
    """For each score, the expressions to add up, in the model's own order."""
    dialect = inputs.dialect
    if isinstance(body, Formula):
        return [
            [
                dialect.as_double(dialect.number(intercept)),
                *(
                    line_expression(inputs, line, score)
                    for line in body.lines
                    if line.weights[score] or line.for_missing[score]
                ),
                *(grid_expression(inputs, grid, score) for grid in body.grids),
            ]
            for score, intercept in enumerate(body.height)
        ]
    by_tree = []
    for tree in body.model.trees:
        write = dialect.exact if body.model.classes is not None else dialect.number
        results = [[*map(write, own)] for own in body.values(tree).T.tolist()]
        by_tree.append([*map(dialect.as_double, tree_expressions(inputs, body, tree, results))])
    return by_tree if body.model.is_voting else [*map(list, zip(*by_tree))]


def _add_scores(query: Query, inputs: Inputs, body: Ensemble | Formula) -> list[str]:
    addends = _addends(inputs, body)
    names = [query.own(f"score_{at}") for at in range(len(addends))]
    for run in (runs := slices(max(map(len, addends)), _ADDENDS_A_STAGE)):
        sums = {
            n: lines("", "+ ").join(([n] if run.start else []) + own[run])
            for n, own in zip(names, addends)
        }
        query.stage(sums, inputs.only_for_scores() if run == runs[-1] else ())
    if isinstance(body, Ensemble) and len(addends[0]) > 1:
        query.stage({name: f"{name} / {len(addends[0])}" for name in names})
    return names


def _of_all(function: str, items: Sequence[str]) -> str:
    return f"{function}({', '.join(items)})" if len(items) > 1 else items[0]


def _sum(addends: Sequence[str]) -> str:
    """In brackets of so many, which keep the expression shallow."""
    runs = [" + ".join(addends[run]) for run in slices(len(addends), _ADDENDS_A_STAGE)]
    return runs[0] if len(runs) == 1 else " + ".join(f"({run})" for run in runs)


def _exp(dialect: SqlDialect, power: str) -> str:
    """Infinite or 0 past the range of a double, where PostgreSQL would end the query."""
    ends = [(f"{power} > {_OVERFLOW}", dialect.infinity), (f"{power} < -{_OVERFLOW}", "0")]
    return case(ends, f"EXP({power})")


def _add_probabilities(query: Query, link: Readout, scores: list[str]) -> list[str]:
    dialect = query.dialect

    def exp(power: str) -> str:
        floored = f"{dialect.greatest}({power}, -{_LARGEST_EXPONENT})"
        return f"EXP({dialect.least}({floored}, {_LARGEST_EXPONENT}))"

    if link == Readout.IDENTITY:
        return scores
    names = [
        query.own(f"share_{at}") for at in range(max(len(scores), 2 * (link == Readout.LOGISTIC)))
    ]
    if link == Readout.LOGISTIC:
        query.stage(
            {name: f"1 / (1 + {exp(sign + scores[0])})" for name, sign in zip(names, ["", "-"])}
        )
        return names
    shares = (
        scores if link == Readout.SHARES else [f"1 / (1 + {exp('-' + score)})" for score in scores]
    )
    if link == Readout.SOFTMAX:
        query.stage({(top := query.own("top")): _of_all(dialect.greatest, scores)})
        shares = [exp(f"{score} - {top}") for score in scores]
    query.stage(dict(zip(names, shares)))
    query.stage({(total := query.own("total")): _sum(names)})
    query.stage({name: f"{name} / {total}" for name in names})
    return names


def _decision(
    query: Query, description: Description, labels: list[str], scores: list[str], shares: list[str]
) -> str:
    """The first of the best classes."""
    dialect = query.dialect
    bar = query.own("bar")
    if (costs := description.costs) is not None:
        check_count(
            costs.size, dialect.most_cases, f"costs in a query for {dialect.name}", "use ONNX"
        )
        names = [query.own(f"cost_{at}") for at in range(len(labels))]
        sums = (
            _sum([f"{dialect.number(c)} * {s}" for c, s in zip(own, shares)]) for own in costs.T
        )
        query.stage(dict(zip(names, sums)))
        query.stage(
            {bar: f"{_of_all(dialect.least, names)} + {dialect.number(TIE * np.abs(costs).max())}"}
        )
        return case(zip((f"{name} <= {bar}" for name in names), labels[:-1]), labels[-1])
    if description.link == Readout.LOGISTIC:
        return case([(f"{scores[0]} > 0", labels[1])], labels[0])
    query.stage({bar: _of_all(dialect.greatest, scores)})
    return case(zip((f"{score} = {bar}" for score in scores), labels[:-1]), labels[-1])


def _small_tree(query: Query, inputs: Inputs, ensemble: Ensemble, labels: list[str]) -> list[str]:
    """The tree is written once, and each leaf's class and shares are looked up by its number."""
    (tree,) = ensemble.model.trees
    dialect = query.dialect
    leaf = query.own("leaf")
    (numbered,) = tree_expressions(inputs, ensemble, tree, [[*map(str, range(len(tree)))]])
    query.stage({leaf: numbered}, inputs.names.values())
    leaves = np.flatnonzero(tree.is_leaf)
    shares = tree.values()[tree.is_leaf]

    def lookup(results: list[str]) -> str:
        usual = Counter(results).most_common(1)[0][0]
        return case(
            ((str(at), own) for at, own in zip(leaves, results) if own != usual), usual, leaf
        )

    decided = [labels[code] for code in cheapest(shares, inputs.description.costs)]
    return [
        lookup(decided),
        *(dialect.as_double(lookup([*map(dialect.number, own)])) for own in shares.T),
    ]


def _outputs(query: Query, inputs: Inputs, description: Description) -> list[str]:
    body = description.body
    dialect = query.dialect
    if description.classes is None:
        scores = _add_scores(query, inputs, body)
        if description.link != Readout.IDENTITY:
            less = " - 1" if description.link == Readout.EXPM1 else ""
            scores = [_exp(dialect, score) + less for score in scores]
        if description.exposure is None:
            return scores
        exposure = inputs.names[description.exposure]
        (rate,) = scores
        totals = [(f"{exposure} > 0", f"{exposure} * {rate}"), (f"{exposure} = 0", "0")]
        return [dialect.as_double(case(totals, "NULL"))]
    check_count(
        len(description.classes), dialect.most_classes, f"classes for {dialect.name}", "use ONNX"
    )
    classes = as_list(description.classes)
    mixed = len({isinstance(label, int | float) for label in classes}) > 1
    labels = [dialect.label(str(label) if mixed else label) for label in classes]
    trees = body.model.trees if isinstance(body, Ensemble) and not body.model.is_voting else ()
    if isinstance(body, Ensemble) and len(trees) == 1 and trees[0].n_leaves <= _LEAVES_BY_LOOKUP:
        return _small_tree(query, inputs, body, labels)
    scores = _add_scores(query, inputs, body)
    shares = _add_probabilities(query, description.link, scores)
    return [_decision(query, description, labels, scores, shares), *shares]


def _check_distinct(dialect: SqlDialect, names: Sequence[str]) -> None:
    keys = Counter(name.encode().lower() if dialect.folds_case else name.encode() for name in names)
    for key in (key for key, count in keys.items() if count > 1):
        raise ValueError(f"{dialect.name} would see two columns named {key.decode()!r}; rename one")


def export_sql(
    model: Model,
    *,
    table: Any = "data",
    dialect: str = "duckdb",
    keep: Any = (),
    reasons: int = 0,
    toward: Label = None,
) -> str:
    """A SELECT that gives a fitted model's `prediction` for each row of a table of raw columns.

    A classifier also gives `probability_<label>` for each class, and ridge with several targets
    `prediction_0`, `prediction_1` and so on. What the engine could not reproduce is refused.
    A row gets NULL if it has a cell that the model cannot read, such as text among numbers.

    Parameters
    ----------
    table : str, or a tuple of its parts
        A dot separates a schema from the name. Every name is quoted.
    dialect : {"duckdb", "sqlite", "postgres"}
    keep : list of column names, optional
        Passed through in front, such as an id. SQL promises no order of rows.
    reasons : int
        For a linear or additive model, add so many columns `reason_1`, `reason_2` and so on.
    toward : optional
        They are those of `explain(model, X).reasons(reasons, toward=toward)`.

    Examples
    --------
    >>> import sqlite3
    >>> from fastml import TreeRegressor
    >>> model = TreeRegressor().fit({"age": [20, 30, 40]}, [1, 1, 5])
    >>> database = sqlite3.connect(":memory:")
    >>> _ = database.execute("CREATE TABLE people AS SELECT 7 AS id, 52 AS age")
    >>> query = export_sql(model, table="people", dialect="sqlite", keep=["id"])
    >>> database.execute(query).fetchall(), database.close()
    ([(7, 5.0)], None)
    """
    engine = DIALECTS[check_choice("dialect", dialect, DIALECTS)]
    description = describe(model, "export_sql")
    parts = table.split(".") if isinstance(table, str) else table
    keep = [] if keep is None else keep
    check_count(check_integer("reasons", reasons, 0), MOST_REASONS, "reasons", "ask for fewer")
    if toward is not None and not reasons:
        raise ValueError("toward says which way the reasons push; pass reasons=4 as well")
    for name, given in ("table", parts), ("keep", keep):
        if (
            isinstance(given, str)
            or not hasattr(given, "__iter__")
            or not all(isinstance(p, str) for p in given)
        ):
            raise ValueError(f"{name} must list names, got {given!r}")
    check_count(
        _count_cases(description.body) * (2 if reasons else 1),
        engine.most_cases,
        f"cases in a query for {engine.name}",
        "use a smaller model, or ONNX",
    )
    refuse_hashed_ties(description, "export_sql")
    n_targets = max(description.target_shape, default=1)
    names = ["prediction"] if n_targets == 1 else [f"prediction_{at}" for at in range(n_targets)]
    names += [
        f"probability_{label}"
        for label in ([] if description.classes is None else as_list(description.classes))
    ]
    names += [f"reason_{place + 1}" for place in range(reasons)]
    read = [*map(description.column_name, description.used_columns())]
    _check_distinct(engine, read)
    _check_distinct(engine, [*keep, *names])
    query = Query(engine, ".".join(map(engine.identifier, parts)), read)
    inputs = Inputs(description, query)
    kept = {query.own(f"kept_{at}"): engine.identifier(name) for at, name in enumerate(keep)}
    inputs.read({alias: f"t.{name}" for alias, name in kept.items()})
    picked = add_reasons(query, inputs, reasons, toward) if reasons else []
    values = map(inputs.if_readable, [*_outputs(query, inputs, description), *picked])
    outputs = dict(zip(map(engine.identifier, names), values))
    return query.finish({name: alias for alias, name in kept.items()} | outputs)
