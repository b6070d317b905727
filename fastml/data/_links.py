"""Links: from the scale of y to that on which a model adds things up, and back."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special


class Link(NamedTuple):
    name: str
    to_scores: Callable[[Any], Any]
    to_means: Callable[[Any], Any]


IDENTITY = Link("identity", np.asarray, np.asarray)
LOG = Link("log", np.log, np.exp)
LOG1P = Link("log1p", np.log1p, np.expm1)
LOGIT = Link("logit", special.logit, special.expit)

# By the values of `target_transform`. Such a link is applied to y itself, and not to its mean.
TRANSFORMS = {None: IDENTITY, "log1p": LOG1P}
