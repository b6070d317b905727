"""Whole-number labels are coded a chunk at a time, and then must be those that NumPy finds."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastml.data._targets import read_labels


@pytest.mark.parametrize("rare", [-3, 9, 2**32 + 1, -(2**63), 2**63 - 1])
@pytest.mark.parametrize("place", [0, 2**17, -1])
def test_one_rare_label_anywhere_in_a_long_target(rare, place):
    y = np.arange(300_000) % 3
    y[place] = rare
    for ours, theirs in zip(read_labels(y), np.unique(y, return_inverse=True)):
        assert_array_equal(ours, theirs)
