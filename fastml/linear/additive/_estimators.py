"""The two additive estimators."""

import functools
import numbers
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from scipy import special

from fastml._metrics import ratio
from fastml._results import printable
from fastml.data._arguments import check_choice, check_integer, check_names
from fastml.data._class_weights import (
    check_class_weight,
    class_totals,
    listed_factors,
    resolve_class_weight,
)
from fastml.data._classifying import NEVER, ScoringClassifier
from fastml.data._estimator import TableEstimator
from fastml.data._level_review import warn_about_levels
from fastml.data._links import TRANSFORMS
from fastml.data._parts import InMemory, Part, Parts, mapped, need_second_pass
from fastml.data._schema import Schema
from fastml.data._table import Table
from fastml.data._targets import merge_class_totals, refuse_weightless, warn_about_classes
from fastml.linear._weighting import WEIGHTINGS, Weighting, warn_about_counts
from fastml.linear.additive._fitted import Additive
from fastml.linear.additive._fitting import Request, Target, fit_additive
from fastml.linear.additive._knots import check_width
from fastml.linear.additive._view import Term, terms_of
from fastml.linear.design._survey import Survey
from fastml.linear.families._classes import Binomial
from fastml.linear.families._observations import Observations, observe_classes
from fastml.linear.families._regressor import FamilyRegressor
from fastml.linear.fitted._formula import Formula
from fastml.linear.fitted._summary import Scale
from fastml.runtime._jit import Array, Floats, frozen


def _survey_classes(class_weight: Any, part: Part) -> tuple[Survey, tuple[Array, Floats]]:
    """By the user's own weights, since balanced ones are not yet known."""
    rows = Observations(part.table, part.y.codes, part.weights, part.weights)
    if isinstance(class_weight, Mapping) and not all(class_weight.values()):
        rows = rows.take(np.flatnonzero(listed_factors(class_weight, part.y.classes)[part.y.codes]))
    return Survey.of(rows.without_weightless()), class_totals(part)


def _merge_surveys(ours: Any, theirs: Any) -> tuple[Survey, tuple[Array, Floats]]:
    return ours[0].merge(theirs[0]), merge_class_totals(ours[1], theirs[1])


class BaseAdditive(TableEstimator):
    pairs: Any
    max_knots: int | str
    weighting: str = "auto"
    verbose: bool | None = None
    n_features_in_: int
    _model: Additive
    _shared_rows = range(1_000, 2**18)

    def _uses_row_numbers(self) -> bool:
        return True

    def _check_arguments(self) -> None:
        if not (isinstance(self.max_knots, str) and self.max_knots == "auto"):
            check_integer("max_knots", self.max_knots, 2)
        check_choice("weighting", self.weighting, WEIGHTINGS)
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

    def _pairs(self, schema: Schema, exposure: int | None) -> int | list[Any] | None:
        if isinstance(self.pairs, str | numbers.Number):
            most: Any = self.pairs
            return None if most == "auto" else int(most)
        pairs: dict[Any, None] = {}
        for pair in self.pairs:
            if len(columns := schema.find("pairs", pair)) != 2:
                raise ValueError(f"pairs holds {pair!r}, which is not two different columns")
            if exposure in columns:
                raise ValueError(f"pairs holds {pair!r}, and the exposure is no feature")
            pairs[tuple(columns)] = None
        return list(pairs)

    def _fit_terms(self, parts: Parts, survey: Survey, target: Target, quiet: bool) -> Additive:
        check_width(survey.schema)
        weighting = Weighting.of(
            self.weighting, survey.are_whole, survey.given_total, survey.n_rows
        )
        if not quiet:
            warn_about_levels(
                survey.schema, survey.levels, self._level_cap(), self.categorical_features
            )
            if weighting.is_guess:
                warn_about_counts()
        request = Request(
            None if isinstance(self.max_knots, str) else int(self.max_knots),
            self._level_cap(),
            self._pairs(survey.schema, target.exposure),
            weighting.counts,
            self.verbose,
        )
        return fit_additive(parts, survey, target, request)

    def _scale(self, class_names: Any = None) -> Scale:
        raise NotImplementedError

    @property
    def _formula(self) -> Formula:
        return self._model.formula

    def _terms(self, names: Any = None) -> tuple[Term, ...]:
        return terms_of(self._model, False, None, names)

    @property
    def terms_(self) -> tuple[Term, ...]:
        """A term for each column and each pair, by falling importance."""
        self._check_fitted()
        return self._terms()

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


class AdditiveRegressor(BaseAdditive, FamilyRegressor):
    """`intercept + Σ f(column) + Σ g(column, column)`: accurate, and every term can be drawn.

    A number or date gets a curve, and a category a value for each level. How smooth each term is,
    and which pairs matter, is learnt from the data, so there is nothing to tune.

    Parameters
    ----------
    pairs : "auto", int, or list of (column, column)
        The pairs that stand out from noise; at most so many of those, with 0 for none; or just
        these, by name or position.
    max_knots : "auto", or int of at least 2
        The most points of a curve. It is linear between them, and flat beyond the ends. By default
        a curve gets as many as its evidence calls for, up to 256.
    family, power, exposure : as in `GeneralizedLinearRegressor`
        With a log link the terms multiply, and are shown as relativities.
    target_transform : {None, "log1p"}
        Fit on this scale. `predict` undoes it, and so gives a typical value, which lies below the
        mean of a skewed y. For the mean, use `family="gamma"` instead.
    weighting : {"auto", "counts", "relative"}
        Whether a sample weight is so many copies of its row, or only says how much it matters
        beside the others. By "auto", whole weights are counts, with a warning.
    verbose : bool, optional
        Show a progress bar. By default one appears on a terminal after two seconds. The remaining
        parameters are those of `Ridge`.

    Attributes
    ----------
    intercept_ : float
        The mean score of the training rows: their prediction, on the fitted scale.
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
        max_knots: int | str = "auto",
        family: str = "normal",
        power: float = 1.5,
        exposure: Any = None,
        target_transform: str | None = None,
        weighting: str = "auto",
        categorical_features: Any = "auto",
        max_categories: int = 1024,
        tidy_text: bool = False,
        verbose: bool | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_arguments(locals())

    def _check_arguments(self) -> None:
        super()._check_arguments()
        check_choice("target_transform", self.target_transform, TRANSFORMS)
        self._asked_response()

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from rows and their targets.

        Parameters
        ----------
        X : array, frame, sparse matrix, list of rows or dict of columns
        y : numbers, one a row
        sample_weight : non-negative numbers, one a row, optional
            See `weighting` for what they mean.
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
        need_second_pass(parts.restartable, "an additive model")
        response = self._asked_response()
        survey = mapped(parts, response.observe).reduce(Survey.of, Survey.merge)
        refuse_weightless(survey.n_rows)
        survey.check_targets(response.family)
        exposure, means = response.exposure_column(survey.schema), survey.targets.means.tolist()
        target = Target(response.family, response.observe, [None], means, survey.total, exposure)
        return self._adopt(
            self._fit_terms(parts, survey, target, quiet), **self._target_state(survey.schema)
        )

    def _adopt(self, model: Additive, **state: Any) -> Self:
        self._become(model.layout.schema, _model=model, _target="y", **state)
        return self

    def _scale(self, class_names: Any = None) -> Scale:
        name = self._name_rate(printable(self._target))
        return Scale(
            f"{self._transform}({name})" if self._transform else name, None, self._has_relativities
        )

    def _terms(self, names: Any = None) -> tuple[Term, ...]:
        return terms_of(self._model, self._has_relativities, self._response.exposure, names)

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
    pairs, max_knots, weighting, verbose : as in `AdditiveRegressor`
    class_weight : dict or "balanced", optional
        Multiplies the weights of each class's rows. It adds no evidence.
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
        max_knots: int | str = "auto",
        class_weight: Any = None,
        costs: Any = None,
        weighting: str = "auto",
        categorical_features: Any = "auto",
        max_categories: int = 1024,
        tidy_text: bool = False,
        verbose: bool | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_arguments(locals())

    def _check_arguments(self) -> None:
        super()._check_arguments()
        check_class_weight(self.class_weight)

    def _fit_parts(self, parts: Parts, quiet: bool = False) -> Self:
        need_second_pass(parts.restartable, "an additive model")
        survey, (classes, totals) = parts.reduce(
            functools.partial(_survey_classes, self.class_weight), _merge_surveys
        )
        classes, totals, factors = resolve_class_weight(classes, totals, self.class_weight)
        if not quiet:
            warn_about_classes(classes, survey.n_rows)
        observe = functools.partial(observe_classes, classes[totals > 0], factors)
        shares = (totals[totals > 0] / totals.sum()).tolist()
        labels = range(len(shares) == 2, len(shares))
        target = Target(Binomial(), observe, labels, shares[labels.start :], totals.sum())
        model = self._fit_terms(parts, survey, target, quiet)
        return self._adopt(model if totals.all() else _with_absent(model, totals > 0), classes)

    def _adopt(self, model: Additive, classes: Array) -> Self:
        self._become(model.layout.schema, _model=model, classes_=classes)
        return self

    def _scale(self, class_names: Any = None) -> Scale:
        given = self.classes_ if class_names is None else class_names
        names = check_names("class_names", given, len(self.classes_))
        if len(names) > 2:
            return Scale("log-odds", tuple(names))
        return Scale(f"log-odds of {printable(names[1])}")

    def _scores(self, table: Table) -> Floats:
        return self._formula.scores(table)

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
