import datetime
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastml
from fastml import FastmlWarning, OneVsRestTreeClassifier, Ridge, TreeClassifier
from fastml.data._reading import read_table
from tests import reference
from tests.samples import assert_same_trees, houses, seeds

FRAME, PRICE, GRADE = houses()
MODELS = [(TreeClassifier, GRADE), (OneVsRestTreeClassifier, GRADE), (Ridge, PRICE)]


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        pd.DataFrame.convert_dtypes,
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.astype(
            {"city": pd.CategoricalDtype(["rome", "x", "riga", "oslo", "bern"])}
        ),
        lambda frame: pl.from_pandas(frame).cast({"heating": pl.Categorical}),
        lambda frame: frame.astype(object),
        lambda frame: frame.to_dict("list"),
        lambda frame: frame.to_dict("records"),
        lambda frame: frame.to_numpy(),
        lambda frame: frame.to_numpy().tolist(),
    ],
)
@pytest.mark.parametrize(("kind", "y"), MODELS)
def test_every_container_gives_the_same_model(convert, kind, y):
    model = kind().fit(FRAME, y)
    assert_array_equal(kind().fit(convert(FRAME), y).predict(FRAME), model.predict(FRAME))
    assert_array_equal(model.predict(convert(FRAME)), model.predict(FRAME))


@pytest.mark.parametrize(("kind", "y"), MODELS)
def test_columns_are_matched_by_name_and_rows_stand_alone(kind, y):
    model = kind().fit(FRAME, y)
    expected = model.predict(FRAME)
    assert_array_equal(model.predict(FRAME.iloc[:, ::-1].assign(extra="x")), expected)
    assert [model.predict(FRAME[at : at + 1])[0] for at in range(30)] == list(expected[:30])
    with pytest.raises(ValueError, match="lacks the column 'rooms'"):
        model.predict(FRAME.drop(columns="rooms"))
    with pytest.raises(ValueError, match="'area' must hold numbers, but holds 'big'"):
        model.predict(FRAME.assign(area="big"))


def test_unseen_levels_and_gaps_follow_the_rule():
    X, unseen = {"k": ["a", "a", "b"]}, {"k": ["c", None]}
    assert TreeClassifier().fit(X, [1, 1, 0]).predict(unseen).tolist() == [1, 1]  # As most rows.
    by_one = TreeClassifier(category_splits="one").fit(X, [1, 1, 0])
    assert by_one.predict(unseen).tolist() == [0, 0]  # Not "a".
    ridge = Ridge().fit(X, [1, 1, 0])
    assert_allclose(ridge.predict(unseen), ridge.intercept_)


@pytest.mark.parametrize("count", [63, 64, 65, 300])
def test_many_levels(count):
    X, y = {"k": [f"v{at}" for at in range(count)] * 2}, np.tile(np.arange(count) % 3, 2)
    assert_array_equal(
        TreeClassifier(max_categories=300, category_splits="one").fit(X, y).predict(X), y
    )
    assert_allclose(Ridge(1e-6).fit(X, y).predict(X), y, atol=1e-5)


@pytest.mark.slow
def test_an_id_column_is_left_out_or_if_listed_capped():
    y = np.arange(1_000_000) % 2
    X = pd.DataFrame(
        {
            "id": pd.Categorical.from_codes(np.arange(len(y)), [f"r{at}" for at in range(len(y))]),
            "y": y,
        }
    )
    assert TreeClassifier().fit(X, y).get_n_leaves() == 2
    assert Ridge().fit(X, y).coef_names_.tolist() == ["y"]
    with pytest.warns(FastmlWarning, match="'id' has more than max_categories"):
        assert len(Ridge(categorical_features=["id"]).fit(X, y).coef_) == 1025


def test_a_column_that_is_missing_for_one_class():
    X, y = np.array([[1.5], [np.nan], [7], [np.nan], [-2]]), [0, 1, 0, 1, 0]
    model = TreeClassifier().fit(X, y)
    assert model.tree_.test.tolist() == ["x0 is missing", None, None]
    assert model.predict(X).tolist() == y == (model.apply(X) - 1).tolist()


def test_untidy_sparse_input_is_its_dense_copy():
    values, columns = np.array([1.0, 0, 2, 3, 4, -1, 1]), np.array([2, 0, 1, 1, 0, 2, 0])
    X, y = sparse.csr_matrix((values, columns, [0, 2, 5, 6, 7]), (4, 3)), [0, 1, 2, 1]
    assert_same_trees(TreeClassifier().fit(X, y), TreeClassifier().fit(X.toarray(), y))
    assert_allclose(Ridge().fit(X, y).predict(X), Ridge().fit(X.toarray(), y).predict(X.toarray()))
    assert X.indices.tolist() == [2, 0, 1, 1, 0, 2, 0]


@given(seeds, st.sampled_from([np.asarray, np.asfortranarray, sparse.csr_array]))
def test_numbers_equal_their_explicit_bits(seed, layout):
    rng = np.random.default_rng(seed)
    X = rng.integers(-25, 26, (120, 3)) * (rng.random((120, 3)) < 0.7) / 8
    y = rng.integers(0, 3, 120)
    X[rng.random(120) < 0.1, 1] = np.nan
    tests = [[c > t for t in np.unique(c[c == c])[:-1]] + [c != c] for c in X.T]
    explicit, owner = np.concatenate(tests).T, np.repeat(range(3), [*map(len, tests)])
    root, model = reference.grow(explicit, y, 3), TreeClassifier(gap_side="no").fit(layout(X), y)
    nodes = reference.breadth_first(root)
    assert model.tree_.column.tolist() == [owner[n.attribute] if n.children else -1 for n in nodes]
    assert_array_equal(model.tree_.counts, [node.counts for node in nodes])
    assert_array_equal(model.predict(layout(X)), reference.predict(root, explicit))


def test_thresholds_are_half_by_rows_and_half_by_values():
    x = np.append(np.zeros(9000), np.arange(1, 1001))
    model = TreeClassifier(max_thresholds=9).fit(x[:, None], x.astype(int) // 10)
    measure = np.cumsum(np.append(9000, np.ones(1000)) / 20_000 + 1 / 2002)
    expected = np.unique([np.abs(measure - step / 10).argmin() for step in range(1, 10)])
    assert np.unique(model.tree_.threshold[model.tree_.column == 0]).tolist() == expected.tolist()


@given(seeds)
def test_weights_are_repeats_in_thresholds_levels_and_fills(seed):
    rng = np.random.default_rng(seed)
    frame, weights = FRAME.assign(area=rng.normal(size=300)), rng.integers(0, 4, 300)
    rows = np.arange(300).repeat(weights)
    trees = TreeClassifier(max_thresholds=7), TreeClassifier(max_thresholds=7)
    assert_same_trees(
        trees[0].fit(frame, GRADE, weights), trees[1].fit(frame.iloc[rows], GRADE[rows])
    )
    weighted = Ridge().fit(frame, PRICE, weights)
    repeated = Ridge().fit(frame.iloc[rows], PRICE[rows])
    assert_allclose(weighted.predict(frame), repeated.predict(frame))


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_dates(convert):
    days = [datetime.datetime(2024, 1, day) for day in (1, 2, 3, 4)]
    X = convert({"sold": [*days, None]})
    assert TreeClassifier().fit(X, [0, 0, 1, 1, 0]).tree_.test[0] == "sold > 2024-01-02"
    ridge = Ridge(0).fit(X, [2, 4, 6, 8, 5])
    assert_allclose(ridge.predict({"sold": ["2024-01-10", datetime.date(2024, 1, 5)]}), [20, 10])


def test_integer_codes_as_categories():
    X, y = np.array([[10, 1], [2, 2], [7, 3], [2, 4]]), [0, 1, 0, 1]
    assert TreeClassifier(categorical_features=[0]).fit(X, y).tree_.test[0] == "x0 = 2"
    ridge = Ridge(categorical_features=[0]).fit(X, y)
    assert ridge.coef_names_.tolist() == ["x0=2", "x0=7", "x0=10", "x1"]
    assert_array_equal(ridge.predict(X.astype(float)), ridge.predict(X))


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table])
def test_tidy(convert):
    frame = convert({" Fuel Type": ["Premium  Gas ", None, "DIESEL"], "HP": [1, 2, 3]})
    tidied = fastml.tidy(frame)
    assert type(tidied) is type(frame)
    assert pa.table(tidied).to_pydict() == {
        "fuel_type": ["premium_gas", None, "diesel"],
        "hp": [1, 2, 3],
    }
    model = Ridge(tidy_text=True).fit(frame, [1, 2, 4])
    assert model.predict({"FUEL TYPE": " diesel", "hp": 3})[0] == model.predict(frame)[2]


def test_split_is_the_documented_permutation():
    order = np.random.RandomState(2).permutation(300)
    pairs = fastml.split(FRAME, PRICE, validation=0.251, test=0.1, random_state=2)
    for (X, y), rows in zip(pairs, np.split(order, [195, 270])):
        assert X.index.tolist() == rows.tolist()
        assert_array_equal(y, PRICE[rows])


def test_levels_of_a_long_column_are_counted():
    cells = np.random.default_rng(0).choice(list("abcd"), 140_000, p=[0.6, 0.3, 0.0999, 0.0001])
    table, weights = read_table({"x": cells}), np.arange(140_000) % 7 / 4
    assert table.level_weights(None) == {0: Counter(cells.tolist())}
    assert table.level_weights(weights) == {0: {at: weights[cells == at].sum() for at in "abcd"}}
