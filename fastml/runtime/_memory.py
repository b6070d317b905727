"""How much more memory this process may take."""

import contextlib
import functools
import mmap
import os
import sys
from collections.abc import Iterator
from pathlib import Path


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

    (mapped, resident), cap = _held(), resource.getrlimit(resource.RLIMIT_AS)[0]
    room = _physical_limit() - resident
    return max(0, room if cap == resource.RLIM_INFINITY else min(room, cap - mapped))
