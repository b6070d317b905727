"""What `shapes` imposes holds exactly, by every route."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

import fastml
from fastml import AdditiveClassifier, AdditiveRegressor, FastmlWarning
from fastml.additive._bounded import Bounded
from fastml.cli._main import main
from fastml.linear.solvers._newton import Slope
from tests.additive.test_additive import pairs_of
from tests.samples import chunks

GRADES = list("CABED")


def loans(seed, n_rows=1200):
    """The risk rises with `late` only at first, and `late` and `debt` act together."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "late": np.where(rng.random(n_rows) < 0.05, np.nan, rng.poisson(3, n_rows)),
            "debt": rng.lognormal(3, 0.7, n_rows),
            "grade": rng.choice(GRADES, n_rows),
            "angle": rng.uniform(-360, 720, n_rows),
            "region": rng.choice(["North", "South", "East", None], n_rows),
        }
    )
    late, debt = frame.late.fillna(8), np.log(frame.debt) - 3
    scores = np.sin(late / 2) + debt * (late > 3) + np.cos(np.radians(frame.angle)) * debt
    scores += frame.grade.map(dict(zip(GRADES, [0, 0.6, 0.3, 1, 1.5]))) - 1
    return frame, scores.to_numpy(), rng


def fitted(kind, seed, **arguments):
    frame, scores, rng = loans(seed)
    weights = rng.lognormal(0, 0.5, len(frame)) if seed % 2 else None
    if kind == "classes":
        model, y = AdditiveClassifier(**arguments), scores > rng.logistic(size=len(frame))
    else:
        noisy = scores + rng.normal(0, 0.5, len(frame))
        y = {"normal": 1e3 * noisy, "gamma": np.exp(noisy)}.get(kind, rng.poisson(np.exp(scores)))
        model = AdditiveRegressor(family=kind, **arguments)
    return model.fit(frame, y, weights), frame, y


def term_of(model, name):
    return next(term for term in model.terms_ if term.name == name)


def outputs(model, rows):
    return getattr(model, "decision_function", model.predict)(rows)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**31))
def test_a_bounded_step_is_a_general_solvers(seed):
    rng = np.random.default_rng(seed)
    X, ridge, point = rng.normal(size=(20, 12)), rng.uniform(0, 2, 12), rng.normal(size=12)
    slope = Slope(0.0, 5 * rng.normal(size=12), X.T @ X)
    constraints = [(slice(1, 6), rng.normal(size=(3, 5))), (slice(7, 11), rng.normal(size=(4, 4)))]
    A = np.zeros((7, 12))
    A[:3, 1:6], A[3:, 7:11] = constraints[0][1], constraints[1][1]

    def objective(x):
        move = x - point
        return slope.gradient @ move + move @ slope.hessian @ move / 2 + ridge @ x**2 / 2

    bounds = optimize.LinearConstraint(A, 0)
    best = optimize.minimize(objective, np.zeros(12), method="SLSQP", constraints=bounds, tol=1e-13)
    ours = point + Bounded(ridge, constraints).step(point, slope).move
    assert (A @ ours).min() > -1e-9
    assert_allclose(ours, best.x, atol=1e-4)


@pytest.mark.parametrize("kind", ["normal", "poisson", "gamma", "tweedie", "classes"])
@settings(max_examples=3, deadline=None, derandomize=True)
@given(seed=st.integers(0, 999), signs=st.tuples(*[st.sampled_from(["up", "down"])] * 2))
@pytest.mark.filterwarnings("ignore:shapes lets")
def test_a_direction_holds_whatever_the_other_columns_are(kind, seed, signs):
    shapes = {"late": signs[0], "grade": {"order": [*GRADES, "F"], "direction": signs[1]}}
    model, _, _ = fitted(kind, seed, shapes=shapes)
    rows, _, rng = loans(seed + 1, 40)
    for column, sign, path in zip(
        shapes, signs, [np.sort(rng.uniform(-2, 14, 200)), [*GRADES, "F"]]
    ):
        along = rows.loc[rows.index.repeat(len(path))].assign(**{column: np.tile(path, 40)})
        steps = np.diff(outputs(model, along).reshape(40, -1), axis=1)
        assert (steps >= 0).all() if sign == "up" else (steps <= 0).all()
    assert not {"late", "grade"}.intersection(np.ravel(pairs_of(model)))


def test_a_direction_costs_only_where_the_data_disagree():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 5000)
    y, grid = x**2 + rng.normal(0, 0.3, 5000), np.linspace(-2, 2, 41)
    predicted = AdditiveRegressor(shapes={0: "up"}).fit(x[:, None], y).predict(grid[:, None])
    assert_allclose(predicted, np.maximum(grid.clip(0) ** 2, 1), atol=0.15)  # The isotonic fit.


def test_an_ordered_categorical_brings_its_order():
    frame, scores, _ = loans(0)
    frame["grade"] = pd.Categorical(frame.grade, GRADES, ordered=True)
    model = AdditiveRegressor(shapes={"grade": "up"})
    for each in model.fit(frame, scores), fastml.fit_batches(model, chunks(500, frame, scores)):
        term = term_of(each, "grade")
        assert term.points[0].tolist() == GRADES
        assert (np.diff(term.values) >= 0).all() and term.values[-1] > term.values[0] + 1


@pytest.mark.parametrize("kind", ["normal", "poisson", "classes"])
def test_revisions(kind):
    shapes = {
        "debt": {"clip": (10, 60), "knots": 5},
        "late": {"gap": "neutral", "knots": [0, 2, 4, 9]},
        "angle": {"cycle": 360},
        "region": {"values": {"North": 0.1, "South": -0.3}},
    }
    model, frame, y = fitted(kind, 0, shapes=shapes, pairs=[("debt", "angle")])
    debt, late, region = (term_of(model, name) for name in ("debt", "late", "region"))
    assert [debt.points[0][0], debt.points[0][-1], len(debt.values)] == [10, 60, 5]
    assert_array_equal(late.points[0], [0, 2, 4, 9, np.nan])
    assert late.values[-1] == 0 and abs(late.values @ late.share) < 1e-9 * late.importance
    values = dict(zip(region.points[0], region.values))
    assert (values["North"], values["South"]) == (0.1, -0.3)
    usual = outputs(model, frame)
    assert_array_equal(outputs(model, frame.assign(debt=frame.debt.clip(10, 60))), usual)
    assert_allclose(outputs(model, frame.assign(angle=frame.angle + 1080)), usual, rtol=1e-9)
    ends = (outputs(model, frame.assign(angle=angle)) for angle in (-1e-9, 0))
    assert_allclose(*ends, rtol=1e-6, atol=1e-6)
    if kind != "classes":
        assert model.predict(frame).sum() == pytest.approx(y.sum())
    text = fastml.export_text(model)
    for words in "flat above 60, 5 knots", "missing is neutral", "every 360", "fixed by hand":
        assert words in text


@pytest.mark.parametrize("family", ["normal", "gamma"])
def test_the_other_terms_are_fitted_around_fixed_values(family):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 3000)
    X = {"x": x, "twin": x + rng.normal(0, 1e-3, 3000)}
    scores = 0.3 * x + rng.normal(0, 0.01, 3000)
    model = AdditiveRegressor(family=family, shapes={"x": {"values": {10: 1, 0: 0}}})
    model.fit(X, scores if family == "normal" else np.exp(scores))
    assert term_of(model, "x").values.tolist() == [0, 1]
    assert np.ptp(term_of(model, "twin").values) == pytest.approx(2, abs=0.02)
    alone = fastml.AdditiveRegressor(shapes=model.shapes).fit({"x": x}, scores)
    assert_allclose(alone.predict({"x": x}), x / 10 + (scores - x / 10).mean())


def test_a_direction_beyond_the_sample(monkeypatch):
    monkeypatch.setattr("fastml.additive._sample._SAMPLED_ROWS", 400)
    shapes = {"late": {"direction": "up", "gap": "neutral"}, "region": {"values": {"East": 1}}}
    model, frame, y = fitted("poisson", 0, shapes=shapes)
    values, predicted = term_of(model, "late").values, model.predict(frame)
    assert (np.diff(values[:-1]) >= 0).all() and values[-1] == 0
    assert fitted("poisson", 0)[0].predict(frame).sum() == pytest.approx(y.sum(), 1e-10)
    assert_allclose(
        fastml.fit_batches(model, chunks(500, frame, y)).predict(frame), predicted, 1e-6
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"shapes": ["debt"]}, "shapes must be a dict"),
        ({"shapes": {"wage": "up"}}, "'wage'"),
        ({"shapes": {"debt": "rising"}}, r"shapes\['debt'\].*'rising'"),
        ({"shapes": {"debt": {"cap": 3}}}, "'cap'"),
        ({"shapes": {"debt": "up", 1: "down"}}, "one column"),
        ({"shapes": {"region": "up"}}, "'region'.*no order"),
        ({"shapes": {"debt": {"clip": (60, 0)}}}, "'debt'.*lower bound first"),
        ({"shapes": {"debt": {"clip": ("a", 3)}}}, "'clip'.*numbers"),
        ({"shapes": {"region": {"clip": (0, 1)}}}, "'clip'.*categories"),
        ({"shapes": {"debt": {"knots": 1}}}, "'knots'"),
        ({"shapes": {"debt": {"knots": 10**9}}}, "limit"),
        ({"shapes": {"debt": {"cycle": 0}}}, "'cycle'"),
        ({"shapes": {"debt": {"cycle": 3, "direction": "up"}}}, "both 'cycle' and 'direction'"),
        ({"shapes": {"debt": {"values": {0: np.nan}}}}, "finite"),
        ({"shapes": {"grade": {"order": ["A", "B"]}}}, "lacks the level 'C'"),
        ({"shapes": {"grade": {"order": ["A", "A"]}}}, "twice"),
        ({"shapes": {"debt": "up"}, "pairs": [("late", "debt")]}, "direction.*'debt'"),
        ({"shapes": {"debt": "up"}, "exposure": "debt"}, "exposure"),
    ],
)
def test_a_wrong_shape_is_named(arguments, message):
    frame, scores, _ = loans(0, 100)
    with pytest.raises(ValueError, match=message):
        AdditiveRegressor(**arguments).fit(frame, scores)


def test_many_classes_take_no_direction_and_a_misspelt_level_warns():
    frame, scores, _ = loans(0, 300)
    with pytest.raises(ValueError, match="'debt'.*two classes"):
        AdditiveClassifier(shapes={"debt": "up"}).fit(frame, np.digitize(scores, [0, 1]))
    with pytest.warns(FastmlWarning, match="'Nort'"):
        AdditiveRegressor(shapes={"region": {"values": {"Nort": 1}}}).fit(frame, scores)


def test_shapes_on_the_command_line(tmp_path, capsys):
    frame, scores, _ = loans(0)
    frame.assign(y=scores).rename(columns=str.title).to_csv(data := tmp_path / "d.csv", index=False)
    shapes = {"late": {"values": {"0": 0, "5": 1}}, "GRADE": {"order": GRADES, "direction": "up"}}
    train = f"train {data} --target y --model additive --output {tmp_path}/m --shapes".split()
    assert main([*train, json.dumps(shapes)]) == 0
    model = fastml.load(tmp_path / "m")
    assert term_of(model, "late").values[:2].tolist() == [0, 1]
    assert term_of(model, "grade").imposed == "never falls, in the given order"
    assert main([*train, '{"wage": "up"}']) == 1
    assert "wage" in capsys.readouterr().err
