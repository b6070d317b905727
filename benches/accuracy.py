"""`python -m benches.accuracy` scores the additive models, LightGBM and EBM on real tables.

It rewrites the tables of docs/accuracy.md. With table names as arguments, EBM runs on those alone.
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
from interpret import glassbox
from sklearn.metrics import log_loss

import fastml
from benches import panel
from benches.compare import PAGE, duration, figure, goal, machine, rewrite, table
from benches.registry import real_data


class Result(NamedTuple):
    """EBM's figures are None where it did not run."""

    name: str
    n_rows: int
    boosted: float
    linear: float
    ours: float
    our_seconds: float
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
        if classes:
            return log_loss(y_test, model.predict_proba(X_test), labels=model.classes_)
        return fastml.rmse(y_test, model.predict(X_test))

    def timed(model):
        start = time.perf_counter()
        model.fit(X, y)
        return time.perf_counter() - start

    ours = (fastml.AdditiveClassifier if classes else fastml.AdditiveRegressor)()
    seconds = min(timed(ours) for _ in range(2))
    linear = (fastml.LogisticRegression if classes else fastml.RidgeCV)().fit(X, y)
    boosters = panel.boosters(lightgbm.LGBMClassifier if classes else lightgbm.LGBMRegressor, X, y)
    result = Result(
        name, len(y), min(map(error, boosters)), error(linear), error(ours), seconds, None, None
    )
    if with_ebm:
        ebm = (
            glassbox.ExplainableBoostingClassifier
            if classes
            else glassbox.ExplainableBoostingRegressor
        )()
        result = result._replace(ebm_seconds=timed(ebm), ebm=error(ebm))
    print(result, file=sys.stderr, flush=True)
    return result


def _mean(values):
    return float(np.exp(np.mean(np.log(list(values)))))


def _row(result):
    errors = (
        f"{each:.3g}" if each else ""
        for each in (result.boosted, result.linear, result.ours, result.ebm)
    )
    times = (duration(each) if each else "" for each in (result.our_seconds, result.ebm_seconds))
    return [result.name, f"{result.n_rows:,}", *errors, *times]


def section(title, linear, results, others, target):
    ours, plain = (
        _mean(getattr(r, field) / r.boosted for r in results) for field in ("ours", "linear")
    )
    summary = goal(f"{ours:.3f}, target {target:.2f}", ours <= target)
    means = ["geometric mean, over LightGBM's", "", "1", f"{plain:.2f}", summary, "", "", ""]
    heading = [
        "table",
        "rows",
        "LightGBM",
        linear,
        "additive",
        "EBM",
        "additive's fit",
        "EBM's fit",
    ]
    return table(title, heading, [*map(_row, results), means, *map(_row, others)])


def main(ebm_tables):
    def results(readers, classes):
        found = []
        for name, read in readers.items():
            try:
                found.append(measure(name, read, classes, name in (ebm_tables or readers)))
            except NotImplementedError as reason:
                print(f"{name} is skipped: {reason}", file=sys.stderr)
        return found

    amounts = results(_from_panel(panel.REGRESSION), False), results(OTHER_REGRESSION, False)
    classes = results(_from_panel(panel.CLASSIFICATION), True), results(OTHER_CLASSIFICATION, True)
    raced = [result for group in (*amounts, *classes) for result in group if result.ebm]
    speed = _mean(result.ebm_seconds / result.our_seconds for result in raced)
    sections = [
        f"Measured on {machine()}, with lightgbm {version('lightgbm')} and interpret-core "
        f"{version('interpret-core')}.",
        section("Test RMSE", "`RidgeCV`", *amounts, 1.03),
        section("Test log loss", "`LogisticRegression`", *classes, 1),
        f"Over the {len(raced)} tables on which EBM ran, the additive model's error is "
        f"{_mean(result.ours / result.ebm for result in raced):.3f} times EBM's, and its fit "
        f"{goal(f'{figure(speed)}× as fast, against a target of 150×', speed >= 150)}. Both are "
        "geometric means.",
    ]
    rewrite(PAGE.with_name("accuracy.md"), sections)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(sys.argv[1:])
