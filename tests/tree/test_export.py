import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from fastml import OneVsRestTreeClassifier, TreeClassifier, export_dot, export_rules, export_text
from tests.samples import houses

AWKWARD = ['a&amp;b <i> "q"', "back\\N $x$ \\", "two\nlines"]


def test_text_and_rules_use_the_users_words():
    X = {"age": [20, 37, 38, 60, 61], "make": ["ford", "kia", "ford", "kia", "ford"]}
    model = TreeClassifier().fit(X, ["no", "no", "yes", "no", "yes"])
    assert export_rules(model).splitlines() == [
        "if age > 37 and make = ford then yes (support 2, purity 100.0%)",
        "if age > 37 and make != ford then no (support 1, purity 100.0%)",
        "if age <= 37 then no (support 2, purity 100.0%)",
    ]
    assert export_text(
        model, max_depth=1, feature_names=["A", "M"], class_names="NY"
    ).splitlines() == [
        "A > 37: Y (support 3, purity 66.7%) ... 2 leaves hidden",
        "A <= 37: N (support 2, purity 100.0%)",
    ]


def test_every_one_vs_rest_tree_is_listed():
    frame, _, grade = houses()
    model = OneVsRestTreeClassifier().fit(frame, grade)
    rules = export_rules(model)
    assert rules.count("tree for") == 3
    assert rules.count(" then ") == model.get_n_leaves()


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
@pytest.mark.parametrize("kind", [TreeClassifier, OneVsRestTreeClassifier])
@pytest.mark.parametrize("name", AWKWARD)
def test_graphviz_draws_names_literally(kind, name):
    dot = export_dot(kind().fit({name: [0, 1]}, [name, "other"]))
    svg = subprocess.run(["dot", "-Tsvg"], input=dot, text=True, capture_output=True, check=True)
    drawn = "\n".join(
        text.text for text in ElementTree.fromstring(svg.stdout).iterfind(".//{*}text")
    )
    assert f"{name} = 1" in drawn
