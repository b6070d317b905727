"""The rough costs stay near the exact ones, so the shortlist keeps every best attribute."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastml.tree.growth.bits._gain import BitNode
from fastml.tree.growth.bits._shortlist import RoughCosts, shortlist
from tests import reference
from tests.samples import uncached_kernel


@uncached_kernel
def mark_candidates(node, rough, candidates):
    shortlist(node, 1, rough, candidates)


def exact_cost(yes, totals):
    sides = yes, totals - yes
    if not all(side.any() for side in sides):
        return np.inf
    return sum(side.sum() * reference.entropy(side) for side in sides)


@pytest.mark.parametrize("other_total", [1, 7, 31, 32, 5000, 2**30])
def test_every_count_of_a_small_class_costs_about_its_entropy(other_total):
    rng = np.random.default_rng(other_total)
    for total in range(1, 41):
        totals = np.array([total, other_total])
        table = np.array([np.arange(64) % (total + 1), rng.integers(0, other_total + 1, 64)])
        rough, candidates = RoughCosts.blank(1, np.arange(64)), np.empty(1, np.uint64)
        mark_candidates(BitNode(table, totals, np.arange(2)), rough, candidates)

        exact = np.array([exact_cost(yes, totals) for yes in table.T])
        assert_allclose(rough.costs, exact, atol=0.0017 * totals.sum())
        marked = np.unpackbits(candidates.view(np.uint8), bitorder="little")
        assert marked[exact <= exact.min() + 1e-9].all()
        assert not marked[exact > exact.min() + 0.007 * totals.sum()].any()
