"""One pass over rows at some coefficients: the loss, its gradient and its Gram matrix.

Each output has its own loss: half the squared error, or the log loss of one class against the rest.
"""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from fastml.data._parts import Part
from fastml.linear.design._slots import NONE, Scratch, Share, Slots, add_products, add_sides
from fastml.linear.terms._layout import Layout, scores_of
from fastml.runtime._jit import Array, Counts, Floats, frozen
from fastml.runtime._threads import checkpoint, parallel_map, thread_count

_LEAST_CURVATURE = 1e-10
_SHARED_PRODUCTS = 2**18


class Chunk(NamedTuple):
    slots: Slots
    targets: Floats  # (outputs, rows); for a class, 0 or 1.
    weights: Floats  # (rows,)


class Residuals(NamedTuple):
    """Each is (outputs, rows), before the rows' weights."""

    losses: Floats
    misses: Floats
    curvatures: Floats


def residuals_of(chunk: Chunk, coefficients: Floats, logistic: bool) -> Residuals:
    scores = scores_of(chunk.slots, coefficients)
    if not logistic:
        misses = chunk.targets - scores
        return Residuals(misses**2 / 2, misses, np.ones(misses.shape))
    signs = 2 * chunk.targets - 1
    wrong = special.expit(margins := -signs * scores)
    losses = np.log1p(np.exp(-np.abs(margins))) + margins.clip(0)
    return Residuals(losses, signs * wrong, (wrong * (1 - wrong)).clip(_LEAST_CURVATURE))


class Sums(NamedTuple):
    loss: Floats  # (outputs,)
    pull: Floats  # (outputs, coefficients), minus the gradient.
    grams: Floats | None  # (outputs, coefficients, coefficients), the Hessians.
    blocks: Floats | None  # (coefficients, coefficients), by the rows' own weights, within terms.

    def merge(self, other: "Sums") -> "Sums":
        return Sums._make(ours if ours is None else ours + its for ours, its in zip(self, other))


@dataclass(frozen=True, eq=False)
class Summer:
    """`commonest` is each column's heaviest cell, whose sums follow from the intercept's."""

    layout: Layout
    commonest: Counts
    logistic: bool
    n_outputs: int

    def chunks(self, part: Part) -> Iterator[Chunk]:
        """Of rows whose y is (rows, outputs). A few chunks are made at a time."""
        schema = self.layout.schema
        part = part._replace(table=part.table.conformed(schema).recoded(schema))

        def make(rows: slice) -> Chunk:
            table, y, weights, _ = part.take(rows)
            weights = np.ones(len(y)) if weights is None else weights
            return Chunk(
                self.layout.slots(table), np.array(y.T, np.float64, order="C"), frozen(weights)
            )

        runs = iter(self.layout.chunks(len(part.table)) if len(part.table) else ())
        while some := list(itertools.islice(runs, 2 * thread_count())):
            yield from parallel_map(make, some)

    def _shares(self, within_terms: bool) -> list[Share]:
        """Threads take whole terms, so they share no line, and the sums are the same on any."""
        plan, n_shares = self.layout.plan, thread_count()
        skipped, stop = np.full(len(plan.start), NONE), plan.term_stop
        if not within_terms:
            columns = slice(1, 1 + len(self.commonest))
            skipped[columns] = plan.start[columns] + self.commonest
            stop = np.full(len(stop), len(stop))
        turn = np.unique(plan.term_first, return_inverse=True)[1] % (2 * n_shares)
        turn = np.minimum(
            turn, 2 * n_shares - 1 - turn
        )  # There and back, as early terms cost more.
        return [
            Share(np.flatnonzero(turn == at), plan.term_first, stop, skipped)
            for at in range(n_shares)
        ]

    def _complete(self, upper: Floats) -> None:
        """Every column's cells add up to the intercept, which gives the lines that were skipped."""
        gram = upper[:, : len(upper)]
        for span, cell in zip(self.layout.spans, self.commonest):
            lines = gram[span, span.start :]
            lines[cell] += gram[0, span.start :] - lines.sum(axis=0)
        for span in slice(0, 1), *self.layout.spans:
            gram[span.stop :, span] = gram[span, span.stop :].T

    def sum(
        self, chunks: Iterable[Chunk], coefficients: Floats, curved: bool, blocks: bool = False
    ) -> Sums:
        size, shares = len(self.layout), self._shares(False)
        stride = 8 * (size // 8 + 1 | 1)  # An odd number of cache lines.
        loss, pull = np.zeros(self.n_outputs), np.zeros((self.n_outputs, size + 1))
        grams = np.zeros((self.n_outputs * curved, size, stride))
        within = np.zeros((size * blocks, stride))
        for chunk in chunks:
            checkpoint()
            residuals = residuals_of(chunk, coefficients, self.logistic)
            loss += (residuals.losses * chunk.weights).sum(axis=1)
            for misses, sides in zip(residuals.misses, pull):
                add_sides(chunk.slots, misses * chunk.weights, sides)
            for curvatures, gram in zip(residuals.curvatures, grams):
                _add_gram(chunk.slots, curvatures * chunk.weights, shares, gram)
            if blocks:
                _add_gram(chunk.slots, chunk.weights, self._shares(True), within)
        for gram in grams:
            self._complete(gram)
        return Sums(
            loss,
            pull[:, :size],
            grams[..., :size] if curved else None,
            within[:, :size] if blocks else None,
        )


def _add_gram(slots: Slots, weights: Array, shares: list[Share], gram: Floats) -> None:
    def add(share: Share) -> None:
        n_rows = len(weights) + 1
        scratch = Scratch(
            np.empty(n_rows, np.int32), np.empty(n_rows, np.int64), np.empty((n_rows, 2))
        )
        add_products(slots, frozen(weights), share, scratch, gram)

    parallel_map(add, shares, slots.places.size * len(slots.places) > _SHARED_PRODUCTS)
