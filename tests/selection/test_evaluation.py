"""`evaluate`, and the Gini, KS, lift and breakdowns that every report has."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import linear_model, metrics
from sklearn.ensemble import StackingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.isotonic import IsotonicRegression

import fastml
from fastml import FastmlWarning, evaluate
from fastml.cli._main import main
from tests.samples import houses

FRAME, PRICE, GRADE = houses()
LATER, LATER_PRICE, LATER_GRADE = houses(1)
WEIGHTS = np.random.default_rng(0).uniform(0, 2, 300) * (np.arange(300) % 9 > 0)


@pytest.mark.parametrize(
    "model",
    [
        fastml.TreeClassifier(max_depth=2),
        fastml.ForestClassifier(5),
        fastml.LogisticRegression(),
        fastml.AdditiveClassifier(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_classifiers_scores_are_scikit_learns(model):
    y = LATER_GRADE == "top"
    shares = model.fit(FRAME, GRADE == "top").predict_proba(LATER)[:, 1]
    report = evaluate(model, LATER, y, sample_weight=WEIGHTS)
    assert report.accuracy == pytest.approx(model.score(LATER, y, WEIGHTS))
    assert report.log_loss == pytest.approx(metrics.log_loss(y, shares, sample_weight=WEIGHTS))
    assert report.gini == pytest.approx(
        2 * metrics.roc_auc_score(y, shares, sample_weight=WEIGHTS) - 1
    )
    assert evaluate(model, LATER, y).ks == pytest.approx(stats.ks_2samp(shares[y], shares[~y])[0])
    assert evaluate(model, LATER, ~y).ks == pytest.approx(stats.ks_2samp(shares[y], shares[~y])[0])
    by_city = report.by("city")
    for city, actual, expected in zip(by_city.groups, by_city.actual, by_city.expected):
        own = WEIGHTS * (LATER.city == city)
        assert_allclose([actual, expected], np.average([y, shares], 1, own))


def naive_gini(y, predicted, exposures):
    """From the differences between all pairs of rows."""
    rates, both = y / exposures, np.outer(exposures, exposures)
    differences = rates[:, None] - rates
    order = np.sign(np.subtract.outer(*[(predicted / exposures).round(10)] * 2))
    return (both * differences * order).sum() / (both * abs(differences)).sum()


def test_gini_lift_and_groups_go_by_exposure():
    X, y = LATER[["city", "lift", "area"]], np.random.default_rng(0).poisson(LATER.area / 30)
    model = fastml.GeneralizedLinearRegressor(family="poisson", exposure="area").fit(X, y)
    report, predicted = evaluate(model, LATER, y), model.predict(X)
    assert report.gini == pytest.approx(naive_gini(y, predicted, X.area.to_numpy()))
    assert report.deviance == pytest.approx(metrics.mean_poisson_deviance(y, predicted))
    lift, by_rooms = report.lift(), report.by("rooms")
    assert (np.diff(lift.expected) < 0).all() and lift.weight.sum() == pytest.approx(X.area.sum())
    assert by_rooms.groups.tolist() == [*"12345", "(missing)"]
    gaps = LATER.rooms.isna()
    assert by_rooms.actual[-1] == pytest.approx(y[gaps].sum() / X.area[gaps].sum())
    assert by_rooms.actual_over_expected[-1] == pytest.approx(y[gaps].sum() / predicted[gaps].sum())
    with pytest.raises(ValueError, match="at least 0.*row 0"):
        evaluate(model, X, np.append(-1, y[1:]))


def test_groups_follow_the_rows_of_any_folds(pyplot):
    X = FRAME.assign(day=pd.date_range("2024-01-01", periods=300))
    splits = [(np.arange(100), np.arange(299, 99, -1))]
    report = fastml.cross_validate(fastml.Ridge(target_transform="log1p"), X, PRICE, cv=splits)
    by_day = report.by("day")
    assert (by_day.groups[0], by_day.n_rows.tolist()) == ("2024-04-10 to 2024-04-29", [20] * 10)
    assert_allclose(by_day.actual, PRICE[100:].reshape(10, -1).mean(axis=1))
    assert report.by(np.arange(300) >= 200).n_rows.tolist() == [100, 100]
    assert len(pd.DataFrame(by_day.to_dict())) == 10 and "actual / expected" in repr(by_day)
    for ax in by_day.plot(), report.plot(kind="lift"):
        ax.figure.canvas.draw()
    with pytest.raises(ValueError, match="'town'"):
        report.by("town")
    with pytest.raises(ValueError, match="keeps no X"):
        pickle.loads(pickle.dumps(report)).by("day")


def test_a_report_leads_with_the_score_that_suits():
    def lead(model, y):
        return repr(evaluate(model.fit(FRAME, y), FRAME, y)).split(" 0.")[0]

    rare = np.quantile(PRICE, 0.9) < PRICE
    assert lead(fastml.LogisticRegression(), GRADE) == "accuracy"
    assert lead(fastml.LogisticRegression(), rare) == "AUC"
    assert lead(fastml.LogisticRegression(costs={True: 5}), rare) == "mean cost"
    assert lead(fastml.OneVsRestTreeClassifier(max_depth=1), rare) == "balanced accuracy"


def test_other_models_and_other_classes():
    X = FRAME[["area"]]
    theirs = linear_model.LinearRegression().fit(X, PRICE)
    assert evaluate(theirs, X, PRICE).r2 == pytest.approx(theirs.score(X, PRICE))
    model = fastml.TreeClassifier(costs={"low": 2}).fit(
        FRAME[GRADE != "top"], GRADE[GRADE != "top"]
    )
    with pytest.warns(FastmlWarning, match="'top', which the model never saw"):
        report = evaluate(model, FRAME, GRADE)
    assert report.classes.tolist() == ["low", "mid", "top"] and report.recall[2] == 0
    assert evaluate(model, FRAME[GRADE == "low"], GRADE[GRADE == "low"]).recall[0] > 0.9
    with pytest.raises(ValueError, match="no label of y"):
        evaluate(model, FRAME, np.arange(300) % 2)
    with pytest.raises(ValueError, match="lacks the column 'city'"):
        evaluate(model, FRAME.drop(columns="city"), GRADE)
    with pytest.raises(NotFittedError):
        evaluate(fastml.Ridge(), FRAME, PRICE)


@pytest.mark.parametrize("target", ["Price", "Grade", "Dear"])
def test_the_command_line_gives_pythons_report(target, tmp_path, capsys, pyplot):
    def written(name, frame, price, grade, **more):
        y = {"Price": price, "Grade": np.char.title(grade.astype(str)), "Dear": price > 150}[target]
        frame.assign(**{target: y}, **more).to_csv(tmp_path / name, index=False)
        return y

    y = written("old.csv", FRAME, PRICE, GRADE)
    later = written(
        "new.csv", LATER, LATER_PRICE, LATER_GRADE, w=WEIGHTS, half=np.arange(300) // 150
    )
    kind = fastml.Ridge if target == "Price" else fastml.LogisticRegression
    flags = f"--model {'ridge' if target == 'Price' else 'logistic'} --output {tmp_path}/m"
    assert main(f"train {tmp_path}/old.csv --target {target} {flags}".split()) == 0
    capsys.readouterr()
    command = (
        f"evaluate {tmp_path}/m {tmp_path}/new.csv --target {target} --weight w --json --by half"
    )
    page = f" --report {tmp_path}/r.html --training {tmp_path}/new.csv" * (target == "Dear")
    assert main((command + page).split()) == 0
    printed = json.loads(capsys.readouterr().out)
    expected = evaluate(kind().fit(FRAME, y), LATER, later, sample_weight=WEIGHTS)
    assert printed["gini"] == pytest.approx(expected.gini)
    assert_allclose(printed["by"]["half"]["actual"], expected.by(np.arange(300) // 150).actual)
    assert (tmp_path / "r.html").exists() == bool(page)
    assert main(f"evaluate {tmp_path}/m {tmp_path}/new.csv --target cost".split()) == 1
    assert "no column 'cost' (--target)" in capsys.readouterr().err


def test_a_row_of_an_unseen_class_costs_one():
    model = fastml.TreeClassifier(costs={"a": 5}).fit([[0], [1]], ["a", "b"])
    with pytest.warns(FastmlWarning, match="never saw"):
        assert evaluate(model, [[0], [1], [1], [1]], ["a", "b", "a", "c"]).cost == (5 + 1) / 4


def test_one_misspelt_label_leaves_the_ranking_scores_to_the_models_classes():
    x, y = np.arange(40)[:, None], ["bad"] * 10 + ["good"] * 30
    model = fastml.LogisticRegression().fit(x, y)
    with pytest.warns(FastmlWarning, match="never saw"):
        report = evaluate(model, x, [*y[:-1], "goood"])
    # "bad" is ranked perfectly, and "good" loses only to the last row, one of its 11 rivals.
    assert report.roc_auc == pytest.approx((1 + 10 / 11) / 2)
    assert report.lift().measure == "share of class bad"


def test_models_with_a_transform_of_their_own_get_a_report():
    x = np.arange(40.0)
    stack = StackingRegressor([("ridge", fastml.Ridge())]).fit(x[:, None], x)
    assert evaluate(stack, x[:, None], x).r2 > 0.99
    assert evaluate(IsotonicRegression().fit(x, x), x, x).r2 == 1


def test_claims_without_exposure_are_refused_as_in_fit():
    X, y = {"years": [1, 2, 1, 0], "age": [20, 30, 40, 50]}, [0, 1, 2, 0]
    model = fastml.GeneralizedLinearRegressor(family="poisson", exposure="years").fit(X, y)
    assert evaluate(model, X, y).deviance > 0
    with pytest.raises(ValueError, match="'years', is 0 where y is not in 1 of 4 rows"):
        evaluate(model, X, [0, 1, 2, 5])
