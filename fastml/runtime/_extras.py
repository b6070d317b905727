"""Optional dependencies."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def needs(package: str, purpose: str) -> Iterator[None]:
    """Around imports: if one fails, say what to install."""
    try:
        yield
    except ImportError as error:
        names = " ".join(f'"{name}"' for name in package.split())
        raise ImportError(f"{purpose} needs a package: pip install {names} ({error})") from error
