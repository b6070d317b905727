"""Save and load fitted models. The format is described in docs/model-format.md."""

import inspect
import os
from dataclasses import replace
from typing import Any

from fastml.data._arguments import check_flag
from fastml.data._inputs import Model
from fastml.data._schema import KIND_NAMES, Schema
from fastml.io._atomic import replacing
from fastml.io.data_files._dialect import Reading
from fastml.io.model_files._archive import Archive, Contents, require, write_archive
from fastml.io.model_files._registry import KINDS
from fastml.io.model_files._values import decode, encode
from fastml.runtime._limits import MAX_COLUMNS, TooLargeError, warn
from fastml.runtime._threads import use_threads

FORMAT = "fastml-model"
VERSION = 2


class _NewerVersionError(ValueError):
    pass


def _write_arguments(model: Model) -> dict[str, Any]:
    if callable(getattr(model, "resolver", None)):
        raise ValueError(
            "a callable resolver cannot be saved, because a model file holds no code; "
            "set a named resolver, and set the callable again after load"
        )
    arguments = {}
    for name, value in model.get_params(deep=False).items():
        try:
            arguments[name] = encode(value)
        except TypeError as error:
            warn(f"{name} is saved as its default, which only a new fit would notice: {error}")
    return arguments


def save(model: Model, path: str | os.PathLike[str]) -> None:
    """Write a fitted model, with its schema, to one file that holds no code.

    The write is atomic: if it fails, a file that was at `path` stays whole.

    Examples
    --------
    >>> import tempfile
    >>> from fastml import Ridge
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(Ridge(alpha=2).fit([[0], [1]], [0, 1]), f"{folder}/line.fastml")
    ...     load(f"{folder}/line.fastml")
    Ridge(alpha=2)
    """
    if (kind := KINDS.get(type(model).__name__)) is None or kind.estimator is not type(model):
        raise ValueError(f"save takes one of fastml's estimators, got {type(model).__name__}")
    model._check_fitted()
    with use_threads(model.n_jobs):
        model._check_arguments()
    schema = model._schema
    kind.write(model, contents := Contents())
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "estimator": type(model).__name__,
        "arguments": _write_arguments(model),
        "schema": {
            "names": schema.names,
            "kinds": schema.kinds,
            "tidy": schema.tidy,
            "levels": [schema.levels[column] for column in schema.category_columns],
            "ids": sorted(schema.ids),
            "zones": sorted(schema.zones.items()),
            "numbered": schema.is_numbered,
        },
        "sections": contents.sections,
        "state": contents.state,
    }
    if hasattr(model, "_reading"):
        manifest["reading"] = model._reading.to_json()
    with replacing(path) as file:
        write_archive(file, manifest, contents.arrays)


def _distinct_texts(items: Any) -> bool:
    return type(items) is list and set(map(type, items)) <= {str} and len(set(items)) == len(items)


def _read_schema(fields: dict[str, Any]) -> Schema:
    names = fields["names"]
    kinds = fields["kinds"]
    tidy = fields["tidy"]
    known = type(kinds) is str and set(kinds) <= KIND_NAMES.keys()
    require(known and 0 < len(kinds) <= MAX_COLUMNS and type(tidy) is bool, "the schema is wrong")
    named = names is None or (_distinct_texts(names) and len(names) == len(kinds))
    require(named, "the column names are wrong")
    for levels in fields["levels"]:
        require(
            _distinct_texts(levels[:-1] if levels[-1:] == [None] else levels), "a level is wrong"
        )
    columns = Schema(None, kinds).category_columns
    require(len(columns) == len(fields["levels"]), "levels and categories do not match")
    levels = dict(zip(columns, map(tuple, fields["levels"])))
    ids = frozenset(fields.get("ids", ()))
    zones = dict(fields.get("zones", ()))
    require(ids <= levels.keys(), "an id is no category")
    require(all(type(zone) is str for zone in zones.values()), "a time zone is wrong")
    schema = Schema(names and tuple(names), kinds, tidy, levels, zones, ids=ids)
    return replace(schema, is_numbered=check_flag("numbered", fields.get("numbered", False)))


def _unknown_parts(manifest: dict[str, Any]) -> list[Any]:
    """A later release adds estimators, arguments and sections without a new format version."""
    if (kind := KINDS.get(manifest["estimator"])) is None:
        return [manifest["estimator"]]
    known = inspect.signature(kind.estimator).parameters
    arguments = [name for name in manifest["arguments"] if name not in known]
    return arguments + [name for name in manifest["sections"] if name not in kind.sections.split()]


def _read_model(archive: Archive) -> Any:
    manifest = archive.manifest
    version = manifest["version"]
    require(
        manifest["format"] == FORMAT and type(version) is int and version > 0,
        "it is another format",
    )
    if version > VERSION:
        raise _NewerVersionError(
            f"it has format version {version}, from a newer fastml; this one reads up to "
            f"version {VERSION}, so upgrade it"
        )
    if version == 1:  # It has none of the sections that a reader must be told of.
        manifest["sections"] = []
    if unknown := _unknown_parts(manifest):
        raise _NewerVersionError(
            f"it holds {unknown[0]!r}, from a newer fastml or from damage; upgrade fastml"
        )
    kind = KINDS[manifest["estimator"]]
    arguments = {name: decode(value) for name, value in manifest["arguments"].items()}
    model = kind.estimator(**{**kind.before_arguments, **arguments})
    with use_threads(model.n_jobs):
        model._check_arguments()
    kind.read(archive, _read_schema(manifest["schema"]), model)
    if "reading" in manifest:
        model._reading = Reading.from_json(manifest["reading"])
    return model


def load(path: str | os.PathLike[str]) -> Any:
    """Open a model that `save` wrote, in this or any earlier release.

    Raises
    ------
    ValueError
        If the file is damaged, is no model, or comes from a newer release.
    """
    with open(path, "rb") as file:
        try:
            return _read_model(Archive(file))
        except (_NewerVersionError, TooLargeError) as error:
            raise ValueError(f"cannot open {path}: {error}") from None
        except Exception as error:  # zipfile, json and NumPy fail in a dozen types on bad bytes.
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"{path} is damaged or is not a fastml model: {cause}") from error
