"""The columns that `predict` writes."""

from argparse import Namespace
from collections import Counter

import numpy as np

import fastml
from fastml.cli._evaluating import as_class
from fastml.data._arguments import check_integer
from fastml.data._cells import as_list
from fastml.data._inputs import Model
from fastml.data._table import Table
from fastml.export._explain import explanation_columns
from fastml.export._reasons import MOST_REASONS
from fastml.runtime._jit import Array
from fastml.runtime._limits import check_count


class Outputs:
    """The kept columns, the prediction, and then whatever else the flags ask for."""

    def __init__(self, model: Model, args: Namespace) -> None:
        self._model = model
        self._args = args
        n_targets = max(model._target_shape, default=1)
        own = ["prediction"] if n_targets == 1 else [f"prediction_{at}" for at in range(n_targets)]
        self.names = [*args.keep, *own]
        if args.probabilities:
            if not hasattr(model, "predict_proba"):
                remedy = (
                    "; train it with --resolver probability" if hasattr(model, "resolver") else ""
                )
                raise ValueError(f"this {type(model).__name__} gives no probabilities{remedy}")
            self.names += [f"probability_{label}" for label in as_list(model.classes_)]
        if args.explain:
            self.names += explanation_columns(model)
        if args.reasons is not None:
            count = check_integer("--reasons", args.reasons, 1)
            check_count(count, MOST_REASONS, "reasons", "ask for fewer")
            self.names += [f"reason_{place + 1}" for place in range(count)]
        elif args.toward is not None:
            raise ValueError("--toward says which way the reasons push; pass --reasons N as well")
        for name in (name for name, count in Counter(self.names).items() if count > 1):
            raise ValueError(f"the output would have two columns named {name!r}; rename one")

    def of(self, table: Table, kept: list[Array]) -> list[Array]:
        predicted = self._model.predict(table)
        columns = [*kept, *(predicted.T if predicted.ndim == 2 else [predicted])]
        if self._args.probabilities:
            columns += list(self._model.predict_proba(table).T)
        if self._args.explain or self._args.reasons:
            explanation = fastml.explain(self._model, table)
            if self._args.explain:
                columns += map(np.asarray, explanation.to_dict().values())
            if self._args.reasons:
                toward = as_class(self._model, self._args.toward)
                columns += list(explanation.reasons(self._args.reasons, toward=toward).columns.T)
        return columns
