"""A tour of the library, on data that scikit-learn ships."""

import contextlib
import sys
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from numba.core import event

import fastml
from fastml.cli._output import Pictures, as_text, describe


class _CompileNotice(event.Listener):
    shown = False

    def on_start(self, _: Any) -> None:
        if not self.shown:
            self.shown = True
            print(
                "Compiling kernels for the first time; later runs load them from a cache.",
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


def demo(args: Namespace) -> None:
    from sklearn.datasets import load_diabetes, load_digits

    pictures = Pictures(args.plots)

    def section(title: str, result: Any) -> Any:
        print(f"\n== {title} ==\n{as_text(result)}", flush=True)
        pictures.of_result(result)
        return result

    pixels, digits = load_digits(return_X_y=True)
    X = {f"pixel_{at // 8}_{at % 8}": column > 7 for at, column in enumerate(pixels.T)}
    print(f"Digits: {len(digits):,} images of 8 × 8 pixels, each made 0 or 1.", flush=True)
    curve = fastml.pruning_curve(fastml.TreeClassifier(), X, digits)
    tree = section("Prune one tree", curve).best_estimator()
    print(f"\n{describe(tree)}\n{fastml.export_text(tree, max_depth=2)}", end="")
    search = fastml.tune_beta(fastml.OneVsRestTreeClassifier(), X, digits)
    trees = section("Tune β for one tree a digit", search).best_estimator
    section("Cross-validate those trees", fastml.cross_validate(trees, X, digits))
    pictures.of_model(tree)
    pictures.of_model(trees)

    patients, progress = load_diabetes(return_X_y=True)
    print(f"\nDiabetes: {len(progress)} patients, and how the disease progressed.", flush=True)
    ridge = section("Tune λ for ridge, by leave-one-out", fastml.RidgeCV().fit(patients, progress))
    section(
        "Cross-validate it", fastml.cross_validate(fastml.Ridge(ridge.alpha_), patients, progress)
    )
    pictures.of_target(progress)
