"""The entries that every linear model has: its equation, and the uncertainty of its weights."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from fastml.data._arguments import check_flag, check_integer, check_number
from fastml.data._schema import Schema
from fastml.io.model_files._archive import Archive, Contents, require
from fastml.io.model_files._classes import read_classes, write_classes
from fastml.io.model_files._response import read_response, write_response
from fastml.linear._model import LinearModel
from fastml.linear.design._features import Features
from fastml.linear.fitted._equation import Equation
from fastml.linear.fitted._uncertainty import Errors, Uncertainty
from fastml.linear.glm._base import BaseGeneralized
from fastml.linear.glm._logistic import LogisticRegression
from fastml.linear.glm._regressor import GeneralizedLinearRegressor
from fastml.runtime._jit import Floats

_OUTPUTS = ("weights", "height", "intercept")
_ROBUST = ("robust_errors", "robust_unpenalised_errors", "robust_degrees")


def write_linear(model: LinearModel, contents: Contents) -> None:
    equation, features = model._equation, model._equation.features
    outputs = {name: getattr(equation, name) for name in _OUTPUTS}
    contents.add("equation", {}, **outputs, centre=features.centre, fills=features.fills)
    if len(features.flagged):
        contents.add("flags", {}, flagged=features.flagged)
    if features.known_spread:
        contents.add("spread", {}, **features.known_spread._asdict())
    if (uncertainty := model._portable_uncertainty()) is not None:
        _write_uncertainty(uncertainty, contents)


def _write_uncertainty(uncertainty: Uncertainty, contents: Contents) -> None:
    classical, robust, freedom = uncertainty.classical, uncertainty.robust, uncertainty.freedom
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

    state, root, bias = archive.manifest["state"], None, None
    errors, noise, freedom = sizes("errors"), archive.floats("noise", n_outputs), state["freedom"]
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
    centre, fills = archive.floats("centre", n_numbers), archive.floats("fills", n_numbers)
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
    classes, n_iter = read_classes(archive), archive.manifest["state"]["n_iter"]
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
