"""Rows are paired by position. Where pandas' labels would pair them otherwise, that is refused."""

import itertools
from collections.abc import Mapping
from typing import Any


def _is_default(index: Any) -> bool:
    """Whether it only counts the rows, and so says nothing of them."""
    return index.equals(index.to_series().reset_index(drop=True).index)


def _have_same_labels(ours: Any, theirs: Any) -> bool:
    return ours.nlevels == theirs.nlevels and ours.isin(theirs).all() and theirs.isin(ours).all()


def check_indexes(named: Mapping[str, Any]) -> None:
    """Of the things that go with the same rows, by what a message calls them."""
    found = {name: getattr(values, "index", None) for name, values in named.items()}
    indexes: dict[str, Any] = {name: own for name, own in found.items() if hasattr(own, "equals")}
    for (first, ours), (second, theirs) in itertools.combinations(indexes.items(), 2):
        if len(ours) != len(theirs) or ours.equals(theirs):
            continue
        if _have_same_labels(ours, theirs):
            problem = "the same index labels in another order"
            by_label = f"{second}.loc[{first}.index]"
        elif _is_default(ours) or _is_default(theirs):
            continue
        else:
            problem = "different index labels"
            by_label = f"the rows that both have, as {first}.align({second}, 'inner', axis=0) gives"
        raise ValueError(
            f"{first} and {second} have {problem}. To pair their rows by label, pass {by_label}; "
            f"to pair them by position, pass {second}.to_numpy()"
        )
