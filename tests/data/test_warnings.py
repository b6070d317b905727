"""Doubtful input gets a warning that names the column, and a remedy that works."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import fastml
from fastml import FastmlWarning, OneVsRestTreeClassifier, Ridge, TreeClassifier
from tests.samples import bits, chunks, houses

FRAME, PRICE, GRADE = houses()


def only_warning(work):
    with pytest.warns(FastmlWarning) as caught:
        work()
    (warning,) = caught
    assert warning.filename == __file__
    return str(warning.message)


@pytest.mark.parametrize(("kind", "y"), [(TreeClassifier, GRADE), (Ridge, PRICE)])
@pytest.mark.parametrize("spoil", [lambda city: city.str.upper(), lambda city: city.factorize()[0]])
def test_mostly_unseen_levels(kind, y, spoil):
    model, spoilt = kind().fit(FRAME, y), FRAME.assign(city=spoil(FRAME.city))
    assert "column 'city' holds levels that" in only_warning(lambda: model.predict(spoilt))
    others = FRAME.assign(city="elsewhere")
    assert len(model.predict(others[:5])) == 5
    assert len(model.predict(pd.concat([FRAME, others[:200]]))) == 500


@pytest.mark.parametrize(
    ("known", "asked"),
    [
        ("G", "g"),
        ("New York", " new  york"),
        ("02134", 2134),
        (2134, "02134"),
        ("007a", "7a"),
        (0.1, np.float32(0.1)),
        (np.float32(0.1), 0.1),
    ],
)
def test_a_level_that_is_nearly_a_known_one(known, asked):
    model = Ridge(categorical_features=["k"]).fit({"k": np.array([known, known])}, [1, 2])
    message = only_warning(lambda: model.predict({"k": np.array([asked])}))
    assert "column 'k' holds" in message
    assert "though the model knows" in message
    assert len(model.predict({"k": [0.11, 21340]})) == 2


def test_an_index_in_another_order():
    X, y = FRAME.sort_values("area"), pd.Series(PRICE)
    with pytest.warns(FastmlWarning, match=r"pass y\.loc\[X\.index\]"):
        model = Ridge().fit(X, y)
    assert_array_equal(model.coef_, Ridge().fit(X, PRICE).coef_)
    assert "y.loc" in only_warning(lambda: model.score(X, y))
    assert "sample_weight.loc" in only_warning(lambda: Ridge().fit(X, PRICE, y))
    assert Ridge().fit(X, y.loc[X.index]).score(X, y.loc[X.index]) > 0.9


@pytest.mark.parametrize("cap", [50, 256])
def test_numbers_and_dates_as_text(cap):
    numerals, y = [*map(str, range(100)), "?"], np.arange(101) % 2
    days = pd.date_range("2024-01-01", periods=101).astype(str)
    message = only_warning(lambda: Ridge(max_categories=cap).fit({"n": numerals}, y))
    assert "'n' holds numbers as text or categories (and '?')" in message
    assert " id" not in message
    model = TreeClassifier(max_categories=cap, categorical_features=["k"])
    assert "'d' holds dates as text" in only_warning(lambda: model.fit({"k": y, "d": days}, y))
    assert Ridge().fit({"n": pd.to_numeric(numerals, errors="coerce")}, y).coef_.size == 1


@pytest.mark.parametrize(("least", "weights"), [(5, np.full(200, 1 / 200)), (0.1, None)])
def test_a_leaf_size_that_was_meant_as_rows_or_a_share(least, weights):
    X, y = bits(0)
    model = TreeClassifier(min_samples_leaf=least)
    assert "min_weight_fraction_leaf" in only_warning(lambda: model.fit(X, y, weights))
    assert model.get_n_leaves() == (1 if least == 5 else TreeClassifier().fit(X, y).get_n_leaves())
    assert "is a weight" in only_warning(
        lambda: fastml.cross_validate(model, X, y, sample_weight=weights)
    )


def test_amounts_as_labels():
    X, prices = bits(0, 2000)[0], np.random.default_rng(0).integers(300, 900, 2000)
    model = TreeClassifier(max_depth=1)
    assert "such as Ridge" in only_warning(lambda: model.fit(X, prices))
    assert "such as Ridge" in only_warning(
        lambda: fastml.fit_batches(model, chunks(500, X, prices))
    )
    assert len(model.fit(X, np.arange(2000) % 500).classes_) == 500


@pytest.mark.parametrize("kind", [TreeClassifier, OneVsRestTreeClassifier])
@pytest.mark.parametrize("holder", [np.array, sparse.csr_array])
@pytest.mark.parametrize("other", [1, 7.5])
def test_a_two_in_a_column_that_was_binary(kind, holder, other):
    model = kind().fit([[0, 0], [1, 0], [0, other], [1, other]], [0, 1, 0, 1])
    assert "'x0 = 1' is applied as 'x0 > 0'" in only_warning(
        lambda: model.predict(holder([[2, 0]]))
    )
    assert model.predict(holder([[1, 2]])).tolist() == [1]  # No tree tests that column.


def test_labels_that_are_no_class():
    model = TreeClassifier().fit([[0], [1]], ["no", "yes"])
    assert "no label of y is a class" in only_warning(lambda: model.score([[0], [1]], [0, 1]))
