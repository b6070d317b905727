import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastml
from fastml import FastmlWarning, Ridge, RidgeCV, solve_ridge
from tests import reference
from tests.samples import houses, numbers, one_hot, seeds

INTERCEPTS = [{}, {"fit_intercept": False}, {"penalize_intercept": True}]


@pytest.mark.parametrize("options", INTERCEPTS)
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@given(
    seeds, st.integers(1, 50), st.integers(1, 40), st.sampled_from([None, 1, 3, 9]), st.booleans()
)
def test_ridge_equals_reference(options, layout, seed, n_rows, n_columns, n_targets, weighted):
    rng = np.random.default_rng(seed)
    X, y = numbers(seed, n_rows, n_columns, n_targets)
    X *= rng.random(X.shape) < rng.random(n_columns)
    alpha, weights = 10 ** rng.uniform(-2, 2), rng.uniform(0.1, 3, n_rows) if weighted else None
    model = Ridge(alpha, **options).fit(layout(X), y, weights)
    coefficients, intercept = reference.ridge(X, y, alpha, reference.relative(weights), **options)
    assert model.coef_.shape == coefficients.shape
    assert_allclose(model.coef_, coefficients, atol=1e-8)
    assert_allclose(model.intercept_, intercept, atol=1e-7)
    assert_allclose(model.predict(layout(X + 1)), (X + 1) @ coefficients.T + intercept, atol=1e-7)


@given(seeds, st.integers(2, 12), st.sampled_from([0.01, 3]))
def test_solve_ridge_is_exact(seed, n_rows, alpha):
    X, y = numbers(seed, n_rows, 5)
    assert_allclose(solve_ridge(X, y, alpha), reference.exact_ridge(X, y, alpha), atol=1e-9)


def test_solve_ridge_takes_a_column_of_ones_but_no_gaps():
    X, y = numbers(0)
    X[:, 1] = 1
    assert_allclose(solve_ridge(X, y, 0), reference.exact_ridge(X, y, 0), rtol=1e-12)
    X[3, 2] = np.nan
    with pytest.raises(ValueError, match="'x2' of X has missing values"):
        solve_ridge(X, y, 1)


@pytest.mark.parametrize("n_rows", [8, 300])
@pytest.mark.parametrize("fill", ["auto", -3])
@pytest.mark.parametrize("options", INTERCEPTS)
def test_frame_one_hot_and_sparse_agree(n_rows, fill, options):
    frame, price, _ = houses(1, n_rows)
    design = one_hot(frame, fill=None if fill == "auto" else fill)
    coefficients, intercept = reference.ridge(design, price, 1, **options)
    for X in frame, design, sparse.csr_array(design):
        model = Ridge(fill_missing=fill, **options).fit(X, price)
        assert_allclose(model.coef_, coefficients, atol=1e-8)
        assert_allclose(model.predict(X), design @ coefficients + intercept, rtol=1e-10)


@pytest.mark.parametrize("n_rows", [9, 200])
def test_gaps_in_sparse_input(n_rows):
    X, y = numbers(1, n_rows, 12)
    X[::3, :6], X[np.arange(n_rows) % 4 > 0, 6:], X[4, ::5] = 0, 0, np.nan
    model, dense = Ridge().fit(sparse.csr_array(X), y), Ridge().fit(X, y)
    assert_allclose(model.predict(sparse.csr_array(X)), dense.predict(X))


def test_weights_are_labelled():
    frame, price, _ = houses()
    with pytest.warns(FastmlWarning, match="'city'"):
        names = Ridge(max_categories=2).fit(frame, price).coef_names_.tolist()
    assert names == [
        "area",
        "city=bern",
        "city=oslo",
        "rooms",
        "rooms is missing",
        "heating=gas",
        "heating=wood",
        "heating is missing",
        "lift",
    ]


@pytest.mark.parametrize("n_rows", [50, 200_000])
@pytest.mark.parametrize("kind", ["copy", "shifted", "dummies", "constant"])
def test_a_dependent_column_is_named_and_dropped(n_rows, kind):
    X, y = numbers(2, n_rows, 3)
    if kind == "dummies":
        X = np.eye(3)[
            np.minimum(np.arange(n_rows) % (n_rows - 1), 1) + 2 * (np.arange(n_rows) == 0)
        ]
    else:
        X[:, 2] = {"copy": X[:, 0], "shifted": X[:, 0] + 2, "constant": 0.1}[kind]
    with pytest.warns(FastmlWarning, match="'x2' depends"):
        model = Ridge(0).fit(X, y)
    coefficients, intercept = reference.ridge(X[:, :2], y, 0)
    assert_allclose(model.coef_, [*coefficients, 0], atol=1e-8)
    assert_allclose(model.predict(X), X[:, :2] @ coefficients + intercept, atol=1e-8)


@pytest.mark.parametrize("offsets", [[1e9, 1e9], [1e9, 0]])
@pytest.mark.parametrize("alpha", [0, 1e-3, 1])
def test_offset_columns_equal_exact_arithmetic(offsets, alpha):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 3, (30, 2)) + np.array(offsets), rng.normal(size=30)
    assert_allclose(
        Ridge(alpha, fit_intercept=False).fit(X, y).coef_,
        reference.exact_ridge(X, y, alpha),
        rtol=1e-9,
    )
    model = Ridge(alpha, penalize_intercept=True).fit(X, y)
    exact = reference.exact_ridge(np.column_stack([X, np.ones(30)]), y, alpha)
    assert_allclose([*model.coef_, model.intercept_], exact, rtol=1e-8)


def test_heavy_outliers_do_not_spoil_the_shift():
    X, y = numbers(3, 200, 2)
    heavy = np.arange(200) % 10 == 1
    X[heavy] += 1e7
    model = Ridge(weighting="counts").fit(X, y, np.where(heavy, 1, 1e-30))
    assert_allclose(model.coef_, Ridge().fit(X[heavy], y[heavy]).coef_, rtol=1e-9)


@pytest.mark.parametrize(("n_rows", "width"), [(100_000, 20), (9000, 300)])
def test_the_layout_does_not_change_a_digit(n_rows, width):
    X, y = numbers(4, n_rows, width)
    assert_array_equal(Ridge().fit(X, y).coef_, Ridge().fit(np.asfortranarray(X), y).coef_)


def test_float32_is_accumulated_in_float64():
    X, y = numbers(4, 500_000, 2)
    X = (X * [1, 100]).astype(np.float32)
    assert_array_equal(Ridge().fit(X, y).coef_, Ridge().fit(X.astype(float), y).coef_)


@pytest.mark.parametrize("shape", [(300_000, 20), (6000, 300)])
def test_threads_and_layout_do_not_change_a_bit(shape):
    X, y = numbers(5, *shape)
    one = Ridge(n_jobs=1).fit(X, y)
    assert_array_equal(one.coef_, Ridge(n_jobs=3).fit(X, y).coef_)
    assert_allclose(one.coef_, Ridge().fit(np.asfortranarray(X), y).coef_, rtol=1e-9)
    assert_allclose(one.predict(X), X @ reference.ridge(X, y, 1)[0] + one.intercept_, atol=1e-7)


def test_sparse_input_stays_small():
    X, y = numbers(6, 50_000, 10)
    stored = sparse.csr_array(X := X * (np.abs(X) > 2))
    wide = sparse.random_array((50_000, 500), density=0.002, format="csr")
    expected = Ridge().fit(X, y).coef_
    Ridge().fit(wide[:900], y[:900])
    tracemalloc.start()
    coefficients = Ridge().fit(stored, y).coef_
    Ridge().fit(wide, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(coefficients, expected)
    assert peak < 40e6


def test_a_million_columns_and_few_rows_use_the_dual():
    X = sparse.csr_array((np.ones(40), (np.arange(40), np.arange(40) * 25_000)), (40, 10**6))
    y = np.arange(40.0)
    assert_allclose(Ridge().fit(X, y).predict(X), (y + y.mean()) / 2)


def test_log_target():
    X, y = numbers(7)
    model = Ridge(target_transform="log1p").fit(X, np.abs(y))
    assert_allclose(model.predict(X), np.expm1(Ridge().fit(X, np.log1p(np.abs(y))).predict(X)))
    with pytest.raises(ValueError, match="above -1"):
        model.fit(X, -np.abs(y))


def test_overflow_is_named():
    with pytest.raises(ValueError, match="'x0' holds numbers too large"):
        Ridge().fit([[1e200], [-1e200], [0]], [1, 2, 3])


def fit_nist(data, name):
    """Our weights and standard errors, and the certified ones."""
    lines = (data / "nist" / f"{name}.dat").read_text().splitlines()
    certified = np.array(
        [line.split()[1:] for line in lines[:60] if re.match(r"\s+B\d+\s", line)], float
    )
    y, X = np.hsplit(np.loadtxt(lines[60:]), [1])
    X = X if X.shape[1] > 1 or name.startswith("NoInt") else X ** np.arange(1, len(certified))
    summary = (
        Ridge(0, fit_intercept=not name.startswith("NoInt"))
        .fit(X, y[:, 0])
        .summary(errors="classical")
    )
    return np.array([summary.coef, summary.standard_error]), certified.T


@pytest.mark.parametrize(
    ("name", "digits"),
    {
        "Norris": 12.3, "Pontius": 12.2, "NoInt1": 13.7, "NoInt2": 13.7, "Longley": 12.8,
        "Wampler1": 8.9, "Wampler2": 11.9, "Wampler3": 8.9, "Wampler4": 7.1, "Wampler5": 5.5,
    }.items(),
)  # fmt: skip
def test_nist_digits(data, name, digits):
    (weights, errors), (certified, their_errors) = fit_nist(data, name)
    assert_allclose(weights, certified, rtol=10**-digits)
    assert_allclose(errors, their_errors, rtol=1e-8, atol=0 if their_errors.all() else 1e-8)


def test_filip_warns(data):
    with pytest.warns(FastmlWarning, match="depends on earlier|ill-conditioned"):
        fit_nist(data, "Filip")


def test_published_car_prices(cars):
    (train, y), (validation, y_validation), (test, y_test) = fastml.split(
        fastml.tidy(cars[0]), np.log1p(cars[1]), random_state=2
    )
    base = ["engine_hp", "engine_cylinders", "highway_mpg", "city_mpg", "popularity"]
    counts = {
        "number_of_doors": 3, "make": 5, "engine_fuel_type": 4, "transmission_type": 3,
        "driven_wheels": 4, "market_category": 5, "vehicle_size": 3, "vehicle_style": 5,
    }  # fmt: skip
    levels = [(c, level) for c, n in counts.items() for level in train[c].value_counts().index[:n]]

    def design(frame):
        indicators = {f"{column}={level}": frame[column] == level for column, level in levels}
        return pd.concat([frame[base], (2017 - frame.year), pd.DataFrame(indicators)], axis=1)

    def score(model, width, frame=validation, truth=y_validation):
        model.set_params(fill_missing=0).fit(design(train).iloc[:, :width], y)
        return fastml.rmse(truth, model.predict(design(frame)))

    assert score(Ridge(0), 5) == pytest.approx(0.7616530991, abs=1e-10)
    assert score(Ridge(0), 6) == pytest.approx(0.5172055461, abs=1e-10)
    textbook = Ridge(0.01, penalize_intercept=True)
    assert score(textbook, 38) == pytest.approx(0.46024, abs=1e-5)
    assert score(textbook, 38, test, y_test) == pytest.approx(0.45718, abs=1e-5)


@pytest.mark.parametrize("model", [Ridge(0.01), RidgeCV()])
def test_raw_cars(cars, model):
    (train, y), _, (test, y_test) = fastml.split(*cars, random_state=2)
    model.set_params(target_transform="log1p").fit(train, y)
    assert fastml.rmse(np.log1p(y_test), np.log1p(model.predict(test))) <= 0.215


@pytest.mark.parametrize("flaw", [None, "gap", "integers", "text", "twin"])
@pytest.mark.parametrize("weighted", [False, True])
def test_long_columns_are_read_where_they_lie_and_change_no_bit(flaw, weighted):
    X, y = numbers(0, 40_001, 11)
    X[:, 3], weights = X[:, 3].round(), np.arange(40_001) % 3 / 2 if weighted else None
    X[777, 5] = np.nan if flaw == "gap" else 1
    X[:, 7] = X[:, 6] + 1e-6 * X[:, 7] if flaw == "twin" else X[:, 7]
    columns = {f"x{at}": column.copy() for at, column in enumerate(X.T)}
    columns["x3"] = columns["x3"].astype(int) if flaw == "integers" else columns["x3"]
    model = Ridge(1e-9, categorical_features=[3] if flaw == "text" else "auto")
    expected = model.fit(X, y, weights).coef_
    for other in columns, np.asfortranarray(X):
        assert model.fit(other, y, weights).coef_.tobytes() == expected.tobytes()
