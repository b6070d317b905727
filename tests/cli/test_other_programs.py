"""Files as polars, pandas, DuckDB, Spark and Weka write them, and as old data sets are laid out."""

import datetime
import shlex
import uuid
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sklearn.datasets
from numpy.testing import assert_allclose

import fastml
from fastml.io.data_files._arff import read_arff
from tests.cli.test_files import write
from tests.cli.test_formats import predictions

EXACT = "--target y --model regression-tree --keep-case --output m"
ARFF = r"""% A comment, with a ' in it.
@RELATION 'a b'
@attribute "the town" { Rome , 'New York','o\'hara',Köln, '?'}
@Attribute	size	REAL % in metres
@attribute note string
@attribute day date "dd/MM/yyyy 'at' HH:mm"
@attribute stamp date
@attribute y {p,q}
@data
Rome,1,'50%, {or} so',"02/01/2024 at 10:30",2024-01-02T10:30:00,p % note
'New York', ?, "a\nb", ?, ?, q,{1}
'o\'hara'	3 x ? ? q
{0 Köln, 2 y, 5 q}
{0 '?', 1 5}
"""


def test_arff_as_weka_describes_it():
    when = [datetime.datetime(2024, 1, 2, 10, 30), None, None, None, None]
    assert read_arff(ARFF.splitlines()).to_pydict() == {
        "the town": ["Rome", "New York", "o'hara", "Köln", "?"],
        "size": [1, None, 3, 0, 5],
        "note": ["50%, {or} so", "a\nb", "x", "y", None],
        "day": when,
        "stamp": when,
        "y": [*"pqqqp"],
    }


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("Rome,1,a,?,?,p,{100}", "ends in a weight"),
        ("{0 Rome}, {2}", "ends in a weight"),
        ("Rome,1,a,?,?,p,7", "7 values for 6 attributes"),
        ("{9 1}", "7 values for 6 attributes"),
        ("Oslo,1,a,?,?,p", "'Oslo' is not among"),
        ("Rome,x,a,?,?,p", "attribute 'size'"),
        ("Rome,1,'a,?,?,p", "leaves a quote open"),
    ],
)
def test_arff_rows_that_cannot_be_used_are_refused(run, row, cause):
    write(ARFF + row, "d.arff")
    assert cause in run("train d.arff --model tree --output m", status=1)[1]


@pytest.mark.parametrize("number", [1, 2])
def test_arff_from_openml(run, number):
    folder = Path(sklearn.datasets.__file__).parent / "tests" / "data" / "openml" / f"id_{number}"
    (path,) = folder.glob("*.arff.gz")
    run(f"train {path} --model tree --output m")
    assert fastml.load("m").n_features_in_ == 38


def test_int96_times_past_the_year_2262(run):
    days = np.array(["2020-01-01", "1900-01-01", "9999-12-31"], "M8[us]")
    table = pa.table({"day": days, "y": [1.0, 2, 3]})
    pq.write_table(table, "d.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    run(f"train d.parquet {EXACT}")
    assert_allclose(fastml.load("m").predict({"day": days}), [1, 2, 3])


FRAME = pl.DataFrame({"k": ["a/b", "c", None, "c"], "n": [1, 2, 1, 3], "y": [1.0, 2, 4, 8]})


@pytest.mark.parametrize("writer", ["polars", "duckdb"])
def test_partitioned_folders(run, writer):
    if writer == "polars":
        FRAME.write_parquet("d", partition_by=["k", "n"])
    else:
        rows = duckdb.from_arrow(FRAME.drop_nulls().to_arrow())
        rows.write_parquet("d", partition_by=["k", "n"])
    assert run(f"train d {EXACT}")[1] == ""
    known = FRAME if writer == "polars" else FRAME.drop_nulls()
    assert_allclose(fastml.load("m").predict(known), known["y"])


@pytest.mark.parametrize("data", ["d", "d/1.parquet d/2.parquet"])
def test_a_column_that_only_a_later_file_has(run, data):
    Path("d").mkdir()
    FRAME.write_parquet("d/1.parquet")
    FRAME.with_columns(more=1).write_parquet("d/2.parquet")
    assert "first file lacks its column 'more'" in run(f"train {data} {EXACT}", status=1)[1]
    run(f"train d/2.parquet d/1.parquet {EXACT} --drop more")


@pytest.mark.parametrize("name", ["d.parquet.gzip", "d.snappy.parquet", "d.parquet.gz"])
def test_names_that_tell_a_codec(run, name):
    FRAME.write_parquet(name, compression="gzip")
    run(f"train {name} {EXACT}")
    assert_allclose(predictions(run, f"predict m {name}"), FRAME["y"])


@pytest.mark.parametrize("kind", [pl.Categorical, pl.Enum(["c", "a/b"]), pl.Binary], ids=str)
def test_polars_types_in_feather(run, kind):
    FRAME.drop("n").cast({"k": kind}).write_ipc("d.feather")
    run(f"train d.feather {EXACT}")
    assert_allclose(predictions(run, "predict m d.feather"), [1, 5, 4, 5])
    assert run("predict m d.feather --keep k")[0].split()[1] == "a/b,1.0"


def test_uuids_and_json_are_categories(run):
    ids = [uuid.UUID(int=at) for at in (1, 2)]
    rows = f"""VALUES ('{ids[0]}'::UUID, '{{"a": 1}}'::JSON, 1.0), ('{ids[1]}', '[2]', 5.0)"""
    duckdb.sql(f"COPY (FROM ({rows}) AS t(id, j, y)) TO 'd.parquet'")
    for column, cells in ("id", ids), ("j", ['{"a": 1}', "[2]"]):
        run(f"train d.parquet {EXACT} --attributes {column}")
        asked = {"id": [None] * 2, "j": [None] * 2, column: cells}
        assert_allclose(fastml.load("m").predict(asked), [1, 5])


def test_the_order_of_day_and_month_is_found_and_remembered(run):
    write("a,b,y\n03/04/2022,20/02/2022,0\n05/04/2022,21/02/2022,2\n")
    run("train d.csv --target y --model ridge --alpha 0 --output m")
    write("a,b\n06/04/2022,01/03/2022\n")
    expected = fastml.load("m").predict({"a": ["2022-04-06"], "b": ["2022-03-01"]})
    assert_allclose(predictions(run, "predict m d.csv"), expected)
    for dates in ("03/04/2022", "05/04/2022"), ("20/02/2022", "02/20/2022"):
        write("a,y\n{},0\n{},2\n".format(*dates))
        assert "--date-format" in run(f"train d.csv {EXACT}", status=1)[1]


def test_an_unnamed_first_column_as_the_target(run):
    write("a,b\nu,0,17\nv,1,18\nu,0,19\n")
    assert run("train d.csv --target 0 --model tree --output m")[1] == ""
    assert run("predict m d.csv")[0].split()[1:] == [*"uvu"]


@pytest.mark.parametrize("flags", ["", "--separator space"])
def test_a_tab_among_runs_of_spaces(run, flags):
    write('18.0   8   3504.\t"ford torino"\n15.0   6      ?\t"fiat"\n9.0    4   2130.\t"vw a\tb"\n')
    run(f"train d.csv --no-header --target 0 --model regression-tree --output m {flags}")
    assert fastml.load("m").feature_names_in_.tolist() == ["x1", "x2", "x3"]
    assert_allclose(predictions(run, "predict m d.csv --no-header"), [18, 15, 9])


def advised(message, flag):
    return flag, shlex.split(message[message.index(flag) :])[1].rstrip(",")


def test_the_advice_on_a_dash_among_prices_works(run):
    prices = [f'" ${1000 * at + 0.5:,.2f} "' for at in range(1, 20)]
    write("x,y\n $-   ,0\n" + "".join(f"{price},{at}\n" for at, price in enumerate(prices)))
    message = run(f"train d.csv {EXACT}", status=1)[1]
    assert run(f"train d.csv {EXACT}", *advised(message, "--gaps"))[1] == ""
    assert_allclose(fastml.load("m").predict({"x": [5000.5]}), [4])


@pytest.mark.parametrize("model", ["tree", "forest --task classify --no-bootstrap"])
def test_the_advice_on_labels_with_a_point_works(run, model):
    write("x,y\n1,2.1\n2,2.10\n3,3\n")
    line = f"train d.csv --target y --model {model} --output m"
    run(line, *advised(run(line, status=1)[1], "--categorical-features"))
    assert run("predict m d.csv")[0].split()[1:] == ["2.1", "2.10", "3"]


@pytest.mark.parametrize("shift", range(9))
def test_a_quoted_crlf_at_the_edge_of_a_block(run, monkeypatch, shift):
    monkeypatch.setattr("fastml.io.data_files._delimited._BLOCK_BYTES", 200 + shift)
    write("k,y\r\n" + '"a\r\nb",1\r\n' * 100)
    run(f"train d.csv {EXACT.replace('regression-tree', 'ridge')}")
    assert fastml.load("m").coef_names_.tolist() == ["k=a\r\nb"]


def test_the_task_does_not_depend_on_the_order_of_the_rows(run, monkeypatch):
    monkeypatch.setattr("fastml.io.data_files._arrow_files._BATCH_CELLS", 600)
    pd.DataFrame({"x": range(800), "y": [0] * 761 + [*range(1, 40)]}).to_csv("d.csv", index=False)
    run("train d.csv --target y --model forest --n-estimators 2 --output m")
    assert isinstance(fastml.load("m"), fastml.ForestRegressor)


@pytest.mark.parametrize("dropped", ["", "--drop day"])
def test_rows_are_sorted_by_the_column_of_time(run, dropped):
    days = pd.date_range("2024-01-01", periods=60)
    frame = pd.DataFrame({"x": np.arange(60), "day": days, "y": np.arange(60) ** 2})
    frame.to_csv("sorted.csv", index=False)
    frame.sample(frac=1, random_state=0).to_csv("d.csv", index=False)
    flags = f"--target y --model regression-tree --cv 3 {dropped}"
    expected = run(f"cv sorted.csv --time-ordered {flags}")
    assert expected[1] == ""
    assert run(f"cv d.csv --time-ordered day {flags}") == expected
    assert run(f"cv --time-ordered=Day d.csv {flags}") == expected
    message = run(f"cv d.csv {flags} --time-ordered", status=0 if dropped else 1)[1]
    assert dropped or "pass --time-ordered day" in message


@pytest.mark.parametrize("flag", ["--costs", "--class-weight"])
def test_truth_values_name_the_classes_of_a_typed_file(run, flag):
    pl.DataFrame({"x": [0] * 4, "y": [True, False, False, False]}).write_parquet("d.parquet")
    line = f"train d.parquet --target y --model tree --output m {flag}"
    run(line, '{"true": 5}')
    assert fastml.load("m").predict({"x": [0]}).tolist() == [True]
    assert "'yes', which is not a class" in run(line, '{"yes": 5}', status=1)[1]
