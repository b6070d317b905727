"""Move an additive model's coefficients and smoothing toward the best, a pass at a time.

A regression needs one pass. For classes, each pass gives a Newton step for every output, which is
halved until the penalised loss falls.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastml.linear.additive._prior import Prior, System
from fastml.linear.additive._sums import Sums
from fastml.linear.solvers._smoothing import Evidence, Posterior, smooth
from fastml.runtime._jit import Array, Floats

Pass = Callable[[Floats, bool], Sums]  # At these coefficients, with the Gram matrices or without.


class Point(NamedTuple):
    coefficients: Floats  # (coefficients,)
    weights: Floats  # (components,), the same without the intercept.

    def halfway_to(self, other: "Point") -> "Point":
        return Point(*((ours + theirs) / 2 for ours, theirs in zip(self, other)))


@dataclass
class Output:
    """One target, or one class against the rest. A strength of NaN is yet to be guessed."""

    point: Point
    strengths: Floats
    noise: float = 1.0
    gram: Floats | None = None
    system: System | None = None
    posterior: Posterior | None = None

    def _sides(self, prior: Prior, pull: Floats) -> tuple[Floats, Floats]:
        """The normal equations' right-hand side, by coefficient and by component."""
        assert self.gram is not None
        assert self.system is not None
        raw = self.gram @ self.point.coefficients + pull
        return raw, prior.to_components(raw) - self.system.means * raw[0]

    def learn(self, prior: Prior, sums: Sums, at: int, logistic: bool, n_updates: int) -> None:
        """Take on the Gram matrix of a pass, and update the smoothing from it."""
        assert sums.grams is not None
        self.gram, self.system = sums.grams[at], (system := prior.system(sums.grams[at]))
        raw, sides = self._sides(prior, sums.pull[at])
        squares = (
            2 * sums.loss[at]
            + self.point.coefficients @ (raw + sums.pull[at])
            - raw[0] ** 2 / system.total
        )
        evidence = Evidence(system.products, sides, system.total, None if logistic else squares)
        self.strengths, self.noise, self.posterior = smooth(
            evidence, prior.shapes, self.strengths, n_updates
        )

    def propose(self, prior: Prior, pull: Floats) -> Point:
        assert self.system is not None
        assert self.posterior is not None
        raw, sides = self._sides(prior, pull)
        coefficients = prior.to_coefficients(weights := self.posterior.solve(sides))
        coefficients[0] = raw[0] / self.system.total - self.system.means @ weights
        return Point(coefficients, weights)

    def penalty(self, point: Point) -> float:
        assert self.posterior is not None
        return float(point.weights**2 @ (1 / self.posterior.variances)) / 2

    def distance(self, point: Point) -> float:
        assert self.gram is not None
        step = point.coefficients - self.point.coefficients
        return float(np.sqrt(max(0, step @ self.gram @ step) / self.gram[0, 0]))


@dataclass
class Descent:
    prior: Prior
    outputs: list[Output]
    logistic: bool

    @property
    def coefficients(self) -> Floats:
        return np.array([output.point.coefficients for output in self.outputs])

    def _try(
        self, measure: Pass, sums: Sums, trials: list[Point], curved: bool, passes: int
    ) -> tuple[Sums | None, int]:
        """The sums at the points that were taken, if any were, and the passes that are left."""
        for left in range(passes - 1, -1, -1):
            new = measure(np.array([trial.coefficients for trial in trials]), curved)
            rose = [
                after + output.penalty(trial) > (before + output.penalty(output.point)) * (1 + 1e-9)
                for output, trial, before, after in zip(self.outputs, trials, sums.loss, new.loss)
            ]
            if not any(rose):
                for output, trial in zip(self.outputs, trials):
                    output.point = trial
                return new, left
            trials = [
                t.halfway_to(o.point) if bad else t for o, t, bad in zip(self.outputs, trials, rose)
            ]
        return None, 0

    def run(self, measure: Pass, updates: list[int], passes: int, settle: float | None) -> None:
        """A Gram pass for each of `updates`, with so many updates of the smoothing.

        With `settle`, classes then go on at that smoothing until a step's root mean square, in
        log-odds, is less. There are at most `passes` in all.
        """
        sums: Sums | None = measure(self.coefficients, True)
        passes, updates = passes - 1, list(updates)
        while sums is not None:
            n_updates = updates.pop(0) if updates else 0
            for at, output in enumerate(self.outputs if n_updates else ()):
                output.learn(self.prior, sums, at, self.logistic, n_updates)
            trials = [
                output.propose(self.prior, pull) for output, pull in zip(self.outputs, sums.pull)
            ]
            settled = not updates and max(map(Output.distance, self.outputs, trials)) < (
                settle or 0
            )
            if settled or not self.logistic:
                for output, trial in zip(self.outputs, trials):
                    output.point = trial
                return
            sums, passes = self._try(measure, sums, trials, bool(updates), passes)
            if not updates and not settle:
                return

    def with_prior(self, prior: Prior, kept: Array) -> "Descent":
        """For a layout that has the `kept` ones of these terms, and then any new ones."""
        old, outputs = self.prior, []
        of_coefficients = np.append(True, kept.repeat([s.stop - s.start for s in old.layout.spans]))
        of_components = kept.repeat([span.stop - span.start for span in old.spans])

        def carried(values: Floats, size: int, blank: float = 0) -> Floats:
            return np.append(values, np.full(size - len(values), blank))

        for output in self.outputs:
            coefficients = carried(output.point.coefficients[of_coefficients], len(prior.layout))
            weights = carried(output.point.weights[of_components], prior.shapes.shape[1])
            strengths = carried(
                output.strengths[kept[old.term_of_strength]], prior.shapes.shape[0], np.nan
            )
            outputs.append(Output(Point(coefficients, weights), strengths, output.noise))
        return Descent(prior, outputs, self.logistic)

    def pair_support(self) -> Floats:
        """For each pair, summed over the outputs. By chance it is at most a χ² of 1 each."""
        spans = self.prior.spans[len(self.prior.layout.columns) :]
        support = np.zeros(len(spans))
        for output in self.outputs:
            assert output.posterior is not None
            own = output.posterior.support(output.noise)
            support += [max(0, own[span].sum()) for span in spans]
        return support
