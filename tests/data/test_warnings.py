"""A result that is right but surprising gets a warning, at the user's own line."""

import numpy as np
import pandas as pd
import pytest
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
@pytest.mark.parametrize("spoil", [lambda city: city.str[:2], lambda city: city.factorize()[0]])
def test_mostly_unseen_levels(kind, y, spoil):
    model, spoilt = kind().fit(FRAME, y), FRAME.assign(city=spoil(FRAME.city))
    assert "column 'city' holds levels that" in only_warning(lambda: model.predict(spoilt))
    others = FRAME.assign(city="elsewhere")
    assert len(model.predict(others[:5])) == 5
    assert len(model.predict(pd.concat([FRAME, others[:200]]))) == 500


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
