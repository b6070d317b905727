"""Text files: what is kept as written, what is warned of, and what a model remembers."""

import os
import subprocess
import sys

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastml
from tests.cli.test_files import outcome, write
from tests.cli.test_formats import predictions
from tests.samples import ROOT

LINE = "train d.csv --target y --model ridge --alpha 0 --output m"
TREE = "train d.csv --target y --model tree --output m"


@pytest.mark.parametrize("labels", [["007", "07", "7"], [str(10**18 + at) for at in range(3)]])
def test_labels_are_printed_as_written(run, labels):
    write("x,y\n" + "".join(f"{at},{label}\n" for at, label in enumerate(labels)))
    run(TREE)
    assert run("predict m d.csv")[0].split()[1:] == labels


def test_tidied_labels_are_announced_once_and_score(run):
    write("x,y\n0,No\n1,Yes\n")
    assert run(TREE)[1].count("--keep-case keeps their spelling") == 1
    assert fastml.load("m").score({"x": [0, 1, 1]}, ["No", "Yes", "No"]) == 2 / 3
    assert run(TREE, "--keep-case")[1] == ""


@pytest.mark.parametrize("trained", ["--decimal ,", ""])
def test_the_decimal_mark_is_remembered(run, trained):
    write("x;z;y\n0,5;1;0,5\n2;0;2\n3;5;3\n")
    run(f"{LINE} {trained}")
    for content, flags, expected in [
        ("x,z\n1.200,1\n", "", 1200),
        ("x,z\n1.200,1\n", "--decimal .", 1.2),
        ("x,z\n1.200,0.5\n", "", 1.2),  # This file shows its own mark.
    ]:
        write(content)
        assert_allclose(predictions(run, f"predict m d.csv {flags}"), [expected])


def test_the_layout_is_remembered_and_plain_files_still_work(run):
    write("é:01/02/2024:1\ne:02/02/2024:2\n".encode("cp1252"))
    flags = "--no-header --separator : --encoding cp1252 --date-format %d/%m/%Y"
    run(f"train d.csv --target -1 --model tree --output m {flags}")
    assert run("predict m d.csv")[0].split()[1:] == ["1", "2"]
    write("x0,x1\né,2024-02-01\ne,2024-02-02\n")
    assert run("predict m d.csv")[0].split()[1:] == ["1", "2"]


def test_a_file_without_a_header_may_lack_the_target(run):
    rows = [[1, 1, 0, 7], [2, 2, 5, 3], [4, 4, 1, 9], [3, 3, 3, 3]]

    def predict(*columns, **options):
        pd.DataFrame(rows)[list(columns)].to_csv("d.csv", header=False, index=False)
        return run("predict m d.csv --no-header", **options)

    predict(0, 1, 2, 3, status=1)
    run(LINE.replace("y", "0") + " --no-header --drop -1")
    for columns in (0, 1, 2, 3), (1, 2, 3), (1, 2):
        assert_allclose([*map(float, predict(*columns)[0].split()[1:])], [1, 2, 4, 3])
    assert "those without the target" in predict(1, status=1)[1]


def test_an_empty_line_in_one_column_is_a_gap(run):
    fastml.save(fastml.Ridge(0).fit({"a": [0, 2]}, [0, 2]), "m")
    write("a\n3\n\n4\n\n")
    assert predictions(run, "predict m d.csv").tolist() == [3, 1, 4, 1]


def test_stray_quotes_swallow_no_rows_in_silence(run):
    content = 'part\ty\n"big\t1\nbolt\t2\n5" nail\t3\nnut\t4\n'
    write(content)
    assert "--no-quotes" in run(TREE, status=1)[1]
    run(TREE, "--no-quotes")
    assert run("predict m d.csv")[0].split()[1:] == ["1", "2", "3", "4"]
    write(content.replace("\t", ","))
    assert "--no-quotes" in run(TREE, status=1)[1]
    assert run(TREE, "--quotes")[1] == ""


@pytest.mark.parametrize(
    ("levels", "flags", "merged"),
    [("AA Aa aa", "--keep-case", 1), ("None NA tile", "--gaps NA", 2)],
)
def test_merged_levels_are_named_with_the_flag_that_parts_them(run, levels, flags, merged):
    write("k,y\n" + "".join(f"{level},{at}\n" for at, level in enumerate(levels.split())))
    assert f"{flags} keeps them apart" in run(LINE)[1]
    assert len(fastml.load("m").coef_) == merged
    assert run(f"{LINE} {flags}")[1] == ""
    assert_allclose(predictions(run, "predict m d.csv"), [0, 1, 2], atol=1e-9)


def test_the_advice_on_prices_works(run):
    write('x,y\n1," $430,000 "\n2," $860,000 "\n')
    message = run(LINE, status=1)[1]
    assert ("--decimal ." in message, "--categorical" in message) == (True, False)
    run(LINE, "--decimal", ".")
    assert_allclose(fastml.load("m").coef_, [430_000])


PLAIN = 'a,k,price\n1,"x, y",1\n10,z,25\n100,z,3\n'


@pytest.mark.parametrize(
    "content",
    [
        '  a       k  price\n  1  "x, y"      1 \n 10       z     25\n100       z      3\n',
        'a, k, price\n1, "x, y", 1\n10, z, 25\n100, z, 3\n',
        'a,k,price\n1,"x, y",1,\n10,z,25,\n100,z,3,\n',
    ],
)
def test_loosely_written_rows(run, content):
    assert outcome(run, content) == outcome(run, PLAIN)


@pytest.mark.parametrize("separator", [" ", "\t", ","])
def test_row_names_as_r_writes_them(run, separator):
    expected = outcome(run, PLAIN)[1]
    lines = ['"a"|"k"|"price"', '"1"|1|"x, y"|1', '"2"|10|"z"|25', '"3"|100|"z"|3', ""]
    write("\n".join(lines).replace("|", separator))
    run("train d.csv --target price --model ridge --output m")
    assert run("predict m d.csv")[0] == expected


def test_no_row_is_lost_or_doubled_where_a_long_file_turns_loose(run):
    fastml.save(fastml.Ridge(0).fit({"a": [0, 2]}, [0, 2]), "m")
    rows = [
        f'{at},{" " * (at == 150_000)}"x, y"\n' + "\n" * (at % 999 == 0) for at in range(160_000)
    ]
    write("a,k\n" + "".join(rows))
    assert_allclose(predictions(run, "predict m d.csv"), range(160_000), atol=1e-6)


def command(line, **options):
    environment = os.environ | {"PYTHONUNBUFFERED": "1", "PYTHONPATH": str(ROOT)}
    arguments = [sys.executable, "-m", "fastml", *line.split()]
    return subprocess.run(arguments, env=environment, stderr=subprocess.PIPE, text=True, **options)


def test_a_full_disk_is_an_error(run, monkeypatch):
    resource = pytest.importorskip("resource")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # Python would keep files that are cut off.
    fastml.save(fastml.Ridge(0).fit({"a": [0, 2]}, [0, 2]), "m")
    write("a\n" + "1.25\n" * 20_000)
    with open("out.csv", "wb") as file:
        limit = resource.RLIMIT_FSIZE, (5000, 5000)
        done = command(
            "predict m d.csv", stdout=file, preexec_fn=lambda: resource.setrlimit(*limit)
        )
    assert (done.returncode, done.stderr.count("\n"), "too large" in done.stderr) == (1, 1, True)


def test_arrow_is_left_no_python_callback_to_abort_on_at_exit(run, monkeypatch):
    from pyarrow import csv

    handlers, original = [], csv.open_csv

    def open_csv(file, reading, parsing, converting):
        handlers.append(parsing.invalid_row_handler)
        return original(file, reading, parsing, converting)

    monkeypatch.setattr(csv, "open_csv", open_csv)
    write("a,y\n" + "1,2\n" * 200 + "3\n")
    assert "row 202 has 1 cells" in run("cv d.csv --target y --model tree", status=1)[1]
    assert handlers == [None]
