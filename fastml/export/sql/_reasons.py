"""Each row's reasons, ranked in stages of a query as `Ranking` ranks them in Python."""

from collections import defaultdict

from fastml.base._scoring import Readout
from fastml.data._inputs import Label
from fastml.export._description import Description
from fastml.export._reasons import aim
from fastml.export.sql._expressions import grid_expression, line_expression
from fastml.export.sql._inputs import Inputs
from fastml.export.sql._layout import case, lines
from fastml.export.sql._query import Query
from fastml.linear.fitted._formula import Formula
from fastml.runtime._threads import slices

_MOST_ARGUMENTS = 100  # Of a function in SQLite, which may be built to take 127.


def _greatest(query: Query, items: list[str]) -> str:
    if len(items) == 1:
        return items[0]
    if len(items) > _MOST_ARGUMENTS:
        items = [_greatest(query, items[run]) for run in slices(len(items), _MOST_ARGUMENTS)]
    return f"{query.dialect.greatest}({', '.join(items)})"


def _add_keys(query: Query, inputs: Inputs, formula: Formula, toward: Label) -> dict[int, str]:
    """For each column that has terms, the name of its value in whole units."""
    description = inputs.description
    dialect = query.dialect
    score, sign, _ = aim(toward, description.classes, max(description.target_shape, default=1))
    if description.link == Readout.LOGISTIC:
        score, sign = 0, 2 * score - 1
    addends = defaultdict(list)
    pairs = dict[str, str]()
    for line in formula.lines:
        addends[line.column].append(line_expression(inputs, line, score))
    for grid in formula.grids:
        expression = dialect.as_double(grid_expression(inputs, grid, score))
        if len(grid.axes) == 2:
            pairs[name := query.own(f"pair_{len(pairs)}")] = expression
            expression = f"{name} / 2"
        for axis in grid.axes:
            addends[axis.column].append(expression)
    if pairs:
        query.stage(pairs)
    unit = dialect.exact(sign * description.ranking().unit)
    names = {}
    keys = {}
    for column in sorted(addends):
        mean = 0.0 if description.means is None else description.means[column, score]
        value = lines("", "+ ").join([*addends[column], dialect.number(-mean)])
        names[column] = query.own(f"key_{column}")
        keys[names[column]] = dialect.floor(f"({value}) / {unit} + 0.5")
    if keys:
        query.stage(keys, pairs)
    return names


def add_reasons(query: Query, inputs: Inputs, count: int, toward: Label) -> list[str]:
    """Add the stages that pick them one by one. Returns an expression for the name of each."""
    description: Description = inputs.description
    if not isinstance(description.body, Formula):
        raise ValueError(
            "export_sql gives reasons for linear and additive models; for trees, use "
            "explain(model, X).reasons()"
        )
    keys = _add_keys(query, inputs, description.body, toward)
    names = description.ranking().names
    best = query.own("best")
    picks = [query.own(f"reason_{at}") for at in range(min(count, len(keys)))]
    for pick in picks:
        query.stage({best: _greatest(query, list(keys.values()))})
        firsts = ((f"{key} = {best}", str(column)) for column, key in keys.items())
        query.stage({pick: case([(f"{best} <= 0", "NULL"), *firsts], "NULL")})
        if pick == picks[-1]:
            query.stage({}, [best, *keys.values()])
        else:
            query.stage({key: case([(f"{pick} = {at}", "0")], key) for at, key in keys.items()})
    texts = [(str(column), query.dialect.text(names[column])) for column in keys]
    return [case(texts, "NULL", pick) for pick in picks] + ["CAST(NULL AS TEXT)"] * (
        count - len(picks)
    )
