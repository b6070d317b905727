"""Draw an explanation: one row as a waterfall, or many as dots."""

from typing import Any

import numpy as np
from scipy import stats

from fastml.data._arguments import check_integer
from fastml.data._cells import as_list
from fastml.data._schema import DATE
from fastml.data._table import Table
from fastml.plot._charts import LITERAL, axes, shortened
from fastml.runtime._jit import Floats

_MOST_DOTS = 2000


def _numbers(table: Table, column: int) -> Floats | None:
    if column >= len(table.schema.kinds) or column in table.categories:
        return None
    return table.column(column)


def _with_cell(name: str, row: Table, column: int) -> str:
    if column in row.categories:
        cell = row.categories[column].levels[row.categories[column].codes[0]]
    elif (numbers := _numbers(row, column)) is None:
        return name
    elif np.isnan(numbers[0]):
        cell = None
    else:
        is_date = row.schema.kinds[column] == DATE
        cell = str(np.datetime64(int(numbers[0] // 1), "D")) if is_date else f"{numbers[0]:.6g}"
    return f"{name} is missing" if cell is None else f"{shortened(name, 28)} = {cell}"


def _waterfall(ax: Any, base: float, steps: Floats) -> None:
    ends = base + np.cumsum(steps[::-1])[::-1]
    bars = ax.barh(
        range(len(steps)), steps, left=ends - steps, color=np.where(steps > 0, "C3", "C0")
    )
    ax.bar_label(bars, [f"{step:+.3g}" for step in steps], padding=3, size=9)
    ax.axvline(base, color="0.55", linestyle="--", linewidth=1, label=f"base {base:.4g}")
    ax.axvline(ends[0], color="0.2", linewidth=1, label=f"prediction {ends[0]:.4g}")
    ax.use_sticky_edges = False
    ax.margins(x=0.2)
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)


def _swarm(ax: Any, values: Floats, table: Table, shown: Any) -> None:
    random = np.random.default_rng(0)
    rows = np.sort(random.permutation(len(values))[:_MOST_DOTS])
    table, style, coloured = table.take(rows), {"s": 8, "linewidths": 0}, None
    for place, column in enumerate(shown):
        heights, numbers = place + random.uniform(-0.3, 0.3, len(rows)), _numbers(table, column)
        ax.scatter(values[rows, column], heights, color="0.55", **style)
        if numbers is not None:
            ranks = (stats.rankdata(numbers, nan_policy="omit") - 0.5) / max(
                1, np.isfinite(numbers).sum()
            )
            coloured = ax.scatter(
                values[rows, column], heights, c=ranks, cmap="coolwarm", vmin=0, vmax=1, **style
            )
    ax.axvline(0, color="0.55", linewidth=0.8, zorder=0)
    if coloured is not None:
        bar = ax.figure.colorbar(
            coloured, ax=ax, ticks=[0, 1], aspect=35, label="the column's value; grey for levels"
        )
        bar.set_ticklabels(["low", "high"])


def explanation(
    reasons: Any, *, row: int | None = None, label: Any = None, top: int = 12, ax: Any = None
) -> Any:
    """The `top` contributions of an `Explanation`.

    Parameters
    ----------
    row : int, optional
        Draw just this one, from the base to its prediction. By default every row is a dot.
    label : one of the explanation's `outputs`, optional
        By default the second of two classes, and of more the one that is predicted most.
    """
    values, base, scale = reasons.values, reasons.base, reasons.scale
    if row is None and len(values) == 1:
        row = 0
    if not len(values) or (row is not None and check_integer("row", row, 0) >= len(values)):
        raise ValueError(f"there is no row {row or 0} among the {len(values)} that are explained")
    outputs = [] if reasons.outputs is None else as_list(reasons.outputs)
    if label is not None and label not in outputs:
        raise ValueError(f"label must be one of the outputs {outputs[:10]}, got {label!r}")
    if outputs:
        totals = base + (values.mean(axis=0) if row is None else values[row]).sum(axis=0)
        at = (
            outputs.index(label)
            if label is not None
            else 1
            if len(outputs) == 2
            else totals.argmax()
        )
        values = values[:, :, at]
        base = base[at]
        scale = f"{scale}, for {shortened(str(outputs[at]))}"
    ranked = np.argsort(
        -np.abs(values if row is None else values[[row]]).mean(axis=0), kind="stable"
    )
    shown, rest = np.split(ranked, [check_integer("top", top, 1)])
    names, ax = [*reasons.names[shown]], axes(ax, (7.5, 1.6 + 0.33 * len(shown)))
    if row is None:
        _swarm(ax, values, reasons._table, shown)
    else:
        cells = reasons._table.take(np.array([row]))
        names = [_with_cell(name, cells, at) for name, at in zip(names, shown)] + [
            f"{len(rest)} others"
        ] * bool(len(rest))
        _waterfall(ax, base, np.append(values[row, shown], values[row, rest].sum())[: len(names)])
    ax.set_yticks(range(len(names)), [shortened(name, 48) for name in names], **LITERAL)
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.set_xlabel(f"contribution to {scale}" if row is None else scale, **LITERAL)
    return ax
