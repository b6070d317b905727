"""The result of `explain`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastml.base._result import Result, printable
from fastml.base._scoring import Readout
from fastml.data._arguments import check_integer
from fastml.data._cells import as_list
from fastml.data._inputs import AxesLike, Label
from fastml.data._table import Table
from fastml.export._reasons import MOST_REASONS, Ranking, Reasons, aim
from fastml.runtime._jit import Array, Floats
from fastml.runtime._limits import check_count

_PRINTED_NAMES = 20


def column_names(names: Sequence[str], outputs: Sequence[Any] | None) -> list[str]:
    own = ["base", *(f"contribution_{name}" for name in names)]
    return own if outputs is None else [f"{name}_{output}" for output in outputs for name in own]


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Result):
    """What each column adds to each prediction: `base + values.sum(axis=1)` is the prediction.

    Attributes
    ----------
    base : float, or an array with one for each of `outputs`
        The mean prediction, on this `scale`, of the training rows as the fit weighed them: by
        `sample_weight` times `class_weight`. In a forest, each tree weighs them by its own draws.
    values : array of rows × names, or rows × names × outputs
    names : array of str
        The columns, and then an additive model's pairs.
    outputs : array, or None
        A classifier's classes, or the numbers of several targets.
    scale : str
        What is added up: probabilities, log-odds, or the target on its fitted scale.
    """

    base: Any
    values: Floats
    names: Array
    outputs: Array | None
    scale: str
    _table: Table
    _ranking: Ranking
    _link: Readout
    _has_classes: bool

    def to_dict(self) -> dict[str, Any]:
        """Columns with a row for each row: the base and the contributions, for each output."""
        values = self.values.reshape(*self.values.shape[:2], np.size(self.base))
        bases = np.broadcast_to(self.base, (len(values), 1, values.shape[2]))
        columns = (own for output in np.concatenate([bases, values], axis=1).T for own in output)
        return dict(
            zip(
                column_names(
                    self.names.tolist(), None if self.outputs is None else as_list(self.outputs)
                ),
                columns,
            )
        )

    def reasons(self, top: int = 4, *, toward: Label = None) -> Reasons:
        """Each row's `top` columns that push its prediction one way, the strongest first.

        A pair's value is shared between its two columns. Of columns that tie, the earlier is first.

        Parameters
        ----------
        toward : one of the classes; or for a regressor "high" or "low"
            By default the second of two classes, or "high".
        """
        values = self.values.reshape(*self.values.shape[:2], np.size(self.base))
        output, sign, toward = aim(
            toward, self.outputs if self._has_classes else None, values.shape[2]
        )
        top = check_integer("top", top, 1)
        check_count(top, MOST_REASONS, "reasons", "ask for fewer")
        return self._ranking.top(sign * values[:, :, output], top, toward)

    def _predictions(self, scores: Floats) -> Floats:
        """From a score for each output to the probabilities, or to the scale of y."""
        return self._link.apply(scores)

    def plot(
        self, ax: AxesLike = None, *, row: int | None = None, label: Label = None, top: int = 12
    ) -> AxesLike:
        """Draw one `row` as a waterfall, or all as dots. See `fastml.plot.explanation`."""
        from fastml.plot import explanation

        return explanation(self, row=row, label=label, top=top, ax=ax)

    def _sections(self) -> list[Any]:
        values = self.values.reshape(*self.values.shape[:2], np.size(self.base))
        single = len(values) == 1
        titles = ["value"] if self.outputs is None else as_list(self.outputs)
        shown = values[0] if single else np.abs(values).sum(axis=0) / max(1, len(values))
        ranked = np.argsort(-np.abs(shown).max(axis=1), kind="stable")[:_PRINTED_NAMES]
        rows = [[printable(self.names[at]), *map("{:.4g}".format, shown[at])] for at in ranked]
        what = (
            "Contributions"
            if single
            else f"Mean sizes, over {len(values):,} rows, of the contributions"
        )
        base = ["(base)", *map("{:.4g}".format, np.atleast_1d(self.base))]
        return [f"{what} to {self.scale}", [["column", *titles], base, *rows]]
