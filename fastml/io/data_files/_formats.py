"""Which reader a path needs."""

import re
from pathlib import Path
from typing import Any

from fastml.runtime._extras import needs

TEXT, PARQUET, FEATHER, ARFF = "text", "parquet", "feather", "arff"
ARRAYS, LIBSVM = "arrays", "libsvm"
_FORMATS = {
    **dict.fromkeys([".parquet", ".parq", ".pq"], PARQUET),
    **dict.fromkeys([".feather", ".arrow", ".ipc"], FEATHER),
    **dict.fromkeys([".mat", ".npz"], ARRAYS),
    **dict.fromkeys([".libsvm", ".svm", ".svmlight"], LIBSVM),
    ".arff": ARFF,
}
_CODECS = (
    ".gz",
    ".gzip",
    ".zst",
    ".lz4",
    ".snappy",
    ".zstd",
    ".brotli",
    ".br",
)  # These name what is inside the file.
_COMPRESSIONS = {".gz": "gzip", ".gzip": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_NOT_READ = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xls"], "an Excel workbook; save the sheet as CSV"),
    ".ods": "an OpenDocument spreadsheet; save the sheet as CSV",
    ".zip": "a ZIP archive; unpack it",
    ".7z": "a 7-Zip archive; unpack it",
    **dict.fromkeys([".tar", ".tgz"], "a tar archive; unpack it"),
    ".xz": "xz compression; unpack it, or use gzip",
    **dict.fromkeys([".json", ".jsonl"], "JSON; convert it to CSV or Parquet"),
    ".npy": "one NumPy array; save x and y together with numpy.savez",
}
_LIBSVM_LINE = re.compile(rb"[-+]?[\d.eE+-]+(\s+qid:\d+)?(\s+\d+:[-+\d.eE]+)+\s*(#.*)?")


def open_bytes(path: Path) -> Any:
    """An Arrow stream of the file's content."""
    with needs("pyarrow", "reading CSV and Parquet"):
        import pyarrow as pa
    return pa.input_stream(path, _COMPRESSIONS.get(path.suffix.lower()))


def _starts_as_libsvm(path: Path) -> bool:
    """Such files often have no suffix of their own. A row of zeros is just a label."""
    with open_bytes(path) as stream:
        lines = (stream.read(2**16).rpartition(b":")[0] + b":0").splitlines()
    rows = [line for line in lines if len(line.split()) > 1 and not line.startswith(b"#")][:5]
    return bool(rows) and all(map(_LIBSVM_LINE.fullmatch, rows))


def format_of(path: Path, surely_a_table: bool = False) -> str:
    if path.is_dir():
        return PARQUET
    if ".parquet" in map(str.lower, path.suffixes[-2:]) and path.suffix.lower() in _CODECS:
        return PARQUET
    compressed = path.suffix.lower() in _COMPRESSIONS
    suffix = (path.with_suffix("") if compressed else path).suffix.lower()
    if suffix in _NOT_READ:
        raise ValueError(f"fastml does not read {suffix}, which is {_NOT_READ[suffix]}")
    if suffix in _FORMATS:
        return _FORMATS[suffix]
    return TEXT if surely_a_table or not _starts_as_libsvm(path) else LIBSVM
