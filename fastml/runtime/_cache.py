"""Keep compiled kernels on disk.

Numba's own cache numbers its files through a shared index, which concurrent processes corrupt,
and watches only the file that defines a function. Here an entry is one self-checking file,
written atomically and named after everything it depends on:

    <cache directory>/<hash of sources, versions, options and CPU>/<kernel>-<hash of signature>

The sources are the package's `__init__`, which holds its version, the compiler, the kernel's module
and all of the package that it imports in turn. A kernel whose source cannot be read is not cached.
A build's folder is touched whenever a process uses it, and removed after a month without use.

An entry that cannot be read or written only costs a compilation. The hooks are Numba's private
ones, so on a version on which they were not tested, kernels compile in each process.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import llvmlite
import numba

from fastml.runtime._compiler import is_tested_numba
from fastml.runtime._limits import SetupError

_TESTED = ("0.61", "0.62", "0.63", "0.64", "0.65", "0.66", "0.67", "0.68")
_UNUSED_SECONDS = 30 * 86_400
_IMPORT = re.compile(r"^from (fastml[\w.]*) import (\([^)]*|.*)", re.MULTILINE)
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def _directory() -> Path:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return Path(chosen, "fastml")
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "fastml")


def writable_directory() -> Path:
    if not is_tested_numba(_TESTED):
        raise SetupError(
            f"kernels are cached only with numba {_TESTED[0]} to {_TESTED[-1]}, and without "
            f"FASTML_STOCK_NUMBA; this is numba {numba.__version__}"
        )
    try:
        _directory().mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=_directory()).close()
    except OSError as error:
        raise OSError(
            f"the cache of kernels cannot be written ({error}); set NUMBA_CACHE_DIR"
        ) from None
    return _directory()


@functools.cache
def _note_use(build: Path) -> None:
    with contextlib.suppress(OSError):
        build.mkdir(parents=True, exist_ok=True)
        os.utime(build)
        for other in build.parent.iterdir():
            is_build = re.fullmatch("[0-9a-f]{24}", other.name)
            if is_build and other.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                shutil.rmtree(other, ignore_errors=True)


def _read_sources(folder: Traversable, package: str) -> Iterator[tuple[str, bytes]]:
    """By module. The folder may lie in a zip file."""
    for entry in folder.iterdir():
        if entry.name.endswith(".py"):
            yield f"{package}.{entry.name.removesuffix('.py')}", entry.read_bytes()
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _read_sources(entry, f"{package}.{entry.name}")


# Read at import: an upgrade under a running process must not file old code under the new name.
_SOURCES = dict(_read_sources(resources.files("fastml"), "fastml"))


@functools.cache
def _imports(module: str) -> list[str]:
    """The package's modules that one imports at its top, where a kernel can use their names."""
    found = []
    for parent, names in _IMPORT.findall(_SOURCES.get(module, b"").decode()):
        found += [parent, *(f"{parent}.{name}" for name in re.findall(r"\w+", names))]
    return [name for name in found if name in _SOURCES]


def _hash_sources(module: str) -> str:
    needed = set()
    waiting = [module, "fastml.runtime._jit"]
    while waiting:
        if (name := waiting.pop()) not in needed:
            needed.add(name)
            waiting += _imports(name)
    needed.add("fastml.__init__")
    return hashlib.sha256(b"".join(_SOURCES[name] for name in sorted(needed))).hexdigest()


def _fields(kind: Any) -> list[Any]:
    """The names in a type's tuples. Its text lacks them, and a caller's module may define them."""
    return [getattr(kind, "fields", ()), *map(_fields, getattr(kind, "types", ()))]


def _short_hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


@functools.cache
def _build(module: str, codegen: Any) -> str:
    versions = sys.version, numba.__version__, llvmlite.__version__
    config = numba.config
    options = config.BOUNDSCHECK, config.OPT, config.LOOP_VECTORIZE, config.SLP_VECTORIZE
    return _short_hash(_hash_sources(module), versions, codegen.magic_tuple(), options)


class _KernelCache:
    """The disk cache of one function. Numba's own empty cache answers for all other hooks."""

    def __init__(self, function: Callable[..., Any], empty: Any) -> None:
        self._name = f"{function.__module__}.{function.__name__}"
        self._empty = empty
        self._module = function.__module__

    def __getattr__(self, name: str) -> Any:
        return getattr(self._empty, name)

    def _path(self, signature: Any, codegen: Any) -> Path:
        _note_use(build := _directory() / _build(self._module, codegen))
        return build / f"{self._name}-{_short_hash(str(signature), [*map(_fields, signature)])}"

    def load_overload(self, *arguments: Any, **_: object) -> Any:
        with contextlib.suppress(Exception):
            from numba.core.compiler import CompileResult

            signature, context = arguments
            entry = self._path(signature, context.codegen()).read_bytes()
            checksum = entry[:_CHECKSUM_BYTES]
            payload = entry[_CHECKSUM_BYTES:]
            if hashlib.sha256(payload).digest() == checksum:
                return CompileResult._rebuild(context, *pickle.loads(payload))
        return None

    def save_overload(self, *arguments: Any, **_: object) -> None:
        with contextlib.suppress(Exception):
            from numba.core.serialize import dumps

            signature, compiled = arguments
            path = self._path(signature, compiled.codegen)
            payload = dumps(compiled._reduce())
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
                draft = Path(scratch, path.name)
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                draft.replace(path)


def attach_cache(dispatcher: Any) -> None:
    if is_tested_numba(_TESTED) and dispatcher.py_func.__module__ in _SOURCES:
        dispatcher._cache = _KernelCache(dispatcher.py_func, dispatcher._cache)
