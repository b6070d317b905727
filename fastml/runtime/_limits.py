"""What fastml refuses, the memory that it may take, and how it warns."""

import contextlib
import functools
import mmap
import os
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

MAX_ROWS = 2**40
MAX_COLUMNS = 2**24
MAX_BITS = 2**24
MAX_CLASSES = 2**16
MAX_NODES = 2**31 - 1
MAX_TRACKED_LEVELS = 100_000
MAX_MODEL_BYTES = 2**36
MAX_MANIFEST_BYTES = 2**29


def cgroup_limits(root: Path) -> Iterator[int]:
    """The limits of the process's control group and of all above it, in versions 2 and 1."""
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            mount = root / "sys/fs/cgroup" / ("memory" if controllers else "")
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            group = Path(path.lstrip("/"))
            for folder in group, *group.parents:  # A container sees its own group as the top.
                with contextlib.suppress(OSError, ValueError):
                    yield int((mount / folder / name).read_text())


@functools.cache
def _physical_limit() -> int:
    return min([os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE, *cgroup_limits(Path("/"))])


def _held() -> tuple[int, int]:
    """Bytes of address space, and resident bytes that no file backs. Zeros without `/proc`."""
    try:
        mapped, resident, of_files = map(int, Path("/proc/self/statm").read_text().split()[:3])
    except OSError:
        return 0, 0
    return mapped * mmap.PAGESIZE, (resident - of_files) * mmap.PAGESIZE


def free_memory() -> int:
    """The least room that the machine, the container and the process's own cap leave."""
    if sys.platform == "win32":
        return sys.maxsize
    import resource

    mapped, resident = _held()
    cap = resource.getrlimit(resource.RLIMIT_AS)[0]
    room = _physical_limit() - resident
    return max(0, room if cap == resource.RLIM_INFINITY else min(room, cap - mapped))


class FastmlWarning(UserWarning):
    """A result was computed, but something about the data deserves a look."""


class TooLargeError(ValueError, MemoryError):
    """The problem is past a limit, or would not fit in memory."""


class SetupError(RuntimeError):
    """fastml cannot run in this process, whatever the data."""


def warn(message: str, category: type[Warning] = FastmlWarning) -> None:
    """Warn at the user's line, however deep in the package the cause was found."""
    level = 1
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("fastml."):
        level = level + 1
        frame = frame.f_back
    warnings.warn(message, category, stacklevel=level)


def check_count(count: int, limit: int, what: str, remedy: str) -> None:
    if count > limit:
        raise TooLargeError(f"{count:,} {what} are past the limit of {limit:,}; {remedy}")


def check_memory(n_bytes: int, what: str, remedy: str) -> None:
    """Refuse, before allocating, a peak that would not fit beside what the process holds."""
    if n_bytes > 2**25 and n_bytes > (room := free_memory()):
        raise TooLargeError(
            f"{what} would need {n_bytes / 1e9:,.1f} GB of memory, "
            f"and {room / 1e9:,.1f} GB are left; {remedy}"
        )
