import gzip
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastml

CLEAN = """city,area,sold,price
são paulo,1200.5,2021-03-14,10
oslo,980,2021-11-02,14
,2100.25,2022-01-30,19
oslo,,2020-07-21,12
são paulo,1500,,17
rome,700.75,2023-05-13,8
"""
TRAIN = "train d.csv --target price --model ridge --output m"


def write(content, name="d.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def outcome(run, content, *flags, name="d.csv"):
    write(content, name)
    assert run(TRAIN.replace("d.csv", name), *flags)[1] == ""
    return run("show m")[0], run(f"predict m {name}", *flags)[0]


def with_gaps(word):
    return CLEAN.replace("\n,", f"\n{word},").replace(",,", f",{word},")


SEMICOLONS = CLEAN.replace(",", ";")
SAVED_AS = {
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "bom": "\ufeff" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n  \n") + ",,,\n,,,\n",
    "title": 'Sales, by city\nprice\n"Two\nlines",,,\n\n' + CLEAN,
    "separator hint": "sep=;\n" + SEMICOLONS,
    "spaces": CLEAN.replace(",", " , "),
    "quotes": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN).replace(",", ", "),
    "upper case": CLEAN.upper(),
    "quoted thousands": CLEAN.replace("1200.5", '"1,200.5"').replace("1500", '"1,500"'),
    "quoted decimal commas": re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "day first": re.sub(r"(\d{4})-(\d\d)-(\d\d)", r"\3.\2.\1", CLEAN),
    "month first": re.sub(r"(\d{4})-0?(\d+)-0?(\d+)", r"\2/\3/\1 12:00 AM", CLEAN),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "grouped thousands": SEMICOLONS.replace(".", ",")
    .replace("1200", "1.200")
    .replace("2100", "2 100"),
    "year first": CLEAN.replace("-", "/"),
    "month names": re.sub(r"\d{4}-\d\d-\d\d", lambda d: f"{pd.Timestamp(d[0]):%d %b %Y}", CLEAN),
    "currency": re.sub(r"(?m),(\d+)$", r", $\1 ", CLEAN),
    "combining accent": CLEAN.replace("ã", "a\u0303", 1),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "empty first column": re.sub(r"(?m)^(?=.)", ",", CLEAN),
    **{word: with_gaps(word) for word in ["NA", "N/A", "null", "NaN", "?", "-", "None", " "]},
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_saved_forms_give_the_clean_result(run, form):
    assert outcome(run, SAVED_AS[form]) == outcome(run, CLEAN)


@pytest.mark.parametrize(
    ("content", "flags", "column"),
    [
        (
            re.sub(r"\d\d(\d\d)-(\d\d)-(\d\d)", r"\3/\2/\1", CLEAN),
            ["--date-format", "%d/%m/%y"],
            "sold",
        ),
        (CLEAN.encode("cp1252"), ["--encoding", "cp1252"], "city"),
        (CLEAN.encode("utf-16"), ["--encoding", "utf-16"], ""),
    ],
)
def test_an_ambiguous_form_names_its_flag(run, content, flags, column):
    write(content)
    message = run(TRAIN, status=1)[1]
    assert flags[0] in message
    assert column in message
    assert outcome(run, content, *flags) == outcome(run, CLEAN)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("980,", "980,1,"), "row 3 has 5 cells"),
        (
            CLEAN.replace(",14\n", ",\n").replace(",8\n", ",NA\n"),
            "2 of 6 rows, first in data row 2",
        ),
        (CLEAN.replace("price", "cost"), "no column 'price'"),
        (CLEAN.replace("sold", "Area"), "differ only in case"),
        (CLEAN.replace("980", "$980"), "'area' holds '$980'"),
        (CLEAN.replace(",12\n", ',"12\n'), "quote is left open"),
        ("a;price\n1.200;1\n950;2\n", "may be thousands"),
        ("a,price\n" + "".join(f"{at},1\n" for at in [*range(30), "oops"]), "'a' holds 'oops'"),
        ("a;b;price\n1,5;2.5;1\n", "beside decimal marks"),
        ("", "empty"),
        (CLEAN.splitlines()[0], "no rows"),
    ],
)
def test_a_faulty_file_is_explained(run, content, cause):
    write(content)
    assert cause in run(TRAIN, status=1)[1]
    assert not Path("m").exists()


@pytest.mark.parametrize(
    ("content", "flags", "warning"),
    [
        (CLEAN.replace("980", "large"), [], "'area' is read as categories"),
        (CLEAN.replace("oslo", "Oslo", 1), [], "'Oslo' and 'oslo', which are read as one"),
        (CLEAN.replace("city", ""), [], "column 0 has no name"),
        (CLEAN.replace("\n", ",\n").replace(",8,", ",8,7"), [], "column 4 has no name"),
        (CLEAN.replace(",14\n", ",\n"), ["--skip-missing-targets"], "1 of 6 rows"),
    ],
)
def test_a_doubtful_file_gets_a_warning(run, content, flags, warning):
    write(content)
    assert warning in run(TRAIN, *flags)[1]


def test_show_takes_the_kind_of_standard_error(run):
    assert "robust standard error" in outcome(run, CLEAN)[0]
    assert "classical standard error" in run("show m --errors classical")[0]


def test_rows_of_only_separators_are_no_training_rows(run):
    assert outcome(run, CLEAN.replace("\n", "\n,,,\n"))[0] == outcome(run, CLEAN)[0]


def test_a_last_row_of_sums_is_refused_unless_its_word_is_a_level(run):
    write(CLEAN + "Total,6481.5,,80\n")
    assert "starts with 'Total'; remove it" in run(TRAIN, status=1)[1]
    write("kind,price\nTotal,1\nPartial,2\nTotal,3\n")
    assert run(TRAIN)[1] == ""


@pytest.mark.parametrize(
    ("words", "flags"), [(["AA", "Aa", "aa"], ["--keep-case"]), (["None", "", "x"], ["--gaps", ""])]
)
def test_two_common_spellings_are_refused_until_a_flag_settles_them(run, words, flags):
    write("k,price\n" + "".join(f"{word},{at}\n" for at, word in enumerate(words)) * 20)
    assert flags[0] in run(TRAIN, status=1)[1]
    run(TRAIN, *flags)
    assert len(fastml.load("m").coef_) == 3


def test_other_formats_and_several_files(run):
    expected, lines = outcome(run, CLEAN), CLEAN.splitlines(keepends=True)
    assert outcome(run, gzip.compress(CLEAN.encode()), name="d.csv.gz") == expected
    frame = pd.read_csv("d.csv", parse_dates=["sold"]).astype({"city": "category"})
    assert outcome(run, frame.to_parquet(row_group_size=2), name="d.parquet") == expected
    write("".join(lines[:3]))
    frame[2:].iloc[:, ::-1].to_parquet("rest.parquet")
    run(TRAIN.replace("d.csv", "d.csv rest.parquet"))
    assert run("show m")[0] == expected[0]
    write(gzip.compress(CLEAN.encode())[:-20], "d.csv.gz")
    assert "d.csv.gz" in run("predict m d.csv.gz", status=1)[1]


def test_late_decimals_levels_and_strays(run):
    n_rows = 800_000  # More than one batch.
    frame = pd.DataFrame({"x": (np.arange(n_rows) % 7).astype(object), "note": None})
    frame.loc[n_rows - 2] = 0.1234567890123, "late"
    frame["price"] = 3 * frame.x
    frame.to_csv("d.csv", index=False)
    run(TRAIN, "--alpha", 1e-9)
    model = fastml.load("m")
    assert model.coef_names_.tolist() == ["x", "note=late", "note is missing"]
    run("predict m d.csv --output p.csv")
    assert_allclose(pd.read_csv("p.csv").prediction, frame.price.astype(float), atol=1e-9)
    with open("d.csv", "a") as file:
        file.write("many,,1\n")
    assert "'x' holds 'many'" in run(TRAIN, status=1)[1]


def test_a_position_is_not_looked_for_among_the_cells(run):
    write("a,b,c\n5,2,1\n2,7,3\n9,9,4\n")
    run(TRAIN.replace("price", "2"))
    assert fastml.load("m").coef_names_.tolist() == ["a", "b"]
    write("5,2.5,1\n2,7,3\n9,9,4\n")
    assert "--no-header" in run(TRAIN.replace("price", "-1"), status=1)[1]


def test_predict_drops_and_misreads_nothing_in_silence(run):
    fastml.save(fastml.Ridge(0).fit({"a": [0, 2]}, [0, 2]), "m")
    write('a\n3\n""\n4\n')
    assert run("predict m d.csv") == ("prediction\n3.0\n1.0\n4.0\n", "")
    write("a,b\n3,1\n,\nNA,\n,\n,\n")  # Only the empty rows at the end are no rows.
    assert run("predict m d.csv") == ("prediction\n3.0\n1.0\n1.0\n", "")
    write("a;b\n1.200;1\n")
    assert "--decimal" in run("predict m d.csv", status=1)[1]


def test_keep_case_and_declared_codes(run):
    write("Zip,Town,price\n01,A,1\n2,a,2\n2.0,A,3\n")
    run(TRAIN, "--keep-case", "--categorical-features", "zip")
    assert fastml.load("m").coef_names_.tolist() == ["Zip=01", "Zip=2", "Town=A", "Town=a"]


def test_text_does_not_become_a_formula(run):
    labels = ["=1+1", "@x", "-a", "+b", "-1", 'a,"b"', "é"]
    fastml.save(fastml.TreeClassifier().fit({"x": range(7)}, labels), "m")
    write("x\n" + "\n".join(map(str, range(7))))
    run("predict m d.csv --output p.csv")
    assert pd.read_csv("p.csv").prediction.tolist() == ["'=1+1", "'@x", "'-a", "'+b", *labels[4:]]
