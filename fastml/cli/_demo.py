"""A tour of the library, on data that scikit-learn ships."""

import contextlib
import sys
from argparse import Namespace
from collections.abc import Iterator

from numba.core import event

import fastml
from fastml.base._result import sections_as_text
from fastml.cli._output import Pictures


class _CompileNotice(event.Listener):
    shown = False

    def on_start(self, _: object) -> None:
        if not self.shown:
            self.shown = True
            print(
                "Compiling kernels, for some seconds a model; later runs load them from a cache.",
                file=sys.stderr,
            )

    def on_end(self, _: object) -> None:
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
    print("\x1b[K" if sys.stderr.isatty() else "", end="", file=sys.stderr, flush=True)
    print(text, flush=True)


def _trees(pictures: Pictures) -> None:
    from sklearn.datasets import load_digits

    pixels, digits = load_digits(return_X_y=True)
    X = {f"pixel {at // 8},{at % 8}": cells > 7 for at, cells in enumerate(pixels.T)}
    _waiting_for("growing an ID3 tree")
    report = fastml.cross_validate(tree := fastml.TreeClassifier(), X, digits)
    _say(f"== ID3 on {len(digits)} handwritten digits of {len(X)} binary pixels ==")
    _say(fastml.export_text(tree.fit(X, digits), max_depth=2))
    _say(f"{tree.get_n_leaves()} leaves, and a cross-validated accuracy of {report.accuracy:.1%}.")
    _waiting_for("tuning β")
    search = fastml.tune_beta(tree, X, digits)
    _say(
        f"\n== The β tuner: {len(search.betas)} values, from one tree a fold ==\nA node becomes a "
        f"leaf at a purity of {search.best_beta:g}. That leaves "
        f"{search.best_estimator.get_n_leaves()}, at {search.best_score:.1%}."
    )
    for result in report, search:
        pictures.of_result(result)
    pictures.of_model(search.best_estimator)


def _sums_of_products(pictures: Pictures) -> None:
    from sklearn.datasets import load_diabetes

    patients = load_diabetes(scaled=False)
    X = dict(zip(patients.feature_names, patients.data.T))
    progress = patients.target
    _waiting_for("solving the normal equations")
    ridge = fastml.RidgeCV(standardize=True).fit(X, progress)
    _say(f"\n== Ridge, (XᵀX + λI) W = Xᵀy, on how {len(progress)} cases of diabetes progressed ==")
    _say(f"Leave-one-out chooses λ = {ridge.alpha_:.3g}. The largest effects:")
    _say(sections_as_text([ridge.summary()._sections()[0][:5]]))
    _waiting_for("fitting an additive model")
    additive = fastml.AdditiveRegressor(shapes={"bmi": "up"}).fit(X, progress)
    reasons = fastml.explain(additive, {name: cells[:2] for name, cells in X.items()}).reasons(2)
    _say("\n== The same engine with curves: an additive model that never falls with bmi ==")
    _say(repr(reasons))
    for model in ridge, additive:
        pictures.of_model(model)


def demo(args: Namespace) -> None:
    pictures = Pictures(args.plots)
    _trees(pictures)
    _sums_of_products(pictures)
    _say("\nexport_sql, export_onnx and export_report take any of them out of Python.")
