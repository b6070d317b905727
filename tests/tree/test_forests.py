import pickle
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import r2_score

import fastml
from fastml import FastmlWarning, ForestClassifier, ForestRegressor, TreeClassifier, TreeRegressor
from tests import reference, reference_trees
from tests.samples import (
    assert_matches,
    assert_same_trees,
    bits,
    chunks,
    houses,
    numbers,
    raw_columns,
)

FRAME, PRICE, GRADE = houses()
both = pytest.mark.parametrize(
    ("kind", "y"), [(ForestClassifier, GRADE), (ForestRegressor, PRICE)], ids=["classes", "numbers"]
)


def outputs(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def draws(seed, tree, weights):
    """How often a tree draws each row, by the definition."""
    root, rows = reference.mix(0, seed << 31 | tree), np.flatnonzero(weights)

    def luck(stream):
        state = reference.mix(root, stream)
        return [(reference.mix(state, at) >> 11) / 2**53 for at in range(len(rows))]

    present = np.zeros(len(weights))
    for row, own in zip(rows, luck(2)):
        absence = max(0, np.exp(-1) - np.exp(-len(rows) * weights[row] / sum(weights)))
        present[row] = weights[row] / (1 - absence) * (own >= absence)
    drawn = np.searchsorted(np.cumsum(present) / sum(present), luck(1), "right")
    return np.bincount(drawn, minlength=len(weights))


@both
@pytest.mark.parametrize("weights", [None, np.arange(300) % 4 / 3])
def test_one_tree_without_chance_is_the_single_tree(kind, y, weights):
    single = (
        TreeRegressor()
        if kind is ForestRegressor
        else TreeClassifier(category_splits="subset", gap_side="best")
    )
    forest = kind(1, bootstrap=False, max_features=None).fit(FRAME, y, weights)
    assert_same_trees(forest, single.fit(FRAME, y, weights))
    assert_allclose(outputs(forest, houses(1)[0]), outputs(single, houses(1)[0]))


@both
@pytest.mark.parametrize("weights", [np.ones(300), np.arange(300) % 4])
def test_predictions_and_out_of_bag_results_equal_the_reference(kind, y, weights):
    forest, columns = kind(25, random_state=3).fit(FRAME, y, weights), raw_columns(FRAME)
    counts, values = np.array([draws(3, tree, weights) for tree in range(25)]), []
    for tree, drawn, leaves in zip(forest.trees_, counts, forest.apply(FRAME).T):
        reached = np.array(reference_trees.rows_of_nodes(tree, columns))
        assert_array_equal(tree.counts.sum(axis=1), reached @ drawn)
        assert_array_equal(leaves, (reached & (tree.column < 0)[:, None]).argmax(axis=0))
        values.append(tree.value[leaves].reshape(300, -1))
    assert not counts[:, weights == 0].any()
    assert_allclose(outputs(forest, FRAME).reshape(300, -1), np.mean(values, axis=0))
    left_out = (counts == 0)[:, :, None]
    for n_trees in 4, 25:
        voted = left_out[:n_trees].any(axis=0)[:, 0]
        means = (values * left_out)[:n_trees, voted].sum(axis=0) / left_out[:n_trees, voted].sum(
            axis=0
        )
        if kind is ForestClassifier:
            score = np.average(
                forest.classes_[means.argmax(axis=1)] == y[voted], weights=weights[voted]
            )
            assert forest.oob_errors_[n_trees - 1] == pytest.approx(1 - score)
        else:
            score = r2_score(y[voted], means, sample_weight=weights[voted])
            error = fastml.rmse(y[voted], means, sample_weight=weights[voted])
            assert forest.oob_errors_[n_trees - 1] == pytest.approx(error)
    assert voted.all()
    assert_allclose(forest.oob_predictions_.reshape(300, -1), means)
    assert forest.oob_score_ == pytest.approx(score)


def test_importances_equal_predicting_shuffled_columns():
    (X, y), rises, total = numbers(0, 150, 4), np.zeros(4), 0
    forest = ForestRegressor(3, max_features=2).fit(X, y)
    for number, tree in enumerate(forest.trees_):
        rows = np.flatnonzero(draws(0, number, np.ones(150)) == 0)
        donors = rows.copy()
        state = reference.mix(reference.mix(0, number), 2**32)
        total = total + len(rows)
        for at in range(len(rows) - 1, 0, -1):
            other = reference.mix(state, at) % (at + 1)
            donors[[at, other]] = donors[[other, at]]
        for column in range(4):
            shuffled = np.where(np.arange(4) == column, X[donors], X[rows])
            after, before = (
                ((tree.value[forest.apply(own)[:, number]] - y[rows]) ** 2).sum()
                for own in (shuffled, X[rows])
            )
            rises[column] += after - before
    assert_allclose(forest.oob_importances_, rises / total)


@both
def test_a_seed_gives_the_same_bits_on_any_threads_and_batches(kind, y):
    def results(model):
        return [
            each.tobytes()
            for each in (outputs(model, FRAME), model.oob_errors_, model.oob_importances_)
        ]

    one = kind(40, n_jobs=1).fit(FRAME, y)
    assert results(one) == results(kind(40, n_jobs=5).fit(FRAME, y))
    assert results(one) == results(fastml.fit_batches(kind(40), chunks(70, FRAME, y)))
    assert results(one)[0] != results(kind(40, random_state=1).fit(FRAME, y))[0]


def test_a_node_draws_its_columns_evenly_and_draws_on():
    X, y = numbers(0, 50, 8)
    roots = [
        tree.column[0]
        for tree in ForestRegressor(400, max_features=1, max_depth=1).fit(X, y).trees_
    ]
    assert 28 < np.bincount(roots).min() <= np.bincount(roots).max() < 75
    X[:, 1:] = 7
    assert ForestRegressor(2, max_features=1, bootstrap=False).fit(X, y).score(
        X, y
    ) == pytest.approx(1)


@both
def test_rows_without_a_vote_are_nan_and_warn(kind, y):
    forest = kind(3).fit(FRAME, y)
    always = np.all([draws(0, tree, np.ones(300)) for tree in range(3)], axis=0)
    with pytest.warns(FastmlWarning, match=f"{always.sum()} of 300 rows"):
        assert_array_equal(np.isnan(forest.oob_predictions_).reshape(300, -1).all(axis=1), always)
    with pytest.warns(FastmlWarning, match="raise n_estimators"):
        score = forest.oob_score_
        predicted = forest.oob_predictions_[~always]
    if kind is ForestClassifier:
        assert score == pytest.approx(
            np.mean(forest.classes_[predicted.argmax(axis=1)] == y[~always])
        )
    else:
        assert score == pytest.approx(r2_score(y[~always], predicted))


@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 1, 1: 10}, {0: 1000, 1: 1}])
def test_coin_flips_score_near_the_base_rate(class_weight):
    X, y = numbers(0, 2000)[0], np.random.default_rng(1).integers(0, 2, 2000)
    assert ForestClassifier(class_weight=class_weight).fit(X, y).oob_score_ == pytest.approx(
        0.5, abs=0.04
    )


@pytest.mark.filterwarnings("ignore:column 'id'")
@pytest.mark.parametrize("as_text", [False, True])
def test_a_random_id_has_no_out_of_bag_importance(as_text):
    rng = np.random.default_rng(0)
    X = {
        "id": [f"c{n}" if as_text else n for n in rng.permutation(3000)],
        "weak": rng.random(3000) < 0.5,
    }
    of_id, of_weak = (
        ForestClassifier().fit(X, rng.random(3000) < 0.35 + 0.3 * X["weak"]).oob_importances_
    )
    assert abs(of_id) < 0.01 < of_weak / 3


@both
def test_a_file_is_small_and_keeps_the_out_of_bag_results(kind, y, tmp_path):
    X, y = numbers(0, 2000)
    y = y > np.median(y) + np.sin(1e4 * y) * y.std() if kind is ForestClassifier else y
    forest = kind(30).fit(X, y)
    importances = forest.oob_importances_
    fastml.save(forest, tmp_path / "m")
    peer = (RandomForestClassifier if kind is ForestClassifier else RandomForestRegressor)(30).fit(
        X, y
    )
    assert (tmp_path / "m").stat().st_size < len(pickle.dumps(peer)) / 4
    for other in fastml.load(tmp_path / "m"), pickle.loads(pickle.dumps(forest)):
        assert outputs(other, X).tobytes() == outputs(forest, X).tobytes()
        assert (other.oob_score_, other.oob_importances_.tolist()) == (
            forest.oob_score_,
            importances.tolist(),
        )
        assert_same_trees(other, forest)
    with pytest.raises(AttributeError, match="needs all the training rows"):
        fastml.load(tmp_path / "m").oob_predictions_  # noqa: B018


@pytest.mark.parametrize("export", [fastml.export_text, fastml.export_rules, fastml.export_dot])
def test_exports_take_one_tree_and_never_the_forest(export):
    forest = ForestClassifier(2, max_depth=2).fit(FRAME, GRADE)
    assert "draws" in export(forest.trees_[0]) != export(forest.trees_[1])
    with pytest.raises(ValueError, match=r"trees_\[0\]"):
        export(forest)


@pytest.mark.parametrize(
    "arguments",
    [
        {"n_estimators": 0},
        {"max_features": 0.0},
        {"max_features": "half"},
        {"max_features": 1.5},
        {"max_samples": 0},
        {"max_samples": 0.5, "bootstrap": False},
        {"gap_side": "left"},
        {"shrinkage": -1},
    ],
)
def test_bad_arguments_are_named(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        ForestClassifier(**arguments).fit(FRAME, GRADE)


@pytest.mark.parametrize(("max_samples", "count"), [(None, 300), (0.1, 30), (7, 7), (2.0, 600)])
def test_max_samples(max_samples, count):
    assert (
        ForestRegressor(1, max_samples=max_samples).fit(FRAME, PRICE).trees_[0].counts[0, 0]
        == count
    )


@both
def test_a_row_may_be_drawn_more_often_than_a_byte_counts(kind, y):
    weights = np.append(5000, np.ones(299))
    tree, drawn = kind(1).fit(FRAME, y, weights).trees_[0], draws(0, 0, weights)
    reached = np.array(reference_trees.rows_of_nodes(tree, raw_columns(FRAME)))
    assert drawn[0] > 255
    assert_array_equal(tree.counts.sum(axis=1), reached @ drawn)


@pytest.mark.parametrize("total", [2**31 - 1, 2**31, 2**33])
def test_class_counts_are_exact_on_both_sides_of_32_bits(total):
    X, weights = [[0.5], [1.5], [2.5]], [2**30, 1, total - 2**30 - 1]
    forest = ForestClassifier(1, bootstrap=False, max_depth=0).fit(X, [0, 1, 2], weights)
    assert_array_equal(forest.trees_[0].counts, [weights])
    assert_allclose(forest.predict_proba(X[:1])[0], np.divide(weights, total))


def test_the_progress_bar(capsys):
    X, y = bits(0)
    model = ForestClassifier(7).fit(X, y)
    assert not capsys.readouterr().err
    clone(model).set_params(verbose=True).fit(X, y)
    assert "7/7" in capsys.readouterr().err


def test_held_out_scores_on_real_data(data, emotions):
    table = np.loadtxt(data / "binary" / "qsar_androgen_receptor.csv", str, delimiter=";")
    assert (
        fastml.cross_validate(ForestClassifier(), table[:, :-1].astype(int), table[:, -1]).roc_auc
        >= 0.87
    )
    assert fastml.cross_validate(ForestClassifier(), *emotions["clean"]).accuracy >= 0.855
    assert fastml.cross_validate(ForestClassifier(), *emotions["noisy"]).accuracy >= 0.745


@pytest.mark.parametrize(("rows", "count"), [(1, 1), (5, 8)])
def test_a_leafs_rows_become_draws(rows, count):
    assert (
        ForestRegressor(1, min_samples_leaf=rows).fit(FRAME, PRICE).trees_[0].counts.min() == count
    )


@pytest.mark.parametrize("at_once", [0, 2])
@pytest.mark.parametrize("seed", range(4))
def test_trees_on_bits_equal_the_reference_on_their_draws(seed, at_once, monkeypatch):
    monkeypatch.setattr("fastml.forest._growers.trees_a_call", lambda *_: at_once)
    (X, y), weights = bits(seed, 260, 9, 2 + seed), np.arange(260) % 5 + seed % 2
    forest = ForestClassifier(2, max_features=None, random_state=seed).fit(X, y, weights)
    for number, tree in enumerate(forest.trees_):
        drawn = draws(seed, number, weights)
        assert_matches(tree, reference.grow(X[drawn > 0], y[drawn > 0], 2 + seed, drawn[drawn > 0]))


@pytest.mark.filterwarnings("ignore::fastml.FastmlWarning")
@pytest.mark.parametrize("seed", range(40))
def test_any_forest_on_bits_is_the_forest_on_bytes(seed):
    pick = random.Random(seed).choice
    n_rows, width = pick([5, 63, 64, 65, 700, 2048, 9000]), pick([1, 3, 64, 65, 300])
    X, y = bits(seed, n_rows, width, pick([2, 3, 5]))
    X[:, 1 :: pick([2, 1000])] &= X[:, :1]
    X[:2] = [[0], [1]]
    weights = pick([None, np.arange(1, n_rows + 1) % 3, 1.1 ** (np.arange(n_rows) % 99)])
    options = pick([{}, {"bootstrap": False}, {"max_samples": 0.6}, {"max_samples": 12.0}])
    options |= pick([{}, {"min_samples_leaf": 4}, {"min_gain": 0.05}, {"max_depth": 3}])
    model = ForestClassifier(5, max_features=pick([1, "sqrt", 0.4, None]), **options)
    ours, theirs = (clone(model).fit(rows, y, weights).trees_ for rows in (X, 3 * X))
    for one, other in zip(ours, theirs, strict=True):
        assert_array_equal(one.column, other.column)
        assert_array_equal(one.counts, other.counts)


@pytest.mark.parametrize("n_draws", [255, 256, 300, 65_535, 65_536, 70_000])
def test_a_row_may_be_drawn_any_number_of_times(n_draws):
    (X, y), weights = bits(0, 40, 70, 3), np.append(1e4, np.ones(39))
    model = ForestClassifier(3, max_samples=n_draws)
    ours, theirs = (clone(model).fit(rows, y, weights).trees_ for rows in (X, 3 * X))
    for one, other in zip(ours, theirs, strict=True):
        assert one.counts[0].sum() == n_draws
        assert_array_equal(one.column, other.column)
        assert_array_equal(one.counts, other.counts)


@pytest.mark.parametrize("kind", [ForestClassifier, ForestRegressor])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("weights", [None, np.arange(1500) % 4 / 3])
def test_addends_change_no_tree(kind, layout, weights, monkeypatch):
    X, y = numbers(0, 1500, 8)
    y = y > np.median(y) if kind is ForestClassifier else np.maximum(0.1, y.round(1)) + 1e6
    plain = kind(3, max_features=6).fit(layout(X), y, weights)
    monkeypatch.setattr("fastml.forest._growers._FEW_ROWS", 0)
    assert_same_trees(clone(plain).fit(layout(X), y, weights), plain)


def test_thin_bits_give_the_forest_of_bytes():
    rng = np.random.default_rng(0)
    X = rng.random((2000, 300)) < 0.02
    y = X[:, :40].any(axis=1)
    assert_array_equal(
        ForestClassifier(3).fit(X, y).apply(X), ForestClassifier(3).fit(2 * X, y).apply(2 * X)
    )


@pytest.mark.parametrize("seed", range(2))
def test_a_rare_class_with_heavy_weights_is_scored_out_of_bag(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(24_000, 6))
    y = rng.random(24_000) < 1 / (1 + np.exp(6.3 - 2 * X[:, 0]))
    forest = ForestClassifier(class_weight="balanced").fit(X[:4000], y[:4000])
    assert not np.isnan(forest.oob_predictions_).any()
    assert forest.oob_score_ == pytest.approx(forest.score(X[4000:], y[4000:]), abs=0.005)
    assert forest.oob_importances_.argmax() == 0


def test_heavy_noisy_rows_are_scored_out_of_bag():
    rng = np.random.default_rng(0)
    X, is_noisy = rng.normal(size=(24_000, 4)), rng.random(24_000) < 0.06
    y, weights = X[:, 0] + rng.normal(size=24_000) * np.where(is_noisy, 4, 0.3), 1 + 49 * is_noisy
    forest = ForestRegressor().fit(X[:4000], y[:4000], weights[:4000])
    held_out = forest.score(X[4000:], y[4000:], weights[4000:])
    assert forest.oob_score_ == pytest.approx(held_out, abs=0.08)


def test_rows_keep_their_share_of_the_draws():
    weights = np.append(np.full(50, 20), np.ones(950))
    forest = ForestClassifier(200, max_depth=0).fit(np.zeros((1000, 1)), weights > 1, weights)
    assert forest.predict_proba([[0]])[0, 1] == pytest.approx(1000 / 1950, abs=0.01)


def test_a_class_without_weight_counts_in_the_score():
    forest = ForestClassifier(40, class_weight={"top": 0}).fit(FRAME, GRADE)
    predicted = forest.classes_[forest.oob_predictions_.argmax(axis=1)]
    assert forest.oob_score_ == pytest.approx(np.mean(predicted == GRADE))


def test_out_of_bag_results_follow_the_costs(tmp_path):
    forest = ForestClassifier(40, costs={"top": 30}).fit(FRAME, GRADE)
    costed = forest.oob_score_
    assert forest.oob_errors_[-1] == pytest.approx(1 - costed)
    fastml.save(forest, tmp_path / "m")
    assert forest.set_params(costs=None).oob_score_ > costed
    assert forest.oob_score_ == ForestClassifier(40).fit(FRAME, GRADE).oob_score_
    assert forest.oob_errors_[-1] == pytest.approx(1 - forest.oob_score_)
    loaded = fastml.load(tmp_path / "m")
    assert loaded.oob_score_ == costed
    fastml.save(loaded.set_params(costs=None), tmp_path / "m")
    for stale in loaded, fastml.load(tmp_path / "m"):
        with pytest.raises(AttributeError, match="under other costs"):
            stale.oob_score_  # noqa: B018


def test_a_forest_that_would_not_fit_in_memory_is_refused_early(monkeypatch):
    X, y = numbers(0, 4000)[0], np.arange(4000) % 200
    small = ForestClassifier(12).fit(X, y)
    monkeypatch.setattr("fastml.runtime._limits.free_memory", lambda: 60_000_000)
    with pytest.raises(ValueError, match="a forest of 100 such trees would need"):
        ForestClassifier().fit(X, y)
    with pytest.raises(ValueError, match="predicting with .* nodes would need"):
        small.predict(X)


def test_a_forest_cuts_in_the_middle_of_a_stretch_without_rows():
    """Another group's rows fill the stretch with thresholds. A lone tree takes the first."""
    group, size = (
        np.repeat([0, 0, 1], 60),
        np.r_[np.zeros(60), np.full(60, 31), np.arange(60) % 30 + 1],
    )
    X, y = {"group": group, "size": size}, np.repeat([0, 1, 2], 60)
    forest = fastml.ForestClassifier(5, max_features=None, min_samples_leaf=1).fit(X, y)
    assert forest.predict({"group": [0, 0], "size": [12, 19]}).tolist() == [0, 1]


def test_looking_at_a_forest_runs_no_out_of_bag_pass():
    model = fastml.ForestRegressor(3).fit(np.arange(50)[:, None], np.arange(50))
    assert "trees_" in dir(model)
    assert model._repr_html_()
    assert model._bagged == {}
