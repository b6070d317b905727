"""Pictures for the page, as SVG inside an image. There, no text of a user can be anything else."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import matplotlib
from matplotlib import pyplot
from matplotlib.figure import Figure

_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "fastml",
    "font.size": 9.5,
    "axes.titley": 1.0,
}


class Picture(NamedTuple):
    description: str
    address: str


def _extent(figure: Any) -> Any:
    """Of all that is drawn, with some room for a browser's wider letters."""
    if figure.get_layout_engine():
        figure.draw_without_rendering()
        figure.set_layout_engine("none")
    return figure.get_tightbbox().expanded(1.04, 1.03).padded(0.05)


def picture(
    description: str, draw: Callable[..., Any], size: tuple[float, float] | None = (4.6, 2.5)
) -> Picture:
    """`draw` takes axes of this `size` in inches, as `ax`. Without one, it makes its own."""
    content = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser's fonts draw the text.
        if size is None:
            pyplot.close(figure := draw().figure)
        else:  # A layout engine would measure every label three times over.
            draw(ax=(figure := Figure(size)).add_axes((0, 0, 1, 1)))
        metadata = dict.fromkeys(["Date", "Creator", "Format", "Type"])
        figure.savefig(content, format="svg", bbox_inches=_extent(figure), metadata=metadata)
    return Picture(
        description, "data:image/svg+xml;base64," + base64.b64encode(content.getvalue()).decode()
    )
