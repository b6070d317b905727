"""What fastml refuses, and how it warns."""

import contextlib
import functools
import os
import sys
import warnings
from pathlib import Path

MAX_ROWS = 2**40
MAX_COLUMNS = 2**24
MAX_BITS = 2**24
MAX_CLASSES = 2**16
MAX_NODES = 2**31 - 1
MAX_TRACKED_LEVELS = 100_000
MAX_MODEL_BYTES = 2**36
MAX_MANIFEST_BYTES = 2**29


class FastmlWarning(UserWarning):
    """A result was computed, but something about the data deserves a look."""


class TooLargeError(ValueError, MemoryError):
    """The problem is past a limit, or would not fit in memory."""


def warn(message: str, category: type[Warning] = FastmlWarning) -> None:
    """Warn at the user's line, however deep in the package the cause was found."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("fastml."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)


def check_count(count: int, limit: int, what: str, remedy: str) -> None:
    if count > limit:
        raise TooLargeError(f"{count:,} {what} are past the limit of {limit:,}; {remedy}")


@functools.cache
def _machine_memory() -> int:
    sizes = [sys.maxsize]
    if sys.platform != "win32":
        sizes.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with contextlib.suppress(OSError, ValueError):
        sizes.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(sizes)


def _usable_memory() -> int:
    if sys.platform != "win32":
        import resource

        cap = resource.getrlimit(resource.RLIMIT_AS)[0]
        if cap != resource.RLIM_INFINITY:
            return min(cap, _machine_memory())
    return _machine_memory()


def check_memory(n_bytes: int, what: str, remedy: str) -> None:
    """Refuse, before allocating, what the machine, container or process cannot hold."""
    if n_bytes > 2**27 and n_bytes > (usable := _usable_memory()):
        raise TooLargeError(
            f"{what} would need {n_bytes / 1e9:,.1f} GB of memory, "
            f"and there are {usable / 1e9:,.1f} GB; {remedy}"
        )
