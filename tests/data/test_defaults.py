"""With default arguments a result is right, or the call is refused with its cause."""

import datetime
import pickle
import warnings

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.ensemble import AdaBoostClassifier
from sklearn.feature_selection import SelectFromModel
from sklearn.metrics import log_loss

import fastml
from fastml import (
    AdditiveClassifier,
    AdditiveRegressor,
    ForestClassifier,
    ForestRegressor,
    GeneralizedLinearRegressor,
    LogisticRegression,
    OneVsRestTreeClassifier,
    Ridge,
    RidgeCV,
    TreeClassifier,
    TreeRegressor,
    fit_batches,
)
from fastml.cli._main import main
from tests.samples import bits, chunks, houses

FRAME, PRICE, GRADE = houses()
MODELS = [
    Ridge(),
    RidgeCV(),
    LogisticRegression(),
    GeneralizedLinearRegressor(l1_ratio=0.5),
    TreeClassifier(min_samples_leaf=5, shrinkage=3),
    OneVsRestTreeClassifier(resolver="probability", costs={}, min_samples_leaf=5),
    TreeRegressor(min_samples_leaf=5),
    ForestClassifier(3, min_samples_leaf=5),
    ForestRegressor(3, bootstrap=False, min_samples_leaf=5),
    AdditiveRegressor(pairs=0),
    AdditiveClassifier(pairs=0),
]
every_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
EMAILS = [f"person{at}@example.org" for at in range(300)]


def target_of(model):
    return GRADE if is_classifier(model) else PRICE


def outputs(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


# Ids.


def everything_that_leaves(model, X, y, tmp_path):
    fastml.save(model, tmp_path / "m")
    yield (tmp_path / "m").read_bytes()
    yield pickle.dumps(model)
    yield fastml.export_sql(model).encode()
    yield fastml.export_onnx(model)
    yield fastml.export_report(model, X[200:], y[200:], training=(X[:200], y[:200])).encode()


@every_model
@pytest.mark.slow
def test_no_id_leaves_in_a_model(model, tmp_path):
    """Some ids come twice, some are missing, and many share a placeholder."""
    ids = np.array(EMAILS, object)
    ids[:10], ids[10:20], ids[20:60] = ids[290:], None, "unknown"
    X, y = FRAME.assign(email=ids), target_of(model) if is_classifier(model) else PRICE.copy()
    y[20:60] = y[0]
    for content in everything_that_leaves(clone(model).fit(X, y), X, y, tmp_path):
        assert b"person" not in content


@every_model
@pytest.mark.parametrize("route", ["fit", "weighted", "categorical", "batches"])
def test_an_id_column_is_left_out(model, route, tmp_path):
    X, y, model = FRAME.assign(email=EMAILS), target_of(model), clone(model)
    X = X.astype({"email": "category"}) if route == "categorical" else X
    weights = np.linspace(500.5, 3000, 300) if route == "weighted" else None
    if route == "batches":
        fit_batches(model, chunks(15, X, y))
    else:
        model.fit(X, y, weights)
    fastml.save(model, tmp_path / "m")
    assert b"person" not in (tmp_path / "m").read_bytes() + pickle.dumps(model)
    assert model.feature_importances_[-1] == 0
    others = X.assign(email=[f"new{at}" for at in range(300)])
    assert_array_equal(outputs(fastml.load(tmp_path / "m"), others), outputs(model, X))
    if hasattr(model, "coef_"):
        assert_allclose(
            outputs(model, X), outputs(clone(model).fit(FRAME, y, weights), FRAME), 1e-5
        )


def test_statistics_that_go_on_learning_hold_no_id(tmp_path):
    X, model = FRAME.assign(email=EMAILS), Ridge()
    for batch in chunks(10, X[:200], PRICE[:200]):
        model.partial_fit(*batch)
    fastml.save(model, tmp_path / "m")
    assert b"person" not in (tmp_path / "m").read_bytes() + pickle.dumps(model)
    for other in model, fastml.load(tmp_path / "m"), pickle.loads(pickle.dumps(model)):
        for batch in chunks(10, X[200:], PRICE[200:]):
            other.partial_fit(*batch)
        assert b"person" not in pickle.dumps(other)
        assert_allclose(other.coef_, Ridge().fit(FRAME, PRICE).coef_)


def test_levels_that_are_new_in_each_batch_are_no_ids():
    shops, y = [f"s{at % 100}" for at in range(300)], np.arange(300) % 100
    model = Ridge()
    for start in range(0, 300, 50):
        model.partial_fit({"shop": shops[start : start + 50]}, y[start : start + 50])
    assert_allclose(model.coef_, Ridge().fit({"shop": shops}, y).coef_, atol=1e-9)


@every_model
def test_a_listed_column_is_no_id_and_a_table_of_ids_gives_a_constant(model):
    X, y = {"email": EMAILS}, target_of(model)
    assert np.ptp(outputs(clone(model).fit(X, y), X), axis=0).max() == 0
    listed = clone(model).set_params(categorical_features=["email"], max_categories=300)
    assert b"person" in pickle.dumps(listed.fit(X, y))


def test_counts_say_that_a_level_has_many_rows():
    X, counts = {"state": [f"s{at}" for at in range(50)]}, np.full(50, 1000)
    model = Ridge(weighting="counts").fit(X, np.arange(50), counts)
    assert_allclose(model.predict(X), np.arange(50), atol=0.1)
    assert Ridge().fit(X, np.arange(50), counts).coef_.size == 0


def test_one_listed_column_does_not_keep_an_id_on_the_command_line(tmp_path):
    FRAME.assign(email=EMAILS, y=PRICE).to_csv(tmp_path / "d.csv", index=False)
    flags = f"--target y --model ridge --categorical-features ROOMS --output {tmp_path}/m"
    assert main(f"train {tmp_path}/d.csv {flags}".split()) == 0
    assert b"person" not in (tmp_path / "m").read_bytes()
    assert "rooms=3" in fastml.load(tmp_path / "m").coef_names_


# Rows that go together.

SERIES = pd.Series(PRICE)
ENTRY_POINTS = {
    "fit": lambda X, y: Ridge().fit(X, y),
    "weights": lambda X, y: Ridge().fit(X, PRICE[: len(X)], y),
    "y and weights": lambda X, y: Ridge().fit(X[["area"]].to_numpy(), X.area, y),
    "score": lambda X, y: Ridge().fit(FRAME, PRICE).score(X, y),
    "evaluate": lambda X, y: fastml.evaluate(Ridge().fit(FRAME, PRICE), X, y),
    "cross_validate": lambda X, y: fastml.cross_validate(Ridge(), X, y),
    "groups": lambda X, y: fastml.cross_validate(Ridge(), X, X.area, groups=y // 9, cv=2),
    "RidgeCV": lambda X, y: RidgeCV(cv=2).fit(X, X.area, groups=y // 9),
    "tune_beta": lambda X, y: fastml.tune_beta(TreeClassifier(), X, X.lift, groups=y // 9, cv=2),
    "pruning": lambda X, y: fastml.pruning_curve(TreeClassifier(), X, X.lift, groups=y // 9, cv=2),
    "tune_alpha": lambda X, y: fastml.tune_alpha(
        GeneralizedLinearRegressor(), X, X.area, groups=y // 9, cv=2
    ),
    "batches": lambda X, y: fit_batches(Ridge(), [(X, y)]),
    "split": fastml.split,
    "rmse": lambda X, y: fastml.rmse(X.area, y),
    "columns": lambda X, y: Ridge().fit({"a": X.area, "b": y}, PRICE[: len(X)]),
}


@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_labels_that_pair_rows_otherwise_are_refused(name):
    call = ENTRY_POINTS[name]
    with pytest.raises(ValueError, match=r"in another order.*\.loc\[.*to_numpy"):
        call(FRAME.sort_values("area"), SERIES)
    with pytest.raises(ValueError, match="different index labels"):
        call(FRAME.drop(3), SERIES.drop(7))
    call(FRAME.drop(3), SERIES.drop(3))
    call(FRAME.drop(3), SERIES.drop(3).reset_index(drop=True))
    call(FRAME.set_axis(EMAILS), SERIES)


# Weights.


@every_model
@pytest.mark.parametrize("scale", [1 / 300, 1e-9, 1234.5])
def test_relative_weights_count_as_if_their_mean_were_one(model, scale):
    y, weights = target_of(model), np.linspace(0.5, 1.5, 300)
    expected = outputs(clone(model).fit(FRAME, y, weights), FRAME)
    assert_allclose(
        outputs(clone(model).fit(FRAME, y, scale * weights), FRAME), expected, atol=1e-5
    )
    in_batches = fit_batches(clone(model), chunks(70, FRAME, y, scale * weights))
    assert_allclose(outputs(in_batches, FRAME), expected, atol=1e-4)
    equal = clone(model).fit(FRAME, y, np.full(300, scale))
    assert_allclose(outputs(equal, FRAME), outputs(clone(model).fit(FRAME, y), FRAME), atol=1e-5)


@pytest.mark.parametrize("model", [Ridge(), LogisticRegression(), TreeClassifier()], ids=str)
def test_weighting_says_what_weights_are(model):
    y, model = target_of(model), clone(model)
    name, value = ("alpha", 1) if hasattr(model, "alpha") else ("min_samples_leaf", 4)
    halves = clone(model).set_params(weighting="counts", **{name: value})
    doubled = clone(model).set_params(**{name: 2 * value})
    expected = outputs(doubled.fit(FRAME, y), FRAME)
    assert_allclose(outputs(halves.fit(FRAME, y, np.full(300, 0.5)), FRAME), expected, atol=1e-7)
    doubled.set_params(weighting="relative").fit(FRAME, y, np.full(300, 700))
    assert_allclose(outputs(doubled, FRAME), expected, atol=1e-7)


def test_boosting_a_tree_with_a_leaf_size():
    X, y = bits(0, 600, noise=0)
    tree = TreeClassifier(max_depth=4, min_samples_leaf=5)
    assert AdaBoostClassifier(tree, n_estimators=5, random_state=0).fit(X, y).score(X, y) > 0.85
    with pytest.raises(ValueError, match="min_weight_fraction_leaf"):
        TreeClassifier(min_samples_leaf=0.1).fit(X, y)


# Numbers and dates as text.

AMOUNTS = np.random.default_rng(0).uniform(1000, 20_000, 200).round(1)
DAYS = pd.date_range("2022-01-01", periods=200)
HOLDERS = [
    dict,
    pd.DataFrame,
    pl.DataFrame,
    pa.table,
    lambda columns: pd.DataFrame(columns).astype("category"),
]


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize(
    "values", [AMOUNTS, DAYS, DAYS + pd.Timedelta("9h")], ids=["decimals", "dates", "times"]
)
@pytest.mark.parametrize("model", [Ridge(), TreeRegressor()], ids=str)
def test_decimals_and_iso_dates_are_read(holder, values, model):
    texts, cells = values.astype(str).tolist(), pd.Series(values).mask(np.arange(200) < 2)
    texts[:2] = " ", None
    y, X = np.argsort(np.argsort(values)), holder({"c": texts})
    expected = clone(model).fit({"c": cells}, y).predict({"c": cells})
    assert_allclose(clone(model).fit(X, y).predict(X), expected)


def test_a_batch_of_whole_numbers_as_text_follows_the_decimals_before_it():
    batches = [({"c": ["1.5", "2"]}, [1.5, 2]), ({"c": ["3", "4"]}, [3, 4])]
    assert fit_batches(Ridge(0), batches).coef_ == pytest.approx([1])


def test_text_in_a_typed_file_is_read_as_in_a_frame(tmp_path):
    pd.DataFrame({"c": AMOUNTS.astype(str), "y": 2 * AMOUNTS}).to_parquet(tmp_path / "d.parquet")
    assert (
        main(f"train {tmp_path}/d.parquet --target y --model ridge --output {tmp_path}/m".split())
        == 0
    )
    assert fastml.load(tmp_path / "m").coef_ == pytest.approx([2])


@pytest.mark.parametrize(
    "texts",
    [
        [f"{amount:,.0f}" for amount in AMOUNTS],
        [f"{amount:.0f}" for amount in AMOUNTS],
        [f"${amount}" for amount in AMOUNTS],
        [f"{amount / 1000}%" for amount in AMOUNTS.round()],
        [str(amount).replace(".", ",") for amount in AMOUNTS],
        ["?", *AMOUNTS[1:].astype(str)],
        DAYS.strftime("%m/%d/%Y").tolist(),
        DAYS.strftime("%d %b %Y").tolist(),
        ["unknown", *DAYS[1:].astype(str)],
    ],
    ids=lambda texts: texts[0],
)
@pytest.mark.parametrize(
    "model", [Ridge(), LogisticRegression(), TreeClassifier(), AdditiveClassifier()], ids=str
)
def test_text_with_two_readings_is_refused(texts, model):
    X, y, refusal = pd.DataFrame({"c": texts}), np.arange(200) % 2, "'c' holds text.*categorical_f"
    with pytest.raises(ValueError, match=refusal):
        clone(model).fit(X, y)
    with pytest.raises(ValueError, match=refusal):
        fit_batches(clone(model), chunks(10, X.replace(texts[0], texts[0]), y))
    with pytest.raises(ValueError, match=refusal):
        fastml.cross_validate(model, X, y, cv=2)
    clone(model).set_params(categorical_features=["c"]).fit(X, y)


@pytest.mark.parametrize(
    "column",
    [
        [f"{code:05}" for code in range(2100, 2150)] * 3,
        [str(hour) for hour in range(24)] * 3,
        pd.Categorical([*range(50)] * 3),
        pd.Categorical([*map(str, range(50))] * 3),
        pd.Categorical(["1.5", "2.5"] * 3),
        ["1.5", "2.5", "more"] * 3,
        [f"555-{number}" for number in range(1000, 1050)] * 3,
    ],
)
def test_codes_stay_levels(column):
    assert Ridge().fit({"c": column}, np.arange(len(column))).coef_.size == len(set(column))


# Spellings.

NEAR = [
    ("London", "london"),
    ("London", "London "),
    ("New York", " new  york"),
    ("Zürich", "ZU\u0308RICH"),
    ("02134", 2134),
    ("02134", 2134.0),
    (2134, "02134"),
    (0.1, np.float32(0.1)),
    (np.float32(0.1), 0.1),
]


@pytest.mark.parametrize(("known", "asked"), NEAR)
@pytest.mark.parametrize("model", [Ridge(), TreeRegressor(), AdditiveRegressor()], ids=str)
def test_a_level_stands_for_the_one_that_it_fits(known, asked, model):
    others = ["a", "b"] if isinstance(known, str) else [type(known)(5), type(known)(6)]
    X = {"k": np.array([known, *others, *others] * 9)}
    model = clone(model).set_params(categorical_features=["k"]).fit(X, [9, 1, 2, 1, 2] * 9)
    assert model.predict({"k": np.array([asked])}) == model.predict(X)[0] > 8


def test_a_level_that_fits_two_is_refused():
    model = Ridge().fit({"gene": ["AA", "aa"]}, [1, 2])
    assert model.predict({"gene": ["AA", "aa"]}).argmax() == 1
    with pytest.raises(ValueError, match="'gene' holds 'Aa', which may stand for 'AA' or for 'aa'"):
        model.predict({"gene": ["Aa"]})


def test_labels_follow_the_same_rule():
    X = [[0], [1]]
    model = TreeClassifier().fit(X, ["No", "Yes"])
    assert model.score(X, ["no", "yes "]) == fastml.evaluate(model, X, ["NO", "yes"]).accuracy == 1
    with pytest.raises(ValueError, match="no label of y is a class"):
        model.score(X, [0, 1])


# Gaps and indicators.


@pytest.mark.parametrize("holder", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "model",
    [
        Ridge(),
        RidgeCV(cv=3),
        LogisticRegression(),
        LogisticRegression(0),
        LogisticRegression(l1_ratio=1),
        GeneralizedLinearRegressor(family="poisson"),
    ],
    ids=str,
)
def test_being_missing_has_a_weight(model, holder):
    rng = np.random.default_rng(0)
    X, is_missing = rng.normal(size=(3000, 2)), rng.random(3000) < 0.2
    X[is_missing, 0], y = np.nan, rng.random(3000) < np.where(is_missing, 0.7, 0.12)

    def at_gaps(model):
        return outputs(model, holder(X)).reshape(3000, -1)[is_missing, -1].mean()

    fitted = clone(model).fit(holder(X), y)
    assert fitted.coef_names_.tolist() == ["x0", "x0 is missing", "x1"]
    assert at_gaps(fitted) == pytest.approx(y[is_missing].mean(), abs=0.01)
    in_batches = fit_batches(clone(model), [(holder(a), b) for a, b in chunks(1000, X, y)])
    assert at_gaps(in_batches) == pytest.approx(at_gaps(fitted))
    assert at_gaps(clone(model).set_params(fill_missing="mean").fit(holder(X), y)) < 0.3


def test_a_fit_without_a_hessian_weighs_being_missing_too():
    X, y = np.random.default_rng(0).normal(size=(900, 2)), np.arange(900) % 9
    X[y == 4, 1] = np.nan
    assert (LogisticRegression().fit(X, y).predict(X)[y == 4] == 4).all()


@pytest.mark.parametrize("kind", [Ridge, GeneralizedLinearRegressor])
@pytest.mark.parametrize("shape", [(200, 6), (20, 40)])
@pytest.mark.parametrize("fill", ["auto", 0, 5])
def test_a_column_of_zeros_and_ones_is_not_scaled(kind, shape, fill):
    X, y = bits(0, *shape)
    X, weights = np.where(np.eye(*shape), np.nan, X), np.linspace(1, 2, len(y))
    scaled, plain = (
        kind(standardize=flag, fill_missing=fill).fit(X, y, weights) for flag in (True, False)
    )
    assert_allclose(scaled.coef_, plain.coef_, atol=1e-6)
    assert not np.allclose(clone(scaled).fit(2 * X, y).coef_, clone(plain).fit(2 * X, y).coef_)


@pytest.mark.slow
def test_logistic_regression_on_real_fingerprints(data):
    frame = pd.read_csv(data / "binary" / "qsar_androgen_receptor.csv", sep=";", header=None)
    X, y = frame.iloc[:, :-1].to_numpy(), frame.iloc[:, -1].to_numpy()
    shares = LogisticRegression().fit(X[::2], y[::2]).predict_proba(X[1::2])
    assert log_loss(y[1::2], shares) < 0.4


@pytest.mark.parametrize("kind", [TreeClassifier, OneVsRestTreeClassifier, ForestClassifier])
def test_trees_send_a_new_gap_with_most_rows_and_split_sets_of_levels(kind):
    income = np.arange(1000)
    assert kind().fit({"income": income}, income < 50).predict({"income": [None]}) == [False]
    states = np.arange(1000) % 50
    X, y = {"state": [f"s{state}" for state in states]}, states % 2
    assert kind(max_depth=4).fit(X, y).score(X, y) == 1


# Containers.


def test_a_row_that_lacks_a_key_is_refused_alone_and_beside_others():
    full, partial = {"a": 1, "b": 2}, {"a": 3}
    model = Ridge().fit([full, {"a": 2, "b": None}, {"a": 3, "b": 0}], [1, 2, 3])
    for rows in [partial], [full, partial], partial:
        with pytest.raises(ValueError, match="lacks the column 'b'"):
            model.predict(rows)
    with pytest.raises(ValueError, match="lacks the column 'b' in row 1; write None"):
        Ridge().fit([full, partial], [1, 2])
    assert len(model.predict([full, full | {"unused": 1}])) == 2


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([object(), object()]),
        pd.Series([len, lambda: 0]),
        pd.Series([[1], [2]]),
        pd.Series([{"a": 1}, {"a": 2}]),
        pl.Series([[1, 2], [3, 4]], dtype=pl.Array(pl.Float64, 2)),
        pl.Series([[1], [2, 3]]),
        pl.Series([{"a": 1}, {"a": 2}]),
        pa.array([[1], [2, 3]]),
    ],
)
def test_cells_that_are_no_values_are_refused(column):
    with pytest.raises(ValueError, match="in column 'c', each argument must be a string"):
        Ridge().fit({"c": column}, [1, 2])
    for trained in [1, 2], ["a", "b"]:
        with pytest.raises(ValueError, match="column 'c'"):
            Ridge().fit({"c": trained}, [1, 2]).predict({"c": column})


def test_objects_that_print_as_their_value_are_levels():
    X = {
        "band": pd.cut([1, 5, 9], 3).astype(object),
        "month": pd.period_range("2024-01", periods=3, freq="M"),
    }
    assert Ridge().fit(X, [1, 2, 3]).coef_.size == 6


@pytest.mark.parametrize("holder", [pd.DataFrame, pl.from_pandas, pa.table])
def test_a_narwhals_frame(holder):
    frame = FRAME.assign(day=datetime.datetime(2024, 1, 1))
    wrapped = nw.from_native(holder(frame))
    assert_allclose(
        Ridge().fit(wrapped, PRICE).predict(wrapped), Ridge().fit(frame, PRICE).predict(frame)
    )
    assert len(fastml.split(wrapped, PRICE)[0][0]) == 180


def test_integer_labels_are_no_feature_names():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 3)))
    with warnings.catch_warnings(action="error"):
        assert SelectFromModel(Ridge()).fit(X, X[1]).transform(X).shape == (50, 1)
    model = Ridge().fit(X, X[1])
    assert_array_equal(model.predict(X[[2, 0, 1]]), model.predict(X))


def test_batches_may_be_cut_elsewhere_on_the_second_pass():
    X, sizes = FRAME[["heating", "area", "city"]].copy(), iter([20, 70])
    X.loc[:19, ["heating", "city"]] = None
    model = fit_batches(TreeRegressor(), lambda: chunks(next(sizes), X, PRICE))
    assert_allclose(model.predict(X), TreeRegressor().fit(X, PRICE).predict(X))
