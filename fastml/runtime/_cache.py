"""Keep compiled kernels on disk.

Numba's own cache numbers its files through a shared index, which concurrent processes corrupt,
and watches only the file that defines a function. Here an entry is one self-checking file,
written atomically and named after everything it depends on:

    <cache directory>/<hash of all sources, versions and CPU>/<kernel>-<hash of signature>

An entry that cannot be read or written only costs a compilation.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import caching, compiler, serialize

_PACKAGE = Path(__file__).parent.parent
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def _directory() -> Path:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return Path(chosen, "fastml")
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "fastml")


def _hash_sources() -> str:
    digest = hashlib.sha256()
    for path in sorted(_PACKAGE.glob("*/*.py")):
        source = path.read_bytes()
        if b"fastml.runtime._jit" in source or path.parent.name == "runtime":
            digest.update(source)
    return digest.hexdigest()


# Taken at import: an upgrade under a running process must not file old code under the new name.
_SOURCES = _hash_sources()


def _short_hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


@functools.cache
def _build(codegen: Any) -> str:
    versions = sys.version, numba.__version__, llvmlite.__version__
    return _short_hash(_SOURCES, versions, codegen.magic_tuple(), numba.config.BOUNDSCHECK)


class KernelCache(caching.NullCache):
    """The disk cache of one function, in the form that a Numba dispatcher expects."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__name__}"

    def _path(self, signature: Any, codegen: Any) -> Path:
        return _directory() / _build(codegen) / f"{self._name}-{_short_hash(str(signature))}"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            entry = self._path(sig, target_context.codegen()).read_bytes()
        except OSError:
            return None
        checksum, payload = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        return compiler.CompileResult._rebuild(target_context, *pickle.loads(payload))

    def save_overload(self, sig: Any, cres: Any) -> None:
        path = self._path(sig, cres.codegen)
        payload = serialize.dumps(cres._reduce())
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
                draft = Path(scratch, path.name)
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                draft.replace(path)
