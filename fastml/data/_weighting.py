"""The `weighting` argument: whether a weight is so many copies of a row, or only compares rows."""

from typing import Any, NamedTuple

from fastml.data._arguments import check_choice
from fastml.runtime._jit import Floats

WEIGHTINGS = ("auto", "counts", "relative")
WHICH_WEIGHTING = (
    "sample_weight holds whole numbers, which have two readings. Fit with weighting='counts' if "
    "each stands for so many independent rows, and with weighting='relative' if they only say how "
    "much rows matter, as survey weights and days do"
)


class Weighting(NamedTuple):
    counts: bool
    is_guess: bool  # Whether "auto" took weights other than 1 for counts.
    unit: float  # The weight that counts as one row: 1 for counts, and else the mean.

    @classmethod
    def of(cls, asked: Any, are_whole: bool, total: float, n_rows: int) -> "Weighting":
        """From what is known of the `n_rows` positive weights."""
        is_auto = check_choice("weighting", asked, WEIGHTINGS) == "auto"
        if asked == "counts" or (is_auto and are_whole):
            return cls(True, is_auto and round(total) != n_rows, 1.0)
        return cls(False, False, float(total / n_rows))


def declared_copies(asked: str, weights: Floats | None) -> Floats | None:
    """The weights, if the user has said that they count rows."""
    return weights if asked == "counts" else None
