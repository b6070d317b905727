import ast
import graphlib
import re

import pytest

import fastml
from fastml.base._estimator import TableEstimator
from tests.samples import ROOT, finish, start_python

LAYERS = [
    "runtime",
    "data",
    "base",
    "tree",
    "forest",
    "linear",
    "additive",
    "selection",
    "plot",
    "export",
    "io",
    "distributed",
    "cli",
]


def imports(path):
    """What a file imports, wherever it does."""
    nodes = [ast.parse(path.read_text(encoding="utf-8"))]
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        else:
            nodes.extend(ast.iter_child_nodes(node))


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_a_layer_imports_only_those_before_it(layer):
    paths = [*(ROOT / "fastml").glob(f"{layer}/**/*.py")]
    used = {name for path in paths for name in imports(path) if name.startswith("fastml")}
    assert paths
    assert {name.partition(".")[2].split(".")[0] for name in used} <= {
        *LAYERS[: LAYERS.index(layer) + 1]
    }


def test_no_files_and_no_folders_import_each_other():
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts): path
        for path in (ROOT / "fastml").rglob("*.py")
    }
    files, folders = graphlib.TopologicalSorter(), graphlib.TopologicalSorter()
    for module, path in paths.items():
        for name in imports(path):
            used = name if name in paths else name.rpartition(".")[0]
            if used not in paths:
                continue
            files.add(module, used)
            ours, theirs = path.parent, paths[used].parent
            if not (ours.is_relative_to(theirs) or theirs.is_relative_to(ours)):
                folders.add(ours, theirs)
    assert len([*files.static_order()]) > 200
    assert len([*folders.static_order()]) > 20


def test_no_two_classes_share_a_name():
    names = [
        name
        for path in (ROOT / "fastml").rglob("*.py")
        for name in re.findall(r"^class _?(\w+)", path.read_text(encoding="utf-8"), re.MULTILINE)
    ]
    assert sorted(names) == sorted(set(names))


def test_the_files_that_the_architecture_names_exist():
    text = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    named = re.findall(r"`(\w+/[\w/]*_\w+\.py)`", text)

    def is_file(name):
        return (ROOT / "fastml" / name).exists() or (ROOT / name).exists()

    assert len(named) > 20
    assert [name for name in named if not is_file(name)] == []


def classes_asked_for(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "isinstance":
            yield from re.findall(r"\w+", ast.unparse(node.args[1]))


def test_folders_that_serve_all_models_do_not_ask_which_one_they_have():
    kinds = {
        base.__name__
        for own in (getattr(fastml, name) for name in fastml.__all__)
        for base in getattr(own, "__mro__", ())
        if issubclass(base, TableEstimator) and not base.__module__.startswith("fastml.base")
    }
    asked = {
        (path.stem, name)
        for folder in ("plot", "export", "selection", "distributed", "cli")
        for path in (ROOT / "fastml" / folder).rglob("*.py")
        for name in kinds.intersection(classes_asked_for(path))
    }
    assert asked == {  # Each of these offers something for just that kind.
        ("_alpha_search", "BaseGeneralized"),
        ("_beta_search", "OneVsRestTreeClassifier"),
        ("_cross_validation", "FamilyRegressor"),
        ("_output", "RidgeCV"),
        ("_text", "BaseAdditive"),
    }


def test_the_reference_stands_alone():
    paths = [*(ROOT / "tests").glob("reference*.py")]
    assert len(paths) == 2
    assert not any("fastml" in name for path in paths for name in imports(path))


def test_only_the_interface_is_public():
    assert all(path.name.startswith("_") for path in (ROOT / "fastml").rglob("*.py"))
    assert all(getattr(fastml, name).__doc__ for name in fastml.__all__)


WITHOUT_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys("pandas polars pyarrow matplotlib dask distributed".split()))
import fastml
from fastml.cli._main import main

print(fastml.Ridge().fit({"k": ["a", "b"]}, [1, 2]).coef_names_)
main(["cv", sys.argv[1], "--model", "tree", "--target", "y"])
main(["demo", "--plots", "unused"])
"""


@pytest.mark.slow
def test_extras_are_optional_and_named_when_needed():
    output = finish(start_python(WITHOUT_EXTRAS, __file__))
    assert all(words in output for words in ["k=a", 'install "pyarrow"', 'install "matplotlib"'])
