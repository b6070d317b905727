"""Any readable model as text."""

from fastml.additive._estimators import BaseAdditive
from fastml.data._inputs import Model, NameList
from fastml.tree.fitted._text import trees_as_text


def export_text(
    model: Model,
    *,
    feature_names: NameList = None,
    class_names: NameList = None,
    max_depth: int | None = None,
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
        return model._as_text(feature_names, class_names)
    return trees_as_text(model, feature_names, class_names, max_depth)


def one_line(model: Model) -> str:
    """One line on a fitted model."""
    facts = ", ".join([*model._target_facts(), *model._size_facts()])
    return f"{type(model).__name__} on {model.n_features_in_:,} columns: {facts}"
