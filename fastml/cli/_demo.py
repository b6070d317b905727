"""A tour of the library, on data that scikit-learn ships."""

import contextlib
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from numba.core import event

import fastml
from fastml.cli._output import Pictures
from fastml.results._result import format_table, sections_as_text


class _CompileNotice(event.Listener):
    shown = False

    def on_start(self, _: Any) -> None:
        if not self.shown:
            self.shown = True
            print(
                "Compiling kernels, for some seconds a model; later runs load them from a cache.",
                file=sys.stderr,
            )

    def on_end(self, _: Any) -> None:
        pass


@contextlib.contextmanager
def compile_notice(wanted: bool) -> Iterator[None]:
    with (
        event.install_listener("numba:compile", _CompileNotice())
        if wanted
        else contextlib.nullcontext()
    ):
        yield


def _waiting_for(what: str) -> None:
    """On a terminal, the next line takes this one's place."""
    print(f"… {what}", end="\x1b[K\r" if sys.stderr.isatty() else "\n", file=sys.stderr, flush=True)


def _say(text: str) -> None:
    print("\x1b[K" * sys.stderr.isatty(), end="", file=sys.stderr, flush=True)
    print(text, flush=True)


def demo(args: Namespace) -> None:
    from sklearn.datasets import load_diabetes

    pictures, patients = Pictures(args.plots), load_diabetes(scaled=False)
    X, progress = dict(zip(patients.feature_names, patients.data.T)), patients.target
    worse = (progress > 200).choose(["stable", "worse"])
    _say(f"{len(progress)} diabetes patients, 10 measurements, and how the disease progressed.")

    _waiting_for("growing a tree, and cross-validating every way to prune it")
    pictures.of_result(curve := fastml.pruning_curve(fastml.TreeRegressor(), X, progress))
    _say(f"\n== A pruned regression tree ==\n{fastml.export_text(tree := curve.best_estimator())}")
    models = {
        "pruned tree": (tree, fastml.TreeClassifier(max_depth=3, shrinkage=20)),
        "ridge, logistic": (fastml.RidgeCV(standardize=True), fastml.LogisticRegression()),
        "additive": (fastml.AdditiveRegressor(), fastml.AdditiveClassifier()),
        "forest": (fastml.ForestRegressor(), fastml.ForestClassifier()),
    }
    rows = []
    for name, (regressor, classifier) in models.items():
        _waiting_for(f"cross-validating: {name}")
        amounts = fastml.cross_validate(regressor, X, progress, cv=5)
        classes = fastml.cross_validate(classifier, X, worse, cv=5)
        start = time.perf_counter()
        regressor.fit(X, progress)
        rows.append(
            [
                name,
                f"{amounts.rmse:.1f}",
                f"{classes.roc_auc:.3f}",
                f"{1e3 * (time.perf_counter() - start):.0f} ms",
            ]
        )
        pictures.of_model(regressor)
    rows.append(["baseline", f"{amounts.baseline:.1f}", "0.500", ""])
    heading = ["model", "RMSE", "AUC for over 200", "one fit"]
    _say(f"== Every family, cross-validated ==\n{format_table(heading, rows)}")
    pictures.of_report(classes)

    _waiting_for("explaining a prediction")
    reasons = fastml.explain(models["additive"][0], {name: cells[0] for name, cells in X.items()})
    expected = reasons.base + reasons.values.sum()
    _say(f"\n== Why the additive model expects {expected:.0f} for the first patient ==")
    _say(sections_as_text([reasons._sections()[1][:6]]))
    _say("\nexport_sql(model) and export_onnx(model) take any of them out of Python.")
