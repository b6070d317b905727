"""Families on the French motor claims, against the fastest peer that reaches the same objective."""

import warnings

import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.linear_model import TweedieRegressor
from sklearn.metrics import mean_tweedie_deviance
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from benches import panel
from benches.registry import Contest, add
from fastml import GeneralizedLinearRegressor


def motor(power, alpha=1.0, l1_ratio=0.0):
    """The peers fit the rate, weighted by the exposure, and their loss is a mean."""
    X, y, _, _ = panel.french_motor("ClaimNb" if power == 1 else "ClaimTotal")
    features, exposures = X.drop(columns="Exposure"), X.Exposure.to_numpy()
    rates, total = y / exposures, exposures.sum()
    ours = GeneralizedLinearRegressor(
        alpha,
        family="tweedie",
        power=power,
        exposure="Exposure",
        l1_ratio=l1_ratio,
        standardize=False,
    )

    def by_glum(**options):
        import glum

        family = glum.TweedieDistribution(power)
        model = glum.GeneralizedLinearRegressor(
            family=family, alpha=alpha / total, l1_ratio=l1_ratio, **options
        )
        return model.fit(features, rates, sample_weight=exposures)

    def by_scikit_learn(solver):
        levels = OneHotEncoder(), list(features.select_dtypes("category"))
        model = make_pipeline(
            make_column_transformer(levels, remainder="passthrough"),
            TweedieRegressor(power=power, alpha=alpha / total, link="log", solver=solver),
        )
        with warnings.catch_warnings(action="ignore"):
            return model.fit(features, rates, tweedieregressor__sample_weight=exposures)

    def objective(model):
        predicted = model.predict(X) / exposures if model is ours else model.predict(features)
        weights = model[-1].coef_ if hasattr(model, "steps") else model.coef_
        deviance = mean_tweedie_deviance(rates, predicted, sample_weight=exposures, power=power)
        penalty = l1_ratio * np.abs(weights).sum() + (1 - l1_ratio) * np.square(weights).sum() / 2
        return total * deviance / 2 + alpha * penalty

    peers = {
        "glum": by_glum,
        "glum, `gradient_tol=1e-6`": lambda: by_glum(gradient_tol=1e-6),
    }
    if not l1_ratio:
        peers["scikit-learn, Newton"] = lambda: by_scikit_learn("newton-cholesky")
    return Contest(
        lambda: ours.fit(X, y),
        peers,
        lambda own, theirs: abs(objective(theirs) / objective(own) - 1) < 1e-6,
        may_fall_short=True,
    )


add("poisson", "Families", "Poisson, 610k French motor policies", 4, motor, 1)
add("tweedie", "Families", "Tweedie, their claim totals", 4, motor, 1.5)
