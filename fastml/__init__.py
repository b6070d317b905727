"""Trees, forests, linear models and additive models near the limit of the CPU.

The names in `__all__`, `fastml.plot` and `fastml.distributed` are public. Everything else is
private, and may change in any release.
"""

import importlib
from typing import Any

from fastml.runtime._garbage import fewer_collections as _fewer_collections

with _fewer_collections():
    from fastml._precompile import precompile
    from fastml.additive._estimators import AdditiveClassifier, AdditiveRegressor
    from fastml.additive._view import Term
    from fastml.base._metrics import rmse
    from fastml.data._bits import BitMatrix
    from fastml.data._folds import split
    from fastml.data._reading import pack_bits
    from fastml.data._tidy import tidy
    from fastml.export._explain import explain
    from fastml.export._explanation import Explanation
    from fastml.export._lookup_table import export_table
    from fastml.export._onnx import export_onnx
    from fastml.export._reasons import Reasons
    from fastml.export._text import export_text
    from fastml.export._trees import export_dot, export_rules
    from fastml.export.page._export import export_report
    from fastml.export.sql._export import export_sql
    from fastml.forest._estimators import ForestClassifier, ForestRegressor
    from fastml.io._batches import fit_batches
    from fastml.io.model_files._model_file import load, save
    from fastml.linear.fitted._summary import Summary
    from fastml.linear.glm._logistic import LogisticRegression
    from fastml.linear.glm._regressor import GeneralizedLinearRegressor
    from fastml.linear.ridge._ridge import Ridge, solve_ridge
    from fastml.linear.ridge._ridge_cv import RidgeCV
    from fastml.runtime._limits import FastmlWarning
    from fastml.selection._alpha_search import AlphaSearch, tune_alpha
    from fastml.selection._beta_search import BetaSearch, tune_beta
    from fastml.selection._breakdown import Breakdown
    from fastml.selection._cross_validation import cross_validate
    from fastml.selection._evaluation import evaluate
    from fastml.selection._pruning_curve import PruningCurve, pruning_curve
    from fastml.selection._reports import ClassificationReport, RegressionReport
    from fastml.tree._classifier import TreeClassifier
    from fastml.tree._information import entropy, information_gain
    from fastml.tree._one_vs_rest import OneVsRestTreeClassifier
    from fastml.tree._regressor import TreeRegressor
    from fastml.tree.fitted._view import TreeView
    from fastml.tree.fitted._votes import Votes

__version__ = "0.3.0"
__all__ = [
    "AdditiveClassifier",
    "AdditiveRegressor",
    "AlphaSearch",
    "BetaSearch",
    "BitMatrix",
    "Breakdown",
    "ClassificationReport",
    "Explanation",
    "FastmlWarning",
    "ForestClassifier",
    "ForestRegressor",
    "GeneralizedLinearRegressor",
    "LogisticRegression",
    "OneVsRestTreeClassifier",
    "PruningCurve",
    "Reasons",
    "RegressionReport",
    "Ridge",
    "RidgeCV",
    "Summary",
    "Term",
    "TreeClassifier",
    "TreeRegressor",
    "TreeView",
    "Votes",
    "cross_validate",
    "entropy",
    "evaluate",
    "explain",
    "export_dot",
    "export_onnx",
    "export_report",
    "export_rules",
    "export_sql",
    "export_table",
    "export_text",
    "fit_batches",
    "information_gain",
    "load",
    "pack_bits",
    "precompile",
    "pruning_curve",
    "rmse",
    "save",
    "solve_ridge",
    "split",
    "tidy",
    "tune_alpha",
    "tune_beta",
]


def __getattr__(name: str) -> Any:
    """`plot` and `distributed` are imported on first use."""
    if name in ("plot", "distributed"):
        return importlib.import_module(f"fastml.{name}")
    raise AttributeError(f"module 'fastml' has no attribute {name!r}")
