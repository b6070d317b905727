"""Keep Python's garbage collector from walking the same objects again and again."""

import contextlib
import gc
from collections.abc import Iterator

_NEW_OBJECTS = 20_000
_NEVER = 2**30


@contextlib.contextmanager
def fewer_collections() -> Iterator[None]:
    """For importing and compiling, which make many objects that last. Only new ones are checked."""
    thresholds = gc.get_threshold()
    gc.set_threshold(_NEW_OBJECTS, _NEVER, _NEVER)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
