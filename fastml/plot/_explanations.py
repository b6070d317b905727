"""Draw an explanation: one row as a waterfall, or many as dots."""

from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from scipy import special, stats

from fastml.base._result import as_factor
from fastml.data._arguments import check_integer
from fastml.data._cells import as_list
from fastml.data._inputs import AxesLike, Label
from fastml.data._schema import DATE
from fastml.data._table import Table
from fastml.plot._charts import LITERAL, FactorLocator, axes, shortened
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


def _share_ticks(ax: Axes) -> None:
    """Probabilities, on an axis of log-odds. None comes too near the one before."""
    low, high = ax.get_xlim()
    shares = np.array(ticker.MaxNLocator(6).tick_values(*special.expit([low, high])))
    if high - low > 2.5:
        small = [10.0**-power for power in range(8, 1, -1)] + [0.03, 0.1, 0.25]
        shares = np.array([*small, 0.5, *(1 - np.array(small[::-1]))])
    ticks: list[float] = []
    for tick in special.logit(shares[(shares > 0) & (shares < 1)]):
        if low <= tick <= high and (not ticks or tick - ticks[-1] > (high - low) / 8):
            ticks.append(tick)
    ax.set_xticks(ticks, [f"{100 * share:.8g}%" for share in special.expit(ticks)])


def _waterfall(ax: Axes, reasons: Any, row: int, output: int, steps: Floats) -> None:
    """Under a link the bars are factors, and the two ends are said as predictions."""
    bases = np.atleast_1d(reasons.base)
    link = reasons._link.name
    base = bases[output]
    ends = bases[output] + np.cumsum(steps[::-1])[::-1]
    colours = np.where(steps > 0, "C3", "C0")
    bars = ax.barh(range(len(steps)), steps, left=ends - steps, color=colours)
    are_factors = link in ("LOGISTIC", "EXP")
    labels = [as_factor(np.exp(step)) if are_factors else f"{step:+.3g}" for step in steps]
    ax.bar_label(bars, labels, padding=3, size=9)
    usual, own = (
        reasons._predictions(scores)[output]
        for scores in (bases, bases + reasons.values[row].sum(axis=0))
    )
    words = (lambda share: f"{100 * share:.3g}%") if reasons._has_classes else "{:.4g}".format
    ax.axvline(base, color="0.55", linestyle="--", linewidth=1, label=f"base {words(usual)}")
    ax.axvline(ends[0], color="0.2", linewidth=1, label=f"prediction {words(own)}")
    ax.use_sticky_edges = False
    ax.margins(x=0.2)
    ax.xaxis.set_major_locator(ticker.MaxNLocator(5))
    if link == "LOGISTIC":
        _share_ticks(ax)
    elif link == "EXP":
        ax.xaxis.set_major_locator(FactorLocator())
        ax.xaxis.set_major_formatter(lambda score, _: f"{np.exp(score):,.4g}")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)


def _swarm(ax: AxesLike, values: Floats, table: Table, shown: Any) -> None:
    random = np.random.default_rng(0)
    rows = np.sort(random.permutation(len(values))[:_MOST_DOTS])
    table = table.take(rows)
    style = {"s": 8, "linewidths": 0}
    coloured = None
    for place, column in enumerate(shown):
        heights = place + random.uniform(-0.3, 0.3, len(rows))
        numbers = _numbers(table, column)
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
    reasons: Any,
    *,
    row: int | None = None,
    label: Label = None,
    top: int = 12,
    ax: Axes | None = None,
) -> Axes:
    """The `top` contributions of an `Explanation`.

    Parameters
    ----------
    row : int, optional
        Draw just this one, from the base to its prediction. By default every row is a dot.
    label : one of the explanation's `outputs`, optional
        By default the second of two classes, and of more the one that is predicted most.
    """
    values = reasons.values
    base = reasons.base
    scale = reasons.scale
    if row is None and len(values) == 1:
        row = 0
    if not len(values) or (row is not None and check_integer("row", row, 0) >= len(values)):
        raise ValueError(f"there is no row {row or 0} among the {len(values)} that are explained")
    outputs = [] if reasons.outputs is None else as_list(reasons.outputs)
    if label is not None and label not in outputs:
        raise ValueError(f"label must be one of the outputs {outputs[:10]}, got {label!r}")
    at = 0
    whose = ""
    if outputs:
        totals = base + (values.mean(axis=0) if row is None else values[row]).sum(axis=0)
        usual = 1 if len(outputs) == 2 else int(totals.argmax())
        at = usual if label is None else outputs.index(label)
        values = values[:, :, at]
        whose = f"{'class' if reasons._has_classes else 'target'} {shortened(str(outputs[at]))}"
        scale = f"{scale}, for {whose}"
    ranked = np.argsort(
        -np.abs(values if row is None else values[[row]]).mean(axis=0), kind="stable"
    )
    shown, rest = np.split(ranked, [check_integer("top", top, 1)])
    names = [*reasons.names[shown]]
    ax = axes(ax, (7.5, 1.6 + 0.33 * len(shown)))
    if row is None:
        _swarm(ax, values, reasons._table, shown)
    else:
        cells = reasons._table.take(np.array([row]))
        names = [_with_cell(name, cells, column) for name, column in zip(names, shown)]
        if len(rest):
            names.append(f"{len(rest)} other terms" if len(rest) > 1 else "1 other term")
        steps = np.append(values[row, shown], values[row, rest].sum())[: len(names)]
        _waterfall(ax, reasons, row, at, steps)
        in_words = {
            "LOGISTIC": f"probability of {whose}; each factor multiplies its odds",
            "EXP": "prediction",
        }
        scale = in_words.get(reasons._link.name, scale)
    ax.set_yticks(range(len(names)), [shortened(name, 48) for name in names], **LITERAL)
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.set_xlabel(f"contribution to {scale}" if row is None else scale, **LITERAL)
    return ax
