"""What logistic regression and the regressor with a family share: their penalty and their fit."""

from typing import Any, Self

from fastml.data._arguments import check_integer, check_number
from fastml.data._parts import Parts
from fastml.linear._model import SMALL_GRAM, LinearModel
from fastml.linear.fitted._equation import Equation
from fastml.linear.fitted._summary import Evidence
from fastml.linear.glm._problem import Problem


class BaseGeneralized(LinearModel):
    alpha: float
    max_iter: int
    n_iter_: int

    def _check_arguments(self) -> None:
        check_number("alpha", self.alpha)
        check_integer("max_iter", self.max_iter, 1)
        self._settings()

    def _problem(self, parts: Parts, quiet: bool) -> Problem:
        raise NotImplementedError

    def _state_of(self, problem: Problem) -> dict[str, Any]:
        """What the fit must record of y."""
        raise NotImplementedError

    def _fit_parts(self, parts: Parts, quiet: bool = False) -> Self:
        problem = self._problem(parts, quiet)
        fit = problem.solve(float(self.alpha), int(self.max_iter))
        state = self._state_of(problem)
        return self._adopt(fit.equation(), fit.optimum.n_steps, problem.covariance(fit), **state)

    def _adopt(
        self, equation: Equation, n_iter: int, evidence: Evidence | None, **state: Any
    ) -> Self:
        self._become(
            equation.features.schema,
            _equation=equation,
            _evidence=evidence,
            n_iter_=n_iter,
            **state,
        )
        return self

    def _is_large(self) -> bool:
        return self.__sklearn_is_fitted__() and self._equation.weights.size > SMALL_GRAM
