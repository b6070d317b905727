"""One table gives one model: in every container, dtype and memory order, and by every route."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone, is_classifier

import fastml
import fastml.distributed
from fastml import OneVsRestTreeClassifier, Ridge, RidgeCV, TreeClassifier
from fastml.cli._main import main
from tests.samples import chunks, partitioned, seeds

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:the best alpha")]
MODELS = {
    "tree --class-weight balanced": TreeClassifier(class_weight="balanced"),
    "one-vs-rest --resolver probability": OneVsRestTreeClassifier(resolver="probability"),
    "regression-tree": fastml.TreeRegressor(),
    "forest --task classify --n-estimators 4": fastml.ForestClassifier(4),
    "forest --task regress --n-estimators 4": fastml.ForestRegressor(4),
    "ridge": Ridge(),
    "ridge --no-fit-intercept --fill-missing 1": Ridge(fit_intercept=False, fill_missing=1.0),
    "ridge --standardize": Ridge(standardize=True),
    "logistic": fastml.LogisticRegression(),
    "glm": fastml.GeneralizedLinearRegressor(),
    "glm --l1-ratio 0.5 --alpha 5": fastml.GeneralizedLinearRegressor(5.0, l1_ratio=0.5),
    "additive --task regress": fastml.AdditiveRegressor(),
    "additive --task classify": fastml.AdditiveClassifier(),
    "leave-one-out": RidgeCV([0.1, 1, 10]),
    "folds": RidgeCV([0.1, 1, 10], cv=3),
}
every_model = pytest.mark.parametrize("name", MODELS)
tables = st.tuples(seeds, st.sampled_from([(90, 3), (7, 9)]), st.booleans())  # Tall and wide.


def draw(name, seed, shape, weighted, mixed=True):
    """Values that every dtype holds exactly, sorted so that early rows lack levels and classes."""
    rng, n_rows = np.random.default_rng(seed), shape[0]
    frame = pd.DataFrame(rng.integers(0, 100, shape) * (rng.random(shape) < 0.8)).add_prefix("x")
    score = frame.x0 / 30 + rng.normal(size=n_rows)
    if mixed:
        frame = frame.assign(
            eighths=np.where(rng.random(n_rows) < 0.2, np.nan, rng.integers(-80, 80, n_rows) / 8),
            flag=rng.random(n_rows) < 0.4,
            text=rng.choice(np.array(["oslo", "rome", "são_paulo", None]), n_rows),
            day=np.datetime64("2024-01-01", "us") + rng.integers(0, 50, n_rows).astype("m8[D]"),
        ).sort_values(["text", "eighths"], na_position="first", ignore_index=True)
    y = score.rank().to_numpy(int) * 3 // (n_rows + 1) if is_classifier(MODELS[name]) else score
    weights = rng.integers(1, 5, n_rows) / 2 * (np.arange(n_rows) != 3) if weighted else None
    return frame, np.asarray(y), weights


def outputs(model, X):
    values = model.predict_proba(X) if is_classifier(model) else model.predict(X)
    return np.append(values, getattr(model, "cv_rmse_", []))


def assert_one_model(ours, theirs):
    assert_allclose(ours, theirs, rtol=1e-6, atol=1e-6)


def narrowed(frame):
    return frame.astype({"x0": "uint8", "x1": "float32", "eighths": "float32", "day": "M8[ns]"})


FRAMES = [
    narrowed,
    lambda frame: frame.astype({"text": "category", "flag": "int8"}),
    lambda frame: frame.astype(object),
    lambda frame: frame.convert_dtypes(),
    lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    lambda frame: pl.from_pandas(narrowed(frame)),
    pa.Table.from_pandas,
    pa.RecordBatch.from_pandas,
    lambda frame: {name: column.array for name, column in frame.items()},
    lambda frame: frame.to_dict("records"),
    lambda frame: np.asfortranarray(frame.to_numpy()),
]
ARRAYS = [
    *(lambda X, dtype=dtype: X.astype(dtype, "C") for dtype in ["u1", "i4", "f2", "f4", ">f8"]),
    lambda X: np.asfortranarray(X, float),
    lambda X: X[::-1].astype(float).repeat(2, axis=1)[::-1, ::2],
    lambda X: np.frombuffer(b"-" + X.astype(float).tobytes(), offset=1).reshape(X.shape),
    lambda X: np.ma.masked_invalid(X.astype(float)),
    np.ndarray.tolist,
    sparse.csr_array,
    sparse.csc_matrix,
    pd.DataFrame,
]


@every_model
@pytest.mark.parametrize("mixed", [True, False])
@settings(max_examples=6)
@given(tables)
def test_every_container_dtype_and_order(name, mixed, table):
    frame, y, weights = draw(name, *table, mixed)
    X = frame if mixed else frame.to_numpy()
    expected = outputs(model := clone(MODELS[name]).fit(X, y, weights), X)
    converters = FRAMES if mixed else ARRAYS
    for convert in converters[table[0] % 3 :: 3] if "additive" in name else converters:
        assert_one_model(outputs(model, convert(X)), expected)
        assert_one_model(outputs(clone(model).fit(convert(X), y, weights), X), expected)


@every_model
@settings(max_examples=6)
@given(tables, st.integers(2, 40))
def test_batches_saving_and_pickling(name, tmp_path_factory, table, size):
    frame, y, weights = draw(name, *table)
    expected = outputs(model := clone(MODELS[name]).fit(frame, y, weights), frame)
    pieces = chunks(size, frame, y, *[weights] * (weights is not None))
    batches = [(FRAMES[at % 10](X), *rest) for at, (X, *rest) in enumerate(pieces)]
    fastml.save(model, path := tmp_path_factory.mktemp("models") / "m")
    batched = fastml.fit_batches(clone(model), lambda: batches)
    for other in batched, fastml.load(path), pickle.loads(pickle.dumps(model)):
        assert_one_model(outputs(other, frame), expected)


@every_model
@pytest.mark.parametrize("table", [(0, (90, 3), True), (1, (7, 9), False)])
def test_a_cluster(name, table, client):
    frame, y, weights = draw(name, *table)
    rows = partitioned(frame, [2, 2, 5])
    model = fastml.distributed.fit(clone(MODELS[name]), rows, y, client, sample_weight=weights)
    assert_one_model(outputs(model, frame), outputs(clone(model).fit(frame, y, weights), frame))


WRITERS = {
    "d.csv": lambda frame, path: frame.to_csv(path, index=False),
    "d.tsv.gz": lambda frame, path: frame.to_csv(path, sep="\t", index=False),
    "semicolons.csv": lambda frame, path: frame.to_csv(
        path, sep=";", decimal=",", index=False, float_format="%.17f"
    ),
    "d.parquet": lambda frame, path: frame.rename_axis("row").to_parquet(path, index=True),
    "d.feather": pd.DataFrame.to_feather,
}


@pytest.mark.parametrize("name", [name for name in MODELS if not isinstance(MODELS[name], RidgeCV)])
@settings(max_examples=4)
@given(tables)
def test_files(name, tmp_path_factory, table):
    frame, y, weights = draw(name, *table)
    expected = outputs(clone(MODELS[name]).fit(frame, y, weights), frame)
    folder = tmp_path_factory.mktemp("files")
    writers = list(WRITERS.items())
    for file, write in writers[table[0] % 3 :: 3] if "additive" in name else writers:
        write(frame.assign(y=y, w=1.0 if weights is None else weights), folder / file)
        flags = f"--target y --weight w --model {name} --output".split()
        assert main(["train", str(folder / file), *flags, str(folder / "m")]) == 0
        assert_one_model(outputs(fastml.load(folder / "m"), frame), expected)
