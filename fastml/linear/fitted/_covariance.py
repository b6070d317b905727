"""The standard errors and intervals of ridge and of the generalised linear models.

With G the information and A the same with the penalty, a row's *influence* on the weights is A⁻¹x.

    classical   φ · A⁻¹GA⁻¹, for one dispersion φ
    robust      Σ (influence · gradient / (1 − leverage))² over the rows: the sandwich, as HC3

A penalty P holds the weights w back by G⁻¹Pw. So an interval is that of the weights with this
added back, and its errors have G in place of A.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastml.base._metrics import ratio
from fastml.data._weighting import Weighting
from fastml.linear.design._matrix_design import design_matrix
from fastml.linear.design._row_sample import RowSample
from fastml.linear.families._family import Family
from fastml.linear.fitted._equation import Equation
from fastml.linear.fitted._presentation import Presentation
from fastml.linear.fitted._sandwich import Influence, RowSums, sum_rows
from fastml.linear.fitted._uncertainty import Errors, NoUncertaintyError, Uncertainty
from fastml.linear.solvers._centred import least_norm_step
from fastml.linear.solvers._cholesky import Cholesky
from fastml.linear.solvers._direct import Direct
from fastml.runtime._blas import serial_blas
from fastml.runtime._jit import Array, Floats
from fastml.runtime._threads import parallel_reduce, slices

_CHUNK_CELLS = 2**19
_INVOLVED = 1e-6  # The share of a null vector from which a column takes part in it.
# Under a link, a change of the scores past which one Newton step does not undo the penalty; and
# the last step of a weight that grows without end.
_FAR_MOVE, _ENDLESS_MOVE = 0.4, 1e-3


class _Estimate(NamedTuple):
    """The weights as they were fitted, or without the penalty."""

    influence: Influence
    variances: Floats  # (shown,), at a dispersion of 1.
    freedom: float
    pearson: Floats  # (targets,)


@dataclass(frozen=True, eq=False)
class Covariance:
    """Unknowns are (scores, 1 + features), flattened. Ridge has `points` for each target.

    Intervals use Student's t if the errors are `exactly_normal`. A fit whose weights grow without
    end has its last step as `endless`.
    """

    presentation: Presentation
    family: Family
    solver: Direct
    information: Floats
    points: Floats  # (targets, unknowns)
    pearson: Floats  # (targets,)
    weighting: Weighting
    n_rows: float
    sample: tuple[RowSample, ...] | None
    exactly_normal: bool = False
    endless: Floats | None = None

    def uncertainty(self) -> Uncertainty:
        return self._uncertainty

    def _shown(self, unknowns: Floats) -> Floats:
        """From (n, unknowns) to what a summary lists, flattened."""
        shown = self.presentation(unknowns)
        shown[..., 0] = self.presentation.intercepts(shown)
        return shown.reshape(len(unknowns), shown.shape[1] * shown.shape[2])

    def _by_output(self, values: Floats) -> Floats:
        return values.reshape(-1, 1 + len(self.presentation.features))

    def _for_each_unknown(self, of_features: Array, of_intercept: float) -> Array:
        return np.tile(np.append(of_intercept, of_features), self.family.n_scores)

    def _inverse(self, factor: Cholesky) -> Floats:
        free = self.solver.free
        inverse = np.zeros((len(free), len(free)))
        inverse[np.ix_(free, free)] = factor.solve_for(np.eye(int(free.sum())))
        return inverse

    @cached_property
    def _factor(self) -> Cholesky:
        """Of the information alone."""
        return self.solver._replace(ridge=np.zeros(len(self.information))).factor(self.information)

    @cached_property
    def _root(self) -> Floats:
        """An R with RᵀR = G. Errors that are taken from it stay right where A⁻¹ is huge."""
        own = self._factor.root()
        root = np.zeros((len(own), len(self.information)))
        root[:, self.solver.free] = own
        return root

    @cached_property
    def _null(self) -> tuple[Floats, Array]:
        """The directions in which no score changes, and whether each is that of a level."""
        free = self.solver.free
        dependent = np.flatnonzero(self._factor.factor.diagonal == 0)
        null = np.zeros((len(dependent), len(free)))
        null[:, free] = self._factor.null_vectors(dependent)
        is_level = self._for_each_unknown(self.presentation.features.is_level, False)
        return null, is_level[free][dependent]

    @property
    def _is_penalised(self) -> bool:
        return bool(self.solver.ridge.any())

    def _estimate(self, inverse: Floats, shown: Floats, steps: Floats, gain: Floats) -> _Estimate:
        """`steps` lead from the fit to this estimate, and lower Pearson's χ² by the `gain`."""
        spent = np.vdot(self._root, self._root @ inverse) / self.family.n_scores
        variances = np.square(self._root @ shown).sum(axis=0)
        pearson = (self.pearson - gain).clip(0)
        return _Estimate(
            Influence(inverse, shown, steps), variances, float(self.n_rows - spent), pearson
        )

    @cached_property
    def _as_fitted(self) -> _Estimate:
        if not self._is_penalised:
            return self._unpenalised
        inverse = self._inverse(self.solver.factor(self.information))
        return self._estimate(inverse, self._shown(inverse), 0 * self.points, 0 * self.pearson)

    @cached_property
    def _pulls(self) -> Floats:
        """The penalty's gradient: (targets, unknowns)."""
        return np.array([*map(self.solver.penalty_gradient, self.points)]) * self.solver.free

    @cached_property
    def _unpenalised(self) -> _Estimate:
        """Levels share their weight as they do under a small penalty."""
        inverse = self._inverse(self._factor)
        null, is_level = self._null
        shared = inverse
        if is_level.any():
            metric = self._for_each_unknown(self.presentation.metric, 0)
            shared = inverse - least_norm_step(inverse, null[is_level], metric)
        steps = self._pulls @ inverse
        gain = np.einsum("ij,ij->i", steps, self._pulls) * self.family.is_quadratic
        return self._estimate(inverse, self._shown(shared), steps, gain)

    def _dispersion(self, estimate: _Estimate) -> Floats:
        """The variance of a gradient, over its information: (targets,)."""
        if self.family.has_dispersion:
            return estimate.pearson / max(estimate.freedom, np.finfo(float).eps)
        return np.full(1, self.weighting.unit)

    def _has_freedom(self, estimate: _Estimate) -> bool:
        return estimate.freedom >= 1e-6 * self.n_rows

    def _classical(self, estimate: _Estimate) -> tuple[Floats, Floats]:
        """The standard errors and their degrees of freedom: (targets, shown)."""
        errors = np.sqrt(np.outer(self._dispersion(estimate), estimate.variances))
        return errors, np.full(
            errors.shape, max(estimate.freedom, 0.0) if self.exactly_normal else np.inf
        )

    def _robust(self, estimate: _Estimate, sample: RowSample) -> tuple[Floats, Floats]:
        features = self.presentation.features
        dispersion = self._dispersion(estimate)

        def of_chunk(some: slice) -> RowSums:
            rows = sample.rows.take(some)
            rows = rows._replace(given=rows.given if self.weighting.counts else None)
            matrix = design_matrix(features, rows.table)
            chunk = RowSample(rows, sample.stands_for[some])
            return sum_rows(chunk, matrix, self.family, self.points, estimate.influence)

        n_cells = len(self.information) * self.family.n_scores + len(self.points)
        chunks = slices(len(sample.stands_for), max(64, _CHUNK_CELLS // n_cells))
        with serial_blas(len(chunks) > 1):
            sums = parallel_reduce(of_chunk, chunks, RowSums.merge)
        variances = sums.measured + np.outer(dispersion, sums.of_lone_rows)
        if (sample.stands_for != 1).any():  # What is known of all rows corrects the sample.
            variances *= ratio(estimate.variances, sums.classical)
            variances[:, sums.classical == 0] = np.nan
            if self.family.has_dispersion:
                variances *= ratio(estimate.pearson, sums.pearson)[:, None]
        freedom = sums.freedom().clip(max=max(estimate.freedom, 1))
        return np.sqrt(variances), np.broadcast_to(freedom, variances.shape)

    def _undetermined(self) -> Array:
        """The features, with the intercept first, whose weights the rows cannot tell apart."""
        null, is_level = self._null
        features = self.presentation.features
        sizes = np.abs(null) * np.sqrt(self.information.diagonal().clip(0))
        involved = (sizes > _INVOLVED * sizes.max(axis=1, keepdims=True)) | (null == 1)
        by_levels = self._by_output(involved[is_level]).any(axis=0)
        found = by_levels & np.append(False, ~features.is_level)
        if self._is_penalised:  # Without a penalty, the later column is simply left out.
            found |= self._by_output(involved[~is_level]).any(axis=0)
        found[0] = found[1:].any() and bool(found[1:][features.spread().variances > 0].any())
        return found

    def _moves(self, changes: Floats) -> Floats:
        """How far changes of the shown weights move the score of a row that has the feature."""
        features = self.presentation.features
        units = np.where(features.is_indicator, 1, np.sqrt(features.spread().variances))
        return np.abs(self._by_output(changes)) * np.append(0, units)

    def _own_moves(self, changes: Floats) -> Floats:
        """The same, less what columns that nearly depend on one another cancel between them."""
        information = self._by_output(self.information.diagonal()).min(axis=0)
        inflation = self._by_output(self._unpenalised.variances) * information
        return self._moves(changes) / np.sqrt(inflation.clip(1))

    def _endless(self) -> Array:
        """The shown weights that have no optimum."""
        assert self.endless is not None
        step = self.endless[None]
        null, is_level = self._null
        if is_level.any():
            metric = self._for_each_unknown(self.presentation.metric, 0)
            step = step - least_norm_step(step, null[is_level], metric)
        shown = self._shown(step)
        is_endless = self._moves(shown) > _ENDLESS_MOVE
        is_endless[:, 0] = np.abs(self._by_output(shown)[:, 0]) > _ENDLESS_MOVE
        return is_endless

    def _errors(self, fitted: Floats, unpenalised: Floats, freedom: Floats, bias: Floats) -> Errors:
        """With NaN wherever a figure would mislead."""
        fitted, unpenalised, freedom = (
            self._by_output(each).copy() for each in (fitted, unpenalised, freedom)
        )
        is_fixed = self._by_output(self._as_fitted.variances) == 0
        is_fixed = np.broadcast_to(is_fixed, fitted.shape)
        if self.endless is not None:
            is_fixed = is_fixed | self._endless()
        fitted[is_fixed] = unpenalised[is_fixed] = np.nan
        unpenalised[:, self._undetermined()] = np.nan
        if not self._has_freedom(self._unpenalised):
            unpenalised[:] = np.nan
        if not self.family.is_quadratic and (is_far := self._own_moves(bias) > _FAR_MOVE).any():
            unpenalised[is_far | (np.abs(bias) > unpenalised)] = np.nan
        return Errors(fitted, unpenalised, freedom)

    def _prediction_root(self, row_weight: float) -> Equation:
        lines = np.sqrt(row_weight) * self._root @ self._as_fitted.influence.inverse
        features = self.presentation.features
        height = lines[:, 0]
        weights = lines[:, 1:]
        intercept = height - weights[:, features.of_numbers] @ features.centre
        return Equation(features, weights.copy(), height.copy(), intercept)

    def _whole_sample(self) -> RowSample | None:
        if self.sample is None:
            return None
        rows, stands_for = RowSample.concatenate(self.sample)
        table = rows.table.conformed(self.presentation.features.schema)
        if not sparse.issparse(table.numbers):
            table = replace(table, numbers=np.asarray(table.numbers))
        return RowSample(rows._replace(table=table), stands_for)

    @cached_property
    def _uncertainty(self) -> Uncertainty:
        fitted = self._as_fitted
        unpenalised = self._unpenalised
        if self.family.has_dispersion and not self._has_freedom(fitted):
            raise NoUncertaintyError.of_few_rows(self.n_rows)
        bias = self._by_output(self._pulls @ unpenalised.influence.shown)
        classical = self._errors(self._classical(fitted)[0], *self._classical(unpenalised), bias)
        robust = None
        if (sample := self._whole_sample()) is not None:
            errors, freedom = self._robust(unpenalised, sample)
            own = self._robust(fitted, sample)[0] if self._is_penalised else errors
            robust = self._errors(own, errors, freedom, bias)
        unit = self.weighting.unit
        noise = np.broadcast_to(self._dispersion(fitted) / unit, len(bias)).copy()
        return Uncertainty(
            classical,
            robust,
            bias,
            noise,
            fitted.freedom if self.exactly_normal else np.inf,
            self._is_penalised,
            self._prediction_root(unit) if self.exactly_normal else None,
            self.weighting.is_guess,
        )
