"""Every estimator that a model file can hold, with its writer and its reader."""

from collections.abc import Callable
from typing import Any, NamedTuple

from fastml.data._schema import Schema
from fastml.io.model_files._additive_files import read_additive, write_additive
from fastml.io.model_files._archive import Archive, Contents
from fastml.io.model_files._linear_files import read_logistic, write_logistic
from fastml.io.model_files._ridge_files import read_ridge, write_ridge
from fastml.io.model_files._tree_files import read_trees, write_trees
from fastml.linear.additive._estimators import AdditiveClassifier, AdditiveRegressor
from fastml.linear.logistic._estimator import LogisticRegression
from fastml.linear.ridge._ridge import Ridge
from fastml.linear.ridge._ridge_cv import RidgeCV
from fastml.tree._classifier import TreeClassifier
from fastml.tree._one_vs_rest import OneVsRestTreeClassifier


class Kind(NamedTuple):
    """`sections` are all that its files may hold."""

    estimator: Any
    write: Callable[[Any, Contents], None]
    read: Callable[[Archive, Schema, Any], None]
    sections: str


_LINEAR = "equation spread uncertainty root"
KINDS = {
    kind.estimator.__name__: kind
    for kind in (
        Kind(TreeClassifier, write_trees, read_trees, "classes bits trees"),
        Kind(OneVsRestTreeClassifier, write_trees, read_trees, "classes bits trees votes"),
        Kind(Ridge, write_ridge, read_ridge, f"{_LINEAR} targets gram"),
        Kind(RidgeCV, write_ridge, read_ridge, f"{_LINEAR} targets search"),
        Kind(LogisticRegression, write_logistic, read_logistic, f"{_LINEAR} classes logistic"),
        Kind(AdditiveRegressor, write_additive, read_additive, "terms targets"),
        Kind(AdditiveClassifier, write_additive, read_additive, "terms classes"),
    )
}
