"""`python -m benches.accuracy` scores the additive models, LightGBM and EBM on real tables.

It rewrites the tables of docs/accuracy.md. EBM runs on the tables that the arguments name.
"""

import functools
import sys
import time
import warnings
from importlib.metadata import version
from typing import NamedTuple

import lightgbm
import numpy as np
import pandas as pd

import fastml
from benches import hard_tables, panel, unseen_tables
from benches.compare import PAGE, duration, figure, goal, machine, rewrite, table
from benches.hard_tables import timed
from benches.registry import real_data


class Result(NamedTuple):
    """EBM's figures are None where it did not run."""

    name: str
    n_rows: int
    boosted: float
    linear: float
    ours: float
    our_seconds: float
    boosted_seconds: float  # Of its default fit.
    ebm: float | None
    ebm_seconds: float | None


def _as_categories(frame):
    frame = frame.rename(columns=lambda name: str(name).replace(" ", "_"))
    return frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))


def cars():
    """The walk-through's rows, and log1p of the price."""
    frame = _as_categories(pd.read_csv(real_data("cars/cars.csv")))
    train, validation, test = fastml.split(
        frame.drop(columns="MSRP"), np.log1p(frame.MSRP), random_state=2
    )
    X, y = (pd.concat(pair) for pair in zip(train, validation))
    return X, y.to_numpy(), test[0], test[1].to_numpy()


def _last_column(name, dropped=(), **options):
    frame = _as_categories(pd.read_csv(real_data(name), skipinitialspace=True, **options))
    return panel.split(frame.iloc[:, :-1].drop(columns=list(dropped)), frame.iloc[:, -1].to_numpy())


def _from_panel(tables):
    return {
        name: lambda name=name: panel.split(*panel.read(name, *tables[name])) for name in tables
    }


OTHER_REGRESSION = {"cars": cars}
OTHER_CLASSIFICATION = {
    "adult": functools.partial(_last_column, "tables/adult-train.csv", header=None),
    "churn": functools.partial(_last_column, "tables/telco-churn.csv", ["customerID"]),
}


def measure(name, read, classes, with_ebm):
    X, y, X_test, y_test = read()

    def error(model):
        return hard_tables.error(model, X_test, y_test)

    ours = (fastml.AdditiveClassifier if classes else fastml.AdditiveRegressor)()
    booster = lightgbm.LGBMClassifier if classes else lightgbm.LGBMRegressor
    boosted_seconds = timed(lambda: booster(verbose=-1).fit(X, y))[1]
    boosted = min(map(error, panel.boosters(booster, X, y)))
    time.sleep(0.3)  # LightGBM's threads stop spinning.
    seconds = timed(lambda: ours.fit(X, y))[1]
    linear = error((fastml.LogisticRegression if classes else fastml.RidgeCV)().fit(X, y))
    result = Result(
        name, len(y), boosted, linear, error(ours), seconds, boosted_seconds, None, None
    )
    if with_ebm:
        from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

        start = time.perf_counter()
        ebm = (ExplainableBoostingClassifier if classes else ExplainableBoostingRegressor)()
        ebm.fit(X, y)
        result = result._replace(ebm_seconds=time.perf_counter() - start, ebm=error(ebm))
    print(result, file=sys.stderr, flush=True)
    return result


def _mean(values):
    return float(np.exp(np.mean(np.log(list(values)))))


def _row(result):
    errors = (
        f"{each:.3g}" if each else ""
        for each in (result.boosted, result.linear, result.ours, result.ebm)
    )
    seconds = result.our_seconds, result.boosted_seconds, result.ebm_seconds
    times = (duration(each) if each else "" for each in seconds)
    return [result.name, f"{result.n_rows:,}", *errors, *times]


def section(title, linear, results, others, target):
    ours, plain = (
        _mean(getattr(r, field) / r.boosted for r in results) for field in ("ours", "linear")
    )
    summary = goal(f"{ours:.3f}, target {target:.3f}", ours <= target)
    means = ["geometric mean, over LightGBM's", "", "1", f"{plain:.2f}", summary, *[""] * 4]
    heading = [
        "table",
        "rows",
        "LightGBM",
        linear,
        "additive",
        "EBM",
        "additive's fit",
        "LightGBM's",
        "EBM's",
    ]
    return table(title, heading, [*map(_row, results), means, *map(_row, others)])


def _against_lightgbm(results):
    ratios = [result.our_seconds / result.boosted_seconds for result in results]
    usual = goal(
        f"{_mean(ratios):.2f} times as long, against a target of 1.2", _mean(ratios) <= 1.2
    )
    worst = goal(f"{max(ratios):.1f} times, against 4", max(ratios) <= 4)
    return (
        f"Beside LightGBM's default fit on the {len(results)} tables of the means, the additive "
        f"fit takes {usual}, as a geometric mean. On the worst table it takes {worst}."
    )


def _against_ebm(results):
    speed = _mean(result.ebm_seconds / result.our_seconds for result in results)
    return (
        f"Over the {len(results)} tables on which EBM ran, the additive model's error is "
        f"{_mean(result.ours / result.ebm for result in results):.3f} times EBM's, and its fit "
        f"{goal(f'{figure(speed)}× as fast, against a target of 150×', speed >= 150)}. Both are "
        "geometric means."
    )


def main(ebm_tables):
    def results(readers, classes):
        found = []
        for name, read in readers.items():
            try:
                found.append(measure(name, read, classes, name in ebm_tables))
            except NotImplementedError as reason:
                print(f"{name} is skipped: {reason}", file=sys.stderr)
        return found

    amounts = results(_from_panel(panel.REGRESSION), False), results(OTHER_REGRESSION, False)
    classes = results(_from_panel(panel.CLASSIFICATION), True), results(OTHER_CLASSIFICATION, True)
    sections = [
        f"Measured on {machine()}, with lightgbm {version('lightgbm')} and interpret-core "
        f"{version('interpret-core')}.",
        unseen_tables.untouched_half(),
        section("Test RMSE", "`RidgeCV`", *amounts, 1.013),
        section("Test log loss", "`LogisticRegression`", *classes, 0.990),
        _against_lightgbm([*amounts[0], *classes[0]]),
    ]
    if raced := [result for group in (*amounts, *classes) for result in group if result.ebm]:
        sections.append(_against_ebm(raced))
    for make in hard_tables.SECTIONS:
        try:
            sections.append(make())
        except NotImplementedError as reason:
            print(f"{make.__name__} is skipped: {reason}", file=sys.stderr)
    rewrite(PAGE.with_name("accuracy.md"), sections)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(sys.argv[1:])
