import csv
import json
import os

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.io import savemat
from sklearn.model_selection import TimeSeriesSplit

import fastml
from fastml import OneVsRestTreeClassifier, Ridge, RidgeCV, TreeClassifier
from tests.samples import ROOT, assert_same_trees, bits, houses

FRAME, PRICE, GRADE = houses()
TREE = "d.csv --target grade --drop price --model"
RIDGE = "d.csv --target price --drop grade --model ridge"


@pytest.fixture(autouse=True)
def table(run):
    FRAME.assign(price=PRICE, grade=GRADE).to_csv("d.csv", index=False)


def test_train_predict_and_show(run):
    run(f"train {TREE} tree --output m --max-depth 3 --class-weight", '{"Top": 2}')
    expected = TreeClassifier(max_depth=3, class_weight={"top": 2}).fit(FRAME, GRADE)
    assert_same_trees(fastml.load("m"), expected)
    assert run("predict m d.csv")[0].split() == ["prediction", *expected.predict(FRAME)]
    assert fastml.export_text(expected) in run("show m")[0]
    assert run("show m --format rules")[0] == fastml.export_rules(expected)


def test_cv(run):
    report = json.loads(run(f"cv {TREE} one-vs-rest --resolver depth --cv 4 --json --plots p")[0])
    expected = fastml.cross_validate(OneVsRestTreeClassifier(resolver="depth"), FRAME, GRADE, cv=4)
    assert report["confusion_matrix"] == expected.confusion_matrix.tolist()
    report = json.loads(run(f"cv {RIDGE} --log-target --weight lift --json --plots p")[0])
    model, X = Ridge(target_transform="log1p"), FRAME.drop(columns="lift")
    assert report["rmse"] == pytest.approx(
        fastml.cross_validate(model, X, PRICE, sample_weight=FRAME.lift).rmse
    )
    assert sorted(os.listdir("p")) == [
        "confusion-matrix.png",
        "lift.png",
        "predictions.png",
        "residuals.png",
        "target.png",
    ]


def test_tune_keeps_the_winner(run):
    run(f"tune {TREE} tree --rule min --output m --plots p")
    assert_same_trees(
        fastml.load("m"), fastml.pruning_curve(TreeClassifier(), FRAME, GRADE).best_estimator("min")
    )
    found = json.loads(run(f"tune {TREE} one-vs-rest --per-class --json --plots p")[0])
    search = fastml.tune_beta(OneVsRestTreeClassifier(), FRAME, GRADE, per_class=True)
    assert found["best_beta"] == search.best_beta.tolist()
    assert "best alpha" in run(f"tune {RIDGE} --cv 5 --output m --plots p")[0]
    assert_allclose(fastml.load("m").cv_rmse_, RidgeCV(cv=5).fit(FRAME, PRICE).cv_rmse_)
    assert sorted(os.listdir("p")) == [
        "alpha.png",
        "beta.png",
        "pruning.png",
        "tree.png",
        "trees.png",
    ]


@pytest.mark.parametrize("name", ["d.mat", "d.npz", "d.txt --no-header --target -1"])
def test_data_without_names(run, name):
    X, y = bits(0)
    savemat("d.mat", {"x": X, "y": y[:, None]})
    np.savez("d.npz", x=X, y=y)
    np.savetxt("d.txt", np.column_stack([X, y]), "%d")
    np.savetxt("new.csv", X, "%d", ",")
    run(f"train {name} --model tree --output m")
    expected = ["prediction", *map(str, TreeClassifier().fit(X, y).predict(X))]
    for source in "d.mat", "d.npz", "new.csv --no-header", "d.txt --no-header":
        assert run(f"predict m {source}")[0].split() == expected


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"train {RIDGE} --output m --beta 0.9", "--beta does not apply"),
        (f"train {RIDGE} --output d.csv", "overwrite an input"),
        (f"train {RIDGE} --output nowhere/m", "folder that exists"),
        (f"tune {RIDGE} --alpha 3", "--alpha does not apply"),
        (f"cv {TREE} tree --beta 2", "beta must be"),
        (f"cv {TREE} ridge", "'grade' must hold numbers"),
        ("cv d.csv --model tree", "--target"),
        ("cv d.csv --model tree --target price", "continuous"),
        ("cv absent.csv --model tree --target y", "no such file"),
        ("show d.csv", "not a fastml model"),
    ],
)
def test_mistakes_get_one_line(run, line, cause):
    assert cause in run(line, status=1)[1]


@pytest.mark.slow
def test_demo(run):
    output, _ = run("demo --plots p")
    assert all(words in output for words in ["ID3", "β tuner", "Ridge", "additive"])
    assert len(output.splitlines()) <= 40
    assert len(os.listdir("p")) == 5


@pytest.mark.parametrize(
    ("name", "flags", "field", "low", "high"),
    [
        ("cars/cars.csv", "--target MSRP --model ridge --log-target", "cv_rmse", 0.17, 0.2),
        ("tables/telco-churn.csv", "--target Churn --model tree", "cv_error", 0.19, 0.22),
        ("emotions/clean.mat", "--model one-vs-rest", "best_score", 0.83, 0.88),
        ("emotions/noisy.mat", "--model one-vs-rest", "best_score", 0.74, 0.8),
    ],
)
def test_real_files_run_as_they_are(run, data, name, flags, field, low, high):
    assert low < np.min(json.loads(run(f"tune --json {flags}", data / name)[0])[field]) < high


def test_linear_models_show_their_summary(run):
    found = json.loads(
        run(f"tune {TREE} logistic --alphas 0.01,0.1,1 --cv 3 --json --output m --plots p")[0]
    )
    expected = fastml.LogisticRegression(found["best_alpha"]).fit(FRAME, GRADE)
    assert repr(expected.summary()) in run("show m --plots p")[0]
    assert run("predict m d.csv")[0].split()[1:] == expected.predict(FRAME).tolist()
    assert sorted(os.listdir("p")) == ["alpha.png", "effects.png"]
    assert "(intercept)" in run("show", ROOT / "tests/io/released/v1/Ridge.fastml")[0]


def test_an_additive_model_takes_its_task_from_the_target(run):
    run("train d.csv --target price --drop grade --model additive --pairs area:city --output m")
    expected = fastml.AdditiveRegressor(pairs=[("area", "city")]).fit(
        FRAME, pd.Series(PRICE, name="price")
    )
    assert fastml.export_text(expected) in run("show m --plots p")[0]
    assert os.listdir("p") == ["terms.png"]
    assert json.loads(run(f"cv {TREE} additive --cv 3 --json")[0])["accuracy"] > 0.8
    assert "Classifier" in run("train d.csv --target lift --model additive --output m")[0]
    rooms = "train d.csv --target rooms --skip-missing-targets --model additive --output m"
    assert "--task classify or --task regress" in run(rooms, status=1)[1]
    assert "Regressor" in run(rooms, "--task", "regress")[0]
    assert "nothing to tune" in run(f"tune {TREE} additive", status=1)[1]


def test_a_forest_and_a_regression_tree(run):
    flags = (
        "--n-estimators 30 --max-features 2 --max-samples 0.5 --gap-side no --max-thresholds all"
    )
    run(f"train {TREE} forest {flags} --output m")
    options = {"max_features": 2, "max_samples": 0.5, "gap_side": "no", "max_thresholds": None}
    assert_same_trees(
        forest := fastml.load("m"), fastml.ForestClassifier(30, **options).fit(FRAME, GRADE)
    )
    assert f"out-of-bag accuracy {forest.oob_score_:.4f}" in run("show m --plots p")[0]
    assert run("show m --tree 3 --format rules")[0] == fastml.export_rules(forest.trees_[3])
    assert "--tree 0" in run("show m --format dot", status=1)[1]
    run("tune d.csv --target price --drop grade --model regression-tree --shrinkage 2 --output m")
    curve = fastml.pruning_curve(fastml.TreeRegressor(shrinkage=2), FRAME, PRICE)
    assert_same_trees(fastml.load("m"), curve.best_estimator())


def test_folds_by_group_and_by_time(run):
    X, options = FRAME.drop(columns="city"), {"cv": 4, "groups": FRAME.city}
    report = json.loads(run(f"cv {RIDGE} --groups city --cv 4 --json")[0])
    assert report["rmse"] == pytest.approx(fastml.cross_validate(Ridge(), X, PRICE, **options).rmse)
    curve = json.loads(run(f"tune {TREE} tree --groups city --cv 4 --scoring brier --json")[0])
    assert_allclose(
        curve["cv_error"],
        fastml.pruning_curve(TreeClassifier(), X, GRADE, scoring="brier", **options).cv_error,
    )
    search = json.loads(run(f"tune {RIDGE} --time-ordered --cv 3 --alphas 0,1,9 --json")[0])
    assert_allclose(
        search["cv_rmse"][1],
        fastml.cross_validate(Ridge(), FRAME, PRICE, cv=TimeSeriesSplit(3)).rmse,
    )
    assert "has missing values" in run(f"cv {RIDGE} --groups heating", status=1)[1]


@pytest.mark.parametrize("name", ["new.csv", "new.parquet"])
def test_kept_columns_are_written_as_they_came(run, name):
    run(f"train {TREE} logistic --output m")
    rows = FRAME[:4].assign(Id=["007", "NA", "=1+1", 'a,"b'])
    rows.to_parquet(name) if name.endswith("parquet") else rows.to_csv(name, index=False)
    written = list(
        csv.reader(run(f"predict m {name} --probabilities --keep Id city")[0].splitlines())
    )
    assert written[0] == [
        "Id",
        "city",
        "prediction",
        *(f"probability_{c}" for c in ("low", "mid", "top")),
    ]
    assert [row[:2] for row in written[1:]] == [
        *map(list, zip(["007", "NA", "'=1+1", 'a,"b'], rows.city))
    ]
    assert_allclose(
        np.array([row[3:] for row in written[1:]], float), fastml.load("m").predict_proba(rows)
    )
