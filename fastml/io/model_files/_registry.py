"""Every estimator that a model file can hold, with its writer and its reader."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from fastml.additive._estimators import AdditiveClassifier, AdditiveRegressor
from fastml.data._inputs import Model
from fastml.data._schema import Schema
from fastml.forest._estimators import ForestClassifier, ForestRegressor
from fastml.io.model_files._additive_files import read_additive, write_additive
from fastml.io.model_files._archive import Archive, Contents
from fastml.io.model_files._linear_files import (
    read_generalized,
    read_logistic,
    read_ridge,
    write_generalized,
    write_logistic,
    write_ridge,
)
from fastml.io.model_files._tree_files import (
    read_forest,
    read_tree,
    read_voting_trees,
    write_forest,
    write_trees,
)
from fastml.linear.glm._logistic import LogisticRegression
from fastml.linear.glm._regressor import GeneralizedLinearRegressor
from fastml.linear.ridge._ridge import Ridge
from fastml.linear.ridge._ridge_cv import RidgeCV
from fastml.tree._classifier import TreeClassifier
from fastml.tree._one_vs_rest import OneVsRestTreeClassifier
from fastml.tree._regressor import TreeRegressor


class Kind(NamedTuple):
    """`sections` are all that its files may hold.

    A file lacks the arguments that came after it. `before_arguments` has the values that say how
    such a model was fitted, where those are not the defaults.
    """

    estimator: Model
    write: Callable[[Any, Contents], None]
    read: Callable[[Archive, Schema, Any], None]
    sections: str
    before_arguments: Mapping[str, Any] = MappingProxyType({})


_COUNTED = {"weighting": "counts"}
_FIRST_TREES = {"category_splits": "one", "gap_side": "no", **_COUNTED}
_NO_CALENDAR = {"calendar": False}
_FOREST = "bits nodes bagging importances"
_LINEAR = "equation flags spread uncertainty bias robust root"
KINDS = {
    kind.estimator.__name__: kind
    for kind in (
        Kind(TreeClassifier, write_trees, read_tree, "classes bits trees nodes rows", _FIRST_TREES),
        Kind(
            OneVsRestTreeClassifier,
            write_trees,
            read_voting_trees,
            "classes bits trees nodes rows votes",
            _FIRST_TREES,
        ),
        Kind(
            TreeRegressor, write_trees, read_tree, "targets bits nodes means rows extent", _COUNTED
        ),
        Kind(ForestClassifier, write_forest, read_forest, f"{_FOREST} classes", _COUNTED),
        Kind(ForestRegressor, write_forest, read_forest, f"{_FOREST} targets means", _COUNTED),
        Kind(Ridge, write_ridge, read_ridge, f"{_LINEAR} targets gram"),
        Kind(RidgeCV, write_ridge, read_ridge, f"{_LINEAR} targets search"),
        Kind(
            LogisticRegression,
            write_logistic,
            read_logistic,
            f"{_LINEAR} classes selection logistic",
        ),
        Kind(
            GeneralizedLinearRegressor,
            write_generalized,
            read_generalized,
            f"{_LINEAR} family selection newton",
        ),
        Kind(
            AdditiveRegressor,
            write_additive,
            read_additive,
            "terms shapes targets family",
            _NO_CALENDAR,
        ),
        Kind(
            AdditiveClassifier, write_additive, read_additive, "terms shapes classes", _NO_CALENDAR
        ),
    )
}
