"""The `weighting` argument: whether a weight is so many copies of a row, or only compares rows."""

from typing import Any, NamedTuple

from fastml.data._arguments import check_choice
from fastml.runtime._limits import warn

WEIGHTINGS = ("auto", "counts", "relative")


class Weighting(NamedTuple):
    counts: bool
    is_guess: bool  # Whether "auto" took weights other than 1 for counts.

    @classmethod
    def of(cls, asked: Any, are_whole: bool, total: float, n_rows: int) -> "Weighting":
        """From what is known of the `n_rows` positive weights."""
        if check_choice("weighting", asked, WEIGHTINGS) != "auto":
            return cls(asked == "counts", False)
        return cls(are_whole, are_whole and round(total) != n_rows)


def warn_about_counts() -> None:
    warn(
        "sample_weight holds whole numbers, so each counts as that many independent rows. Pass "
        "weighting='counts' if they are, and weighting='relative' if they only say how much "
        "rows matter, as survey weights and days do"
    )
