"""A linear model in a model file: its equation, and the uncertainty of its weights."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from fastml.data._arguments import check_choice, check_flag, check_integer, check_number
from fastml.data._level_review import LevelCounts
from fastml.data._links import TRANSFORMS
from fastml.data._schema import Schema
from fastml.io.model_files._archive import Archive, Contents, require
from fastml.io.model_files._target_files import (
    read_classes,
    read_response,
    write_classes,
    write_response,
)
from fastml.linear._model import LinearModel
from fastml.linear.design._features import Features
from fastml.linear.design._gram import Gram, GramLayout
from fastml.linear.fitted._equation import Equation
from fastml.linear.fitted._uncertainty import Errors, Uncertainty
from fastml.linear.glm._base import BaseGeneralized
from fastml.linear.glm._logistic import LogisticRegression
from fastml.linear.glm._regressor import GeneralizedLinearRegressor
from fastml.linear.ridge._base import BaseRidge
from fastml.linear.ridge._ridge import Ridge
from fastml.linear.ridge._ridge_cv import RidgeCV
from fastml.runtime._jit import Floats

_OUTPUTS = ("weights", "height", "intercept")
_ROBUST = ("robust_errors", "robust_unpenalised_errors", "robust_degrees")


def write_linear(model: LinearModel, contents: Contents) -> None:
    equation = model._equation
    features = model._equation.features
    outputs = {name: getattr(equation, name) for name in _OUTPUTS}
    contents.add("equation", {}, **outputs, centre=features.centre, fills=features.fills)
    if len(features.flagged):
        contents.add("flags", {}, flagged=features.flagged)
    if features.known_spread:
        contents.add("spread", {}, **features.known_spread._asdict())
    if (uncertainty := model._portable_uncertainty()) is not None:
        _write_uncertainty(uncertainty, contents)


def _write_uncertainty(uncertainty: Uncertainty, contents: Contents) -> None:
    classical = uncertainty.classical
    robust = uncertainty.robust
    freedom = uncertainty.freedom
    state = {
        "freedom": float(freedom) if math.isfinite(freedom) else None,
        "penalised": uncertainty.penalised,
        "guessed_counts": uncertainty.guessed_counts,
    }
    contents.add("uncertainty", state, errors=classical.fitted, noise=uncertainty.noise)
    if uncertainty.bias is not None:
        own = {"unpenalised_errors": classical.unpenalised, "degrees": classical.freedom}
        contents.add("bias", {}, bias=uncertainty.bias, **own)
    if robust is not None:
        contents.add("robust", {}, **dict(zip(_ROBUST, robust)))
    if (root := uncertainty.root) is not None:
        outputs = {f"root_{name}": getattr(root, name) for name in _OUTPUTS}
        contents.add("root", {}, **outputs, root_centre=root.features.centre)


def _read_outputs(archive: Archive, features: Features, prefix: str, count: int | None) -> Equation:
    weights = archive.floats(f"{prefix}weights", count, len(features))
    rest = (archive.floats(prefix + name, len(weights)) for name in _OUTPUTS[1:])
    return Equation(features, weights, *rest)


def _read_uncertainty(archive: Archive, features: Features, n_outputs: int) -> Uncertainty:
    def sizes(name: str) -> Floats:
        values = archive.array(name, np.float64, n_outputs, 1 + len(features))
        require(not (values < 0).any(), "a standard error is impossible")
        return values

    state = archive.manifest["state"]
    root = None
    bias = None
    errors = sizes("errors")
    noise = archive.floats("noise", n_outputs)
    freedom = state["freedom"]
    freedom = math.inf if freedom is None else check_number("freedom", freedom)
    sound = noise.min() >= 0 and freedom > 0
    require(sound and features.known_spread, "a standard error is impossible")
    classical = Errors(errors, errors, np.full(errors.shape, freedom))
    if archive.has("bias"):
        bias = archive.array("bias", np.float64, *errors.shape)
        classical = Errors(errors, sizes("unpenalised_errors"), sizes("degrees"))
    robust = Errors(*map(sizes, _ROBUST)) if archive.has("robust") else None
    if archive.has("root"):
        centre = archive.floats("root_centre", len(features.centre))
        root = _read_outputs(archive, replace(features, centre=centre), "root_", None)
    penalised = check_flag("penalised", state["penalised"])
    guessed_counts = check_flag("guessed_counts", state.get("guessed_counts", False))
    return Uncertainty(classical, robust, bias, noise, freedom, penalised, root, guessed_counts)


def read_linear(archive: Archive, schema: Schema, n_outputs: int) -> tuple[Equation, Any]:
    """The equation, and its uncertainty or None."""
    n_numbers = len(schema.number_columns)
    centre = archive.floats("centre", n_numbers)
    fills = archive.floats("fills", n_numbers)
    features = Features(schema, centre, fills)
    if archive.has("flags"):
        flagged = archive.array("flagged", np.int64, None)
        require((np.diff(flagged, prepend=-1, append=n_numbers) > 0).all(), "a flag is misplaced")
        features = replace(features, flagged=flagged)
    if archive.has("spread"):
        means, variances = (archive.floats(name, len(features)) for name in ("means", "variances"))
        require((variances >= 0).all(), "a variance is negative")
        features = features.with_spread(means, variances)
    require(features.known_spread or not archive.has("selection"), "the columns' spread is missing")
    equation = _read_outputs(archive, features, "", n_outputs)
    known = archive.has("uncertainty")
    return equation, _read_uncertainty(archive, features, n_outputs) if known else None


def _write_selection(model: BaseGeneralized, contents: Contents) -> None:
    if model._is_selection:
        contents.add("selection", {})


def write_logistic(model: LogisticRegression, contents: Contents) -> None:
    write_linear(model, contents)
    write_classes(model.classes_, contents)
    _write_selection(model, contents)
    contents.add("logistic", {"n_iter": model.n_iter_})


def read_logistic(archive: Archive, schema: Schema, model: LogisticRegression) -> None:
    classes = read_classes(archive)
    n_iter = archive.manifest["state"]["n_iter"]
    require(len(classes) > 1, "there is just one class")
    equation, uncertainty = read_linear(archive, schema, 1 if len(classes) == 2 else len(classes))
    n_iter = check_integer("n_iter", n_iter, 1)
    model._adopt(equation, n_iter, uncertainty, archive.has("selection"), classes_=classes)


def write_generalized(model: GeneralizedLinearRegressor, contents: Contents) -> None:
    write_linear(model, contents)
    write_response(model._response, contents)
    _write_selection(model, contents)
    contents.add("newton", {"n_iter": model.n_iter_})


def read_generalized(archive: Archive, schema: Schema, model: GeneralizedLinearRegressor) -> None:
    equation, uncertainty = read_linear(archive, schema, 1)
    n_iter = check_integer("n_iter", archive.manifest["state"]["n_iter"], 1)
    state = {"_response": read_response(archive, schema), "_target_shape": (), "_transform": None}
    model._adopt(equation, n_iter, uncertainty, archive.has("selection"), **state)


def write_ridge(model: BaseRidge, contents: Contents) -> None:
    write_linear(model, contents)
    contents.add("targets", {"target_shape": model._target_shape, "transform": model._transform})
    if isinstance(model, RidgeCV):
        contents.add(
            "search", {"alpha": model.alpha_}, alphas=model.alphas_, cv_rmse=model.cv_rmse_
        )
    if isinstance(model, Ridge) and model._incremental and (gram := model._portable_gram()):
        state = {"indicators": gram.terms.indicators, "n_rows": gram.n_rows}
        state |= {"crowded": sorted(gram.crowded), "weights_count": gram.weights_count}
        contents.add("gram", {"gram": state}, shift=gram.shift, moments=gram.moments[0])


def _read_gram(archive: Archive, schema: Schema, target_shape: tuple[int, ...]) -> Gram:
    state = archive.manifest["state"]["gram"]
    indicators = tuple((column, level) for column, level in state["indicators"])
    for column, level in (*indicators, *((column, None) for column in state["crowded"])):
        known = type(column) is int and 0 <= column < len(schema.kinds)
        fitting = level is None or (type(level) is str and column in schema.levels)
        require(known and fitting, "the statistics name an unknown column or level")
    require(len(set(indicators)) == len(indicators), "the statistics name a level twice")
    shift = archive.floats("shift", len(schema.number_columns) + max(target_shape, default=1))
    size = len(shift) + 1 + len(indicators)
    moments = archive.floats("moments", size, size)
    require(moments.diagonal().min() >= 0 and moments[len(shift), len(shift)] > 0, "a sum is wrong")
    n_rows = check_integer("n_rows", state["n_rows"], 1)
    crowded = frozenset(state["crowded"])
    terms = GramLayout(replace(schema, levels={}), max(target_shape, default=1), indicators)
    count = check_flag("weights_count", state.get("weights_count", True))
    gram = Gram(terms, target_shape, shift[None], moments[None], np.array([n_rows]), crowded, count)
    weights = {at: seen for at, seen in gram.level_weights().items() if at in schema.levels}
    rows = {  # The file has only the levels' weights.
        column: {level: weight * n_rows / gram.total for level, weight in seen.items()}
        for column, seen in weights.items()
    }
    return replace(gram, counts=LevelCounts(weights, rows))


def read_ridge(archive: Archive, schema: Schema, model: BaseRidge) -> None:
    state = archive.manifest["state"]
    shape = tuple(check_integer("target_shape", size, 1) for size in state["target_shape"])
    require(len(shape) <= 1, "the targets have too many dimensions")
    equation, uncertainty = read_linear(archive, schema, max(shape, default=1))
    extras: dict[str, Any]
    if isinstance(model, RidgeCV):
        alphas = archive.floats("alphas", None)
        extras = {"alphas_": alphas, "cv_rmse_": archive.array("cv_rmse", float, len(alphas))}
        extras["alpha_"] = check_number("alpha", state["alpha"])
        require(extras["alpha_"] in alphas, "the chosen alpha was no candidate")
    else:
        gram = _read_gram(archive, schema, shape) if "gram" in state else None
        extras = {"_gram": gram, "_incremental": gram is not None}
    model._adopt(equation, shape, _evidence=uncertainty, **extras)
    model._transform = check_choice("transform", state["transform"], TRANSFORMS)
