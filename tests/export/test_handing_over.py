"""Reasons, in Python and in SQL, and the model as a table."""

import functools
import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import fastml
from fastml import explain, export_sql, export_table
from fastml.cli._main import main
from tests.export.test_exports import check_onnx, check_sql


def applicants(seed, n_rows):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "debt": np.where(rng.random(n_rows) < 0.1, np.nan, rng.lognormal(size=n_rows)),
            "late": rng.poisson(1, n_rows),
            "town": rng.choice(["=1+1", "o'slo", "rome", None, *"x" * seed], n_rows),
            "angle": rng.uniform(-400, 400, n_rows),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 90, n_rows), "D"),
            "years": rng.uniform(0.5, 2, n_rows),
        }
    )
    frame.insert(2, "twin", frame.late)
    scores = frame.late / 2 + np.log(frame.debt.fillna(2)) * (frame.town == "rome") - 1
    return frame, (scores + (frame.day.dt.day_of_week > 4) + rng.normal(0, 0.5, n_rows)).to_numpy()


_TERMS = {
    "pairs": [("debt", "town"), ("angle", "day (day of week)")],
    "shapes": {"angle": {"cycle": 360}},
}
MODELS = {
    "ridge": (fastml.Ridge(), lambda scores: scores, "low"),
    "lasso": (fastml.GeneralizedLinearRegressor(20, l1_ratio=1), lambda scores: scores, "high"),
    "logistic": (fastml.LogisticRegression(), lambda scores: scores > 0, False),
    "multinomial": (fastml.LogisticRegression(), lambda scores: np.digitize(scores, [-1, 0]), 2),
    "tariff": (
        fastml.AdditiveRegressor(family="poisson", exposure="years", **_TERMS),
        np.exp,
        None,
    ),
    "scorecard": (fastml.AdditiveClassifier(**_TERMS), lambda scores: scores > 0, True),
}
ROWS = applicants(1, 150)[0]
pytestmark = pytest.mark.filterwarnings("ignore::fastml.FastmlWarning")  # Of the unseen town.


@functools.cache
def fitted(name):
    (model, target, toward), (frame, scores) = MODELS[name], applicants(0, 600)
    return model.fit(frame, target(scores)), toward


@pytest.mark.parametrize("name", ["tariff", "scorecard", "ridge"])
def test_reasons_are_the_strongest_columns(name):
    model, toward = fitted(name)
    explanation = explain(model, ROWS)
    values = explanation.values[:, :, 1] if name == "scorecard" else explanation.values
    by_column = pd.DataFrame(0.0, ROWS.index, ROWS.columns.drop(["years"] * (name == "tariff")))
    for term, own in zip(explanation.names, values.T * (-1 if toward == "low" else 1)):
        columns = [part.split(" (")[0] for part in term.split(" × ")]
        for column in by_column.columns.intersection(columns):
            by_column[column] += own / len(columns)
    reasons = explanation.reasons(3, toward=toward)
    for names, sizes, (_, row) in zip(
        reasons.columns, reasons.values, by_column.round(8).iterrows()
    ):
        expected = row[row > 0].sort_values(ascending=False, kind="stable")[:3]
        assert names.tolist() == [*expected.index, None, None, None][:3]
        assert_allclose(sizes[: len(expected)], expected, atol=1e-8)
    assert list(reasons.to_dict())[:2] == ["reason_1", "reason_2"] and "reason 3" in repr(reasons)


@pytest.mark.parametrize("name", MODELS)
def test_sql_gives_the_same_reasons_with_their_ties(engine, name):
    (model, toward), (dialect, run) = fitted(name), engine
    query = export_sql(model, dialect=dialect, keep=["id"], reasons=8, toward=toward)
    result = run(query, ROWS.assign(id=ROWS.index)).sort_values("id").filter(like="reason_")
    expected = explain(model, ROWS).reasons(8, toward=toward).columns
    assert (
        result.astype(object).where(result.notna(), None).to_numpy().tolist() == expected.tolist()
    )
    if name == "logistic":
        assert all(
            row.index("late") + 1 == row.index("twin") for row in expected.tolist() if "late" in row
        )


def test_a_tree_has_reasons_only_in_python():
    frame, scores = applicants(0, 300)
    tree = fastml.TreeRegressor(max_depth=1).fit(frame[["late", "angle"]], scores)
    assert set(explain(tree, frame).reasons(2).columns.ravel()) == {"late", None}
    with pytest.raises(ValueError, match="linear and additive"):
        export_sql(tree, reasons=2)
    with pytest.raises(ValueError, match="export_rules"):
        export_table(tree)
    with pytest.raises(ValueError, match=r"toward must be one of the classes \[0, 1, 2\]"):
        explain(fitted("multinomial")[0], frame).reasons()


def shares_of_lines(lines, suffix, row):
    """What part each line of a term takes in a row, along one column, as the docstring says."""
    kinds, labels, points = (lines[name + suffix].to_numpy() for name in ("kind", "label", "point"))
    cell = row[lines["column" + suffix].iloc[0]]
    if pd.isna(cell) and "missing" in kinds:
        return 1.0 * (kinds == "missing")
    if "level" in kinds:
        is_own = (kinds == "level") & (labels == cell)
        return 1.0 * (is_own if is_own.any() else kinds == "other")
    cycle = lines.get("cycle" + suffix, pd.Series([None])).iloc[0]
    if isinstance(cell, pd.Timestamp):
        cell = cell.weekday() if cycle == "day_of_week" else cell.timestamp() / 86_400
    if "slope" in kinds:
        return (kinds == "slope") * cell
    knots = np.unique(points[kinds == "knot"])
    cell = cell % knots[-1] if cycle == "value" else cell
    return np.array([np.interp(cell, knots, 1.0 * (knots == point)) for point in points])


def looked_up(table, row, column="value"):
    total = table[column][table.kind == "intercept"].sum()
    for _, lines in table[~table.kind.isin(["intercept", "exposure"])].groupby("term"):
        shares = shares_of_lines(lines, "", row)
        if "kind_2" in lines and lines.kind_2.notna().all():
            shares = shares * shares_of_lines(lines, "_2", row)
        total += shares @ lines[column]
    return total


@pytest.mark.parametrize("name", MODELS)
def test_rows_are_scored_from_the_table_alone(name):
    model, rows = fitted(name)[0], ROWS[:25]
    table = pd.DataFrame(export_table(model))
    outputs = [own for _, own in table.groupby("output")] if "output" in table else [table]
    scores = np.array([[looked_up(own, row) for own in outputs] for _, row in rows.iterrows()])
    if name == "tariff":
        assert_allclose(table.relativity, np.exp(table.value))
        scores = np.exp(scores) * rows[table.column[table.kind == "exposure"]]
    expected = getattr(model, "decision_function", model.predict)(rows)
    assert_allclose(np.squeeze(scores), expected, atol=1e-8)


def test_a_trend_carries_on_in_the_file_the_table_and_both_exports(engine, tmp_path):
    rng, (shop, day) = np.random.default_rng(0), np.divmod(np.arange(40 * 300), 300)
    frame = pd.DataFrame({"shop": np.char.add("s", shop.astype(str))})
    frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D")
    truth = (1 + rng.random(40))[shop] * day
    past, later = day < 100, np.s_[::149]
    model = fastml.AdditiveRegressor(calendar=False)
    model.fit(frame[past], (truth + rng.normal(size=len(day)))[past])
    rows = frame[later].reset_index(drop=True)
    predicted = model.predict(rows)
    assert_allclose(predicted, (truth * np.minimum(1, 198 / day.clip(1)))[later], atol=2)

    fastml.save(model, tmp_path / "model")
    assert_allclose(fastml.load(tmp_path / "model").predict(rows), predicted)
    table = pd.DataFrame(export_table(model))
    assert_allclose([looked_up(table, row) for _, row in rows[::8].iterrows()], predicted[::8])
    check_sql(engine, model, rows)
    check_onnx(model, rows)


@pytest.mark.parametrize("toward", [True, False])
def test_points_add_up_to_the_score_of_the_odds(toward):
    model, rows = fitted("scorecard")[0], ROWS[:5]
    table = pd.DataFrame(export_table(model, points=(600, 50, 20), toward=toward))
    odds = np.exp(special.logit(model.predict_proba(rows)[:, int(toward)]))
    points = [looked_up(table, row, "points") for _, row in rows.iterrows()]
    assert_allclose(points, 600 + 20 * np.log2(odds / 50))
    with pytest.raises(ValueError, match="two classes"):
        export_table(fitted("ridge")[0], points=(600, 50, 20))
    with pytest.raises(ValueError, match="odds above 0"):
        export_table(model, points=(600, 0, 20))


def test_the_command_line_gives_reasons_and_a_table_that_runs_nothing(tmp_path, capsys):
    fastml.save(model := fitted("scorecard")[0], path := tmp_path / "m")
    ROWS.to_csv(tmp_path / "d.csv", index=False)
    assert main(f"predict {path} {tmp_path}/d.csv --reasons 2 --toward false".split()) == 0
    written = pd.read_csv(io.StringIO(capsys.readouterr().out)).fillna("")
    expected = explain(model, ROWS).reasons(2, toward=False).columns[:, 0]
    assert written.reason_1.tolist() == [name or "" for name in expected]
    assert main(f"export {path} --format table --points 600,50,20".split()) == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert "'=1+1" in set(table.label) and "=1+1" not in set(table.label)
    assert_allclose(table.points, export_table(model, points=(600, 50, 20))["points"])
    assert main(f"export {path} --format sql --reasons 1".split()) == 0
    assert '"reason_1"' in capsys.readouterr().out
    assert main(f"export {path} --format table --reasons 1".split()) == 1
