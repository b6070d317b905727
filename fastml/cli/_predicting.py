"""The columns that `predict` writes."""

from argparse import Namespace
from collections import Counter
from typing import Any

import numpy as np

import fastml
from fastml.data._cells import as_list
from fastml.data._table import Table
from fastml.portable._explain import explanation_columns
from fastml.runtime._jit import Array


class Outputs:
    """The kept columns, the prediction, and then whatever else the flags ask for."""

    def __init__(self, model: Any, args: Namespace) -> None:
        self._model, self._args = model, args
        n_targets = max(getattr(model, "_target_shape", ()), default=1)
        own = ["prediction"] if n_targets == 1 else [f"prediction_{at}" for at in range(n_targets)]
        self.names = [*args.keep, *own]
        if args.probabilities:
            if not hasattr(model, "predict_proba"):
                remedy = "; train it with --resolver probability" * hasattr(model, "resolver")
                raise ValueError(f"this {type(model).__name__} gives no probabilities{remedy}")
            self.names += [f"probability_{label}" for label in as_list(model.classes_)]
        if args.explain:
            self.names += explanation_columns(model)
        for name in (name for name, count in Counter(self.names).items() if count > 1):
            raise ValueError(f"the output would have two columns named {name!r}; rename one")

    def of(self, table: Table, kept: list[Array]) -> list[Array]:
        predicted = self._model.predict(table)
        columns = [*kept, *(predicted.T if predicted.ndim == 2 else [predicted])]
        if self._args.probabilities:
            columns += list(self._model.predict_proba(table).T)
        if self._args.explain:
            columns += map(np.asarray, fastml.explain(self._model, table).to_dict().values())
        return columns
