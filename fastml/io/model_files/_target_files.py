"""What a model predicts, in its file: a classifier's classes, or a regressor's family."""

import numpy as np

from fastml.data._schema import NUMBER, Schema
from fastml.io.model_files._archive import Archive, Contents, require
from fastml.io.model_files._values import decode, encode
from fastml.linear.families._amounts import Normal, family_of
from fastml.linear.families._observations import Response
from fastml.runtime._jit import Array
from fastml.runtime._limits import MAX_CLASSES


def write_classes(classes: Array, contents: Contents) -> None:
    if classes.dtype.kind not in "OT":
        contents.add("classes", {}, classes=classes)
        return
    try:
        contents.add("classes", {"classes": encode(classes.tolist())})
    except TypeError as error:
        raise ValueError(f"the classes cannot be saved: {error}; use text or numbers") from None


def read_classes(archive: Archive) -> Array:
    if "classes" in (state := archive.manifest["state"]):
        labels = decode(list(state["classes"]))
        classes = np.fromiter(labels, object, len(labels))
    else:
        classes = archive.array("classes", None, None)
    if classes.dtype.kind == "U":
        require(classes.view(np.uint32).max(initial=0) <= 0x10FFFF, "a class is not Unicode")
    distinct = len(classes) <= MAX_CLASSES and len(set(classes.tolist())) == len(classes)
    require(len(classes) and distinct, "the classes are missing, too many or not distinct")
    return classes


def write_response(response: Response, contents: Contents) -> None:
    family, exposure = response
    if not isinstance(family, Normal) or exposure is not None:
        power = getattr(family, "power", 1.5)
        contents.add("family", {"family": family.name, "power": power, "exposure": exposure})


def read_response(archive: Archive, schema: Schema) -> Response:
    if not archive.has("family"):
        return Response(Normal())
    state = archive.manifest["state"]
    if (exposure := state["exposure"]) is not None:
        is_known = type(exposure) is int and 0 <= exposure < len(schema.kinds)
        require(
            is_known and schema.kinds[exposure] == NUMBER, "the exposure is no column of numbers"
        )
    return Response(family_of(state["family"], state["power"]), exposure)
