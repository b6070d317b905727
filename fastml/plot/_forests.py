"""Draw a model's importances, and a forest's out-of-bag error."""

from typing import Any

import numpy as np

from fastml.base._result import scale_note
from fastml.data._arguments import check_integer
from fastml.plot._charts import LITERAL, axes, shortened


def importances(model: Any, *, top: int | None = 20, ax: Any = None) -> Any:
    """The `top` columns: by `oob_importances_` where a forest has them, else by
    `feature_importances_`.
    """
    values, measure = getattr(model, "oob_importances_", None), "share of the model's importance"
    if values is None:
        values = model.feature_importances_
    else:
        loss = "Brier score" if hasattr(model, "classes_") else "squared error"
        measure = f"rise in out-of-bag {loss} when shuffled"
    shown = np.argsort(-values, kind="stable")[: top and check_integer("top", top, 1)]
    ax = axes(ax, (6.4, 1.2 + 0.25 * len(shown)))
    ax.barh(range(len(shown)), values[shown])
    ax.set_yticks(range(len(shown)), [shortened(model._schema.name(at)) for at in shown], **LITERAL)
    ax.set(xlabel=measure, ylim=(len(shown) - 0.5, -0.5))
    return ax


def oob_curve(forest: Any, *, ax: Any = None) -> Any:
    """A forest's out-of-bag error against its number of trees.

    A flat end means that they suffice.
    """
    if not hasattr(type(forest), "oob_errors_") or not forest.bootstrap:
        raise ValueError(f"this needs a forest with bootstrap=True, got {forest!r}")
    errors, ax = forest.oob_errors_, axes(ax)
    ax.plot(np.arange(1, len(errors) + 1), errors)
    measure = (
        "error" if hasattr(forest, "classes_") else "RMSE" + scale_note(forest.target_transform)
    )
    ax.set(xlabel="trees", ylabel=f"out-of-bag {measure}")
    return ax
