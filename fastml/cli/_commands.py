"""train, cv, tune, predict and show."""

import contextlib
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sklearn.base import is_classifier

import fastml
from fastml.cli._arguments import dialect_of, flag
from fastml.cli._output import Pictures, as_json, as_text, contents_of, describe
from fastml.cli._training import Training, with_progress
from fastml.io._atomic import replacing
from fastml.io.data_files._csv_output import write_predictions
from fastml.io.data_files._dialect import Reading
from fastml.io.data_files._prediction_files import PredictionFiles
from fastml.selection._alpha_search import tune_alpha

_SEARCHES = {  # The default first.
    "tree": ("pruning", "beta"),
    "one-vs-rest": ("beta", "pruning"),
    "ridge": ("alpha",),
    "logistic": ("alpha",),
}
_SEARCH_FLAGS = {
    "beta": ("betas", "per_class", "scoring", "outer_cv"),
    "pruning": ("rule",),
    "alpha": ("alphas",),
}
_SEARCHED = {"beta": "beta", "pruning": "prune_alpha", "alpha": "alpha"}


def _check_output(output: Path | None, inputs: Sequence[Path]) -> None:
    """Before the work, which may be long."""
    if output is None:
        return
    if output.is_dir() or not output.resolve().parent.is_dir():
        raise ValueError(f"--output {output} must name a file in a folder that exists")
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise ValueError(f"--output {output} would overwrite an input")


def _folds(args: Namespace) -> dict[str, Any]:
    return {"cv": 10 if args.cv is None else args.cv, "random_state": args.random_state}


def train(args: Namespace) -> None:
    _check_output(args.output, args.data)
    training = Training(args)
    model = training.fit_on_cluster(args.scheduler) if args.scheduler else training.fit()
    training.save(model, args.output)
    print(describe(model))


def cv(args: Namespace) -> None:
    training, pictures = Training(args), Pictures(args.plots)
    X, y, weights = training.read_all()
    report = fastml.cross_validate(training.model, X, y, sample_weight=weights, **_folds(args))
    print(as_json(report) if args.json else report)
    pictures.of_result(report)
    if not is_classifier(training.model):
        pictures.of_target(y)


def _search_options(args: Namespace, search: str) -> dict[str, Any]:
    if search not in _SEARCHES[args.model]:
        raise ValueError(f"--search {search} does not apply to --model {args.model}")
    names = [_SEARCHED[search], *(name for flags in _SEARCH_FLAGS.values() for name in flags)]
    given = {name: getattr(args, name) for name in names if getattr(args, name) is not None}
    for name in given.keys() - _SEARCH_FLAGS[search]:
        raise ValueError(f"{flag(name)} does not apply to --search {search}")
    return given


def tune(args: Namespace) -> None:
    _check_output(args.output, args.data)
    if args.model not in _SEARCHES:
        raise ValueError(f"--model {args.model} has nothing to tune; use train or cv")
    search = args.search or ("beta" if args.betas else _SEARCHES[args.model][0])
    options, training = _search_options(args, search), Training(args)
    model, pictures = training.model, Pictures(args.plots)
    result: Any
    chosen = {}
    if args.model == "ridge":
        shared = {name: value for name, value in model.get_params().items() if name != "alpha"}
        training.model = fastml.RidgeCV(
            cv=args.cv, random_state=args.random_state, **options, **shared
        )
        result = best = training.fit()
    else:
        X, y, weights = training.read_all()
        common = {"sample_weight": weights, **_folds(args)}
        if search != "pruning":
            tuner: Any = fastml.tune_beta if search == "beta" else tune_alpha
            result = tuner(model, X, y, **common, **options)
            best = result.best_estimator
        else:
            result = fastml.pruning_curve(model, X, y, risk=model.prune_risk, **common)
            best, chosen = (
                result.best_estimator(**options),
                {"best_index": result.best_index(**options)},
            )
    if args.output:
        training.save(best, args.output)
    print(as_json(result, **chosen) if args.json else f"{as_text(result)}\n\n{describe(best)}")
    pictures.of_result(result, **options if search == "pruning" else {})
    if search != "alpha":
        pictures.of_model(best)


def predict(args: Namespace) -> None:
    _check_output(args.output, [args.model_file, *args.data])
    model = fastml.load(args.model_file)
    trained = getattr(model, "_reading", Reading())
    files = PredictionFiles(model._schema, trained, dialect_of(args), args.drop)
    tables = (table for path in args.data for table in files.read(path))
    n_outputs = max(getattr(model, "_target_shape", ()), default=1)
    with (
        replacing(args.output) if args.output else contextlib.nullcontext(sys.stdout.buffer) as file
    ):
        write_predictions(file, map(model.predict, with_progress(tables)), n_outputs)


def show(args: Namespace) -> None:
    model = fastml.load(args.model_file)
    if args.format == "dot":
        text = fastml.export_dot(model, max_depth=args.max_depth)
    elif args.format == "rules":
        text = fastml.export_rules(model)
    else:
        text = f"{describe(model)}\n\n{contents_of(model, args.max_depth)}"
    print(text, end="")
    Pictures(args.plots).of_model(model)
