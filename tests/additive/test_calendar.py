"""A raw date gives a trend and cycles, on the column's own clock."""

import datetime
import zoneinfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import fastml
from fastml import AdditiveRegressor, FastmlWarning
from fastml.additive.terms._cycles import CALENDAR, OnArrays, clock_of
from fastml.cli._main import main
from tests.samples import chunks

ZONE = "America/New_York"


def hourly(n_days=420, zone=ZONE):
    """A peak at 8 on the local clock, on working days only."""
    times = pd.date_range("2021-01-01", periods=24 * n_days, freq="h", tz=zone)
    y = 10 * ((times.hour == 8) & (times.day_of_week < 5)) + 3 * np.cos(times.day_of_year / 58.1)
    noise = np.random.default_rng(0).normal(0, 0.3, len(times))
    return pd.DataFrame({"time": times}), np.asarray(y + noise)


def parts_of(model):
    return {term.parts[0] for term in model.terms_ if len(term.parts) == 1} - {None}


@pytest.mark.parametrize("zone", [None, "-03:30", ZONE, "Australia/Lord_Howe"])
def test_positions_are_those_of_pythons_calendar(zone):
    named = zone is not None and "/" in zone
    first, last = (0, 4.1e9) if named else (-6e10, 2.5e11)
    seconds = np.random.default_rng(0).integers(first, last, 3000)
    changes = clock_of(zone).changes.astype(int)
    seconds = np.concatenate(
        [seconds, changes, changes - 1, [951_782_400, 4_107_542_400 * (not named)]]
    )
    fixed = datetime.timezone(datetime.timedelta(hours=-3.5 if zone else 0))
    epoch = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
    local = [
        (epoch + datetime.timedelta(seconds=each)).astimezone(
            zoneinfo.ZoneInfo(zone) if named else fixed
        )
        for each in seconds.tolist()
    ]
    expected = {
        "time_of_day": [at.hour + at.minute / 60 + at.second / 3600 for at in local],
        "day_of_week": [at.weekday() for at in local],
        "day_of_year": [at.date().replace(year=2000).timetuple().tm_yday - 1 for at in local],
    }
    for part, kind in CALENDAR.items():
        axis = kind(0, 2, np.array([0.0, kind.period]), clock_of(zone))
        assert_allclose(axis.position(seconds / 86_400, OnArrays()), expected[part], atol=1e-9)


def test_a_forecast_follows_the_local_clock_through_daylight_saving():
    X, y = hourly(560)
    model = AdditiveRegressor().fit(X[: 24 * 420], y[: 24 * 420])
    assert "time (time of day) × time (day of week)" in [term.name for term in model.terms_]
    predicted = model.predict(X[24 * 420 :])
    assert fastml.rmse(y[24 * 420 :], predicted) < 0.35
    elsewhere = X[24 * 420 :].assign(time=X.time.dt.tz_convert("Asia/Tokyo"))
    assert_allclose(model.predict(elsewhere), predicted)
    reasons = fastml.explain(model, elsewhere)
    assert_allclose(reasons.base + reasons.values.sum(axis=1), predicted)
    assert "at 08:00" in fastml.export_text(model)


def test_every_container_has_the_clock(tmp_path):
    X, y = hourly(100)
    expected = AdditiveRegressor().fit(X, y).predict(X)
    objects = {"time": [each.to_pydatetime() for each in X.time]}
    by_arrow = X.astype(pd.ArrowDtype(pa.timestamp("us", ZONE)))
    for same in pl.from_pandas(X), pa.Table.from_pandas(X), by_arrow, objects:
        assert_allclose(AdditiveRegressor().fit(same, y).predict(same), expected, atol=1e-7)
    in_batches = fastml.fit_batches(AdditiveRegressor(), chunks(700, X, y))
    assert_allclose(in_batches.predict(X), expected, atol=1e-7)
    X.assign(y=y).to_parquet(data := tmp_path / "d.parquet")
    assert main(f"train {data} --target y --model additive --output {tmp_path}/m".split()) == 0
    assert_allclose(fastml.load(tmp_path / "m").predict(X), expected, atol=1e-7)
    assert main(f"predict {tmp_path}/m {data} --output {tmp_path}/p.csv".split()) == 0
    assert_allclose(pd.read_csv(tmp_path / "p.csv").prediction, expected, atol=1e-7)


def test_a_doubtful_clock_is_refused():
    X, y = hourly(100)
    naive, zoned = X.assign(time=X.time.dt.tz_localize(None)), AdditiveRegressor().fit(X, y)
    with pytest.raises(ValueError, match="'time' names no time zone"):
        zoned.predict(naive)
    with pytest.raises(ValueError, match="had none in training"):
        AdditiveRegressor().fit(naive, y).predict(X)
    offsets = {"time": [datetime.datetime.fromisoformat(str(each)) for each in X.time]}
    with pytest.raises(ValueError, match="several time zones.*'zone'"):
        AdditiveRegressor().fit(offsets, y)
    named = AdditiveRegressor(shapes={"time": {"zone": ZONE}}).fit(offsets, y)
    assert_allclose(named.predict(offsets), zoned.predict(X), atol=1e-7)


def test_a_fixed_offset_does_not_say_what_the_clock_does_later(tmp_path):
    times = pd.date_range("2024-01-01", periods=24 * 40, freq="h", tz="-05:00")
    y = 10.0 * (times.hour == 9)
    fastml.save(AdditiveRegressor().fit({"time": times}, y), tmp_path / "m")
    model = fastml.load(tmp_path / "m")
    for later in ["2024-07-01T09:00-04:00"], pd.DatetimeIndex(["2024-07-01 09:00"], tz=ZONE):
        with pytest.raises(ValueError, match="had the offset -05:00 in training"):
            model.predict({"time": later})
    for same in ["2024-02-20T09:00-05:00"], ["2024-02-20T14:00Z"], times[9:10].tz_convert(ZONE):
        assert model.predict({"time": same}) == pytest.approx(10, abs=0.1)
    named = AdditiveRegressor(shapes={"time": {"zone": ZONE}}).fit({"time": times}, y)
    assert named.predict({"time": ["2024-07-01T09:00-04:00"]}) == pytest.approx(10, abs=0.1)


@pytest.mark.parametrize("zone", ["UTC", "Etc/UTC", datetime.UTC])
def test_utc_is_the_clock_of_dates_without_a_zone(zone, monkeypatch):
    monkeypatch.setattr("fastml.data._zones._zone_of_cell", None)  # No cell is looked at.
    times = pd.date_range("2024-01-01", periods=24 * 20, freq="h")
    naive, zoned, y = {"time": times}, {"time": times.tz_localize(zone)}, np.sin(times.hour)
    for trained, given in (naive, zoned), (zoned, naive):
        model = AdditiveRegressor().fit(trained, y)
        assert_allclose(model.predict(given), model.predict(trained))


@pytest.mark.parametrize("last", ["23:59:59.5", "23:59:59.999", "23:59:59.999999"])
def test_the_last_moment_of_a_day_belongs_to_it(last):
    days = pd.date_range("2023-01-01", periods=400)
    model = AdditiveRegressor(calendar=["day_of_week"]).fit({"t": days}, 10.0 * days.dayofweek)
    assert_allclose(model.predict({"t": days + pd.Timedelta(last)}), 10 * days.dayofweek, atol=0.1)


@pytest.mark.parametrize(
    ("step", "count", "parts"),
    [
        ("h", 12, set()),
        ("h", 72, {"time_of_day"}),
        ("D", 100, {"day_of_week"}),
        ("B", 400, {"day_of_week", "day_of_year"}),
        ("W", 150, {"day_of_year"}),
        ("MS", 60, {"day_of_year"}),
        ("YS", 60, set()),
    ],
)
def test_cycles_come_where_the_dates_allow(step, count, parts):
    X = {"day": pd.date_range("2001-01-01", periods=count, freq=step, tz=ZONE)}
    y = np.random.default_rng(0).normal(size=count)
    assert parts_of(AdditiveRegressor().fit(X, y)) == parts
    assert parts_of(AdditiveRegressor(calendar=False).fit(X, y)) == set()
    assert parts_of(AdditiveRegressor(shapes={"day": "up"}).fit(X, y)) == set()


def test_a_holiday_is_found_in_a_few_years_despite_gaps_and_a_placeholder():
    days = pd.Series(pd.date_range("2015-01-01", "2020-12-31").as_unit("s"))
    y = 20.0 * ((days.dt.month == 12) & (days.dt.day == 25)) + days.dt.year - 2015
    y += np.random.default_rng(0).normal(0, 0.5, len(y))
    days[5], days[6] = None, np.datetime64("9999-12-31")
    model = AdditiveRegressor().fit({"day": days}, y)
    eve, holiday = model.predict({"day": ["2021-12-24", "2021-12-25"]})
    assert eve == pytest.approx(5.5, abs=1.5) and holiday > eve + 10


def test_the_calendar_can_be_listed_and_paired():
    X, y = hourly(30)
    pair = ("time (day of week)", "time (time of day)")
    model = AdditiveRegressor(calendar=["time_of_day", "day_of_week"], pairs=[pair]).fit(X, y)
    assert model.terms_[0].parts in [("time_of_day", "day_of_week"), ("time_of_day",)]
    assert model.feature_importances_.tolist() == [1]
    with pytest.warns(FastmlWarning, match="'day_of_year'"):
        AdditiveRegressor(calendar=["day_of_year"]).fit(X, y)
    for arguments, message in [
        ({"calendar": ["month"]}, "'month'"),
        ({"calendar": "day_of_week"}, "a list"),
        ({"calendar": False, "pairs": [pair]}, "no such calendar term"),
        ({"calendar": ["day_of_week"], "shapes": {"time": "up"}}, "direction"),
        ({"shapes": {"time": {"zone": "Mars/Olympus"}}}, "Mars"),
    ]:
        with pytest.raises(ValueError, match=message):
            AdditiveRegressor(**arguments).fit(X, y)


def test_the_trend_is_never_paired_with_the_day_of_the_year():
    days = pd.date_range("2010-01-01", periods=365 * 8)
    season = np.cos(np.asarray(days.day_of_year) / 58.1)
    y = season * np.linspace(0, 9, len(days)) + np.random.default_rng(0).normal(0, 0.1, len(days))
    model = AdditiveRegressor().fit({"day": days}, y)
    (own,) = parts_of(model) & {"day_of_year"}
    assert (None, own) not in [term.parts for term in model.terms_]
