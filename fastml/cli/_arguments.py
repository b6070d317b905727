"""The command line's flags, and the model that they describe."""

import argparse
import codecs
import json
from pathlib import Path
from typing import Any, NoReturn

import fastml
from fastml.data._weighting import WEIGHTINGS
from fastml.export.sql._export import DIALECTS
from fastml.io.data_files._dialect import Dialect
from fastml.linear.families._amounts import FAMILIES
from fastml.linear.fitted._summary import ERRORS
from fastml.selection import _beta_search, _measures
from fastml.selection._pruning_curve import RULES
from fastml.tree._recipe import CATEGORY_SPLITS, GAP_SIDES, MOST_THRESHOLDS
from fastml.tree.fitted._pruning import RISKS
from fastml.tree.fitted._votes import RESOLVERS

CLASSIFY, REGRESS = "classify", "regress"
MODELS: dict[str, dict[str, Any]] = {
    "tree": {CLASSIFY: fastml.TreeClassifier},
    "one-vs-rest": {CLASSIFY: fastml.OneVsRestTreeClassifier},
    "regression-tree": {REGRESS: fastml.TreeRegressor},
    "forest": {CLASSIFY: fastml.ForestClassifier, REGRESS: fastml.ForestRegressor},
    "ridge": {REGRESS: fastml.Ridge},
    "logistic": {CLASSIFY: fastml.LogisticRegression},
    "glm": {REGRESS: fastml.GeneralizedLinearRegressor},
    "additive": {CLASSIFY: fastml.AdditiveClassifier, REGRESS: fastml.AdditiveRegressor},
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


def numbers(text: str) -> list[float]:
    return [float(item) for item in text.split(",")]


def betas(text: str) -> float | list[float]:
    return numbers(text) if "," in text else float(text)


def fill(text: str) -> str | float:
    return text if text in ("auto", "mean") else float(text)


def weights(text: str) -> Any:
    return text if text == "balanced" else dict(json.loads(text))


def costs(text: str) -> Any:
    if not isinstance(given := json.loads(text), dict | list):
        raise ValueError
    return given


def thresholds(text: str) -> int:
    return MOST_THRESHOLDS if text.lower() in ("all", "none") else int(text)


def amount(text: str) -> int | float:
    return int(text) if text.isdecimal() else float(text)


def features(text: str) -> str | float:
    return (
        text
        if text in ("sqrt", "log2")
        else 1.0
        if text.lower() in ("all", "none")
        else amount(text)
    )


def knots(text: str) -> int | str:
    return text if text == "auto" else int(text)


def pairs(text: str) -> Any:
    if text == "auto" or text.isdecimal():
        return text if text == "auto" else int(text)
    return [tuple(map(str.strip, pair.split(":"))) for pair in text.split(",")]


def shapes(text: str) -> dict[str, Any]:
    try:
        given = json.loads(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"it is not JSON: {error}") from None
    if not isinstance(given, dict):
        raise argparse.ArgumentTypeError('it must be a JSON object, such as {"income": "down"}')
    return given


def calendar(text: str) -> Any:
    if text in ("auto", "none"):
        return text == "auto" and text
    return [part.strip().replace("-", "_") for part in text.split(",")]


def encoding(text: str) -> str:
    try:
        "".encode(text)
        return codecs.lookup(text).name
    except LookupError:
        raise ValueError from None


def character(text: str) -> str:
    text = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(text) != 1 or not text.isascii() or text in '"\r\n':
        raise ValueError
    return text


_COLUMNS: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "COL"}
_BY: dict[str, Any] = _COLUMNS | {
    "default": [],
    "help": "add actual against expected by these columns",
}
_SWITCH: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
_MODEL_FLAGS: dict[str, dict[str, Any]] = {
    "beta": {"type": betas, "help": "trees: stop at this purity; or one a class, with commas"},
    "max_depth": {"type": int, "help": "trees"},
    "min_samples_leaf": {"type": float, "help": "trees"},
    "min_weight_fraction_leaf": {"type": float, "help": "trees"},
    "min_gain": {"type": float, "help": "trees: in bits"},
    "prune_alpha": {"type": float, "help": "trees: prune after growing"},
    "prune_risk": {"choices": RISKS, "help": "trees"},
    "attributes": {**_COLUMNS, "help": "trees: test only these columns"},
    "class_weight": {"type": weights, "help": 'classes: balanced, or JSON such as {"yes": 3}'},
    "costs": {"type": costs, "help": 'classes: JSON such as {"yes": 5}, or a matrix'},
    "max_thresholds": {"type": thresholds, "help": "trees: for each numeric column, or all"},
    "category_splits": {"choices": CATEGORY_SPLITS, "help": "trees: test one level, or a set"},
    "gap_side": {"choices": GAP_SIDES, "help": "trees: where a missing value in a number goes"},
    "shrinkage": {"type": float, "help": "trees: draw each node toward its parent"},
    "n_estimators": {"type": int, "help": "forest: the trees"},
    "max_features": {"type": features, "help": "forest: sqrt, log2, all, a count or a share"},
    "bootstrap": {**_SWITCH, "help": "forest"},
    "max_samples": {"type": amount, "help": "forest: a tree's draws, as a count or a share"},
    "resolver": {"choices": RESOLVERS, "help": "one-vs-rest"},
    "prototype_size": {"type": int, "help": "one-vs-rest"},
    "alpha": {"type": float, "help": "ridge, logistic, glm: the penalty λ"},
    "l1_ratio": {"type": float, "help": "logistic, glm: the lasso's share of the penalty"},
    "standardize": {**_SWITCH, "help": "ridge, logistic, glm: penalise numbers at unit variance"},
    "max_iter": {"type": int, "help": "logistic, glm: the most Newton steps"},
    "fit_intercept": {**_SWITCH, "help": "ridge, logistic, glm"},
    "penalize_intercept": {**_SWITCH, "help": "ridge"},
    "fill_missing": {"type": fill, "help": "ridge, logistic, glm: auto, mean, or a number"},
    "family": {"choices": FAMILIES, "help": "glm, additive: what kind of amount the target is"},
    "power": {"type": float, "help": "glm, additive: of the tweedie family, from 1 to 2"},
    "exposure": {"metavar": "COL", "help": "glm, additive: the target is this times a rate"},
    "weighting": {"choices": WEIGHTINGS, "help": "what --weight means"},
    "pairs": {"type": pairs, "help": "additive: auto, the most to find, or a list as A:B,A:C"},
    "max_knots": {"type": knots, "help": "additive: for each curve, or auto"},
    "shapes": {"type": shapes, "help": 'additive: JSON such as {"income": "down"}'},
    "calendar": {"type": calendar, "help": "additive: auto, none, or time_of_day,day_of_week,..."},
    "max_categories": {"type": int, "help": "levels kept for each column"},
    "n_jobs": {"type": int, "help": "threads; by default all cores"},
}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _add_file_flags(parser: argparse.ArgumentParser) -> Any:
    parser.add_argument(
        "data",
        nargs="+",
        type=Path,
        metavar="DATA",
        help="CSV or TSV (also compressed), Parquet, Feather, ARFF, LIBSVM, .mat or .npz",
    )
    add = parser.add_argument_group("reading files").add_argument
    add("--drop", **_COLUMNS, default=[], help="leave out these columns")
    add("--header", **_SWITCH, help="without one, the columns are named x0, x1, ...")
    add("--quotes", **_SWITCH, help="without them, a quote mark is text like any other")
    add("--gaps", nargs="+", metavar="WORD", help="only these, as spelt, and blanks are missing")
    add("--separator", type=character, help="by default, found from the first rows")
    add("--encoding", type=encoding, help="by default utf-8")
    add(
        "--decimal", choices=[".", ","], metavar="MARK", help="the other mark then groups thousands"
    )
    add("--date-format", metavar="FORMAT", help="as for strptime, such as %%d/%%m/%%Y")
    return add


def _add_training_flags(parser: argparse.ArgumentParser) -> None:
    add = _add_file_flags(parser)
    add("--keep-case", action="store_true", help="keep the case and inner spaces of text")
    add("--categorical-features", **_COLUMNS, default=[], help="read these as categories")
    add("--weight", metavar="COL", help="the column of row weights")
    add("--skip-missing-targets", action="store_true", help="leave out rows without a target")
    parser.add_argument(
        "--target", metavar="COL", help="a name, or a position from 0; -1 is the last"
    )
    parser.add_argument("--model", choices=MODELS, required=True)
    parser.add_argument(
        "--task", choices=[CLASSIFY, REGRESS], help="additive, forest: by default the target's kind"
    )
    parser.add_argument("--random-state", type=int, default=0, help="seeds folds and ties")
    add = parser.add_argument_group("the model's arguments").add_argument
    for name, options in _MODEL_FLAGS.items():
        add(flag(name), **options)
    add("--log-target", action="store_true", help="regression: fit log1p of the target")


def _add_report_flags(parser: argparse.ArgumentParser, folds: str) -> None:
    _add_training_flags(parser)
    parser.add_argument("--cv", type=int, metavar="FOLDS", help=f"by default {folds}")
    folding = parser.add_mutually_exclusive_group().add_argument
    folding("--groups", metavar="COL", help="keep the rows of each of its values in one fold")
    folding(
        "--time-ordered",
        nargs="?",
        const=True,
        default=False,
        metavar="COL",
        help="test only on rows after the training rows, sorted by this column or as they come",
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_argument("--plots", type=Path, metavar="DIR", help="write pictures into this folder")


def _add_search_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output", type=Path, metavar="MODEL", help="save the winner")
    add = parser.add_argument_group("the search").add_argument
    add(
        "--search",
        choices=["beta", "pruning", "alpha"],
        help="by default: pruning for a single tree, beta for one-vs-rest, else alpha",
    )
    add("--betas", type=numbers, help="beta: the candidates, with commas")
    add("--per-class", action="store_true", default=None, help="beta: one for each class")
    add(
        "--scoring",
        choices=[*_beta_search.SCORINGS, *_measures.SCORINGS, _measures.RMSE],
        help="beta: the first two; pruning: the rest",
    )
    add("--outer-cv", type=int, metavar="FOLDS", help="beta: also score the search itself")
    add("--rule", choices=RULES, help="pruning: by default 1se; alpha: by default min")
    add("--alphas", type=numbers, help="alpha: the candidates, with commas")


def _add_export_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model_file", type=Path, metavar="MODEL")
    add("--format", choices=["sql", "onnx", "table"], required=True)
    add("--output", type=Path, metavar="FILE", help="by default, standard output")
    add("--dialect", choices=DIALECTS, help="sql: by default duckdb")
    add("--table", help="sql: what to select from; by default data")
    add("--keep", **_COLUMNS, help="sql: pass these columns through")
    add("--reasons", type=int, metavar="N", help="sql: add each row's strongest columns")
    add("--points", type=numbers, help="table: add a scorecard's points, such as 600,50,20")
    add("--toward", metavar="CLASS", help="what the reasons or the points are for")


def _add_evaluation_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model_file", type=Path, metavar="MODEL")
    _add_file_flags(parser)
    add = parser.add_argument
    add("--target", metavar="COL", help="a name, or a position from 0; -1 is the last")
    add("--weight", metavar="COL", help="the column of row weights")
    add("--by", **_BY)
    add("--json", action="store_true", help="print the result as JSON")
    add("--plots", type=Path, metavar="DIR", help="write pictures into this folder")
    add("--report", type=Path, metavar="HTML", help="write a page on the model")
    add(
        "--training", nargs="+", type=Path, default=[], metavar="DATA", help="add drift to the page"
    )


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="fastml", description="Fast, readable models: trees, forests, linear and additive."
    )
    parser.add_argument("--version", action="version", version=fastml.__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)

    demo = command("demo", "train, cross-validate and tune on data that scikit-learn ships")
    demo.add_argument("--plots", type=Path, metavar="DIR", help="write pictures into this folder")
    _add_training_flags(train := command("train", "fit a model, a batch at a time, and save it"))
    train.add_argument("--output", type=Path, metavar="MODEL", required=True)
    train.add_argument("--scheduler", metavar="ADDRESS", help="train on this Dask cluster")
    _add_report_flags(cv := command("cv", "cross-validate a model"), "10")
    cv.add_argument("--by", **_BY)
    _add_report_flags(
        tune := command("tune", "choose β, the pruning or λ"), "10; for ridge, leave-one-out"
    )
    _add_search_flags(tune)
    predict = command("predict", "write a saved model's predictions as CSV")
    predict.add_argument("model_file", type=Path, metavar="MODEL")
    _add_file_flags(predict)
    predict.add_argument("--output", type=Path, metavar="CSV", help="by default, standard output")
    predict.add_argument("--probabilities", action="store_true", help="add one column a class")
    predict.add_argument("--keep", **_COLUMNS, default=[], help="copy these columns, such as an id")
    predict.add_argument("--explain", action="store_true", help="add each column's contribution")
    predict.add_argument("--reasons", type=int, metavar="N", help="add the strongest columns")
    predict.add_argument("--toward", metavar="CLASS", help="of the reasons: a class, high or low")
    _add_evaluation_flags(command("evaluate", "score a saved model on labelled rows"))
    _add_export_flags(command("export", "write a saved model as SQL, ONNX or a CSV table"))
    command("compile", "fill the cache of kernels, for an image or a cluster")
    show = command("show", "print a saved model")
    show.add_argument("model_file", type=Path, metavar="MODEL")
    show.add_argument(
        "--format", choices=["text", "rules", "dot"], default="text", help="for trees"
    )
    show.add_argument("--tree", type=int, metavar="N", help="of a forest, this one, from 0")
    show.add_argument("--max-depth", type=int, help="for text and dot: show only the top")
    show.add_argument("--errors", choices=ERRORS, help="for linear models: the standard errors")
    show.add_argument("--plots", type=Path, metavar="DIR", help="draw the model into this folder")
    return parser


def dialect_of(args: argparse.Namespace) -> Dialect:
    return Dialect(*(getattr(args, name) for name in Dialect._fields))


def model_of(args: argparse.Namespace, task: str) -> Any:
    if task not in MODELS[args.model]:
        raise ValueError(f"--task {task} does not apply to --model {args.model}")
    model = MODELS[args.model][task](tidy_text=not args.keep_case)
    known = model.get_params()
    given = {name: getattr(args, name) for name in _MODEL_FLAGS if getattr(args, name) is not None}
    if args.log_target:
        given["target_transform"] = "log1p"
    for name in given.keys() - known.keys():
        spelt = "--log-target" if name == "target_transform" else flag(name)
        raise ValueError(
            f"{spelt} does not apply to --model {args.model}"
            + (f" --task {task}" if len(MODELS[args.model]) > 1 else "")
        )
    if "random_state" in known:
        given["random_state"] = args.random_state
    model.set_params(**given)._check_arguments()
    return model
