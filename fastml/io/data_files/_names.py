"""Find the columns that a user names, and name the file in errors."""

import contextlib
import csv
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from fastml.data._schema import tidy_text


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    if not path.is_file() and not path.is_dir():
        raise ValueError(f"{path}: there is no such file")
    try:
        yield
    except (ValueError, OSError, NotImplementedError, csv.Error) as error:
        raise ValueError(f"{path}: {error}") from error


def is_position(text: str) -> bool:
    return text.removeprefix("-").isdecimal()


def looks_like_data(names: Sequence[str]) -> bool:
    """Whether a header is mostly numbers, other than those that count its columns."""
    numerals = [name for name in names if name.lstrip("+-").replace(".", "", 1).isdecimal()]
    counting = len(numerals) > 1 and numerals == [str(at) for at in range(len(numerals))]
    return 3 * len(numerals) >= len(names) and not counting


class Names:
    """A file's column names. The last `n_unlisted` are found by name alone."""

    def __init__(self, names: Sequence[str], n_unlisted: int = 0) -> None:
        self.all = names
        self._names = names[: len(names) - n_unlisted]
        self._exact: dict[str, list[int]] = defaultdict(list)
        self._tidied: dict[str, list[int]] = defaultdict(list)
        for place, name in enumerate(names):
            self._exact[name].append(place)
            self._tidied[tidy_text(name)].append(place)

    def find(self, wanted: str, role: str, by_position: bool = True) -> int:
        """By exact name, else whatever the case and spaces, else by position."""
        places = self._exact.get(wanted) or self._tidied.get(tidy_text(wanted))
        if places and len(places) > 1:
            raise ValueError(f"several columns are named {wanted!r}; rename one")
        if places:
            return places[0]
        count = len(self._names)
        if by_position and is_position(wanted) and -count <= int(wanted) < count:
            return int(wanted) % count
        shown = ", ".join(repr(name[:30]) for name in self._names[:20]) + (
            ", ..." if count > 20 else ""
        )
        raise ValueError(
            f"there is no column {wanted!r} ({role}) among {shown}; "
            "if the file has no header, pass --no-header"
        )

    def kept(self, dropped: Sequence[str]) -> list[int]:
        """The places of the columns that have a name and are not dropped."""
        gone = {self.find(name, "--drop") for name in dropped}
        return [place for place, name in enumerate(self._names) if name and place not in gone]
