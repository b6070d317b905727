"""The colours of a diagram's boxes, and what they mean."""

from typing import NamedTuple

import numpy as np

from fastml.runtime._jit import Codes, Floats
from fastml.tree.fitted._text import NamedTree, number, percent

_HUES = np.frombuffer(
    bytes.fromhex("1f77b4 ff7f0e 2ca02c d62728 9467bd 8c564b e377c2 7f7f7f bcbd22 17becf"), np.uint8
).reshape(-1, 3)
_DEEPEST = 0.7  # Black text stays legible.


def tint(hue: int, strength: float) -> str:
    full = _HUES[hue % len(_HUES)]
    return "#" + (255 - _DEEPEST * strength * (255 - full)).round().astype(np.uint8).tobytes().hex()


class Palette(NamedTuple):
    """Two classes and numbers get one hue, deeper with the rate or the value over those shown.

    More classes get a hue each, deeper with its share. `keys` pairs a colour with its meaning.
    """

    hues: Codes
    strengths: Floats
    title: str
    keys: list[tuple[str, str]]

    @classmethod
    def of(cls, named: NamedTree) -> "Palette":
        shown = list(named.visible())
        if named.labels is not None and len(named.labels) != 2:
            hues = named.shares.argmax(axis=1)
            keys = [(tint(hue, 1), named.labels[hue]) for hue in np.unique(hues[shown])]
            return cls(hues, named.shares.max(axis=1), "largest class, deeper with its share", keys)
        rates = named.predictions if named.labels is None else named.shares[:, named.focus]
        low = rates[shown].min()
        span = np.ptp(rates[shown])
        marks = [(tint(1, share), low + share * span) for share in ([0, 0.5, 1] if span else [0])]
        keys = [
            (c, number(v, span) if named.labels is None else percent(min(v, 1))) for c, v in marks
        ]
        title = "prediction" if named.labels is None else f"share of {named.labels[named.focus]}"
        return cls(np.ones(len(rates), np.int32), (rates - low) / (span or 1), title, keys)

    def colour(self, node: int) -> str:
        return tint(self.hues[node], self.strengths[node])

    @property
    def legend(self) -> str:
        if self.title.startswith("largest class"):
            return f"colour: {self.title}"
        return f"colour: {self.title}, from {self.keys[0][1]} (white) to {self.keys[-1][1]}"
