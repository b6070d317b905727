"""Pictures of models and results. Each function takes matplotlib axes as `ax`, and returns them."""

from fastml.runtime._extras import needs

with needs("matplotlib", "plotting"):
    from fastml.plot._charts import (
        actual_against_expected,
        alpha_curve,
        beta_curve,
        confusion_matrix,
        effects,
        error_curve,
        histogram,
        importances,
        lift_curve,
        oob_curve,
        predictions,
        weight_paths,
    )
    from fastml.plot._decisions import (
        calibration_curve,
        cost_curve,
        precision_recall_curve,
        predicted_against_actual,
        residuals,
        roc_curve,
    )
    from fastml.plot._diagrams import tree, trees
    from fastml.plot._explanations import explanation
    from fastml.plot._terms import terms

__all__ = [
    "actual_against_expected",
    "alpha_curve",
    "beta_curve",
    "calibration_curve",
    "confusion_matrix",
    "cost_curve",
    "effects",
    "error_curve",
    "explanation",
    "histogram",
    "importances",
    "lift_curve",
    "oob_curve",
    "precision_recall_curve",
    "predicted_against_actual",
    "predictions",
    "residuals",
    "roc_curve",
    "terms",
    "tree",
    "trees",
    "weight_paths",
]
