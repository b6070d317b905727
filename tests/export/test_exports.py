"""Exports run in real engines, and give the model's own predictions."""

import datetime
import functools
import unicodedata

import duckdb
import numpy as np
import onnx
import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier

import fastml
from fastml import export_onnx, export_sql
from fastml.cli._main import main
from tests.export.conftest import in_duckdb
from tests.samples import houses, numbers, seeds, views

NASTY = "a'b\"c; -- \\ \n%s$1"
LEVELS = ["São Paulo", "ΟΔΟΣ", "İz mir", "x__y_", NASTY, "o'hara", None]
PAIRS = [("size", "town"), ("size", "day"), ("town", "code")]
COSTS = [[0, 1, 3], [4, 0, 1], [1, 2, 0]]
MODELS = {
    "tree": (fastml.TreeClassifier(max_depth=6), 3),
    "costed tree": (
        fastml.TreeClassifier(costs=COSTS, category_splits="subset", gap_side="best", shrinkage=1),
        3,
    ),
    "one-vs-rest": (fastml.OneVsRestTreeClassifier(resolver="probability", max_depth=4), 3),
    "regression tree": (fastml.TreeRegressor(target_transform="log1p"), 0),
    "forest": (fastml.ForestClassifier(4, max_depth=5), 3),
    "regression forest": (fastml.ForestRegressor(3, max_depth=4), 0),
    "ridge": (fastml.Ridge(target_transform="log1p"), 0),
    "logistic": (fastml.LogisticRegression(), 2),
    "multinomial": (fastml.LogisticRegression(costs=COSTS, fill_missing=0), 3),
    "gamma": (fastml.GeneralizedLinearRegressor(family="gamma"), 0),
    "additive": (fastml.AdditiveRegressor(pairs=PAIRS, max_knots=6), 0),
    "additive classes": (fastml.AdditiveClassifier(pairs=PAIRS[:1], max_knots=4), 3),
}
every_model = pytest.mark.parametrize("name", MODELS)
few = settings(max_examples=2, suppress_health_check=[HealthCheck.function_scoped_fixture])
pytestmark = pytest.mark.filterwarnings("ignore::fastml.FastmlWarning")  # Many levels are unseen.


def raw_table(rng, n_rows):
    def incomplete(cells):
        return pd.Series(cells).where(rng.random(n_rows) > 0.1)

    return pd.DataFrame(
        {
            "size": incomplete(rng.lognormal(0, 2, n_rows)),
            NASTY: 1e9 + rng.normal(size=n_rows),
            "flag": rng.random(n_rows) < 0.4,
            "share": rng.random(n_rows).astype(np.float32),
            "town": rng.choice(np.array(LEVELS), n_rows),
            "code": rng.integers(0, 4, n_rows),
            "rank": pd.Categorical(
                incomplete(rng.choice(["lo", "mid", "hi"], n_rows)),
                ["lo", "mid", "hi"],
                ordered=True,
            ),
            "day": incomplete(
                np.datetime64("2024-01-01", "us") + rng.integers(0, 10**13, n_rows).astype("m8[us]")
            ),
        }
    )


def case(name, seed):
    """A fitted model, and rows at and beside its thresholds, with gaps and unseen levels."""
    (model, n_classes), rng = MODELS[name], np.random.default_rng(seed)
    X, tidy = raw_table(rng, 150), bool(seed % 2)
    y = (
        X["size"].fillna(3).rank() / 50
        + X.flag
        + X.town.isin(LEVELS[::2])
        + X.day.rank().fillna(9) / 99
    )
    y = (y + X.code % 2 + X["rank"].cat.codes % 3 + X.share + rng.random(150)).to_numpy()
    y = (
        np.array([NASTY, "b", "=c"])[np.argsort(np.argsort(y)) * n_classes // 150]
        if n_classes
        else y
    )
    model = clone(model).set_params(tidy_text=tidy, categorical_features=["code"]).fit(X, y)
    rows, edges = pd.concat([X, raw_table(rng, 60)], ignore_index=True), []
    for tree in views(model) if hasattr(model, "apply") else ():
        for column, limit in zip(tree.column, tree.threshold):
            for value in (
                np.nextafter(limit, [-np.inf, limit, np.inf])
                if column < 2 and limit == limit
                else ()
            ):
                edges.append(X.iloc[rng.integers(0, 150, 2)].assign(**{X.columns[column]: value}))
    rows = pd.concat([rows, *edges[:90]], ignore_index=True).astype({"rank": object, "code": float})
    rows.loc[150:155, ["town", "rank"]], rows.loc[156:160, ["code", NASTY]] = "new", np.nan
    rows.loc[161:163, "code"] = 77
    untidy = [
        " SÃO \t\u2003PAULO\n",
        unicodedata.normalize("NFD", "sÃo_paulo"),
        "οδος",
        "i̇z_MIR",
        "x_ y_",
        "x  y_",
        "x__y ",
        "\u00a0",
    ]
    rows.loc[170:177, "town"] = untidy
    return model, rows


def assert_the_models(model, rows, predicted, shares):
    if is_classifier(model):
        assert predicted.tolist() == model.predict(rows).tolist()
        assert_allclose(shares, model.predict_proba(rows), atol=1e-9, rtol=0)
    else:
        assert_allclose(predicted, model.predict(rows), atol=1e-9, rtol=1e-9)


def check_sql(engine, model, rows):
    dialect, run = engine
    result = run(export_sql(model, dialect=dialect, keep=["id"]), rows.assign(id=range(len(rows))))
    shares = [f"probability_{label}" for label in getattr(model, "classes_", ())]
    assert [*result] == ["id", "prediction", *shares]
    result = result.sort_values("id")
    assert_the_models(model, rows, result.prediction, result[shares].to_numpy(float))


def feed(cells):
    if cells.dtype.kind == "M":
        return ((cells - pd.Timestamp(0, tz=cells.dt.tz)) / pd.Timedelta(days=1)).to_numpy(float)
    if cells.name == "code" or cells.dtype.kind == "O":
        return np.array(["" if pd.isna(cell) else str(cell) for cell in cells], object)
    return cells.to_numpy(float)


def run_onnx(content, inputs):
    onnxruntime = pytest.importorskip("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(content, options).run(None, inputs)


def check_onnx(model, rows):
    onnx.checker.check_model(content := export_onnx(model), full_check=True)
    assert {each.domain for each in onnx.load_from_string(content).opset_import} == {
        "",
        "ai.onnx.ml",
    }
    inputs = (
        {"X": rows}
        if isinstance(rows, np.ndarray)
        else {name: feed(cells) for name, cells in rows.items()}
    )
    predicted, *shares = run_onnx(content, inputs)
    assert_the_models(model, rows, predicted, shares and shares[0])


@every_model
@pytest.mark.parametrize("tidy", [0, 1])
@few
@given(seeds)
def test_sql_gives_the_models_predictions(engine, name, tidy, seed):
    check_sql(engine, *case(name, 2 * seed + tidy))


@every_model
@pytest.mark.parametrize("tidy", [0, 1])
@few
@given(seeds)
def test_onnx_gives_the_models_predictions(name, tidy, seed):
    check_onnx(*case(name, 2 * seed + tidy))


@every_model
def test_onnx_of_an_array(name):
    (X, y), (model, n_classes) = numbers(0, 90, 3), MODELS[name]
    X[::7, 0], X[:, 2] = np.nan, np.where(X[:, 1] > 2, np.nan, np.arange(90) % 3)
    model = clone(model).set_params(
        categorical_features=[2], **{"pairs": [(0, 2)]} if "additive" in name else {}
    )
    model.fit(X, np.argsort(np.argsort(y)) % n_classes if n_classes else np.abs(y))
    check_onnx(model, np.vstack([X, X + 0.5]))


@pytest.mark.parametrize("labels", [[True, False], [7, -1], [2.0, 1.0], ["only", "only"]])
def test_labels_keep_their_type(engine, labels):
    rows = pd.DataFrame({"x": [0.5, 1.5]})
    check_sql(engine, model := fastml.TreeClassifier().fit(rows, labels), rows)
    check_onnx(model, rows)


def test_a_deep_tree_many_trees_and_extreme_thresholds(engine):
    rows = pd.DataFrame({"x": np.arange(600.0)})
    check_sql(
        engine,
        deep := fastml.TreeClassifier(max_thresholds=None).fit(rows, np.arange(600) % 2),
        rows,
    )
    assert deep.get_depth() > 500
    check_onnx(deep, rows)
    check_sql(engine, fastml.ForestRegressor(1100, max_depth=1).fit(rows, rows.x), rows[::50])
    rows = pd.DataFrame({"x": np.random.default_rng(0).lognormal(0, 90, 150)})
    model = fastml.TreeRegressor().fit(rows, np.arange(150))
    limits = model.tree_.threshold[model.tree_.column == 0]
    check_sql(engine, model, pd.DataFrame({"x": np.append(limits, np.nextafter(limits, np.inf))}))


def test_far_scores_and_several_targets(engine):
    rows = pd.DataFrame({"x": [0.0, 1, 2, 3, 4, 5]})
    for y in [0, 0, 0, 1, 1, 1], [0, 0, 1, 1, 2, 2]:
        check_sql(engine, model := fastml.LogisticRegression().fit(rows, y), 1e5 * (rows - 2))
        check_onnx(model, 1e5 * (rows - 2))
    ridge = fastml.Ridge().fit(rows, np.column_stack([rows.x, -(rows.x**2)]))
    result = engine[1](export_sql(ridge, dialect=engine[0]), rows)
    assert_allclose(result[["prediction_0", "prediction_1"]], ridge.predict(rows))
    check_onnx(ridge, rows)


def test_truth_values_and_dates_as_levels(engine):
    rows = pd.DataFrame(
        {"flag": [True, False] * 4, "day": pd.date_range("2024-01-01", periods=8, freq="12h")}
    )
    check_sql(engine, fastml.Ridge(categorical_features=[0, 1]).fit(rows, np.arange(8) ** 2), rows)


def test_a_small_trees_sql_is_readable():
    model = fastml.TreeRegressor().fit(
        {"age": [20, 30, 40, 40], "make": ["kia", "kia", "kia", "bmw"]}, [1, 1, 7, 9]
    )
    expected = """
    CASE
      WHEN "age" <= 35.0 OR "age" IS NULL THEN 1.0
      WHEN "make" = 'bmw' THEN 9.0
      ELSE 7.0
    END"""
    assert expected in export_sql(model, dialect="sqlite")


def test_what_cannot_be_reproduced_is_refused_by_name():
    frame, price, grade = houses()
    tied = fastml.OneVsRestTreeClassifier(resolver="probability").fit([[0], [0]], ["a", "b"])
    for export in export_sql, export_onnx:
        with pytest.raises(ValueError, match="resolver='prototype'"):
            export(fastml.OneVsRestTreeClassifier().fit(frame, grade))
        with pytest.raises(ValueError, match="tie between the classes 'a' and 'b'"):
            export(tied)
    check_onnx(tied.set_params(costs={}), np.zeros((1, 1)))
    for columns, dialect, cause in [
        (["a", "A"], "sqlite", "two columns named 'a'"),
        (["a", "b" * 64], "postgres", "63 bytes"),
        (["a", "b\0"], "duckdb", "NUL"),
        ([f"x{at}" for at in range(1700)], "postgres", "limit of 1,600"),
    ]:
        with pytest.raises(ValueError, match=cause):
            export_sql(fastml.Ridge().fit(dict.fromkeys(columns, (0, 1)), [0, 1]), dialect=dialect)
    with pytest.raises(ValueError, match="cases in a query for SQLite are past the limit"):
        export_sql(fastml.ForestRegressor(2000).fit(frame, price), dialect="sqlite")
    with pytest.raises(ValueError, match="column 1 holds text"):
        export_onnx(fastml.Ridge().fit(frame.to_numpy(), price))


def test_the_command_line(tmp_path, capsys):
    frame, _, grade = houses()
    frame = frame.rename(columns=str.title).assign(City=frame.city.str.upper(), id=range(300))
    frame.assign(grade=grade).to_csv(data := tmp_path / "d.csv", index=False)
    path = str(tmp_path / "m")
    assert (
        main(
            [
                "train",
                str(data),
                *["--target", "grade", "--drop", "id", "--model", "tree", "--output"],
                path,
            ]
        )
        == 0
    )
    capsys.readouterr()
    assert main(["export", path, "--format", "sql", "--keep", "id"]) == 0
    assert (
        in_duckdb(capsys.readouterr().out, frame).prediction.tolist()
        == fastml.load(path).predict(frame).tolist()
    )
    assert main(["export", path, "--format", "onnx", "--output", str(tmp_path / "m.onnx")]) == 0
    assert (tmp_path / "m.onnx").read_bytes() == export_onnx(fastml.load(path))
    assert (
        main(
            [
                "predict",
                path,
                str(data),
                "--explain",
                "--probabilities",
                "--output",
                str(tmp_path / "p.csv"),
            ]
        )
        == 0
    )
    written = pd.read_csv(tmp_path / "p.csv")
    assert_allclose(
        written.filter(regex="^(base|contribution_.*)_top$").sum(axis=1),
        written.probability_top,
        atol=1e-12,
    )


def test_nanosecond_labels_are_dates(engine):
    rows, labels = pd.DataFrame({"x": [0.5, 1.5]}), np.array(["2024-01-01", "2024-06-01"], "M8[ns]")
    model = fastml.TreeClassifier(costs={pd.Timestamp("2024-01-01"): 2}).fit(rows, labels)
    result = engine[1](export_sql(model, dialect=engine[0]), rows)
    served = run_onnx(export_onnx(model), {"x": feed(rows.x)})[0]
    expected = ["2024-01-01 00:00:00", "2024-06-01 00:00:00"]
    assert result.prediction.tolist() == served.tolist() == expected
    assert [*result][1:] == [f"probability_{label}" for label in expected]


def odd_columns(rng, n_rows):
    return {
        "id": [f"Name {at}" for at in range(n_rows)],
        "constant": np.full(n_rows, 3.0),
        "one level": ["Only"] * n_rows,
        "empty": np.full(n_rows, np.nan),
        "blank": [" "] * n_rows,
        "code": np.full(n_rows, np.nan) if rng.random() < 0.5 else rng.integers(0, 3, n_rows),
        "tiny": 1e-50 * rng.random(n_rows),
        "huge": 1e50 * rng.random(n_rows),
        "nearly one": 1 + 1e-9 * rng.integers(0, 2, n_rows),
        "flag": rng.random(n_rows) < 0.5,
        "rare": np.where(np.arange(n_rows) == 0, 1.0, np.nan),
        "words": rng.choice(np.array(["nan", "<NA>", "b", None]), n_rows),
        "long": rng.choice(["é b" * 600, "x"], n_rows),
    }


@pytest.mark.parametrize("seed", range(6))
@every_model
def test_onnx_of_odd_schemas(name, seed):
    (model, n_classes), rng = MODELS[name], np.random.default_rng([seed, len(name)])
    every = pd.DataFrame(odd_columns(rng, 60))
    X = every[rng.choice(every.columns, rng.choice([1, 2, 6]), replace=False)]
    y = X.apply(lambda cells: pd.factorize(cells, sort=True)[0]).sum(axis=1).rank(method="first")
    arguments = (
        {"pairs": "auto"} if "additive" in name else {"costs": {}} if name == "one-vs-rest" else {}
    )
    model = clone(model).set_params(
        tidy_text=bool(seed % 2), categorical_features=[*{"code"} & {*X}], **arguments
    )
    model.fit(X, (y - 1) * n_classes // 60 if n_classes else y)
    check_onnx(model, X.replace({"b": "None"}).iloc[::2])
    check_onnx(model, X)


@pytest.mark.parametrize("scale", [1e-50, 1e-300, 1e50])
def test_onnx_of_a_single_column_of_any_scale(scale):
    rows = pd.DataFrame({"x": scale * np.arange(1.0, 9)})
    check_onnx(fastml.Ridge().fit(rows, np.arange(8)), rows)


@pytest.mark.parametrize("tidy", [False, True])
def test_onnx_of_a_column_of_names(tidy):
    rows = pd.DataFrame({"x": np.arange(60.0), "name": [f"N {at}" for at in range(60)]})
    check_onnx(fastml.AdditiveRegressor(tidy_text=tidy).fit(rows, rows.x), rows)


def test_onnx_refuses_levels_that_its_inputs_cannot_hold():
    with pytest.raises(ValueError, match="missing value from the level \"\" of column 'x'"):
        export_onnx(fastml.Ridge().fit({"x": ["", "a", None]}, [1, 2, 3]))
    with pytest.raises(ValueError, match="characters in a level of column 'x'"):
        export_onnx(fastml.Ridge(tidy_text=True).fit({"x": ["a" * 10**5, "b"]}, [1, 2]))
    with pytest.raises(ValueError, match="levels that a double cannot"):
        export_onnx(fastml.Ridge(categorical_features=[0]).fit([[2**53], [2**53 + 1]], [1, 2]))


@pytest.mark.parametrize("family", ["normal", "poisson"])
@pytest.mark.parametrize("kind", [fastml.GeneralizedLinearRegressor, fastml.AdditiveRegressor])
def test_the_exposure_is_part_of_the_query(engine, kind, family):
    frame, price, _ = houses()
    model = kind(family=family, exposure="area").fit(frame, price)
    check_sql(engine, model, frame.assign(area=frame.area - 10))
    query = export_sql(model, dialect=engine[0])
    assert engine[1](query, frame[:2].assign(area=[-1, np.nan])).prediction.isna().all()


@functools.cache
def shaped(zone):
    """A model with every kind of axis, and rows around its clock's changes."""
    rng = np.random.default_rng(0)

    def rows(first, last, n_rows):
        seconds = pd.Series(rng.integers(first // 900, last // 900, n_rows) * 900)
        times = pd.to_datetime(seconds.mask(rng.random(n_rows) < 0.02), unit="s", utc=bool(zone))
        return pd.DataFrame(
            {
                "time": times.dt.tz_convert(zone) if zone else times,
                "angle": rng.uniform(-720, 720, n_rows).round(),
                "size": rng.choice(["s", "m", "l", None], n_rows),
                "x": rng.normal(size=n_rows),
            }
        )

    frame = rows(1.6e9, 1.65e9, 1500)
    y = frame.time.dt.hour.fillna(0) * (frame.time.dt.day_of_week > 4) + frame.time.dt.month.fillna(
        0
    )
    shapes = {"angle": {"cycle": 360}, "size": {"order": ["s", "m", "l"]}, "x": "up"}
    pairs = [("time (time of day)", "time (day of week)"), ("angle", "time (day of year)")]
    model = fastml.AdditiveRegressor(shapes=shapes, pairs=[*pairs, ("size", "angle")])
    return model.fit(frame, y + frame.x**2 + np.sin(frame.angle / 57)), rows(-1e9, 4.2e9, 400)


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_cycles_and_shapes_in_sql(engine, zone):
    check_sql(engine, *shaped(zone))


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_cycles_and_shapes_in_onnx_and_in_a_file(zone, tmp_path):
    model, rows = shaped(zone)
    check_onnx(model, rows)
    fastml.save(model, tmp_path / "m")
    assert fastml.export_sql(fastml.load(tmp_path / "m")) == fastml.export_sql(model)
    assert fastml.export_text(fastml.load(tmp_path / "m")) == fastml.export_text(model)


SPELT = ["London", "New York", "02134", "7", "Zürich", "ΟΔΟΣ", "0 a", "AA", "aa", "1.50"]
FITTING = [
    " london",
    "NEW\u00a0 york ",
    "2134",
    "007",
    "ZU\u0308RICH",
    "οδοσ",
    "00 A",
    "AA",
    "aa",
    "1.5",
]


def model_of_spellings(kind, tidy):
    X, y = pd.DataFrame({"k": SPELT * 9}), np.arange(90) % 10 + 1.0
    model = kind(tidy_text=tidy).fit(X, y)
    rows = pd.DataFrame({"k": [*FITTING, "2134.0", "elsewhere"]})
    assert_allclose(model.predict(rows)[:11], model.predict(X)[[*range(10), 2]])
    return model, rows


@pytest.mark.parametrize("kind", [fastml.Ridge, fastml.TreeRegressor, fastml.AdditiveRegressor])
@pytest.mark.parametrize("tidy", [False, True])
def test_sql_takes_a_level_for_the_one_that_it_fits(engine, kind, tidy):
    (dialect, run), (model, rows) = engine, model_of_spellings(kind, tidy)
    query = export_sql(model, dialect=dialect, keep=["id"])
    for frame in rows, pd.DataFrame({"k": [2134, 7, 8]}), pd.DataFrame({"k": [2134.0, 1.5, 8]}):
        scored = run(query, frame.assign(id=range(len(frame)))).sort_values("id")
        assert_allclose(scored.prediction, model.predict(frame))
    assert run(query, pd.DataFrame({"k": ["Aa"], "id": [0]})).prediction.isna()[0] != tidy


@pytest.mark.parametrize("tidy", [False, True])
def test_onnx_takes_a_level_for_the_one_that_it_fits(tidy):
    runtime, (model, rows) = (
        pytest.importorskip("onnxruntime"),
        model_of_spellings(fastml.Ridge, tidy),
    )
    session = runtime.InferenceSession(export_onnx(model))
    for frame in rows, pd.DataFrame({"k": SPELT}):
        assert_allclose(session.run(None, {"k": frame.k.to_numpy(object)})[0], model.predict(frame))
    if not tidy:
        with pytest.raises(Exception, match="out of data bounds"):
            session.run(None, {"k": np.array(["Aa"], object)})
    model = fastml.Ridge(categorical_features=[0]).fit([[0.1], [0.3]], [1, 2])
    singles = np.float32([[0.1], [0.3]]).astype(float)
    scored = runtime.InferenceSession(export_onnx(model)).run(None, {"X": singles})[0]
    assert_allclose(scored, model.predict([[0.1], [0.3]]))


def test_a_polars_time_column_in_duckdb():
    frame = pl.DataFrame({"at": [datetime.time(hour, 30) for hour in range(24)]})
    for model in fastml.Ridge(), fastml.Ridge(categorical_features=["at"]):
        query = export_sql(model.fit(frame, np.arange(24)))
        with duckdb.connect() as database:
            database.register("data", frame.to_arrow())
            assert_allclose(np.ravel(database.execute(query).fetchall()), model.predict(frame))


def test_a_lasso_that_keeps_only_the_weight_of_a_gap(engine):
    x = np.tile([0, 1, np.nan, 0, 1], 20)
    X, (dialect, run) = pd.DataFrame({"x": 3 * x}), engine
    model = fastml.GeneralizedLinearRegressor(l1_ratio=1).fit(X, np.isnan(x))
    assert model.coef_[0] == 0 < model.coef_[1]
    assert_allclose(run(export_sql(model, dialect=dialect), X).prediction, model.predict(X))
    assert fastml.export_table(model)["value"][2] == pytest.approx(model.coef_[1])
