import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastml import TreeClassifier, TreeRegressor
from fastml.data._reading import read_table
from fastml.data._sketch import Sketch, sketch_block
from tests import reference_trees as naive
from tests.samples import seeds


def awkward_values(rng, n_rows):
    return np.column_stack(
        [
            rng.normal(size=n_rows),
            rng.lognormal(0, 30, n_rows) * rng.choice([-1, 1], n_rows),
            1e9 + rng.random(n_rows),
            rng.zipf(1.3, n_rows),
            np.where(rng.random(n_rows) < 0.3, np.nan, rng.normal(size=n_rows).round(1)),
            rng.choice([-1.7e308, -0.0, 0, 5e-324, 1.7e308], n_rows),
            rng.lognormal(0, 3, n_rows) - 5,
            rng.lognormal(0, 150, n_rows),
        ]
    )


@settings(max_examples=10)
@given(
    seeds,
    st.sampled_from([70, 400, 3000]),
    st.sampled_from([np.asarray, np.asfortranarray, sparse.csr_array]),
)
def test_a_sketch_keeps_the_values_of_its_definition(seed, size, layout):
    rng = np.random.default_rng(seed)
    X, weights = awkward_values(rng, 3000), rng.integers(1, 4, 3000).astype(float)
    sketch = Sketch((), 60)
    for start in range(0, 3000, size):
        run, _ = sketch_block(
            read_table(layout(X[start : start + size])), weights[start : start + size], 60
        )
        sketch = sketch.merge(Sketch((run,), 60))
    tally = sketch.tally()
    for column, cells in enumerate(X.T):
        own = slice(*tally.starts[column : column + 2])
        assert tally.values[own].tolist() == naive.sampled_values(cells.tolist(), 60)
        assert_allclose(tally.weights[own].sum(), weights[cells == cells].sum())
    assert tally.weights[tally.starts[3]] == weights[X[:, 3] == 1].sum()


@settings(max_examples=10)
@given(seeds, st.sampled_from([1, 2, 64, 254, None]))
def test_bins_count_the_thresholds_below(seed, limit):
    X = awkward_values(np.random.default_rng(seed), 600)
    binner = TreeRegressor(max_depth=0, max_thresholds=limit).fit(X, np.arange(600))._model.binner
    layout = binner.layout
    for column in range(X.shape[1]):
        limits = layout.thresholds[layout.starts[column] :][: layout.n_thresholds[column]]
        assert len(limits) <= (limit or 600)
        cells = np.concatenate(
            [X[:, column], limits, *(np.nextafter(limits, end) for end in (-np.inf, np.inf))]
        )
        expected = np.where(cells == cells, 1 + (cells[:, None] > limits).sum(axis=1), 0)
        rows = np.tile(cells, (X.shape[1], 1)).T
        assert_array_equal(binner.bin(read_table(rows)).cells[:, column], expected)
        entries = binner.bin(read_table(sparse.csr_array(rows)))
        assert_array_equal(entries.bins[entries.columns == column], expected[cells != 0])


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("seed", range(3))
def test_a_rare_class_in_a_tail_is_found(seed, sign):
    amounts = np.random.default_rng(seed).lognormal(4, 1, 20_000)
    X, y = sign * amounts[:, None], amounts >= np.sort(amounts)[-100]
    found = TreeClassifier().fit(X, y).predict(X)
    assert found[y].sum() > 60
    assert y[found].mean() > 0.6
    assert_array_equal(TreeClassifier(max_thresholds=None).fit(X, y).predict(X), y)


def test_a_jump_between_values_gets_a_threshold():
    y = np.arange(50_000) > 20_333
    X = np.random.default_rng(0).random((50_000, 1)) + 1.5 * y[:, None]
    assert TreeClassifier(max_depth=1).fit(X, y).score(X, y) == 1


def test_a_narrow_cluster_among_scattered_values_keeps_its_thresholds():
    rng = np.random.default_rng(0)
    X = np.where(
        rng.random(200_000) < 0.9, rng.uniform(40.7, 40.71, 200_000), rng.uniform(-90, 90, 200_000)
    )
    assert TreeClassifier().fit(X[:, None], X > 40.703).score(X[:, None], X > 40.703) > 0.985


def test_infinity_is_named_in_a_large_table():
    X = np.random.default_rng(0).random((40_000, 3))
    X[-1, 2] = -np.inf
    with pytest.raises(ValueError, match="'x2' of X contains infinity"):
        TreeClassifier().fit(X, X[:, 0] > 0.5)
