"""Each file format gives the table that it declares."""

import bz2
import gzip
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.io import savemat
from sklearn.datasets import dump_svmlight_file

import fastml
from tests.cli.test_files import CLEAN, outcome, write
from tests.samples import houses, numbers

TRAIN = "--target y --model ridge --keep-case --output m"
CODES = pd.DataFrame({"code": ["01", "1", "NA", "01"], "year": [1, 2, 1, 3], "y": [1.0, 2, 4, 8]})


def predictions(run, line):
    output, messages = run(line)
    assert messages == ""
    return np.array(output.split()[1:], float)


def test_a_pandas_index_is_no_feature_but_can_be_named(run):
    frame = CODES.set_index(pd.Index([5, 9, 6, 7], name="row"))
    frame.to_parquet("named.parquet")
    dd.from_pandas(frame.rename_axis(None), 1, sort=False).to_parquet("dask")
    for path in "named.parquet", "dask/part.0.parquet", "dask":
        run(f"train {path} {TRAIN.replace('y ', '-1 ', 1)}")
        assert fastml.load("m").feature_names_in_.tolist() == ["code", "year"]
    fastml.save(model := fastml.Ridge().fit(X := frame.reset_index()[["row"]], frame.y), "m")
    assert_allclose(predictions(run, "predict m named.parquet"), model.predict(X))


@pytest.mark.parametrize("keys", [None, ["year"], ["code", "year"]])
@pytest.mark.parametrize("by_dask", [False, True])
def test_declared_text_stays_text_in_a_file_or_a_folder(run, keys, by_dask):
    if by_dask:
        dd.from_pandas(CODES, 2).to_parquet("d.parquet", partition_on=keys)
    else:
        CODES.to_parquet("d.parquet", partition_cols=keys)
    run(f"train d.parquet {TRAIN}")
    expected = fastml.Ridge().fit(CODES[["code", "year"]], CODES.y).predict(CODES)
    assert_allclose(fastml.load("m").predict(CODES), expected)
    assert_allclose(np.sort(predictions(run, "predict m d.parquet")), np.sort(expected))


def test_a_model_that_took_declared_text_for_numbers_still_reads_it(run):
    CODES.to_parquet("d.parquet")
    fastml.save(fastml.Ridge(0).fit({"code": [0, 4]}, [0, 4]), "m")
    assert_allclose(predictions(run, "predict m d.parquet"), [1, 1, 2, 1])


def test_the_parts_of_a_folder_are_read_in_counting_order(run):
    dd.from_pandas(pd.DataFrame({"x": range(24)}), 12).to_parquet("parts")
    fastml.save(fastml.Ridge(0).fit({"x": [0, 4]}, [0, 4]), "m")
    assert_allclose(predictions(run, "predict m parts"), range(24), atol=1e-12)


@pytest.mark.parametrize("zero_based", [False, True])
@pytest.mark.parametrize("name", ["d.libsvm", "a9a", "d.txt.gz"])
def test_libsvm(run, name, zero_based):
    X, y = numbers(0, 30, 4)
    X[:9, [0, 3]] = 0
    dump_svmlight_file(X[:9], y[:9], "narrow.svm", zero_based=zero_based, comment="two columns")
    with (gzip.open if name.endswith("gz") else open)(name, "wb") as file:
        dump_svmlight_file(X[9:], y[9:], file, zero_based=zero_based)
    run(f"train narrow.svm {name} --model ridge --output m")
    assert_allclose(fastml.load("m").coef_, (model := fastml.Ridge().fit(X, y)).coef_)
    assert_allclose(predictions(run, "predict m narrow.svm"), model.predict(X[:9]))


def test_arff(run):
    frame, _, grade = houses()
    frame = frame[["area", "rooms", "heating"]]
    head = (
        "% Houses\n@relation houses\n@attribute area numeric\n@attribute rooms real\n"
        "@attribute heating {gas,wood}\n@attribute grade {low,mid,top}\n@data\n"
    )
    write(head + frame.assign(grade=grade).to_csv(header=False, index=False, na_rep="?"), "d.arff")
    run("train d.arff --model tree --output m")
    expected = fastml.TreeClassifier().fit(frame, grade).predict(frame)
    assert run("predict m d.arff")[0].split()[1:] == expected.tolist()
    write(head.replace("{gas,wood}", "relational") + "1,2,a,low\n", "d.arff")
    assert "cannot be read as ARFF" in run("predict m d.arff", status=1)[1]


@pytest.mark.parametrize(("name", "pack"), [("D.CSV.GZ", gzip.compress), ("d.BZ2", bz2.compress)])
def test_compressed_text(run, name, pack):
    assert outcome(run, pack(CLEAN.encode()), name=name) == outcome(run, CLEAN)


@pytest.mark.parametrize(
    ("name", "words"), [("d.zip", "ZIP archive"), ("D.XLSX", "Excel workbook")]
)
def test_a_format_that_is_not_read_is_named(run, name, words):
    Path(name).write_bytes(b"PK\3\4\0")
    assert words in run(f"train {name} {TRAIN}", status=1)[1]


def test_matlab_labels_and_an_unused_object_array(run):
    X, names = np.eye(2)[[0, 1, 1]], np.array([["no"], ["yes"], ["yes"]], object)
    savemat("cells.mat", {"x": X, "y": names})
    savemat("sparse.mat", {"x": X, "y": sparse.csc_array(X[:, 1:])})
    np.savez("d.npz", x=X, y=[0, 1, 1], notes=np.array([{}], object))
    for path, labels in ("cells.mat", "no yes yes"), ("sparse.mat", "0 1 1"), ("d.npz", "0 1 1"):
        run(f"train {path} --model tree --output m")
        assert run(f"predict m {path}")[0].split()[1:] == labels.split()
