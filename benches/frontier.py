"""`python -m benches.frontier` draws held-out error against fit time on the panel's regressions.

It rewrites docs/figures/frontier.png, and its table in docs/accuracy.md.
"""

import time
import warnings

import lightgbm
import numpy as np
from matplotlib import pyplot
from sklearn import ensemble, linear_model, tree
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fastml
from benches import panel
from benches.compare import PAGE, duration, machine, rewrite, table


def encoded(model, scaled=False):
    """scikit-learn's models need one-hot levels and no gaps."""
    levels = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    numbers = make_pipeline(SimpleImputer(), *[StandardScaler()] * scaled)
    columns = (levels, make_column_selector(dtype_include="category"))
    return make_pipeline(make_column_transformer(columns, remainder=numbers), model).fit


def stopped_early(X, y):
    cut = len(y) * 9 // 10
    model = lightgbm.LGBMRegressor(n_estimators=2000, learning_rate=0.05, verbose=-1)
    stop = lightgbm.early_stopping(50, verbose=False)
    return model.fit(X[:cut], y[:cut], eval_set=[(X[cut:], y[cut:])], callbacks=[stop])


OURS = {
    "ridge": fastml.RidgeCV(standardize=True).fit,
    "tree": fastml.TreeRegressor(min_samples_leaf=10).fit,
    "forest": fastml.ForestRegressor().fit,
    "additive": fastml.AdditiveRegressor().fit,
}
PEERS = {
    "scikit-learn ridge": encoded(linear_model.RidgeCV(np.logspace(-3, 6, 19)), scaled=True),
    "scikit-learn tree": encoded(tree.DecisionTreeRegressor(min_samples_leaf=10, random_state=0)),
    "scikit-learn forest": encoded(
        ensemble.RandomForestRegressor(max_features=1 / 3, n_jobs=-1, random_state=0)
    ),
    "LightGBM": lightgbm.LGBMRegressor(verbose=-1).fit,
    "LightGBM, stopped early": stopped_early,
}
LABELS = {  # Those that do not stand above their point.
    "ridge": ((-7, -3), "right"),
    "scikit-learn ridge": ((7, -3), "left"),
    "additive": ((0, -14), "center"),
    "LightGBM, stopped early": ((0, -14), "center"),
}


def measure(fit, X, y, rows, targets):
    """The error, and the better of two times unless the first is long."""
    times = []
    while len(times) < 2 and sum(times) < 2:
        start = time.perf_counter()
        model = fit(X, y)
        times.append(time.perf_counter() - start)
    return fastml.rmse(targets, model.predict(rows)), min(times)


def draw(points):
    ax = pyplot.subplots(figsize=(7.2, 4), layout="constrained")[1]
    for names, label, style in (
        (OURS, "fastml", {"color": "C3"}),
        (PEERS, "peers", {"color": "0.45", "marker": "s"}),
    ):
        ax.scatter(*np.array([points[name][::-1] for name in names]).T, label=label, **style)
        for name in names:
            shift, side = LABELS.get(name, ((0, 7), "center"))
            ax.annotate(
                name,
                points[name][::-1],
                shift,
                textcoords="offset points",
                ha=side,
                color=style["color"],
            )
    ax.set(xscale="log", xlabel="seconds to fit", ylabel="test RMSE over the better LightGBM's")
    ax.set_title("Geometric means over ten real tables; lower and further left is better", size=10)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.margins(0.2, 0.12)
    ax.legend()
    ax.figure.savefig(PAGE.with_name("figures") / "frontier.png", dpi=100)


def main():
    fits = OURS | PEERS
    tables = [panel.split(*panel.read(name, *how)) for name, how in panel.REGRESSION.items()]
    fastml.precompile()
    results = np.array([[measure(fit, *each) for each in tables] for fit in fits.values()])
    results[:, :, 0] /= results[-2:, :, 0].min(axis=0)
    points = dict(zip(fits, np.exp(np.log(results).mean(axis=1))))
    draw(points)
    rows = [[name, f"{error:.3f}", duration(seconds)] for name, (error, seconds) in points.items()]
    sections = [
        f"Measured on {machine()}.",
        table("Geometric means", ["model", "RMSE over LightGBM's", "fit"], rows),
    ]
    rewrite(PAGE.with_name("accuracy.md"), sections, "generated frontier")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
