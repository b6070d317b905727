import os
import shutil
import time

import numba
import pytest

import fastml
from tests.samples import ROOT, finish, start_python

pytestmark = pytest.mark.slow

BARE = """
import importlib.util, sys  # The package without its estimators, which take seconds to import.
sys.modules["fastml"] = importlib.util.module_from_spec(importlib.util.find_spec("fastml"))
"""
PACK = f"""{BARE}
import numpy as np
from numba.core import event
from fastml.data._bits import try_packing

with event.install_recorder("numba:compile") as compiled:
    for dtype in sys.argv[1:]:
        X = np.eye(70, dtype=dtype)
        assert (try_packing(X).to_numpy() == X).all()
print("Compiling" if compiled.buffer else "Loaded")
"""
NOTICE = """
from fastml import pack_bits
from fastml.cli._demo import compile_notice

with compile_notice(True):
    assert pack_bits([[0, 1]]).to_numpy().tolist() == [[0, 1]]
"""
FOLDS = """
import sys
sys.path.insert(0, sys.argv[1])
from fastml.data._folds import hashed_folds
print(hashed_folds(0, 5, 50))
"""
DTYPES = ["u1", "i8", "f4", "f8"]


def compiles(cache, *dtypes):
    return "Compiling" in finish(start_python(PACK, *dtypes, NUMBA_CACHE_DIR=cache))


def test_cold_processes_race_and_damaged_entries_are_rebuilt(tmp_path):
    racers = [start_python(PACK, dtype, NUMBA_CACHE_DIR=tmp_path) for dtype in DTYPES]
    assert all("Compiling" in finish(process) for process in racers)
    assert not compiles(tmp_path, *DTYPES)
    entries = list(tmp_path.glob("fastml/*/*"))
    assert len(entries) == len(DTYPES)
    for entry, length in zip(entries, [0, 10, 1000, -1]):
        entry.write_bytes(entry.read_bytes()[:length])
    assert compiles(tmp_path, *DTYPES)
    assert not compiles(tmp_path, *DTYPES)


def test_nowhere_to_write(tmp_path):
    (tmp_path / "file").touch()
    assert "Compiling" in finish(start_python(NOTICE, NUMBA_CACHE_DIR=tmp_path / "file" / "cache"))


def test_unoptimised_kernels_are_kept_apart(tmp_path):
    finish(start_python(PACK, "u1", NUMBA_CACHE_DIR=tmp_path, NUMBA_OPT=0))
    assert compiles(tmp_path, "u1")


def test_a_changed_callee_is_compiled_again(tmp_path):
    shutil.copytree(ROOT / "fastml", tmp_path / "fastml", ignore=shutil.ignore_patterns("*.pyc"))
    before = finish(start_python(FOLDS, tmp_path, NUMBA_CACHE_DIR=tmp_path / "cache"))
    callee = tmp_path / "fastml" / "data" / "_hashing.py"
    callee.write_text(callee.read_text().replace("np.uint64(31)", "np.uint64(5)"))
    assert finish(start_python(FOLDS, tmp_path, NUMBA_CACHE_DIR=tmp_path / "cache")) != before


def test_an_upgraded_zip_runs_its_own_kernels(tmp_path):
    shutil.copytree(ROOT / "fastml", tmp_path / "fastml", ignore=shutil.ignore_patterns("*.pyc"))

    def folds_from_zip():
        archive = shutil.make_archive(tmp_path / "release", "zip", tmp_path, "fastml")
        return finish(start_python(FOLDS, archive, NUMBA_CACHE_DIR=tmp_path / "cache"))

    before = folds_from_zip()
    callee = tmp_path / "fastml" / "data" / "_hashing.py"
    callee.write_text(callee.read_text().replace("np.uint64(31)", "np.uint64(5)"))
    assert folds_from_zip() != before
    version = tmp_path / "fastml" / "__init__.py"
    version.write_text(version.read_text().replace(fastml.__version__, "99.0"))
    folds_from_zip()
    assert len(list(tmp_path.glob("cache/fastml/*/*"))) == 3


def test_a_changed_compiler_compiles_again(tmp_path):
    shutil.copytree(ROOT / "fastml", tmp_path / "fastml", ignore=shutil.ignore_patterns("*.pyc"))
    for comment in "# One.\n", "# Two.\n":
        with (tmp_path / "fastml" / "runtime" / "_compiler.py").open("a") as source:
            source.write(comment)
        finish(start_python(FOLDS, tmp_path, NUMBA_CACHE_DIR=tmp_path / "cache"))
    assert len(list(tmp_path.glob("cache/fastml/*"))) == 2


def test_a_changed_kernel_in_a_sub_folder_is_compiled_again(tmp_path):
    shutil.copytree(ROOT / "fastml", tmp_path / "fastml", ignore=shutil.ignore_patterns("*.pyc"))
    (source := tmp_path / "fastml" / "tree" / "deep" / "_probe.py").parent.mkdir()
    use = f"import sys; sys.path.insert(0, sys.argv[1]){BARE}from fastml.tree.deep._probe import f"
    for answer in "12":
        source.write_text(f"from fastml.runtime._jit import kernel\nf = kernel(lambda: {answer})")
        settings = {"NUMBA_CACHE_DIR": tmp_path / "cache", "PYTHONDONTWRITEBYTECODE": 1}
        assert finish(start_python(use + "; print(f())", tmp_path, **settings)).strip() == answer


def test_kernels_compile_when_numba_has_lost_a_hook(tmp_path):
    def without(hook):
        code = f"from numba.core.compiler import CompileResult\ndel CompileResult.{hook}" + PACK
        return finish(start_python(code, "u1", NUMBA_CACHE_DIR=tmp_path))

    assert "Compiling" in without("_reduce")  # It cannot write,
    assert "Compiling" in without("_rebuild")  # then it does write,
    assert "Compiling" in without("_rebuild")  # and cannot read.


WITHOUT_HOOKS = """
import numba
from numba.core import compiler

numba.__version__ = "0.99.0"
compiler.CompileResult._rebuild = lambda *_: print("A hook was used.")
compiler.CompileResult._reduce = lambda *_: print("A hook was used.")
"""
THEN_THE_OPTIONS = """
from fastml.runtime._compiler import compiler_options
print(any(compiler_options()))
"""


def test_an_untested_numba_takes_the_stock_route(tmp_path):
    assert compiles(tmp_path, "u1")
    code = WITHOUT_HOOKS + PACK + THEN_THE_OPTIONS
    output = finish(start_python(code, "u1", NUMBA_CACHE_DIR=tmp_path))
    assert output.split() == ["Compiling", "False"]
    assert len(list(tmp_path.glob("fastml/*/*"))) == 1


def test_precompile_names_an_untested_numba(monkeypatch):
    monkeypatch.setattr(numba, "__version__", "0.99.0")
    with pytest.raises(RuntimeError, match="this is numba 0.99.0"):
        fastml.precompile()


def test_the_garbage_collector_is_as_it_was_after_importing_and_compiling(tmp_path):
    code = "import gc; gc.set_threshold(900, 8, 7); before = gc.get_threshold()" + PACK
    code += "print(gc.isenabled() and gc.get_threshold() == before)"
    output = finish(start_python(code, "u1", NUMBA_CACHE_DIR=tmp_path))
    assert output.split() == ["Compiling", "True"]


def test_builds_that_were_not_used_for_a_month_leave(tmp_path):
    compiles(tmp_path, "u1")
    (own,) = (tmp_path / "fastml").iterdir()
    for name, days in (own.name, 40), ("a" * 24, 40), ("b" * 24, 20), ("notes", 40):
        (folder := tmp_path / "fastml" / name).mkdir(exist_ok=True)
        os.utime(folder, (time.time() - days * 86_400,) * 2)
    assert not compiles(tmp_path, "u1")
    assert {folder.name for folder in own.parent.iterdir()} == {own.name, "b" * 24, "notes"}


AFTER_PRECOMPILING = """
import numpy as np
import fastml
from fastml.cli._demo import compile_notice
from tests.samples import houses

frame, price, grade = houses()
with compile_notice(True):
    for name in fastml.__all__:
        if name.endswith(("Classifier", "Regression", "Regressor", "Ridge")):
            is_regressor = name.endswith(("Regressor", "Ridge"))
            for y in [price] if is_regressor else [grade, price > np.median(price)]:
                getattr(fastml, name)().fit(frame, y).predict(frame)
"""


def test_nothing_is_left_to_compile_after_precompile(monkeypatch, tmp_path):
    monkeypatch.chdir(ROOT)
    assert any(fastml.precompile().iterdir())
    assert finish(start_python(AFTER_PRECOMPILING)) == ""
    (tmp_path / "file").touch()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "file"))
    with pytest.raises(OSError, match="cannot be written"):
        fastml.precompile()


def test_a_change_that_a_kernel_cannot_see_keeps_its_entry(tmp_path):
    shutil.copytree(ROOT / "fastml", tmp_path / "fastml", ignore=shutil.ignore_patterns("*.pyc"))
    finish(start_python(FOLDS, tmp_path, NUMBA_CACHE_DIR=tmp_path / "cache"))
    entries = set(tmp_path.glob("cache/fastml/*/*"))
    other = tmp_path / "fastml" / "forest" / "_bagging.py"
    other.write_text(other.read_text() + "CHANGED = True\n")
    finish(start_python(FOLDS, tmp_path, NUMBA_CACHE_DIR=tmp_path / "cache"))
    assert set(tmp_path.glob("cache/fastml/*/*")) == entries != set()
