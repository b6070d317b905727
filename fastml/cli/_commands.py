"""One function for each command."""

import contextlib
import sys
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from sklearn.base import is_classifier

import fastml
from fastml.base._result import sections_as_text
from fastml.cli._arguments import dialect_of, flag
from fastml.cli._evaluating import as_class, read_labelled
from fastml.cli._output import Pictures, as_json, as_text
from fastml.cli._predicting import Outputs
from fastml.cli._training import Training, with_progress
from fastml.data._arguments import check_integer
from fastml.export._text import one_line
from fastml.io._atomic import replacing
from fastml.io.data_files._csv_output import write_columns
from fastml.io.data_files._dialect import Reading
from fastml.io.data_files._prediction_files import PredictionFiles
from fastml.selection._alpha_paths import suits_one_pass

_SEARCHES = {  # The default first.
    "tree": ("pruning", "beta"),
    "regression-tree": ("pruning",),
    "one-vs-rest": ("beta", "pruning"),
    "ridge": ("alpha",),
    "logistic": ("alpha",),
    "glm": ("alpha",),
}
_SEARCH_FLAGS = {
    "beta": ("betas", "per_class", "scoring", "outer_cv"),
    "pruning": ("rule", "scoring"),
    "alpha": ("alphas", "rule"),
}
_EXPORT_FLAGS = {
    "sql": ("dialect", "table", "keep", "reasons", "toward"),
    "table": ("points", "toward"),
    "onnx": (),
}
_SEARCHED = {"beta": "beta", "pruning": "prune_alpha", "alpha": "alpha"}


def _check_output(output: Path | None, inputs: Sequence[Path], name: str = "--output") -> None:
    """Before the work, which may be long."""
    if output is None:
        return
    if output.is_dir() or not output.resolve().parent.is_dir():
        raise ValueError(f"{name} {output} must name a file in a folder that exists")
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise ValueError(f"{name} {output} would overwrite an input")


def _read_folds(args: Namespace, training: Training) -> tuple[Any, Any, dict[str, Any]]:
    """X, y and the arguments that cut them into folds."""
    (X, y, weights), groups = training.read_all(bool(args.time_ordered))
    cv: Any = 10 if args.cv is None else args.cv
    if args.time_ordered:
        from sklearn.model_selection import TimeSeriesSplit

        cv = TimeSeriesSplit(check_integer("--cv", cv, 2))
    return (
        X,
        y,
        {"cv": cv, "random_state": args.random_state, "groups": groups, "sample_weight": weights},
    )


def train(args: Namespace) -> None:
    _check_output(args.output, args.data)
    training = Training(args)
    model = training.fit_on_cluster(args.scheduler) if args.scheduler else training.fit()
    training.save(model, args.output)
    print(one_line(model))


def _show_report(args: Namespace, report: Any, breakdowns: list[Any], pictures: Pictures) -> None:
    if args.json:
        by = {each.name: each.to_dict() for each in breakdowns}
        print(as_json(report, **{"by": by} if by else {}))
    else:
        has_lift = args.command == "evaluate" and report.gini is not None
        print(report, *[report.lift()] if has_lift else [], *breakdowns, sep="\n\n")
    pictures.of_report(report)
    pictures.of_breakdowns(breakdowns)


def cv(args: Namespace) -> None:
    training = Training(args)
    pictures = Pictures(args.plots)
    X, y, folds = _read_folds(args, training)
    by = [training.files.column_name(name, "--by") for name in args.by]
    X.schema.find("--by", by)
    report = fastml.cross_validate(training.model, X, y, **folds)
    _show_report(args, report, [*map(report.by, by)], pictures)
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
    options = _search_options(args, search)
    training = Training(args)
    model = training.model
    pictures = Pictures(args.plots)
    result: Any
    chosen = {}
    if args.model == "ridge":
        if "rule" in options:
            raise ValueError("--rule does not apply to --model ridge; --model glm has it")
        shared = {name: value for name, value in model.get_params().items() if name != "alpha"}
        training.model = fastml.RidgeCV(
            cv=args.cv, random_state=args.random_state, **options, **shared
        )
        if args.groups or args.time_ordered:
            X, y, folds = _read_folds(args, training)
            training.model.cv = folds["cv"]
            result = best = training.model.fit(X, y, folds["sample_weight"], groups=folds["groups"])
        else:
            result = best = training.fit()
    elif suits_one_pass(model) and model.l1_ratio and not (args.groups or args.time_ordered):
        folds = {"cv": 10 if args.cv is None else args.cv, "random_state": args.random_state}
        result = fastml.tune_alpha(model, training.batches(), **folds, **options)
        best = result.best_estimator
    else:
        X, y, common = _read_folds(args, training)
        if args.time_ordered and "outer_cv" in options:
            options["outer_cv"] = type(common["cv"])(options["outer_cv"])
        if search != "pruning":
            tuner: Any = fastml.tune_beta if search == "beta" else fastml.tune_alpha
            result = tuner(model, X, y, **common, **options)
            best = result.best_estimator
        else:
            result = fastml.pruning_curve(
                model, X, y, risk=args.prune_risk, scoring=options.pop("scoring", None), **common
            )
            best = result.best_estimator(**options)
            chosen = {"best_index": result.best_index(**options)}
    if args.output:
        training.save(best, args.output)
    print(as_json(result, **chosen) if args.json else f"{as_text(result)}\n\n{one_line(best)}")
    pictures.of_result(result, **options if search == "pruning" else {})
    if search != "alpha":
        pictures.of_model(best)


def _writing(output: Path | None) -> Any:
    return replacing(output) if output else contextlib.nullcontext(sys.stdout.buffer)


def predict(args: Namespace) -> None:
    _check_output(args.output, [args.model_file, *args.data])
    model = fastml.load(args.model_file)
    trained = getattr(model, "_reading", Reading())
    files = PredictionFiles(model._schema, trained, dialect_of(args), args.drop, args.keep)
    outputs = Outputs(model, args)
    batches = (rows for path in args.data for rows in files.read(path))
    with _writing(args.output) as file:
        write_columns(file, outputs.names, (outputs.of(*rows) for rows in with_progress(batches)))


def evaluate(args: Namespace) -> None:
    _check_output(args.report, [args.model_file, *args.data, *args.training], "--report")
    if args.training and not args.report:
        raise ValueError("--training adds the drift to a page; pass --report FILE as well")
    model = fastml.load(args.model_file)
    pictures = Pictures(args.plots)
    X, y, weights, columns = read_labelled(model, args.data, args, args.by)
    report = fastml.evaluate(model, X, y, sample_weight=weights)
    breakdowns = [replace(report.by(cells), name=name) for name, cells in zip(args.by, columns)]
    if args.report:
        training = read_labelled(model, args.training, args)[:3] if args.training else None
        page = fastml.export_report(model, X, y, training=training, sample_weight=weights)
        with replacing(args.report) as file:
            file.write(page.encode())
    _show_report(args, report, breakdowns, pictures)


def export(args: Namespace) -> None:
    _check_output(args.output, [args.model_file])
    names = {name for own in _EXPORT_FLAGS.values() for name in own}
    options = {name: value for name in sorted(names) if (value := getattr(args, name))}
    for name in (name for name in options if name not in _EXPORT_FLAGS[args.format]):
        raise ValueError(f"{flag(name)} does not apply to --format {args.format}")
    if args.format == "onnx" and not args.output and sys.stdout.isatty():
        raise ValueError("ONNX is binary; pass --output FILE")
    model = fastml.load(args.model_file)
    if "toward" in options:
        options["toward"] = as_class(model, args.toward)
    with _writing(args.output) as file:
        if args.format == "table":
            table = fastml.export_table(model, **options)
            write_columns(file, list(table), [list(table.values())])
        elif args.format == "sql":
            file.write(fastml.export_sql(model, **options).encode())
        else:
            file.write(fastml.export_onnx(model))


def compile(args: Namespace) -> None:
    print(f"The kernels are in {fastml.precompile()}.")


def show(args: Namespace) -> None:
    shown = model = fastml.load(args.model_file)
    is_forest = model._growth == "forest"
    if args.tree is not None:
        if not is_forest or not 0 <= args.tree < len(model.trees_):
            raise ValueError(
                f"--tree {args.tree} is none of a forest's trees, in a {one_line(model)}"
            )
        shown = model.trees_[args.tree]
    elif is_forest and args.format != "text":
        raise ValueError(
            f"a forest is many trees; choose one for --format {args.format}, as --tree 0"
        )
    if args.errors is not None:
        if not hasattr(model, "summary"):
            raise ValueError(f"--errors is for linear models, and this is a {one_line(model)}")
        sections = model.summary(errors=args.errors)._sections(None)
        text = f"{one_line(model)}\n\n{sections_as_text(sections)}\n"
    elif args.format == "dot":
        text = fastml.export_dot(shown, max_depth=args.max_depth)
    elif args.format == "rules":
        text = fastml.export_rules(shown)
    elif shown is model:
        text = f"{one_line(model)}\n\n{model._contents(args.max_depth)}"
    else:
        text = f"{one_line(model)}\n\n{fastml.export_text(shown, max_depth=args.max_depth)}"
    print(text, end="")
    pictures = Pictures(args.plots)
    if shown is model:
        pictures.of_model(model)
    else:
        pictures.of_tree(shown)
