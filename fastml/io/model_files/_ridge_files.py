"""A ridge model's state in a model file."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastml.data._arguments import check_choice, check_flag, check_integer, check_number
from fastml.data._level_review import LevelCounts
from fastml.data._links import TRANSFORMS
from fastml.data._schema import Schema
from fastml.io.model_files._archive import Archive, Contents, require
from fastml.io.model_files._linear_files import read_linear, write_linear
from fastml.linear.design._gram import Gram
from fastml.linear.design._gram_layout import GramLayout
from fastml.linear.ridge._base import BaseRidge
from fastml.linear.ridge._ridge import Ridge
from fastml.linear.ridge._ridge_cv import RidgeCV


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
    n_rows, crowded = check_integer("n_rows", state["n_rows"], 1), frozenset(state["crowded"])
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
