"""What logistic regression and the regressor with a family share: their penalty and their fit."""

from typing import Any, Self

from fastml.data._arguments import check_integer, check_number
from fastml.data._parts import Parts
from fastml.linear._model import LinearModel
from fastml.linear._settings import Settings
from fastml.linear.fitted._equation import Equation
from fastml.linear.fitted._uncertainty import Evidence, Uncertainty
from fastml.linear.glm._evidence import evidence_of
from fastml.linear.glm._problem import Problem
from fastml.linear.glm._solving import GlmFit, solve


class BaseGeneralized(LinearModel):
    alpha: float
    l1_ratio: float = 0.0
    max_iter: int
    n_iter_: int

    def _check_arguments(self) -> None:
        check_number("alpha", self.alpha)
        check_integer("max_iter", self.max_iter, 1)
        self._settings()

    def _settings(self) -> Settings:
        return super()._settings()._replace(l1_ratio=check_number("l1_ratio", self.l1_ratio, 0, 1))

    def _problem(self, parts: Parts, quiet: bool) -> Problem:
        raise NotImplementedError

    def _state_of(self, problem: Problem) -> dict[str, Any]:
        """What the fit must record of y."""
        raise NotImplementedError

    def _fit_parts(self, parts: Parts, quiet: bool = False) -> Self:
        problem = self._problem(parts, quiet)
        alpha = float(self.alpha)
        return self._adopt_fit(problem, solve(problem, alpha, int(self.max_iter)))

    def _adopt_fit(self, problem: Problem, fit: GlmFit) -> Self:
        """Of this model's own `alpha`."""
        evidence = evidence_of(problem, fit, self.alpha)
        is_selection = bool(self.alpha * self.l1_ratio)
        state = self._state_of(problem)
        return self._adopt(fit.equation(), fit.optimum.n_steps, evidence, is_selection, **state)

    def _adopt(
        self,
        equation: Equation,
        n_iter: int,
        evidence: Evidence | None,
        is_selection: bool,
        **state: object,
    ) -> Self:
        state |= {"_equation": equation, "_evidence": evidence, "_is_selection": is_selection}
        self._become(equation.features.schema, n_iter_=n_iter, **state)
        return self

    def _uncertainty(self) -> Uncertainty:
        self._check_fitted()
        return (
            Uncertainty.of_selection(self._equation)
            if self._is_selection
            else super()._uncertainty()
        )

    def _portable_uncertainty(self) -> Uncertainty | None:
        return None if self._is_selection else super()._portable_uncertainty()
