"""An equal value is one level, and a column one kind, whatever holds it."""

import datetime as dt
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris

import fastml
from fastml import Ridge, TreeClassifier, fit_batches
from tests.samples import houses, seeds

BIG, DAYS = 2**53, np.array(["2024-01-01", "2024-01-02T06:30"], "M8[ns]")
HOURS = np.array([5, 30], "m8[h]")
SPELLINGS = {
    "truth": [
        np.array([True, False]),
        [1, 0],
        [1.0, 0.0],
        pd.array([True, False], "boolean"),
        pl.Series([True, False]),
        ["True", "False"],
    ],
    "instant": [
        DAYS,
        DAYS.astype("M8[us]"),
        DAYS.astype("M8[m]").tolist(),
        pd.Categorical(DAYS),
        pd.Series(DAYS).dt.tz_localize("UTC").dt.tz_convert("Europe/Oslo"),
        pl.Series(DAYS),
        pa.array(DAYS),
    ],
    "duration": [
        HOURS.astype("m8[ns]"),
        HOURS.astype("m8[s]"),
        HOURS.tolist(),
        pd.Categorical(HOURS),
    ],
    "decimal": [[2.5, 3], [decimal.Decimal("2.50"), decimal.Decimal("3.0")], ["2.5", "3"]],
}


@pytest.mark.parametrize("kind", SPELLINGS)
def test_equal_values_are_one_level(kind):
    for trained in SPELLINGS[kind]:
        model = Ridge(1e-9, categorical_features=["k"]).fit({"k": trained}, [3, 7])
        for given_as in SPELLINGS[kind]:
            assert_allclose(model.predict({"k": given_as}), [3, 7])
        batches = [({"k": each}, [3, 7]) for each in (trained, *SPELLINGS[kind])]
        assert_array_equal(fit_batches(model, batches).coef_names_.size, 2)


def test_levels_as_the_first_release_spelt_them_are_found():
    spelt = (
        ["2024-01-01T00:00:00.000000000", "2024-01-02 06:30:00"],
        ["18000000000000", "1 days 06:00:00"],
    )
    for texts, values in zip(spelt, (DAYS, HOURS)):
        assert_allclose(Ridge(1e-9).fit({"k": texts}, [3, 7]).predict({"k": values}), [3, 7])


@pytest.mark.parametrize(
    "holder",
    [
        pl.Series,
        pa.array,
        lambda ids: pd.array(ids, "Int64"),
        lambda ids: pd.array(ids, "int64[pyarrow]"),
        lambda ids: pl.Series(ids, dtype=pl.Int128),
        lambda ids: [np.nan if each is None else each for each in ids],
    ],
)
def test_large_ids_stay_apart_beside_a_gap(holder):
    model = Ridge(1e-9, categorical_features=["id"]).fit({"id": holder([BIG, BIG + 1])}, [3, 7])
    assert_allclose(model.predict({"id": holder([BIG, BIG + 1, None])}), [3, 7, 5])


TIMES = [dt.time(6), dt.time(12), None]
DURATIONS = [dt.timedelta(hours=6), dt.timedelta(hours=12), None]


@pytest.mark.parametrize(
    "column",
    [
        DURATIONS,
        pd.Series(DURATIONS, dtype=pd.ArrowDtype(pa.duration("us"))),
        pd.Series(DURATIONS, dtype=object),
        pl.Series(DURATIONS),
        TIMES,
        pl.Series(TIMES),
        pa.array(TIMES),
        pl.Series([1, 2, None], dtype=pl.Int128) / 4,
    ],
)
def test_durations_and_times_of_day_are_days(column):
    model = Ridge(0).fit({"t": column}, [1, 2, 1.5])
    assert (model.coef_names_.tolist(), model.coef_[0]) == (["t", "t is missing"], pytest.approx(4))


@pytest.mark.parametrize(
    "column",
    [pd.Categorical([1, 2]), pa.array([1, 2]).dictionary_encode(), pd.CategoricalIndex([1, 2])],
)
def test_a_categorical_in_a_dict_is_a_category(column):
    assert Ridge().fit({"k": column}, [0, 1]).coef_names_.tolist() == ["k=1", "k=2"]


def test_a_record_batch_is_matched_by_name():
    frame, price, _ = houses()
    batch, turned = (pa.RecordBatch.from_pandas(each) for each in (frame, frame.iloc[:, ::-1]))
    assert_array_equal(
        Ridge().fit(batch, price).predict(turned), Ridge().fit(frame, price).predict(frame)
    )
    assert fastml.split(batch, price)[0][0].column_names == list(frame)


@pytest.mark.parametrize("trained", [pd.DataFrame, dict, lambda X: pd.DataFrame(X).to_numpy()])
def test_a_column_of_only_gaps_predicts_alike_from_any_container(trained):
    X = {"a": [np.nan] * 3, "b": [1.0, 2, 3]}
    model = Ridge(fill_missing=1, fit_intercept=False).fit(trained(X), [5, 6, 9])
    row, expected = {"a": [40.0], "b": [2.0]}, model.coef_ @ [40, 2]
    for given_as in row, pd.DataFrame(row), pl.DataFrame(row), [[40, 2]]:
        assert_allclose(model.predict(given_as), expected)


@pytest.mark.parametrize(
    ("y", "kind"),
    [
        ([b"a", b"b"], bytes),
        (np.array([b"a", b"b"]), bytes),
        (pa.chunked_array([pa.array([4, 9]).dictionary_encode()]), int),
        (pl.Series([2**70, 2**70 + 1], dtype=pl.Int128), int),
        ([dt.date(2024, 1, 1), dt.date(2024, 1, 2)], dt.date),
    ],
)
def test_labels_keep_their_type_and_score(y, kind):
    model = TreeClassifier().fit([[0], [1]], y)
    assert type(model.predict([[0]]).tolist()[0]) is kind
    assert (model.score([[0], [1]], y), model.score([[0], [0]], y, [1, 3])) == (1, 0.25)


@pytest.mark.parametrize(
    "holder", [lambda y: np.array(y, "m8[us]"), pd.Series, pl.Series, pa.array]
)
def test_a_missing_duration_is_a_missing_target(holder):
    with pytest.raises(ValueError, match="y has missing values .* row 2"):
        Ridge().fit([[0], [1], [2]], holder(DURATIONS))
    model = Ridge(0).fit([[0], [1]], holder(DURATIONS[:2]))
    assert model.predict([[0], [1]]) == pytest.approx([0.25, 0.5])  # In days.


@pytest.mark.parametrize("unit", ["s", "ms", "ns", object])
@pytest.mark.parametrize("start", [np.timedelta64(0, "s"), np.datetime64("2024-01-01T00:00:00")])
def test_a_duration_or_a_date_as_the_target_has_one_result_in_any_unit(unit, start):
    X, y = np.arange(50)[:, None], start + np.arange(50) * np.timedelta64(90, "s")
    other = y.astype(object if unit is object else f"{y.dtype.kind}8[{unit}]")
    model = Ridge(0).fit(X, y)
    assert model.score(X, other) == pytest.approx(1)
    assert fastml.evaluate(model, X, other).r2 == pytest.approx(1)


def test_float32_gives_the_same_tree_and_the_same_answers():
    X, y = load_iris(return_X_y=True)
    model, narrow = TreeClassifier().fit(X, y), X.astype(np.float32)
    assert model.score(narrow, y) == 1
    assert TreeClassifier().fit(narrow, y).tree_.test.tolist() == model.tree_.test.tolist()


@given(seeds)
def test_a_threshold_lies_near_the_middle_of_its_gap(seed):
    rng = np.random.default_rng(seed)
    unit = 10.0 ** rng.integers(-9, 9)
    low, high = np.sort(rng.choice(np.arange(-30, 30), 2, replace=False)) * unit + unit / 2
    threshold = TreeClassifier().fit([[low], [high]], [0, 1]).tree_.threshold[0]
    assert 0.39 < (threshold - low) / (high - low) < 0.61


def test_a_frame_with_more_features_than_rows_predicts():
    X = pd.DataFrame({"a": [1.0, 2, 4], "b": [3.0, 1, 2], "k": ["x", "y", "z"]})
    assert_allclose(Ridge(1e-5).fit(X, [1, 2, 3]).predict(X), [1, 2, 3], atol=1e-4)


def test_a_second_fit_forgets_the_names_of_the_first():
    model = Ridge().fit({"age": [1, 2]}, [1, 2])
    assert model.feature_names_in_.tolist() == ["age"]
    assert not hasattr(model.fit([[1], [2]], [1, 2]), "feature_names_in_")
