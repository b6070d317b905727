"""A ridge model's state in a model file."""

from dataclasses import replace
from typing import Any

from fastml.data._arguments import check_choice, check_integer, check_number
from fastml.data._schema import Schema
from fastml.io.model_files._archive import Archive, require
from fastml.linear._equation import Equation, Features
from fastml.linear._gram import Gram
from fastml.linear._terms import Terms
from fastml.linear.ridge._base import TRANSFORMS, BaseRidge
from fastml.linear.ridge._ridge import Ridge
from fastml.linear.ridge._ridge_cv import RidgeCV
from fastml.runtime._jit import Array


def write_ridge(model: BaseRidge) -> tuple[dict[str, Any], dict[str, Array]]:
    equation = model._equation
    state: dict[str, Any] = {"target_shape": model._target_shape, "transform": model._transform}
    arrays = {name: getattr(equation, name) for name in ("weights", "height", "intercept")}
    arrays.update(centre=equation.features.centre, fills=equation.features.fills)
    if spread := equation.features.known_spread:
        arrays.update(spread._asdict())
    if isinstance(model, RidgeCV):
        state["alpha"], arrays["alphas"], arrays["cv_rmse"] = (
            model.alpha_,
            model.alphas_,
            model.cv_rmse_,
        )
    if isinstance(model, Ridge) and model._incremental and (gram := model._gram):
        crowded = sorted(gram.crowded)
        state["gram"] = {
            "indicators": gram.terms.indicators,
            "n_rows": gram.n_rows,
            "crowded": crowded,
        }
        arrays.update(shift=gram.shift, moments=gram.moments[0])
    return state, arrays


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
    n_rows, crowded = check_integer("n_rows", state["n_rows"], 1), frozenset(state["crowded"])
    terms = Terms(replace(schema, levels={}), max(target_shape, default=1), indicators)
    return Gram(terms, target_shape, shift[None], moments[None], n_rows, crowded)


def read_ridge(archive: Archive, schema: Schema, model: BaseRidge) -> None:
    state, n_numbers = archive.manifest["state"], len(schema.number_columns)
    shape = tuple(check_integer("target_shape", size, 1) for size in state["target_shape"])
    require(len(shape) <= 1, "the targets have too many dimensions")
    n_targets = max(shape, default=1)
    features = Features(
        schema, archive.floats("centre", n_numbers), archive.floats("fills", n_numbers)
    )
    if "means" in archive:
        means, variances = (archive.floats(name, len(features)) for name in ("means", "variances"))
        require((variances >= 0).all(), "a variance is negative")
        features = features.with_spread(means, variances)
    weights = archive.floats("weights", n_targets, len(features))
    height, intercept = archive.floats("height", n_targets), archive.floats("intercept", n_targets)
    extras: dict[str, Any]
    if isinstance(model, RidgeCV):
        alphas = archive.floats("alphas", None)
        extras = {"alphas_": alphas, "cv_rmse_": archive.array("cv_rmse", float, len(alphas))}
        extras["alpha_"] = check_number("alpha", state["alpha"])
        require(extras["alpha_"] in alphas, "the chosen alpha was no candidate")
    else:
        gram = _read_gram(archive, schema, shape) if "gram" in state else None
        extras = {"_gram": gram, "_incremental": gram is not None}
    model._adopt(Equation(features, weights, height, intercept), shape, **extras)
    model._transform = check_choice("transform", state["transform"], TRANSFORMS)
