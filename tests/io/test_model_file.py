import datetime
import io
import json
import os
import random
import re
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import RepeatedKFold

import fastml
from fastml import OneVsRestTreeClassifier, Ridge, RidgeCV, TreeClassifier, load, save
from fastml.io.model_files._model_file import VERSION
from fastml.io.model_files._registry import KINDS
from tests.samples import houses

FRAME, PRICE, GRADE = houses(n_rows=60)
RELEASED = Path(__file__).parent / "released"
FIXTURES = sorted(RELEASED.glob("*/*.fastml"))


def name_of(path):
    return f"{path.parent.name}-{path.stem}"


def entries_of(path):
    with zipfile.ZipFile(path) as archive:
        manifest = json.loads(archive.read("manifest.json"))
        names = [name for name in archive.namelist() if name.endswith(".npy")]
        return manifest, {name: np.load(io.BytesIO(archive.read(name))) for name in names}


def write_entries(path, manifest, arrays):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("manifest.json", json.dumps(manifest))
        for name, array in arrays.items():
            with archive.open(name, "w") as entry:
                np.save(entry, array)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (
            TreeClassifier(class_weight={"low": 0.3}, attributes=("area", 1), prune_alpha=0.001),
            GRADE,
        ),
        (TreeClassifier(), np.array([datetime.date(2020, 1, 1 + len(set(g))) for g in GRADE])),
        (
            OneVsRestTreeClassifier(
                beta=np.array([0.8, 0.9, 1]), resolver="random", random_state=None
            ),
            GRADE,
        ),
        (
            Ridge(np.float32(2), target_transform="log1p", tidy_text=True),
            np.column_stack([PRICE, PRICE + 1]),
        ),
        (RidgeCV([1, 2], cv=RepeatedKFold(n_splits=2, n_repeats=2, random_state=1)), PRICE),
        (fastml.LogisticRegression(class_weight={"low": 0}), GRADE),
        (
            fastml.AdditiveRegressor(pairs=[("city", "rooms")], target_transform="log1p"),
            pd.Series(PRICE, name="p"),
        ),
        (fastml.AdditiveClassifier(pairs=1, costs=np.eye(3)[::-1]), GRADE),
        (fastml.TreeRegressor(shrinkage=2, target_transform="log1p"), PRICE),
        (fastml.ForestClassifier(4, class_weight="balanced", costs={"top": 3}), GRADE),
        (fastml.ForestRegressor(4, bootstrap=False), PRICE),
    ],
)
@pytest.mark.filterwarnings("ignore:the best alpha")
def test_a_model_comes_back_whole(model, y, tmp_path):
    save(model.fit(FRAME, y), tmp_path / "m")
    loaded, rows = load(tmp_path / "m"), houses(1)[0]
    assert vars(loaded).keys() == vars(model).keys()
    assert repr(loaded) == repr(model).replace("np.float32(2.0)", "2.0")
    assert_array_equal(loaded.predict(rows), model.predict(rows), strict=True)
    save(loaded, tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "m").read_bytes()
    assert clone(loaded).fit(FRAME, y).n_features_in_ == 5


def test_partial_fit_goes_on_after_load(tmp_path):
    save(Ridge().partial_fit(FRAME[:30], PRICE[:30]), tmp_path / "m")
    resumed = load(tmp_path / "m").partial_fit(FRAME[30:], PRICE[30:])
    assert_allclose(resumed.coef_, Ridge().fit(FRAME, PRICE).coef_)
    save(Ridge().fit(FRAME, PRICE), tmp_path / "m")
    with pytest.raises(ValueError, match="no statistics"):
        load(tmp_path / "m").partial_fit(FRAME, PRICE)


@pytest.mark.parametrize("path", FIXTURES, ids=name_of)
def test_released_files_open(path):
    """These files and their expected values must never be made again."""
    expected, model = {}, load(path)
    for record in path.parent.glob("expected*.json"):
        expected |= json.loads(record.read_text())
    assert type(model).__name__ == path.stem
    assert model.predict(expected["rows"]).tolist() == pytest.approx(expected[path.stem])
    if text := expected.get(f"{path.stem} shown"):
        shown = model._contents(None).replace("classical standard", "standard")
        assert re.sub("The errors are classical.*", "", shown).split() == text.split()
        is_without_rows = "standard error  " in text and "robust" not in text
        assert ("The errors are classical" in shown) == is_without_rows


def test_an_argument_that_a_file_lacks_is_as_the_model_was_fitted():
    folder = FIXTURES[0].parent.parent
    for name in "TreeClassifier", "OneVsRestTreeClassifier":
        model = load(folder / "v1" / f"{name}.fastml")
        assert (model.category_splits, model.gap_side, model.weighting) == ("one", "no", "counts")
    assert load(folder / "v2" / "ForestRegressor.fastml").weighting == "counts"
    assert load(folder / "v2" / "AdditiveRegressor.fastml").calendar is False
    assert load(folder / "v1" / "Ridge.fastml").fill_missing != "auto"


def test_every_estimator_has_a_file_of_the_current_version():
    assert {path.stem for path in FIXTURES if path.parent.name == f"v{VERSION}"} == set(KINDS)


@pytest.mark.parametrize(
    "path", [path for path in FIXTURES if path.parent.name == "v1"], ids=name_of
)
def test_an_old_file_can_be_saved_again(path, tmp_path):
    save(old := load(path), tmp_path / "m")
    rows = json.loads((path.parent / "expected.json").read_text())["rows"]
    assert_array_equal(load(tmp_path / "m").predict(rows), old.predict(rows))


def test_what_cannot_be_saved_is_refused(tmp_path):
    with pytest.raises(ValueError, match="callable resolver"):
        save(OneVsRestTreeClassifier(resolver=print).fit(FRAME, GRADE), tmp_path / "m")
    with pytest.raises(ValueError, match="not fitted"):
        save(Ridge(), tmp_path / "m")
    assert not os.listdir(tmp_path)


def test_a_full_disk_leaves_the_old_file(tmp_path, monkeypatch):
    resource = pytest.importorskip("resource")
    monkeypatch.setattr(
        "sys.dont_write_bytecode", True
    )  # Python would keep a file that is cut off.
    save(Ridge().fit([[0], [1]], [0, 1]), tmp_path / "m")
    model, old = TreeClassifier().fit(FRAME, GRADE), (tmp_path / "m").read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            save(model, tmp_path / "m")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (os.listdir(tmp_path), (tmp_path / "m").read_bytes()) == (["m"], old)


def test_a_newer_version_says_so(tmp_path):
    manifest, arrays = entries_of(FIXTURES[0])
    write_entries(tmp_path / "m", manifest | {"version": 99}, arrays)
    with pytest.raises(ValueError, match="version 99, from a newer fastml"):
        load(tmp_path / "m")
    manifest, arrays = entries_of(RELEASED / "v2" / "TreeClassifier.fastml")
    for change in {"estimator": "later"}, {"sections": ["later"]}, {"arguments": {"later": 1}}:
        write_entries(tmp_path / "m", manifest | change, arrays)
        with pytest.raises(ValueError, match="holds 'later', from a newer fastml"):
            load(tmp_path / "m")


def use_if_valid(path):
    try:
        model = load(path)
    except ValueError as error:
        assert str(path) in str(error)
        return None
    kinds = {"c": ["oslo", "?", None], "d": ["2020-01-01T00:00Z"] * 3}
    columns = [kinds.get(kind, [0, 50.5, None]) for kind in model._schema.kinds]
    if (exposure := getattr(getattr(model, "_response", None), "exposure", None)) is not None:
        columns[exposure] = [0, 50.5, 1]
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* was 0 or 1 in training")
        predicted = model.predict(np.array(columns, object).T)
        warnings.filterwarnings("ignore", ".* were drawn by every tree")
        assert model._contents(None)
    if hasattr(model, "prune"):
        assert fastml.export_rules(model).count(" then ") == model.get_n_leaves()
        assert model.prune(alpha=1e308).get_depth() == 0
    return predicted.tolist()


@pytest.mark.parametrize("fixture", FIXTURES, ids=name_of)
def test_damaged_bytes_never_change_a_prediction(fixture, tmp_path):
    rng, good, expected = random.Random(0), fixture.read_bytes(), use_if_valid(fixture)
    for _ in range(500 if fixture.parent.name == "v1" else 150):
        at, length = rng.randrange(len(good)), rng.choice([1, 1, 4, 50, 10**6])
        filling = rng.choice([b"", rng.randbytes(min(length, 50)), b"\xff" * min(length, 50)])
        (tmp_path / "m").write_bytes(good[:at] + filling + good[at + length :])
        assert use_if_valid(tmp_path / "m") in (None, expected)


JUNK = [
    None,
    -1,
    0,
    1,
    3,
    2**40,
    1e308,
    float("nan"),
    True,
    "",
    "cn",
    [],
    [[]],
    [None],
    {},
    {"tuple": 3},
]


def spoil_json(rng, value):
    if not value or not isinstance(value, list | dict) or rng.random() < 0.15:
        return rng.choice(JUNK)
    value = value.copy()
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.15:
        del value[key]
    else:
        value[key] = spoil_json(rng, value[key])
    return value


def spoil_array(rng, array):
    way, array = rng.randrange(8), array.copy()
    if way < 3 and array.dtype.kind in "ifu" and array.size:
        extremes = (
            [np.nan, np.inf, 1e308] if array.dtype.kind == "f" else [np.iinfo(array.dtype).max]
        )
        array.flat[rng.randrange(array.size)] = rng.choice(
            [0, 1, 2, 3, 7, *extremes]
            if array.dtype.kind == "u"
            else [-2, -1, 0, 1, 7, 10**6, *extremes]
        )
    elif way < 5 and len(array):
        first, second = rng.randrange(len(array)), rng.randrange(len(array))
        array[[first, second]] = array[[second, first]]
    else:
        return rng.choice(
            [array[1:], array[:0], array[None], array.T, array.astype(object), array.astype("U3")]
        )
    return array


@pytest.mark.parametrize("fixture", FIXTURES, ids=name_of)
@pytest.mark.slow
def test_well_formed_nonsense_is_refused_or_harmless(fixture, tmp_path):
    rng, (manifest, arrays), refused = random.Random(1), entries_of(fixture), 0
    for _ in range(n_rounds := 400 if fixture.parent.name == "v1" else 150):
        name = rng.choice(list(arrays))
        write_entries(tmp_path / "a", manifest, arrays | {name: spoil_array(rng, arrays[name])})
        write_entries(tmp_path / "b", spoil_json(rng, manifest), arrays)
        refused += [use_if_valid(tmp_path / "a"), use_if_valid(tmp_path / "b")].count(None)
    assert n_rounds < refused < 2 * n_rounds


def test_a_cycle_and_a_huge_header_are_refused(tmp_path):
    manifest, arrays = entries_of(RELEASED / "v1" / "TreeClassifier.fastml")
    write_entries(
        tmp_path / "m", manifest, arrays | {"attribute.npy": arrays["attribute.npy"][::-1]}
    )
    with pytest.raises(ValueError, match="do not form a tree"):
        load(tmp_path / "m")
    write_entries(tmp_path / "m", manifest, {k: v for k, v in arrays.items() if k != "classes.npy"})
    with zipfile.ZipFile(tmp_path / "m", "a") as archive, archive.open("classes.npy", "w") as entry:
        np.lib.format.write_array_header_1_0(
            entry, {"descr": "<i8", "fortran_order": False, "shape": (10**12,)}
        )
    with pytest.raises(ValueError, match="damaged"):
        load(tmp_path / "m")
