"""One pass that freezes the features: their fills, their kept levels and their spread."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastml.data._parts import Part
from fastml.data._schema import LevelWeights, merge_level_weights
from fastml.linear._settings import Settings
from fastml.linear.design._accumulation import measure
from fastml.linear.design._gram import Gram
from fastml.linear.solvers._primal import Primal
from fastml.linear.terms._features import Features


def without_targets(part: Part) -> Part:
    return part._replace(y=np.zeros(len(part.table)))


class Columns(NamedTuple):
    """`gram` has no terms for levels, whose weights say all that is needed of them."""

    gram: Gram
    levels: LevelWeights

    @classmethod
    def of(cls, part: Part) -> "Columns":
        gram = measure(without_targets(part), (), None, 1)
        return cls(gram, part.table.level_weights(part.weights))

    def merge(self, other: "Columns") -> "Columns":
        return Columns(
            self.gram.merge(other.gram, 0), merge_level_weights(self.levels, other.levels)
        )

    def all_levels(self) -> LevelWeights:
        """A batch that had only gaps in a category took it for numbers."""
        gaps = self.gram.level_weights()
        return merge_level_weights(self.levels, {at: gaps[at] for at in self.levels.keys() & gaps})

    def features(self, settings: Settings) -> Features:
        """Centred on the means, if there is an intercept to take them up."""
        numbers, levels = Primal(self.gram, settings).features, self.all_levels()
        schema = numbers.schema.with_levels(levels, settings.cap)
        features = replace(numbers, schema=schema)
        means = np.zeros(len(features))
        weights = [levels[at][level] for at, kept in schema.levels.items() for level in kept]
        means[features.is_level] = np.array(weights) / self.gram.total
        spread = np.array([means, (means * (1 - means)).clip(0)])
        spread[:, features.of_numbers] = np.array(numbers.spread())[:, numbers.of_numbers]
        centre = spread[0, features.of_numbers] * settings.fit_intercept
        return replace(features, centre=centre).with_spread(*spread)
