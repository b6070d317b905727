"""The two additive estimators."""

import functools
import numbers
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from scipy import special

from fastml._metrics import ratio
from fastml._results import printable
from fastml.data._arguments import check_choice, check_integer, check_names
from fastml.data._class_weights import check_class_weight, resolve_class_weight, weigh
from fastml.data._classifying import NEVER, ScoringClassifier
from fastml.data._estimator import TableEstimator
from fastml.data._level_review import warn_about_levels
from fastml.data._parts import InMemory, Part, Parts, need_second_pass
from fastml.data._regressing import TRANSFORMS, SingleTargetRegressor
from fastml.data._schema import Schema
from fastml.data._table import Table
from fastml.data._targets import refuse_weightless, warn_about_classes
from fastml.linear.additive._fitted import Additive
from fastml.linear.additive._fitting import Request, fit_additive
from fastml.linear.additive._knots import Resolution, check_width
from fastml.linear.additive._sample import Survey
from fastml.linear.additive._view import Term, terms_of
from fastml.runtime._jit import Array, Floats, frozen


def _in_units(unit: float, part: Part) -> Part:
    weights = np.ones(len(part.table)) if part.weights is None else part.weights
    return part if unit == 1 else part._replace(weights=weights / unit)


def _prepare_targets(unit: float, part: Part) -> Part:
    return _in_units(unit, part._replace(y=part.y.reshape(-1, 1)).without_weightless())


def _prepare_classes(unit: float, factors: Any, classes: Array, part: Part) -> Part:
    part = weigh(part, factors)
    answers = part.y.among(classes).codes[:, None] == np.arange(len(classes) == 2, len(classes))
    return _in_units(unit, part._replace(y=answers.view(np.uint8)))


class BaseAdditive(TableEstimator):
    pairs: Any
    max_knots: int
    n_features_in_: int
    _model: Additive

    def _uses_row_numbers(self) -> bool:
        return True

    def _check_arguments(self) -> None:
        check_integer("max_knots", self.max_knots, 2)
        self._level_cap()
        if isinstance(self.pairs, numbers.Number):
            check_integer("pairs", self.pairs, 0)
        elif not (isinstance(self.pairs, str) and self.pairs == "auto"):
            listed = isinstance(self.pairs, Iterable) and not isinstance(self.pairs, str)
            if not listed or any(
                not isinstance(pair, tuple | list | np.ndarray) or len(pair) != 2
                for pair in self.pairs
            ):
                raise ValueError(
                    "pairs must be 'auto', a number or a list of (column, column), got "
                    + repr(self.pairs)
                )

    def _request(self, schema: Schema, logistic: bool) -> Request:
        resolution = Resolution(int(self.max_knots), self._level_cap())
        if isinstance(self.pairs, str | numbers.Number):
            most: Any = self.pairs
            return Request(resolution, None if most == "auto" else int(most), logistic)
        pairs: dict[Any, None] = {}
        for pair in self.pairs:
            if len(columns := schema.find("pairs", pair)) != 2:
                raise ValueError(f"pairs holds {pair!r}, which is not two different columns")
            pairs[tuple(columns)] = None
        return Request(resolution, list(pairs), logistic)

    def _survey(self, parts: Parts, quiet: bool) -> Survey:
        need_second_pass(parts.restartable, "an additive model")
        survey = parts.reduce(Survey.of, Survey.merge)
        refuse_weightless(survey.n_rows)
        check_width(survey.schema)
        if not quiet:
            warn_about_levels(
                survey.schema, survey.levels, self._level_cap(), self.categorical_features
            )
        return survey

    def _name_outputs(self, class_names: Any = None) -> tuple[list[str] | None, str]:
        """The name of each output, if there are several, and of their scale."""
        raise NotImplementedError

    def _scores(self, table: Table) -> Floats:
        return self._model.layout.evaluate(self._model.coefficients, table)

    @property
    def terms_(self) -> tuple[Term, ...]:
        """A term for each column and each pair, by falling importance."""
        self._check_fitted()
        return terms_of(self._model)

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the terms' importances. A pair's counts half for each column."""
        self._check_fitted()
        totals, layout = np.zeros(self.n_features_in_), self._model.layout
        for axes, importance in zip(layout.terms, np.hypot.reduce(self._model.deviations, axis=0)):
            totals[[axis.column for axis in axes]] += importance / len(axes)
        return ratio(totals, totals.sum())

    def plot(self, term: Any = None, *, top: int = 11, ax: Any = None) -> Any:
        """Draw the importances and the `top` terms, or just one `term`. See `fastml.plot.terms`."""
        from fastml.plot import terms

        return terms(self, term, top=top, ax=ax)


class AdditiveRegressor(BaseAdditive, SingleTargetRegressor):
    """`intercept + Σ f(column) + Σ g(column, column)`: accurate, and every term can be drawn.

    A number or date gets a curve, and a category a value for each level. How smooth each term is,
    and which pairs matter, is learnt from the data, so there is nothing to tune.

    Parameters
    ----------
    pairs : "auto", int, or list of (column, column)
        The pairs that stand out from noise; at most so many of those, with 0 for none; or just
        these, by name or position.
    max_knots : int, at least 2
        The most points of a curve. It is linear between them, and flat beyond the ends.
    target_transform : {None, "log1p"}
        Fit on this scale. `predict` undoes it. The remaining parameters are those of `Ridge`.

    Attributes
    ----------
    intercept_ : float
        The mean prediction of the training rows, on the fitted scale.
    terms_ : tuple of Term, by falling importance
    feature_importances_ : array, one share for each column of X

    Examples
    --------
    >>> hours = [hour % 24 for hour in range(240)]
    >>> model = AdditiveRegressor().fit({"hour": hours}, [abs(hour - 12) for hour in hours])
    >>> model.predict({"hour": [3, 12.5, 40]}).round(2).tolist()
    [9.0, 0.5, 11.0]
    """

    def __init__(
        self,
        *,
        pairs: Any = "auto",
        max_knots: int = 48,
        target_transform: str | None = None,
        categorical_features: Any = "auto",
        max_categories: int = 1024,
        tidy_text: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_arguments(locals())

    def _check_arguments(self) -> None:
        super()._check_arguments()
        check_choice("target_transform", self.target_transform, TRANSFORMS)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from rows and their targets.

        Parameters
        ----------
        X : array, frame, sparse matrix, list of rows or dict of columns
        y : numbers, one a row
        sample_weight : non-negative numbers, one a row, optional
            Whole weights count as so many rows. Any others are scaled to a mean of 1.
        """
        super().fit(X, y, sample_weight)
        self._name_target(getattr(y, "name", None))
        return self

    def _name_target(self, name: Any) -> None:
        """For text and axes."""
        self._target = name if isinstance(name, str) and name else "y"

    def _fit_part(self, part: Part, quiet: bool = False) -> Self:
        return self._fit_parts(InMemory(part), quiet)

    def _fit_parts(self, parts: Parts, quiet: bool = False) -> Self:
        survey = self._survey(parts, quiet)
        prepare = functools.partial(_prepare_targets, survey.weight_unit)
        return self._adopt(
            fit_additive(parts, survey, prepare, self._request(survey.schema, False))
        )

    def _adopt(self, model: Additive) -> Self:
        self._become(
            model.layout.schema,
            _model=model,
            _target="y",
            _target_shape=(),
            _transform=self.target_transform,
        )
        return self

    def _name_outputs(self, class_names: Any = None) -> tuple[list[str] | None, str]:
        name = printable(self._target)
        return None, f"{self._transform}({name})" if self._transform else name

    @property
    def intercept_(self) -> float:
        self._check_fitted()
        return float(self._model.coefficients[0, 0])


class AdditiveClassifier(BaseAdditive, ScoringClassifier):
    """An additive model of the log-odds; see `AdditiveRegressor`.

    With more than two classes, each has its own values on the same terms, against the rest, and the
    probabilities are scaled to add up to 1.

    Parameters
    ----------
    pairs, max_knots : as in `AdditiveRegressor`
    class_weight : dict or "balanced", optional
        Multiplies the weights of each class's rows, and keeps their total.
    costs : dict or matrix, optional
        As in `TreeClassifier`. The remaining parameters are those of `Ridge`.

    Attributes
    ----------
    classes_ : array
    intercept_ : float, or with more than two classes one for each
    terms_ : tuple of Term, by falling importance
    feature_importances_ : array, one share for each column of X

    Examples
    --------
    >>> ages = [*range(100)] * 2
    >>> model = AdditiveClassifier().fit({"age": ages}, [20 < age < 60 for age in ages])
    >>> model.predict({"age": [10, 40, 80]}).tolist()
    [False, True, False]
    """

    def __init__(
        self,
        *,
        pairs: Any = "auto",
        max_knots: int = 48,
        class_weight: Any = None,
        costs: Any = None,
        categorical_features: Any = "auto",
        max_categories: int = 1024,
        tidy_text: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_arguments(locals())

    def _check_arguments(self) -> None:
        super()._check_arguments()
        check_class_weight(self.class_weight)

    def _fit_parts(self, parts: Parts, quiet: bool = False) -> Self:
        survey = self._survey(parts, quiet)
        classes, totals, factors = resolve_class_weight(
            survey.classes, survey.totals, self.class_weight
        )
        if not quiet:
            warn_about_classes(classes, survey.n_rows)
        unit = survey.weight_unit * totals.sum() / survey.totals[totals > 0].sum()
        prepare = functools.partial(_prepare_classes, unit, factors, classes[totals > 0])
        model = fit_additive(parts, survey, prepare, self._request(survey.schema, True))
        return self._adopt(model if totals.all() else _with_absent(model, totals > 0), classes)

    def _adopt(self, model: Additive, classes: Array) -> Self:
        self._become(model.layout.schema, _model=model, classes_=classes)
        return self

    def _name_outputs(self, class_names: Any = None) -> tuple[list[str] | None, str]:
        given = self.classes_ if class_names is None else class_names
        names = check_names("class_names", given, len(self.classes_))
        return (
            (names, "log-odds") if len(names) > 2 else (None, f"log-odds of {printable(names[1])}")
        )

    def _log_shares(self, scores: Floats) -> Floats:
        return special.log_softmax(special.log_expit(scores), axis=1) if len(scores) else scores

    @property
    def intercept_(self) -> Any:
        self._check_fitted()
        intercepts = self._model.coefficients[:, 0]
        return frozen(intercepts) if len(intercepts) > 1 else float(intercepts[0])


def _with_absent(model: Additive, present: Array) -> Additive:
    """A line for every class, where some have no weight."""

    def spread(lines: Floats, sign: int = 1) -> Floats:
        every = np.zeros((len(present), lines.shape[1]))
        every[present] = lines if len(lines) > 1 else [sign * lines[0], lines[0]]
        return every

    coefficients = spread(model.coefficients, -1)
    coefficients[~present, 0] = NEVER
    return Additive(
        model.layout, coefficients, spread(model.errors), model.shares, spread(model.deviations)
    )
