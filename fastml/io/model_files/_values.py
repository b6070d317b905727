"""Arguments and labels as JSON. What JSON lacks is an object with one key, which names the type."""

import datetime
import decimal
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from fastml.data._cells import as_list

_AS_TEXT: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
}


def _splitter_type(name: str) -> Any:
    from sklearn import model_selection

    found = getattr(model_selection, name) if name in model_selection.__all__ else None
    return found if isinstance(found, type) and hasattr(found, "get_n_splits") else None


def encode(value: object) -> Any:
    """Raises TypeError for what has no form in a model file."""
    if isinstance(value, np.generic):
        (value,) = as_list(np.array([value]))
    if value is None or type(value) in (bool, int, float, str):
        return value
    for tag, (kind, write, _) in _AS_TEXT.items():
        if isinstance(value, kind):
            return {tag: write(value)}
    if isinstance(value, Mapping):
        return {"dict": [[encode(key), encode(item)] for key, item in value.items()]}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return {"array": value.tolist()}
    if isinstance(value, Collection) and not isinstance(value, str):
        items = [encode(item) for item in value]
        return {"tuple": items} if isinstance(value, tuple) else items
    if _splitter_type(name := type(value).__name__) is type(value):
        held = getattr(value, "cvargs", {}) | vars(value)
        arguments = {key: encode(held[key]) for key in inspect.signature(type(value)).parameters}
        return {"splitter": [name, arguments]}
    raise TypeError(f"a model file cannot hold a {name}")


def decode(value: object) -> Any:
    if isinstance(value, list):
        return [decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    if tag == "dict":
        return {decode(key): decode(item) for key, item in content}
    if tag == "tuple":
        return tuple(map(decode, content))
    if tag == "array":
        items = np.array(content, object)
        if not set(map(type, items.flat)) <= {bool, int, float}:
            raise ValueError("an array holds something other than numbers")
        return np.array(content)
    if tag == "splitter":
        name, arguments = content
        return _splitter_type(name)(**{key: decode(item) for key, item in arguments.items()})
    return _AS_TEXT[tag][2](content)
