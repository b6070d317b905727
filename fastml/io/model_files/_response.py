"""A regressor's family and exposure in a model file. Without the section, it has neither."""

from fastml.data._schema import NUMBER, Schema
from fastml.io.model_files._archive import Archive, Contents, require
from fastml.linear.families._amounts import Normal, family_of
from fastml.linear.families._observations import Response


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
