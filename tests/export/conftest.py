"""Real engines. Each runs a query on a frame, which it holds as the table "data"."""

import contextlib
import os
import sqlite3

import duckdb
import pandas as pd
import pyarrow as pa
import pytest


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def python_rows(frame):
    return frame.astype(object).where(frame.notna(), None).to_numpy().tolist()


def fetched(cursor):
    return pd.DataFrame(cursor.fetchall(), columns=[column[0] for column in cursor.description])


def in_duckdb(query, frame):
    with duckdb.connect(config={"threads": 1}) as database:
        database.register("data", pa.Table.from_pandas(frame))
        return fetched(database.execute(query))


def in_sqlite(query, frame):
    rows = [
        [str(cell) if isinstance(cell, pd.Timestamp) else cell for cell in row]
        for row in python_rows(frame)
    ]
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE data ({', '.join(map(quoted, frame))})")
        database.executemany(f"INSERT INTO data VALUES ({', '.join('?' * frame.shape[1])})", rows)
        return fetched(database.execute(query))


@pytest.fixture(scope="session")
def postgres():
    if not (address := os.environ.get("FASTML_POSTGRES")):
        pytest.skip("there is no PostgreSQL server; set FASTML_POSTGRES to a connection string")
    import psycopg

    def run(query, frame):
        types = {"b": "boolean", "i": "bigint", "f": "double precision", "M": "timestamp"}

        def type_of(kind):
            if isinstance(kind, pd.DatetimeTZDtype):
                return "timestamptz"
            return "real" if kind == "float32" else types.get(kind.kind, "text")

        columns = (f"{quoted(name)} {type_of(kind)}" for name, kind in frame.dtypes.items())
        with database.transaction(force_rollback=True), database.cursor() as cursor:
            cursor.execute(f"CREATE TEMPORARY TABLE data ({', '.join(columns)})")
            with cursor.copy("COPY data FROM STDIN") as copy:
                for row in python_rows(frame):
                    copy.write_row(row)
            return fetched(cursor.execute(query))

    with psycopg.connect(address, autocommit=True, options="-c jit=off") as database:
        yield run


@pytest.fixture(params=["duckdb", "sqlite", "postgres"])
def engine(request):
    local = {"duckdb": in_duckdb, "sqlite": in_sqlite}
    return request.param, local.get(request.param) or request.getfixturevalue("postgres")
