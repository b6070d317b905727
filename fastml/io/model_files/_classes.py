"""A classifier's classes in a model file."""

import numpy as np

from fastml.io.model_files._archive import Archive, Contents, require
from fastml.io.model_files._values import decode, encode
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
