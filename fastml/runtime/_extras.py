"""Optional dependencies."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def needs(package: str, purpose: str) -> Iterator[None]:
    """Around imports: if one fails, say what to install."""
    try:
        yield
    except ImportError as error:
        raise ImportError(
            f'{purpose} needs a package: pip install "{package}" ({error})'
        ) from error
