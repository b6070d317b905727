"""A model that was trained on a table's own rows scores that table as `predict` does."""

import contextlib
import datetime
import os
import sqlite3

import duckdb
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import fastml
from fastml import export_sql
from tests.export.conftest import quoted

pytestmark = pytest.mark.filterwarnings("ignore::fastml.FastmlWarning")  # Some levels are unseen.

WORDS = ["a", "A", "b", "a ", "é", "É", "", "o'h", "1", "1.0", "01", "nan", "true", "<unseen>"]
WHOLE = ["0", "1", "-7", "12", "300", "2"]
HUGE = [str(2**53 + step) for step in range(5)]
CENTS = ["0.10", "0.20", "2.00", "-1.50", "10.00", "0.00"]
LONG = ["0.10000000000000000001", "0.1", "0.10000000000000000002", "20", "0.00000001"]
DOUBLES = ["0.1", "1e15", "1e-5", "2", "0.30000000000000004", "0.3", "1e22", "-0.0", "1e-7"]
SINGLES = ["0.1", "0.2", "2.0", "1e-5", "16777216", "3.3e10"]
DAYS = ["2024-01-01", "2024-02-29", "1969-12-31", "2024-07-01", "9999-12-31"]
SECONDS = [
    "2024-01-01 00:00:00",
    "2024-01-01 12:00:00",
    "1960-05-05 01:02:03",
    "2024-10-27 02:30:00",
]
STAMPS = [*SECONDS, "2024-01-01 12:00:00.5", "2024-01-01 12:00:00.000001", "1960-05-05 01:02:03.25"]
ZONED = [text + zone for text, zone in zip(STAMPS, ["+00", "+02", "-08:00", "+05:30"] * 2)]
CLOCKS = ["00:00:00", "12:30:00", "12:30:00.5", "23:59:59.000001", "07:00:00"]
SPANS = ["1 day", "2 hours", "36 hours", "-90 minutes", "1 month", "2 years", "0.5 seconds"]
UUIDS = [f"{digit * 8}-0000-4000-a000-00000000000f" for digit in "a1b2"]

# A type, its literals, and whether it can also be read as a number or a date.
COMMON = [
    ("TEXT", WORDS, False),
    ("VARCHAR(20)", WORDS, False),
    ("CHAR(9)", WORDS, False),
    ("TEXT", ["1", "2", "1.0", "02", "2.50"], False),
    ("TEXT", [*ZONED, *DAYS, "2024-01-01T12:00:00Z"], False),
    ("SMALLINT", WHOLE, True),
    ("BIGINT", HUGE, False),
    ("DECIMAL(4, 2)", CENTS, True),
    ("DOUBLE PRECISION", DOUBLES[2:6], True),
    ("DOUBLE PRECISION", DOUBLES, False),
    ("REAL", SINGLES, False),
    ("REAL", ["0.5", "2", "-0.25", "7"], True),
    ("DATE", DAYS, True),
    ("TIMESTAMP", STAMPS, True),
]
TYPED = [
    ("BOOLEAN", ["true", "false"], True),
    ("DECIMAL(38, 20)", LONG, False),
    ("DOUBLE PRECISION", ["NaN", "1.5", "2", "7"], True),
    ("DOUBLE PRECISION", ["Infinity", "-Infinity", "2", "7"], False),
    ("TIMESTAMPTZ", ZONED, True),
    ("TIME", CLOCKS, True),
    ("INTERVAL", SPANS, True),
    ("UUID", UUIDS, False),
    ("mood", ["sad", "Sad", "fine"], False),
]
TYPES = {
    "sqlite": [
        *COMMON,
        ("TEXT COLLATE NOCASE", WORDS, False),
        ("TEXT COLLATE RTRIM", WORDS, False),
        ("BOOLEAN", ["0", "1"], True),
        ("TIME", CLOCKS, False),
        ("TIMESTAMP", [*ZONED, "2024-03-01 10:00:00+0200", "2024-03-01T10:00Z"], True),
    ],
    "duckdb": [
        *COMMON,
        *TYPED,
        ("TEXT COLLATE NOCASE", WORDS, False),
        ("TEXT COLLATE NOACCENT", [*WORDS, "e"], False),
        ("HUGEINT", HUGE, False),
        ("UTINYINT", ["0", "1", "255"], True),
        ("TIMESTAMP_S", [*SECONDS, "9999-12-31"], True),
        ("TIMESTAMP_MS", STAMPS[:5], True),
        ("TIMESTAMP_NS", STAMPS, True),
        ("BLOB", ["ab", "AB", "c"], False),
    ],
    "postgres": [
        *COMMON,
        *TYPED,
        ("TEXT COLLATE pg_temp.blind", WORDS, False),
        ("NUMERIC", [*CENTS, "NaN"], True),
        ("pg_temp.amount", CENTS, True),
        ("INET", ["10.0.0.1", "10.0.0.2", "::1"], False),
    ],
}
NAMES = ["true", "False", "t", "select", "a b", 'q"r', "fastml_1", "_score_0", "é", "v", "rowid"]
ZONES = ["UTC", "Asia/Kolkata", "America/Los_Angeles", "Europe/Amsterdam"]
MODELS = [fastml.Ridge(), fastml.TreeRegressor(), fastml.AdditiveRegressor(pairs=0, max_knots=4)]


class Database:
    def __init__(self, dialect, connection):
        self.dialect, self.run = dialect, connection.execute

    def create(self, columns, table="data"):
        """`columns` has a type and literals, by name."""
        types = ", ".join(f"{quoted(name)} {kind}" for name, (kind, _) in columns.items())
        self.run(f"DROP TABLE IF EXISTS {table}")
        self.run(f"CREATE TEMPORARY TABLE {table} (id INTEGER, {types})")
        for at, row in enumerate(zip(*(cells for _, cells in columns.values()))):
            cells = ("NULL" if c is None else "'" + c.replace("'", "''") + "'" for c in row)
            self.run(f"INSERT INTO {table} VALUES ({at}, {', '.join(cells)})")

    def fetch(self, name, dates=False):
        """As the driver gives it. SQLite's dates are text, which a user would parse."""
        cells = [
            row[0] for row in self.run(f"SELECT {quoted(name)} FROM data ORDER BY id").fetchall()
        ]
        if dates and self.dialect == "sqlite":
            return [cell and datetime.datetime.fromisoformat(cell) for cell in cells]
        return cells

    def predict(self, model, table="data"):
        query = export_sql(model, dialect=self.dialect, table=table, keep=["id"])
        return [row[1] for row in sorted(self.run(query).fetchall())]


@contextlib.contextmanager
def connected(dialect):
    if dialect == "postgres":
        if not (address := os.environ.get("FASTML_POSTGRES")):
            pytest.skip("there is no PostgreSQL server; set FASTML_POSTGRES to a connection string")
        import psycopg

        connection = psycopg.connect(address, options="-c jit=off")
        connection.execute("CREATE TYPE pg_temp.mood AS ENUM ('sad', 'Sad', 'fine')")
        connection.execute("CREATE DOMAIN pg_temp.amount AS DECIMAL(4, 2)")
        connection.execute(
            "CREATE COLLATION pg_temp.blind "
            "(provider = icu, locale = 'und-u-ks-level1', deterministic = false)"
        )
    elif dialect == "duckdb":
        connection = duckdb.connect(config={"threads": 1})
        connection.execute("CREATE TYPE mood AS ENUM ('sad', 'Sad', 'fine')")
    else:
        connection = sqlite3.connect(":memory:")
    with contextlib.closing(connection):
        yield Database(dialect, connection)


@pytest.fixture(params=TYPES)
def database(request):
    with connected(request.param) as database:
        yield database


def predictions_or_nan(model, name, cells):
    """The last cell is unseen, and is refused if it fits two levels."""
    try:
        return model.predict({name: cells})
    except ValueError as error:
        assert "may stand for" in str(error)
        return [*model.predict({name: cells[:-1]}), np.nan]


@pytest.mark.parametrize("seed", range(4))
def test_a_model_scores_the_table_that_it_learnt_from(database, seed):
    """Each column's last literal is left out of training, so it is unseen."""
    rng = np.random.default_rng(seed)
    if database.dialect != "sqlite":
        database.run(f"SET TimeZone = '{ZONES[seed]}'")
    if database.dialect == "duckdb" and seed >= 2:
        database.run("SET default_collation = 'nocase'")
    for kind, literals, is_measure in TYPES[database.dialect]:
        name, literals = str(rng.choice(NAMES)), [None, *rng.permutation(literals).tolist()]
        codes = np.append(np.arange(60) % (len(literals) - 1), len(literals) - 1)
        database.create({name: (kind, [literals[code] for code in codes])})
        y = 10 * rng.permutation(len(literals))[codes[:-1]]
        for declared in ([name], "auto")[: 1 + is_measure]:
            cells = database.fetch(name, kind.startswith(("DATE", "TIMESTAMP")))
            model = clone(MODELS[0 if declared != "auto" and seed < 2 else rng.integers(3)])
            model.set_params(categorical_features=declared, tidy_text=bool(seed % 2))
            if declared == "auto" and ZONED[1] in literals and hasattr(model, "shapes"):
                model.shapes = {name: {"zone": ZONES[seed]}}  # Offsets alone name no clock.
            expected = predictions_or_nan(model.fit({name: cells[:-1]}, y), name, cells)
            scored = np.array(database.predict(model), float)
            assert_allclose(scored, expected, rtol=1e-9, atol=1e-9, err_msg=f"{kind} {model}")


def test_text_among_numbers_is_a_number_a_gap_or_gets_no_prediction(database):
    model = fastml.Ridge().fit({"x": [0, 1, 5]}, [1, 2, 9])
    readable = ["1.5", " 2 ", "-1e2", "", "NaN", None]
    database.create({"x": ("TEXT", [*readable, "NA", "1,200", "12abc", "inf"])})
    scored = database.predict(model)
    assert_allclose(scored[:6], model.predict({"x": readable}))
    assert scored[6:] == [None] * 4


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb"])
def test_text_among_dates_is_a_date_or_gets_no_prediction(dialect):
    days = {"x": np.array(["2024-01-01", "2024-01-02", "2024-01-05"], "M8[D]")}
    model = fastml.Ridge().fit(days, [1, 2, 9])
    readable = ["2024-01-03 10:00:00+00", "2024-01-03 10:00:00.25+0200", "2024-01-03", " ", None]
    with connected(dialect) as database:
        database.create({"x": ("TEXT", [*readable, "now", "2024-02-31", "2460000.5", "3/1/2024"])})
        scored = database.predict(model)
    assert_allclose(scored[:5], model.predict({"x": readable}), rtol=1e-9)
    assert scored[5:] == [None] * 4


def test_bytes_that_an_engine_writes_otherwise_get_no_prediction(database):
    model = fastml.TreeClassifier().fit({"x": [b"\xff\x01", b"ab"]}, ["odd", "plain"])
    literal = {"sqlite": "X'ff01'", "duckdb": r"'\xFF\x01'::BLOB", "postgres": r"'\xff01'::BYTEA"}
    database.run(f"CREATE TEMPORARY TABLE data AS SELECT 0 AS id, {literal[database.dialect]} AS x")
    assert database.predict(model) == [None]


def test_a_sessions_style_of_dates_does_not_matter():
    with connected("postgres") as database:
        database.create({"x": ("TIMESTAMPTZ", ZONED)})
        rows = {"x": database.fetch("x")}
        model = fastml.Ridge(categorical_features=["x"]).fit(rows, np.arange(len(ZONED)))
        database.run("SET DateStyle = 'SQL, DMY'; SET TimeZone = 'Asia/Kolkata'")
        assert_allclose(database.predict(model), model.predict(rows))


def test_far_outliers_under_log1p(database):
    model = fastml.Ridge(target_transform="log1p").fit({"x": [0, 1, 2]}, [0, 10, 100])
    database.create({"x": ("DOUBLE PRECISION", ["1e6", "-1e6", "300"])})
    assert_allclose(database.predict(model), [np.inf, -1, model.predict({"x": [300]})[0]])


def test_a_nullable_truth_value_with_a_fill(database):
    rows = {"x": [True, False, None, True, None]}
    model = fastml.Ridge(fill_missing=-1).fit(rows, [1, 2, 9, 1, 8])
    database.create({"x": ("BOOLEAN", ["1", "0", None, "1", None])}, table="fastml_1")
    assert_allclose(database.predict(model, "fastml_1"), model.predict(rows))


@pytest.mark.slow
def test_a_thousand_classes_in_duckdb():
    rows = {"x": np.arange(2000) // 2}
    model = fastml.AdditiveClassifier(pairs=0, max_knots=2).fit(rows, rows["x"])
    with pytest.raises(ValueError, match="costs in a query"):
        export_sql(model.set_params(costs={}))
    model.set_params(costs=None)
    with connected("duckdb") as database:
        database.create({"x": ("INTEGER", ["3", "990"])})
        assert database.predict(model) == model.predict({"x": [3, 990]}).tolist()
