"""The container of a model file: an uncompressed ZIP of `manifest.json` and `.npy` arrays."""

import io
import json
import os
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import numpy as np

from fastml.runtime._jit import Array
from fastml.runtime._limits import MAX_MANIFEST_BYTES, MAX_MODEL_BYTES, check_count, check_memory

_MANIFEST = "manifest.json"
_REMEDY = "a model this large is not supported"


def require(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


@dataclass
class Contents:
    """What a model puts in its file, section by section."""

    sections: list[str] = field(default_factory=list)
    state: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, Array] = field(default_factory=dict)

    def add(self, section: str, state: Mapping[str, Any], **arrays: Array) -> None:
        self.sections.append(section)
        self.state.update(state)
        self.arrays.update(arrays)


def write_archive(file: BinaryIO, manifest: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
    """Entries carry no date, so the same model gives the same bytes."""
    text = json.dumps(manifest, indent=1)
    check_count(len(text), MAX_MANIFEST_BYTES, "bytes of names and levels", _REMEDY)
    size = len(text) + sum(array.nbytes + 1024 for array in arrays.values())
    check_count(size, MAX_MODEL_BYTES, "bytes in a model file", _REMEDY)
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), text)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, np.ascontiguousarray(array), (1, 0), False)


class Archive:
    """Nothing that is read can be larger than the file."""

    def __init__(self, file: BinaryIO) -> None:
        size = os.fstat(file.fileno()).st_size
        check_count(size, MAX_MODEL_BYTES, "bytes in a model file", _REMEDY)
        check_memory(3 * size, "opening this model file", "use a larger machine")
        self._zip = zipfile.ZipFile(file)
        for entry in self._zip.infolist():
            require(entry.compress_type == zipfile.ZIP_STORED, "an entry is compressed")
            require(entry.file_size == entry.compress_size <= size, "an entry's size is wrong")
        length = self._zip.getinfo(_MANIFEST).file_size
        check_count(length, MAX_MANIFEST_BYTES, "bytes of names and levels", _REMEDY)
        self.manifest = json.loads(self._zip.read(_MANIFEST))

    def has(self, section: str) -> bool:
        return section in self.manifest["sections"]

    def array(self, name: str, dtype: Any, *shape: int | None) -> Array:
        """The array, if it has this dtype and shape. None stands for any."""
        content = io.BytesIO(self._zip.read(f"{name}.npy"))
        require(np.lib.format.read_magic(content) == (1, 0), f"{name} has an unknown version")
        found, by_columns, kind = np.lib.format.read_array_header_1_0(content)
        fits = len(found) == len(shape) and all(
            b in (a, None) and a >= 0 for a, b in zip(found, shape)
        )
        require(fits and not by_columns, f"{name} has the shape {found}, not {shape}")
        require(kind.kind in "biufUSMm" if dtype is None else kind == dtype, f"{name} is {kind}")
        return np.frombuffer(content.getbuffer(), kind, offset=content.tell()).reshape(found).copy()

    def floats(self, name: str, *shape: int | None) -> Array:
        array = self.array(name, np.float64, *shape)
        require(np.isfinite(array).all(), f"{name} holds NaN or infinity")
        return array
