"""Draw trees as boxes and lines.

Boxes are laid out in points at a nominal font size. The font follows the axes' scale whenever they
are drawn, so boxes that do not overlap in the layout overlap at no size.
"""

import math
import textwrap
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from matplotlib import artist, collections, font_manager, textpath
from matplotlib.axes import Axes

from fastml.data._inputs import AxesLike, Label, Model, NameList
from fastml.plot._charts import LITERAL, axes, shortened
from fastml.runtime._jit import Floats
from fastml.runtime._limits import check_count
from fastml.tree.fitted._colours import Palette
from fastml.tree.fitted._text import NamedTree, named_trees

_FONT = 9.0
_LINE = 1.3 * _FONT
_MISSING = 2.2 * _FONT
_MOST_KEYS = 10
_WHOLE_LEAVES = 16
_MOST_BOXES = 5000
_LONGEST_SIDE = 60  # Inches.


class _Default(int):
    """A number that can be told from the same one as an argument."""


_FOUR_UNLESS_SMALL = _Default(4)


class _Drawing(NamedTuple):
    """The centre of each visible node, right of and below the top left corner."""

    named: NamedTree
    texts: dict[int, str]
    centres: dict[int, tuple[float, float]]
    width: float
    height: float
    palette: Palette


def _width(text: str) -> float:
    font = font_manager.FontProperties(size=_FONT)
    measure = textpath.text_to_path.get_text_width_height_descent
    return 1.1 * max(measure(line, font, ismath=False)[0] for line in text.split("\n"))


def _wrapped(line: str) -> str:
    return textwrap.fill(line, 32, max_lines=4, placeholder=" …", break_on_hyphens=False)


def _key_width(palette: Palette) -> float:
    return _MISSING + max(
        _width(shortened(meaning, 20)) for _, meaning in palette.keys[:_MOST_KEYS]
    )


def _lay_out(named: NamedTree, nodes: list[int]) -> _Drawing:
    """Sibling subtrees move together until their outlines, a (left, right) a level, touch."""
    texts = {node: "\n".join(map(_wrapped, named.box(node))) for node in nodes}
    outlines: dict[int, Floats] = {}
    shifts = {0: 0.0}
    for node in reversed(nodes):
        outline = np.array([[-0.5, 0.5]]) * (_width(texts[node]) + _MISSING)
        if children := named.children(node):
            left = outlines.pop(children[0])
            right = outlines.pop(children[1])
            shared = min(len(left), len(right))
            half = (left[:shared, 1] - right[:shared, 0]).max() / 2
            shifts[children[0]] = -half
            shifts[children[1]] = half
            left = left - half
            right = right + half
            both = np.column_stack([left[:shared, 0], right[:shared, 1]])
            outline = np.vstack([outline, both, left[shared:], right[shared:]])
        outlines[node] = outline
    level = _LINE * (1 + max(text.count("\n") for text in texts.values())) + 1.8 * _MISSING
    title = 0 if named.title is None else 1.5 * _MISSING
    palette = Palette.of(named)
    keys = max(_width(palette.title), _key_width(palette) * len(palette.keys[:_MOST_KEYS]))
    across = max(np.ptp(outlines[0]), 1.4 * _width(named.title or ""), keys)
    centres = {
        0: (
            (across - np.ptp(outlines[0])) / 2 - outlines[0].min(),
            title + level / 2 - _MISSING / 2,
        )
    }
    for node in nodes[1:]:
        x, y = centres[named.tree.parent[node]]
        centres[node] = x + shifts[node], y + level
    return _Drawing(
        named, texts, centres, across, title + level * len(outlines[0]) + 2.2 * _LINE, palette
    )


class _FontScaler(artist.Artist):
    def __init__(self, ax: Axes) -> None:
        super().__init__()
        self.ax = ax
        self.sizes = {text: float(text.get_fontsize()) for text in ax.texts}
        self.set(zorder=-1, in_layout=False)

    def draw(self, renderer: Any) -> None:
        self.rescale()

    def rescale(self) -> None:
        scale = np.abs(np.diff(self.ax.transData.transform([(0, 0), (1, 1)]), axis=0)).min()
        for text, size in self.sizes.items():
            text.set_fontsize(size * min(scale * 72 / self.ax.figure.dpi, 1.5))


def _draw(ax: AxesLike, drawing: _Drawing, corner: tuple[float, float]) -> None:
    named = drawing.named
    at = {node: np.add(corner, xy) for node, xy in drawing.centres.items()}
    style = {"ha": "center", "va": "center", "size": _FONT, "in_layout": False, **LITERAL}
    if named.title is not None:
        ax.text(
            corner[0] + drawing.width / 2,
            corner[1] + _MISSING,
            named.title,
            **style | {"size": 1.4 * _FONT},
        )
    edges = [(at[named.tree.parent[node]], at[node]) for node in at if node]
    ax.add_collection(collections.LineCollection(edges, colors="0.55", linewidths=0.8, zorder=1))
    for node, text in drawing.texts.items():
        line = "--" if not named.children(node) and named.hidden(node) else "-"
        box = {
            "boxstyle": "round",
            "fc": drawing.palette.colour(node),
            "ec": "0.35",
            "ls": line,
            "lw": 0.7,
        }
        ax.text(*at[node], text, bbox=box, **style)
    small = style | {"size": 0.9 * _FONT, "color": "0.25"}
    for child in filter(None, at):
        ground = {"boxstyle": "square,pad=0.1", "fc": "white", "ec": "none"}
        ax.text(
            *(at[named.tree.parent[child]] + at[child]) / 2,
            "no" if child % 2 else "yes",
            bbox=ground,
            **small,
        )
    ax.text(
        corner[0] + drawing.width / 2,
        corner[1] + drawing.height - 2.6 * _LINE,
        drawing.palette.title,
        **small,
    )
    for place, (colour, meaning) in enumerate(keys := drawing.palette.keys[:_MOST_KEYS]):
        x = (
            corner[0]
            + drawing.width / 2
            + (place - (len(keys) - 1) / 2) * _key_width(drawing.palette)
        )
        swatch = {"boxstyle": "round", "fc": colour, "ec": "0.35", "lw": 0.7}
        ax.text(
            x,
            corner[1] + drawing.height - 1.1 * _LINE,
            shortened(meaning, 20),
            bbox=swatch,
            **style,
        )


def _draw_all(ax: AxesLike, forest: list[NamedTree]) -> Any:
    nodes = [list(named.visible()) for named in forest]
    check_count(sum(map(len, nodes)), _MOST_BOXES, "boxes in one diagram", "lower max_depth")
    drawings = list(map(_lay_out, forest, nodes))
    cell_width = max(d.width for d in drawings) + _MISSING
    cell_height = max(d.height for d in drawings)
    across = min(
        len(forest), max(1, round(math.sqrt(1.4 * len(forest) * cell_height / cell_width)))
    )
    width = across * cell_width
    height = -(-len(forest) // across) * cell_height
    inches = min(1 / 72, _LONGEST_SIDE / max(width, height))
    ax = axes(ax, (width * inches + 0.2, height * inches + 0.2))
    for place, drawing in enumerate(drawings):
        row, column = divmod(place, across)
        _draw(ax, drawing, ((column + 0.5) * cell_width - drawing.width / 2, row * cell_height))
    ax.set(xlim=(0, width), ylim=(height, 0))
    ax.set_axis_off()
    ax.add_artist(_FontScaler(ax)).rescale()
    return ax


def tree(
    model: Model,
    *,
    label: Label = None,
    max_depth: int | None = _FOUR_UNLESS_SMALL,
    feature_names: NameList = None,
    class_names: NameList = None,
    ax: AxesLike = None,
) -> Any:
    """A diagram of tests, rows and shares, coloured by rate, with "no" to the left and "yes" to the
    right.

    Parameters
    ----------
    model : a fitted tree model, or one of a forest's `trees_`
    label : one of `classes_`, optional
        Of a one-vs-rest model, draw only this class's tree.
    max_depth : int or None
        Deeper nodes are left out, and a dashed box says how many leaves it hides. Unless this is
        given, a tree of up to 16 leaves is drawn whole.
    feature_names, class_names : lists of str, optional
    ax : matplotlib axes, optional
        By default, a new figure of the size that the tree needs.
    """
    forest = named_trees(model, feature_names, class_names, max_depth)
    if max_depth is _FOUR_UNLESS_SMALL:
        forest = [
            replace(t, max_depth=None) if t.tree.n_leaves <= _WHOLE_LEAVES else t for t in forest
        ]
    if label is not None:
        if forest[0].title is None or label not in (classes := [*getattr(model, "classes_", ())]):
            raise ValueError(f"label must be a class of a one-vs-rest model, got {label!r}")
        forest = [forest[classes.index(label)]]
    return _draw_all(ax, forest)


def trees(
    model: Model,
    *,
    max_depth: int | None = 2,
    feature_names: NameList = None,
    class_names: NameList = None,
    ax: AxesLike = None,
) -> Any:
    """The tops of all one-vs-rest trees, in a grid. Arguments as in `tree`."""
    return _draw_all(ax, named_trees(model, feature_names, class_names, max_depth))
