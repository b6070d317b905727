import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest

from fastml import (
    OneVsRestTreeClassifier,
    TreeClassifier,
    TreeRegressor,
    export_dot,
    export_rules,
    export_text,
)
from tests import reference_trees
from tests.samples import houses, raw_columns

AWKWARD = ['a&amp;b <i> "q"', "back\\N $x$ \\", "two\nlines"]


def test_text_and_rules_use_the_users_words():
    X = {"age": [20, 37, 38, 60, 61], "make": ["ford", "kia", "ford", "kia", "ford"]}
    model = TreeClassifier(category_splits="one", gap_side="no")
    model.fit(X, ["no", "no", "yes", "no", "yes"])
    assert export_rules(model).splitlines() == [
        "if age > 37 and make = ford then yes (support 2, purity 100.0%) "
        "[leaf 4: no 0.0%, yes 100.0%]",
        "if age > 37 and make != ford then no (support 1, purity 100.0%) "
        "[leaf 3: no 100.0%, yes 0.0%]",
        "if age <= 37 then no (support 2, purity 100.0%) [leaf 1: no 100.0%, yes 0.0%]",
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


def meets(frame, conditions):
    """The rows that an analyst would select by a rule's words."""
    query = re.sub(
        r"(\w+) is (not )?missing", lambda m: f"{'~' * bool(m[2])}{m[1]}.isna()", conditions
    )
    query = re.sub(r"\(((?:\S+ < )?(\w+) [^()]*) or missing\)", r"(\1 or \2.isna())", query)
    query = re.sub(r"\(((\w+) [^()]*) and not missing\)", r"(\1 and \2.notna())", query)
    query = re.sub(r"\b(bern|oslo|rome|riga|gas|wood)\b", r"'\1'", query).replace(" = ", " == ")
    return frame.eval(query.replace("{", "[").replace("}", "]"), engine="python").to_numpy()


@pytest.mark.parametrize("options", [{}, {"category_splits": "subset", "gap_side": "best"}])
@pytest.mark.parametrize("class_weight", [None, {"top": 5}])
def test_rules_can_be_checked_against_the_table(options, class_weight):
    frame, _, grade = houses()
    model = TreeClassifier(class_weight=class_weight, min_samples_leaf=4, **options).fit(
        frame, grade
    )
    rules, leaves = export_rules(model).splitlines(), model.apply(frame)
    assert len(rules) == model.get_n_leaves() > 15
    assert any("< area <=" in rule for rule in rules)
    for rule in rules:
        found = re.fullmatch(
            r"if (.*) then (\w+) \(support (\d+), purity (.*?)%(.*)\) \[leaf (\d+): (.*)", rule
        )
        conditions, label, support, purity, weight, leaf, shares = found.groups()
        rows = meets(frame, conditions)
        assert conditions.count("area") <= 1
        assert rows.tolist() == (leaves == int(leaf)).tolist()
        assert (rows.sum(), {*model.predict(frame[rows])}) == (int(support), {label})
        assert float(purity) == pytest.approx(100 * np.mean(grade[rows] == label), abs=0.06)
        assert f"top {np.mean(grade[rows] == 'top'):.1%}" in shares.split(";")[0]
        assert weight == (
            f", weight {rows.sum() + 4 * (grade[rows] == 'top').sum()}" if class_weight else ""
        )


def test_rare_classes_get_enough_digits():
    X, y = np.repeat([[0], [1]], 100_000, axis=0), np.zeros(200_000, int)
    y[:10] = y[-40:] = 1
    assert re.findall(r"1 ([\d.]+%)\]", export_rules(TreeClassifier().fit(X, y))) == [
        "0.040%",
        "0.010%",
    ]


def test_a_regression_tree_as_text():
    model = TreeRegressor(max_depth=1).fit(
        {"make": ["audi", "bmw", "fiat", "kia", "a, b"]}, [50, 54, 18, 20, 22]
    )
    assert export_text(model).splitlines() == [
        "make in {audi, bmw}: 52 (support 2, RMSE 2)",
        "make not in {audi, bmw}: 20 (support 3, RMSE 1.63)",
    ]
    assert "1000000001" in export_rules(TreeRegressor().fit([[0], [1]], [1e9, 1e9 + 1]))


def test_decision_paths_are_the_nodes_that_rows_reach():
    frame, price, _ = houses()
    model = TreeRegressor(max_depth=5).fit(frame, price)
    reached = reference_trees.rows_of_nodes(model.tree_, raw_columns(frame))
    assert model.decision_path(frame).toarray().tolist() == np.transpose(reached).tolist()
