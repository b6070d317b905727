"""A program written against the last release keeps working. released/ records its interface."""

import json
from pathlib import Path

import pytest

from tests.interface import describe

(RELEASE,) = (Path(__file__).parent / "released").glob("*.json")
# These defaults gave worse results, and docs/changelog.md has the step for each.
CORRECTED = {
    "*fill_missing='mean'": "*fill_missing='auto'",
    "*category_splits='one'": "*category_splits='subset'",
    "*gap_side='no'": "*gap_side='best'",
}


def breaks_of_call(old, new):
    """Positions and defaults stay, and whatever is added has a default."""
    old, new = [CORRECTED.get(each, each) for each in old], [CORRECTED.get(e, e) for e in new]
    by_position = [each for each in old if not each.startswith("*")]
    moved = [each for at, each in enumerate(by_position) if new[at : at + 1] != [each]]
    gone = [each for each in old if each not in new and each[1:] not in new]
    return [*moved, *gone, *(each for each in new if each not in old and "=" not in each)]


def breaks(released, current):
    found = {}
    for section, items in released.items():
        for name, old in items.items():
            if name not in current[section]:
                found[name] = "gone"
            elif section == "python":
                found[name] = old and breaks_of_call(old, current[section][name] or [])
            elif name.endswith(" needs"):
                found[name] = set(current[section][name]) - set(old)
            elif len(current[section][name]) > 1 or len(old) == 1:
                found[name] = set(old) - set(current[section][name])
    return {name: problem for name, problem in found.items() if problem}


def test_nothing_released_is_broken():
    expected = {}
    for command in "cv", "tune":
        expected[f"{command} --time-ordered"] = {"takes 0"}  # It may now take a column,
        expected[f"{command} --time-column"] = "gone"  # for which this hidden flag stood.
    assert breaks(json.loads(RELEASE.read_text()), describe()) == expected


@pytest.mark.parametrize(
    ("section", "name", "changed"),
    [
        ("python", "fastml.rmse", ["predicted", "y", "*sample_weight=None"]),
        ("python", "fastml.rmse", ["y", "predicted", "*weights=None"]),
        ("python", "fastml.rmse", ["y", "predicted", "*sample_weight=1"]),
        ("python", "fastml.rmse", ["y", "predicted", "*sample_weight=None", "*needed"]),
        ("python", "fastml.RidgeCV.alpha_", "gone"),
        ("command line", "train --no-header", "gone"),
        ("command line", "show --format", ["takes None", "choice text"]),
        ("command line", "cv needs", ["--model", "--target"]),
    ],
)
def test_a_break_is_noticed(section, name, changed):
    released, current = (json.loads(RELEASE.read_text()) for _ in range(2))
    current[section][name] = changed
    if changed == "gone":
        del current[section][name]
    assert list(breaks(released, current)) == [name]
