"""How a fitted model gets from a row to its prediction, as exports and explanations need it."""

from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from fastml.data._links import IDENTITY, LOG, LOG1P
from fastml.runtime._jit import Floats


class Readout(Enum):
    """From scores to values or probabilities."""

    IDENTITY = auto()
    EXP = auto()
    EXPM1 = auto()
    LOGISTIC = auto()  # One score, the log-odds of the second class.
    SOFTMAX = auto()
    ODDS_AGAINST_THE_REST = auto()  # Each score's logistic, scaled to add up to 1.
    SHARES = auto()  # The scores, scaled to add up to 1.

    def apply(self, scores: Floats) -> Floats:
        """To an explanation's scores of one row. Those of SHARES are logarithms there."""
        if self in (Readout.SOFTMAX, Readout.SHARES):
            return special.softmax(scores)
        if self == Readout.ODDS_AGAINST_THE_REST:
            return special.softmax(special.log_expit(scores))
        others = {Readout.EXP: np.exp, Readout.EXPM1: np.expm1, Readout.LOGISTIC: special.expit}
        return others[self](scores) if self in others else scores


READOUT_OF_LINK = {IDENTITY: Readout.IDENTITY, LOG: Readout.EXP, LOG1P: Readout.EXPM1}


class Scoring(NamedTuple):
    """`body` gives the scores: the `TreeModel` or the `Formula` of one of the two engines."""

    body: Any
    readout: Readout
    size: float  # About that of the largest term's values.
    means: Floats | None = None  # Columns × outputs: what a line or a level adds on average.
