"""What fastml refuses, and how it warns."""

import sys
import warnings

from fastml.runtime._memory import free_memory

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


class SetupError(RuntimeError):
    """fastml cannot run in this process, whatever the data."""


def warn(message: str, category: type[Warning] = FastmlWarning) -> None:
    """Warn at the user's line, however deep in the package the cause was found."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("fastml."):
        level, frame = level + 1, frame.f_back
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
