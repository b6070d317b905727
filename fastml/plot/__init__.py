"""Pictures of models and results. Each function takes matplotlib axes as `ax`, and returns them."""

from fastml.runtime._extras import needs

with needs("matplotlib", "plotting"):
    from fastml.plot._charts import (
        alpha_curve,
        beta_curve,
        confusion_matrix,
        effects,
        error_curve,
        histogram,
        predictions,
    )
    from fastml.plot._diagrams import tree, trees
    from fastml.plot._terms import terms

__all__ = [
    "alpha_curve",
    "beta_curve",
    "confusion_matrix",
    "effects",
    "error_curve",
    "histogram",
    "predictions",
    "terms",
    "tree",
    "trees",
]
