"""A case is some work, the peers that do the same, and a check that their answers agree."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

CASES = {}


@dataclass
class Contest:
    """`agree` takes our result and a peer's. `floor` is the least work that any program must do.

    With `may_fall_short`, a peer that does not agree is left out, as long as one does.
    """

    ours: Callable
    peers: dict[str, Callable]
    agree: Callable
    floor: dict[str, float] = field(default_factory=dict)
    ready_peers: Callable | None = None
    may_fall_short: bool = False


@dataclass(frozen=True)
class NearLimit:
    """A target for our time over that of the contest's `floor`."""

    most: float


@dataclass(frozen=True)
class Case:
    """`target` is the least ratio of the fastest peer's time to ours, a `NearLimit`, or None."""

    section: str
    title: str
    target: float | NearLimit | None
    prepare: Callable[[], Contest]


def add(name, section, title, target, prepare, *arguments, **options):
    CASES[name] = Case(section, title, target, lambda: prepare(*arguments, **options))


def real_data(name):
    """NotImplementedError is how asv is told to skip."""
    path = Path(os.environ.get("FASTML_DATA", "data"), name)
    if not path.exists():
        raise NotImplementedError(f"set FASTML_DATA to a folder that holds {name}")
    return path
