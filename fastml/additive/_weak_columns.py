"""Let columns that are too weak to show their own smoothing share one.

A scorecard may have dozens of columns, each of which tells a little. Alone, each looks like noise,
or learns a strength that is mostly chance. Together they show how large a weak effect tends to be.
"""

import math

import numpy as np

from fastml.additive._backfitting import Backfit
from fastml.additive._term_fit import TermFit

# Less support than this, a z-score of about 4, says little of a column's own strengths.
_WEAK_SUPPORT = 14
_STANDARD_ERRORS = 2  # By which the weak columns together must stand out from noise.
# The support that its own strengths gain, by fitting noise, in the luckiest of so many columns.
_GAIN_BY_CHANCE, _FEW_COLUMNS = 3, 10


def shared_evidence(output: Backfit) -> dict[TermFit, float]:
    """The columns that share a prior, and the evidence of their smoothest components under it.

    The squared z-score of such a component has the mean 1 + evidence. A column keeps its own prior
    if that explains it clearly better, as when its only effect is a narrow spike.
    """
    columns = [term for term in output.terms if len(term.block.axes) == 1 and len(term.weights)]
    weak = [term for term in columns if term.support < _WEAK_SUPPORT]
    if not weak:
        return {}
    evidence = float(np.mean([term.smooth_squared_score() for term in weak])) - 1
    if evidence < _STANDARD_ERRORS * math.sqrt(2 / len(weak)):
        return {}
    margin = _GAIN_BY_CHANCE + 2 * math.log(max(1, len(weak) / _FEW_COLUMNS))
    return {
        term: evidence for term in weak if term.support < term.support_if_smooth(evidence) + margin
    }
