import contextlib
import datetime
import os
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.sizeof import sizeof
from distributed import Client, LocalCluster, default_client
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import fastml
from fastml import OneVsRestTreeClassifier, Ridge, RidgeCV, TreeClassifier
from fastml.cli._main import main
from fastml.data._parts import Totals
from fastml.distributed import fit, predict
from fastml.distributed._fitting import _workers
from fastml.distributed._growth import ClusterGrower
from fastml.distributed._partitions import _Measured
from tests.io.test_batches import sorted_houses
from tests.samples import assert_same_trees, bits, houses, numbers, partitioned

pytestmark = pytest.mark.slow


@contextlib.contextmanager
def connected_alone(n_workers=1):
    """A cluster in this process, which no other test uses."""
    cluster = LocalCluster(
        n_workers=n_workers, threads_per_worker=1, processes=False, dashboard_address=None
    )
    with cluster, Client(cluster, set_as_default=False) as own:
        yield own


@pytest.mark.parametrize("kind", [TreeClassifier, OneVsRestTreeClassifier])
@pytest.mark.parametrize(
    ("sizes", "max_local_rows"), [((900,), None), ((0, 1, 500, 0, 399), 60), ((300,) * 3, 200)]
)
def test_bits_give_the_same_trees(client, kind, sizes, max_local_rows):
    X, y = bits(0, 900, 70)
    rows, labels = da.from_array(X, (sizes, 50)), da.from_array(y, 250)
    model = fit(kind(max_depth=9), rows, labels, client, max_local_rows=max_local_rows)
    assert_same_trees(model, whole := kind(max_depth=9).fit(X, y))
    assert_array_equal(client.compute(predict(model, rows), sync=True), whole.predict(X))


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize(
    "model", [TreeClassifier(class_weight="balanced"), Ridge(), RidgeCV(), RidgeCV(cv=4)], ids=str
)
def test_frames_agree_on_one_schema(client, seed, model):
    frame, price, grade, weights = sorted_houses(seed)
    y = grade if isinstance(model, TreeClassifier) else price
    table = partitioned(frame.assign(y=y), [0, 4, 4, 30, 100])
    fitted = fit(
        clone(model),
        table[list(frame)],
        table["y"],
        client,
        sample_weight=weights,
        max_local_rows=20,
    )
    whole = clone(model).fit(frame, y, weights)
    predicted = client.compute(predict(fitted, table), sync=True)
    assert predicted.index.equals(frame.index)
    if y is grade:
        assert_same_trees(fitted, whole)
        assert predicted.tolist() == whole.predict(frame).tolist()
    else:
        assert_allclose(predicted, whole.predict(frame), rtol=1e-8)
        assert_allclose(getattr(fitted, "cv_rmse_", 0), getattr(whole, "cv_rmse_", 0), rtol=1e-8)


def test_several_targets_and_unknown_lengths(client):
    X, y = numbers(0, 200, 4, 2)
    rows, targets = da.from_array(X, 30), da.from_array(y, 30)
    model = fit(RidgeCV(cv=3), rows[rows[:, 0] > 0], targets[rows[:, 0] > 0], client)
    expected = RidgeCV(cv=3).fit(X[X[:, 0] > 0], y[X[:, 0] > 0])
    assert_allclose(model.cv_rmse_, expected.cv_rmse_)
    assert_allclose(client.compute(predict(model, rows), sync=True), expected.predict(X))


def test_bad_input_is_a_value_error(client):
    X, y = numbers(1)
    rows = da.from_array(X, 20)
    for arguments, cause in [
        ((rows, y[1:]), "inconsistent"),
        ((rows * np.inf, y), "infinity"),
        ((X, y), "Dask"),
        ((rows[:0], y[:0]), "empty"),
    ]:
        with pytest.raises(ValueError, match=cause):
            fit(Ridge(), *arguments, client)


@pytest.mark.parametrize(
    "model",
    [
        "tree --target grade",
        "ridge --target price",
        "logistic --target grade",
        "regression-tree --target price",
        "forest --target grade --n-estimators 5",
        "additive --target price",
    ],
)
def test_the_command_line(client, tmp_path, model):
    frame, price, grade = houses()
    frame.assign(price=price.round(), grade=grade).to_parquet(
        tmp_path / "d.parquet", row_group_size=70
    )
    line = ["train", str(tmp_path / "d.parquet"), "--model", *model.split(), "--output"]
    assert main([*line, str(tmp_path / "a"), "--scheduler", client.scheduler.address]) == 0
    assert main([*line, str(tmp_path / "b")]) == 0
    rows = frame.assign(price=price, grade=grade)
    remote, local = (fastml.load(tmp_path / name).predict(rows).tolist() for name in "ab")
    assert remote == pytest.approx(local)


def test_a_worker_killed_during_growth(client, monkeypatch):
    (X, y), choose, killed = bits(1, 2000, 30), ClusterGrower._choose_level, []

    def kill_then_choose(sample, level, depth):
        if depth == 2:
            holder = next(iter(filter(None, client.who_has(sample.blocks).values())))[0]
            killed.append(client.run(os.getpid)[holder])
            os.kill(killed[0], signal.SIGKILL)
        return choose(sample, level, depth)

    monkeypatch.setattr(ClusterGrower, "_choose_level", kill_then_choose)
    model = fit(TreeClassifier(), da.from_array(X, 250), y, client, max_local_rows=100)
    assert len(killed) == 1
    assert_same_trees(model, TreeClassifier().fit(X, y))


def test_a_worker_killed_during_a_ridge_pass(client, tmp_path):
    X, y = numbers(2, 400)

    def read(start):
        if start == 200 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return X[start : start + 50]

    client.wait_for_workers(2)
    rows = da.concatenate(
        [da.from_delayed(dask.delayed(read)(at), (50, 5), float) for at in range(0, 400, 50)]
    )
    assert_allclose(fit(Ridge(), rows, y, client).coef_, Ridge().fit(X, y).coef_)
    assert (tmp_path / "died").exists()


def test_without_a_client_none_is_left_open():
    X, y = bits(2)
    assert_same_trees(fit(TreeClassifier(), da.from_array(X, 70), y), TreeClassifier().fit(X, y))
    with pytest.raises(ValueError, match="No clients"):
        default_client()


def merged_frame():
    rng = np.random.default_rng(0)
    left = pd.DataFrame({"k": rng.permutation(4000), "x": rng.normal(size=4000)})
    right = left.assign(y=3 * left.x).drop(columns="x").sample(frac=1, random_state=0)
    return dd.from_pandas(left, 8).merge(dd.from_pandas(right, 8, sort=False), on="k")


def test_a_merge_keeps_rows_and_targets_together(client):
    frame = merged_frame()
    for each in None, client:
        assert_allclose(fit(Ridge(0), frame[["x"]], frame.y, each).coef_, [3])
    with pytest.raises(ValueError, match="may not pair up"):
        fit(Ridge(0), frame[["x"]].to_dask_array(), frame.y.to_dask_array(), client)
    with pytest.raises(ValueError, match="may not pair up"):
        fit(Ridge(0), da.ones((4000, 1)), frame.y, client)


@pytest.mark.parametrize("model", [Ridge(), TreeClassifier()], ids=str)
def test_as_many_partitions_with_other_borders_are_lined_up(client, model):
    frame, price, _ = houses()
    y = pd.Series(price // 50)
    fitted = fit(clone(model), partitioned(frame, [50, 150]), partitioned(y, [100, 200]), client)
    with pytest.raises(ValueError, match="different index labels"):
        fit(clone(model), partitioned(frame[::-1], [100]), partitioned(y, [100]), client)
    assert_allclose(fitted.predict(frame), clone(model).fit(frame, y).predict(frame))


def test_partitions_that_change_between_passes_are_refused(client):
    X, y = numbers(0, 100)
    weights = da.ones(100, chunks=50).map_blocks(lambda w: np.random.lognormal(0, 5, len(w)))
    with pytest.raises(ValueError, match="differ in sample_weight"):
        fit(TreeClassifier(), da.from_array(X, 50), y > 0, client, sample_weight=weights)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        fastml.TreeRegressor(max_depth=6),
        TreeClassifier(category_splits="subset", gap_side="best"),
        fastml.OneVsRestTreeClassifier(max_depth=3),
    ],
    ids=lambda model: type(model).__name__,
)
def test_levels_grown_on_the_cluster_give_the_local_tree(client, model, weighted):
    frame, price, grade = houses(3)
    y = grade if hasattr(model, "beta") else np.where(frame.area > 70, 0.1, price)
    weights = np.random.default_rng(0).uniform(0.5, 2, 300) if weighted else None
    rows, local = partitioned(frame, [40, 40, 190]), clone(model).fit(frame, y, weights)
    remote = fit(clone(model), rows, y, client, sample_weight=weights, max_local_rows=40)
    assert_same_trees(remote, local)
    assert fastml.export_rules(remote) == fastml.export_rules(local)
    assert remote.predict(frame).tolist() == pytest.approx(local.predict(frame).tolist())


def test_a_forest_is_the_local_one_if_its_rows_fit_a_worker(client):
    frame, price, _ = houses(4)
    local = fastml.ForestRegressor(13).fit(frame, price)
    remote = fit(clone(local), partitioned(frame, [100, 100]), price, client)
    assert remote.predict(frame).tobytes() == local.predict(frame).tobytes()
    assert remote.oob_importances_.tobytes() == local.oob_importances_.tobytes()


def test_a_forest_on_shards(client):
    frame, price, _ = houses(5, 3000)
    frame, price = frame.iloc[order := np.argsort(price)], price[order]
    model = fit(
        fastml.ForestRegressor(30),
        partitioned(frame, [900, 2000]),
        price,
        client,
        max_local_rows=1000,
    )
    assert {tree.counts[0, 0] for tree in model.trees_} == {1000}
    assert model.score(*houses(6)[:2]) == pytest.approx(model.oob_score_, abs=0.02)
    assert model.oob_score_ > 0.95
    assert not hasattr(model, "oob_predictions_")


@pytest.mark.parametrize("model", [Ridge(), fastml.ForestRegressor(3)], ids=str)
def test_a_fit_ends_when_every_worker_has_died(model):
    X, y = numbers(0)
    with connected_alone() as own, dask.config.set({"fastml.worker-timeout": "1s"}):
        own.retire_workers(list(own.nthreads()), close_workers=True)
        with pytest.raises(TimeoutError, match="lost all its workers"):
            fit(model, da.from_array(X), da.from_array(y), own)


def test_every_worker_is_seen():
    with connected_alone(n_workers=7) as own:
        assert len(_workers(own)) == 7


def test_dask_knows_the_size_of_results():
    X, y = numbers(0, 20_000)
    part = Ridge()._reader().read_all(X, y, None)
    tree = fastml.TreeRegressor().fit(X, y)._model.trees[0]
    assert sizeof(_Measured(Totals(), None, part.table)) == pytest.approx(X.nbytes, rel=0.1)
    assert sizeof([tree]) > tree.sums.nbytes


@pytest.mark.parametrize("cells", [[True, None, False], [datetime.date(2024, 1, 1), None, None]])
def test_objects_that_dask_makes_text(client, cells):
    frame = pd.DataFrame({"k": cells * 10, "name": ["True", "a", "b"] * 10, "y": np.arange(30.0)})
    table = dd.from_pandas(frame, 2)
    with pytest.raises(ValueError, match="turned column 'k' of X"):
        fit(Ridge(), table[["k"]], table.y, client)
    fit(Ridge(), table[["name"]], table.y, client)
    with dask.config.set({"dataframe.convert-string": False}):
        table = dd.from_pandas(frame, 2)
    whole = Ridge().fit(frame[["k"]], frame.y)
    assert_allclose(fit(Ridge(), table[["k"]], table.y, client).coef_, whole.coef_, atol=1e-12)


@pytest.mark.parametrize("family", ["normal", "poisson"])
@pytest.mark.filterwarnings("ignore:the best alpha")
def test_the_lasso_is_tuned_as_in_memory(client, family):
    frame, price, _ = houses()
    table = partitioned(frame.assign(y=price), [0, 4, 4, 130, 300])
    model = fastml.GeneralizedLinearRegressor(l1_ratio=1, family=family)
    options = {"alphas": [3, 300], "cv": 2}
    ours = fastml.distributed.tune_alpha(model, table[list(frame)], table.y, client, **options)
    expected = fastml.tune_alpha(model, frame, price, **options)
    assert_allclose(ours.scores, expected.scores, 1e-6)
    assert_allclose(
        ours.best_estimator.predict(frame), expected.best_estimator.predict(frame), 1e-6
    )


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_fit_without_a_hessian(client, l1_ratio, monkeypatch):
    X, y = numbers(0, 200, 4)
    model = fastml.LogisticRegression(l1_ratio=l1_ratio)
    expected = clone(model).fit(X, y > np.median(y)).coef_
    monkeypatch.setattr("fastml.linear.glm._solving._can_hold_hessian", lambda _: False)
    fit(model, da.from_array(X, (100, 4)), da.from_array(y > np.median(y), 100), client)
    assert_allclose(model.coef_, expected, atol=1e-5)
