"""The sections of docs/accuracy.md on weights, on rows in time order, and on claim counts."""

import time
from typing import NamedTuple

import lightgbm
import numpy as np
from sklearn.metrics import log_loss, mean_poisson_deviance, roc_auc_score

import fastml
from benches import panel
from benches.compare import duration, goal, table
from benches.forecasts import forecasts


def timed(fit):
    """The fitted model, and the best of five times. Short fits need so many to settle."""
    times = []
    for _ in range(5):
        start = time.perf_counter()
        model = fit()
        times.append(time.perf_counter() - start)
    return model, min(times)


def error(model, X, y):
    if hasattr(model, "classes_"):
        return log_loss(y, model.predict_proba(X), labels=model.classes_)
    return fastml.rmse(y, model.predict(X))


class _Scores(NamedTuple):
    """Without weights and with them."""

    plain: float
    weighted: float


def _balanced_aucs(name):
    """Those of the additive model, and of LightGBM."""
    X, y, X_test, y_test = panel.split(*panel.read(name, *panel.CLASSIFICATION[name]))

    def auc(model, class_weight):
        shares = model.set_params(class_weight=class_weight).fit(X, y).predict_proba(X_test)
        return roc_auc_score(
            y_test, shares[:, 1] if shares.shape[1] == 2 else shares, multi_class="ovr"
        )

    models = fastml.AdditiveClassifier(), lightgbm.LGBMClassifier(verbose=-1)
    return [_Scores(auc(model, None), auc(model, "balanced")) for model in models]


def _lognormal_errors(name):
    """Those of the additive model, and of LightGBM."""
    X, y, X_test, y_test = panel.split(*panel.read(name, *panel.REGRESSION[name]))
    choices = None, np.random.default_rng(0).lognormal(size=len(y))
    return [
        _Scores(*(error(model.fit(X, y, weights), X_test, y_test) for weights in choices))
        for model in (fastml.AdditiveRegressor(), lightgbm.LGBMRegressor(verbose=-1))
    ]


def _balanced_row(name, ours, boosted):
    change, theirs = (scores.weighted - scores.plain for scores in (ours, boosted))
    changes = goal(f"{change:+.3f}", change > -0.01), f"{theirs:+.3f}"
    return [name, "balanced classes", "AUC", *(f"{auc:.3f}" for auc in ours), *changes]


def _lognormal_row(name, ours, boosted):
    change, theirs = (scores.weighted / scores.plain - 1 for scores in (ours, boosted))
    changes = goal(f"{change:+.1%}", change < 0.05), f"{theirs:+.1%}"
    return [name, "lognormal", "RMSE", *(f"{rmse:.3g}" for rmse in ours), *changes]


def _with_mean(names, measure, row):
    results = [*map(measure, names)]
    means = (_Scores(*each) for each in np.exp(np.log(results).mean(axis=0)))
    return [
        *(row(name, *each) for name, each in zip(names, results)),
        row("geometric mean", *means),
    ]


def weights():
    heading = ["table", "weights", "score", "without", "with", "change", "LightGBM's change"]
    rows = [
        *_with_mean(panel.CLASSIFICATION, _balanced_aucs, _balanced_row),
        *_with_mean(panel.REGRESSION, _lognormal_errors, _lognormal_row),
    ]
    return table("Weights that say nothing of the target", heading, rows)


def _out_of_time_row(name):
    X, y, X_test, y_test = panel.split_in_time(name)
    classes = name in panel.CLASSIFICATION
    ours = (fastml.AdditiveClassifier if classes else fastml.AdditiveRegressor)().fit(X, y)
    boosters = panel.boosters(lightgbm.LGBMClassifier if classes else lightgbm.LGBMRegressor, X, y)
    boosted, own = (
        min(error(each, X_test, y_test) for each in boosters),
        error(ours, X_test, y_test),
    )
    return [name, f"{boosted:.3g}", f"{own:.3g}", f"{own / boosted:.2f}"]


def out_of_time():
    heading = ["table", "LightGBM", "additive", "ratio"]
    return table("Tested on the last quarter in time", heading, map(_out_of_time_row, panel.TIMES))


def claims():
    X, y, X_test, y_test = panel.french_motor()
    booster = lightgbm.LGBMRegressor(objective="poisson", verbose=-1)
    features, new = (frame.drop(columns="Exposure") for frame in (X, X_test))
    booster, theirs = timed(lambda: booster.fit(features, y / X.Exposure, sample_weight=X.Exposure))

    def deviance(predicted):
        return 100 * mean_poisson_deviance(y_test, predicted)

    def fitted(kind):
        model, seconds = timed(lambda: kind(family="poisson", exposure="Exposure").fit(X, y))
        return deviance(model.predict(X_test)), seconds

    linear, linear_seconds = fitted(fastml.GeneralizedLinearRegressor)
    ours, seconds = fitted(fastml.AdditiveRegressor)
    rows = [
        ["a constant rate", f"{deviance(X_test.Exposure * y.sum() / X.Exposure.sum()):.3f}", ""],
        ["`GeneralizedLinearRegressor`", f"{linear:.3f}", duration(linear_seconds)],
        [
            "LightGBM, 100 trees",
            f"{deviance(booster.predict(new) * X_test.Exposure):.3f}",
            duration(theirs),
        ],
        [
            "`AdditiveRegressor`",
            goal(f"{ours:.3f}, target 23.60", ours <= 23.6),
            goal(duration(seconds), seconds <= theirs),
        ],
    ]
    return table("French motor claims", ["model", "100 × mean Poisson deviance", "fit"], rows)


def directions():
    frame, bad, shapes = panel.heloc()
    X, y, X_test, y_test = panel.split(frame, bad)
    signs = [{"up": 1, "down": -1, None: 0}[shapes.get(name)] for name in X]
    booster = lightgbm.LGBMClassifier(monotone_constraints=signs, verbose=-1)
    (boosted, boosted_seconds), (free, free_seconds), (loss, seconds) = (
        (error(model, X_test, y_test), seconds)
        for model, seconds in (
            timed(lambda: booster.fit(X.to_numpy(), y)),
            timed(lambda: fastml.AdditiveClassifier().fit(X, y)),
            timed(lambda: fastml.AdditiveClassifier(shapes=shapes).fit(X, y)),
        )
    )
    rows = [
        ["LightGBM, with the directions", f"{boosted:.4f}", duration(boosted_seconds)],
        ["additive, free", f"{free:.4f}", duration(free_seconds)],
        [
            "additive, with the directions",
            goal(f"{loss:.4f}, target 0.542", loss <= 0.542),
            goal(duration(seconds), seconds <= 2 * free_seconds),
        ],
    ]
    return table("Credit lines with 16 directions", ["model", "log loss", "fit"], rows)


SECTIONS = weights, out_of_time, claims, directions, forecasts
