"""Any readable model as text."""

from typing import Any

import numpy as np

from fastml.forest._base import BaseForest
from fastml.linear._model import LinearModel
from fastml.linear.additive._estimators import BaseAdditive
from fastml.linear.additive._text import terms_as_text
from fastml.linear.families._regressor import FamilyRegressor
from fastml.linear.fitted._summary import INTERCEPT, NoUncertaintyError
from fastml.linear.ridge._ridge_cv import RidgeCV
from fastml.results._result import format_table, printable, scale_note, sections_as_text
from fastml.tree.text._export import trees_as_text


def export_text(
    model: Any, *, feature_names: Any = None, class_names: Any = None, max_depth: int | None = None
) -> str:
    """A model's trees as an indented outline, or its additive terms as a table.

    Parameters
    ----------
    model : a fitted tree or additive model, or one of a forest's `trees_`
    feature_names, class_names : lists of str, optional
        By default, those that the model was fitted with.
    max_depth : int, optional
        Of trees, show only this many levels of tests, and say how many leaves that
        hides.

    Examples
    --------
    >>> from fastml import TreeClassifier
    >>> model = TreeClassifier().fit({"age": [20, 37, 38]}, ["young", "young", "old"])
    >>> print(export_text(model), end="")
    age > 37: old (support 1, purity 100.0%)
    age <= 37: young (support 2, purity 100.0%)
    """
    if isinstance(model, BaseAdditive):
        return terms_as_text(model, feature_names, class_names)
    return trees_as_text(model, feature_names, class_names, max_depth)


def one_line(model: Any) -> str:
    """One line on a fitted model."""
    facts = [f"{len(model.classes_):,} classes"] if hasattr(model, "classes_") else []
    scale = scale_note(getattr(model, "_transform", None))
    if isinstance(model, FamilyRegressor) and model._response.family.name != "normal":
        facts.append(f"{model._response.family.name} family")
    if isinstance(model, LinearModel):
        alpha = model.alpha_ if isinstance(model, RidgeCV) else model.alpha
        kept = f"{np.count_nonzero(model.coef_):,} of " * getattr(model, "_is_selection", False)
        facts += [f"{kept}{model.coef_.size:,} weights{scale}", f"alpha {alpha:.3g}"]
    elif isinstance(model, BaseAdditive):
        facts += [
            f"{len(model.terms_):,} terms{scale}",
            f"{len(model._model.layout.pairs)} of them pairs",
        ]
    else:
        facts += [f"{len(model.trees_):,} trees"] if isinstance(model, BaseForest) else []
        facts += [f"{model.get_n_leaves():,} leaves{scale}", f"depth {model.get_depth()}"]
    return f"{type(model).__name__} on {model.n_features_in_:,} columns: {', '.join(facts)}"


def _weight_table(model: Any) -> str:
    weights = np.vstack([model.intercept_, np.atleast_2d(model.coef_).T])
    names = [INTERCEPT, *map(printable, model.coef_names_)]
    rows = ([name, *map("{:.6g}".format, line)] for name, line in zip(names, weights))
    return format_table(["column", *["weight"] * weights.shape[1]], rows)


def _forest_table(forest: Any) -> str:
    shares, score = forest.feature_importances_, getattr(forest, "oob_score_", None)
    ranked = np.argsort(-shares, kind="stable")[:40]
    rows = ([printable(forest._schema.name(at)), f"{shares[at]:.4f}"] for at in ranked)
    measure = "accuracy" if hasattr(forest, "classes_") else "R²"
    heading = [] if score is None else [f"out-of-bag {measure} {score:.4f}"]
    return sections_as_text(
        [*heading, [["column", "importance"], *rows], "--tree N shows one tree.\n"]
    )


def contents_of(model: Any, max_depth: int | None) -> str:
    """What a model has learnt, as text."""
    if isinstance(model, BaseForest):
        return _forest_table(model)
    if not isinstance(model, LinearModel):
        return export_text(model, max_depth=max_depth)
    try:
        return sections_as_text(model.summary()._sections(None)) + "\n"
    except NoUncertaintyError:
        return _weight_table(model) + "\n"
