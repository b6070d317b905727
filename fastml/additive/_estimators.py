"""The two additive estimators."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import special

from fastml.additive._calendar import check_calendar, check_clocks
from fastml.additive._first_axes import AxisRequest
from fastml.additive._fitted import Additive
from fastml.additive._fitting import Request, Target, fit_additive
from fastml.additive._knots import check_width
from fastml.additive._listed_pairs import check_pairs, read_pairs
from fastml.additive._shapes import (
    check_shapes,
    read_shapes,
    refuse_for_many_classes,
    warn_about_absent_levels,
)
from fastml.additive._view import Term, terms_as_text, terms_of
from fastml.base._classifier import NEVER, ScoringClassifier
from fastml.base._estimator import TableEstimator
from fastml.base._metrics import ratio
from fastml.base._result import plots, printable
from fastml.base._scoring import Readout, Scoring
from fastml.data._arguments import check_choice, check_integer, check_names
from fastml.data._cells import as_list
from fastml.data._inputs import (
    AxesLike,
    ClassWeight,
    ColumnChoice,
    ColumnLike,
    Costs,
    Label,
    NameList,
    TableLike,
)
from fastml.data._links import TRANSFORMS
from fastml.data._parts import Part, Parts, mapped, need_second_pass
from fastml.data._schema import DATE
from fastml.data._table import Table
from fastml.data._targets import merge_class_totals, refuse_weightless, warn_about_classes
from fastml.data._weighting import (
    WEIGHTINGS,
    WHICH_WEIGHTING,
    Weighting,
    check_class_weight,
    class_totals,
    listed_factors,
    resolve_class_weight,
)
from fastml.linear._family_regressor import FamilyRegressor
from fastml.linear.design._survey import ColumnSurvey
from fastml.linear.families._classes import Binomial
from fastml.linear.families._observations import Observations, observe_classes
from fastml.linear.fitted._formula import Formula
from fastml.linear.fitted._summary import Scale
from fastml.runtime._jit import Array, Floats, frozen
from fastml.runtime._limits import check_count

_MOST_CLASSES = 1000
_FEWER_CLASSES = "merge classes, or use AdditiveRegressor if y is an amount"


def _survey_classes(
    class_weight: ClassWeight, weighting: str, part: Part
) -> tuple[ColumnSurvey, tuple[Array, Floats]]:
    """By the user's own weights, since balanced ones are not yet known."""
    rows = Observations(part.table, part.y.codes, part.weights, part.weights)
    if isinstance(class_weight, Mapping) and not all(class_weight.values()):
        rows = rows.take(np.flatnonzero(listed_factors(class_weight, part.y.classes)[part.y.codes]))
    return ColumnSurvey.of(rows.without_weightless(), weighting), class_totals(part)


def _merge_surveys(ours: Any, theirs: Any) -> tuple[ColumnSurvey, tuple[Array, Floats]]:
    return ours[0].merge(theirs[0]), merge_class_totals(ours[1], theirs[1])


class BaseAdditive(TableEstimator):
    pairs: Any
    max_knots: int | str
    shapes: Any
    calendar: Any
    weighting: str
    verbose: bool | None
    n_features_in_: int
    _model: Additive
    _target: str
    _shared_rows = range(1_000, 2**18)

    def fit(self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike = None) -> Self:
        """Learn from rows and their targets.

        Parameters
        ----------
        X : array, frame, sparse matrix, list of rows or dict of columns
        y : numbers or labels, one a row
        sample_weight : non-negative numbers, one a row, optional
            See `weighting` for what they mean.
        """
        super().fit(X, y, sample_weight)
        self._name_target(getattr(y, "name", None))
        return self

    def _name_target(self, name: Any) -> None:
        self._target = name if isinstance(name, str) and name else "y"

    def _uses_row_numbers(self) -> bool:
        return True

    def _check_arguments(self) -> None:
        if not (isinstance(self.max_knots, str) and self.max_knots == "auto"):
            check_integer("max_knots", self.max_knots, 2)
        check_choice("weighting", self.weighting, WEIGHTINGS)
        self._level_cap()
        check_pairs(self.pairs)
        check_shapes(self.shapes)
        check_calendar(self.calendar)

    def _axis_request(
        self, survey: ColumnSurvey, target: Target, exposure: int | None, quiet: bool
    ) -> AxisRequest:
        shapes = read_shapes(self.shapes, survey, self._level_cap(), target.classes)
        if exposure in shapes:
            name = survey.schema.name(exposure)
            raise ValueError(f"shapes holds {name!r}, and the exposure is no feature")
        if not quiet:
            warn_about_absent_levels(shapes, survey)
        return AxisRequest(
            None if isinstance(self.max_knots, str) else int(self.max_knots),
            shapes,
            check_calendar(self.calendar),
            not isinstance(self.calendar, str | bool),
            exposure,
            quiet,
        )

    def _fit_terms(
        self, parts: Parts, survey: ColumnSurvey, target: Target, exposure: int | None, quiet: bool
    ) -> Additive:
        check_width(survey.schema)
        axes = self._axis_request(survey, target, exposure, quiet)
        pairs = read_pairs(self.pairs, survey.schema, axes)
        weighting = Weighting.of(
            self.weighting, survey.are_whole, survey.given_total, survey.n_rows
        )
        if weighting.is_guess:
            raise ValueError(WHICH_WEIGHTING)
        cap = self._level_cap()
        declared = self.categorical_features
        if not quiet:
            survey.counts.review(survey.schema, cap, declared)
        request = Request(axes, cap, declared, pairs, weighting.counts, self.verbose)
        return fit_additive(parts, survey, target, request)

    def _read(self, X: TableLike) -> Table:
        table = super()._read(X)
        if DATE in self._schema.kinds:
            check_clocks(self._model.layout, table)
        return table

    def _scale(self, class_names: NameList = None) -> Scale:
        raise NotImplementedError

    @property
    def _formula(self) -> Formula:
        return self._model.formula

    def _scoring(self) -> Scoring:
        readout = self._readout(len(self._model.coefficients))
        return Scoring(self._formula, readout, float(self._model.deviations.max()))

    def _size_facts(self) -> list[str]:
        terms = f"{len(self.terms_):,} terms{self._scale_note()}"
        return [terms, f"{len(self._model.layout.pairs)} of them pairs"]

    def _contents(self, max_depth: int | None) -> str:
        return self._as_text(None, None)

    def _as_text(self, feature_names: NameList, class_names: NameList) -> str:
        self._check_fitted()
        if feature_names is not None:
            feature_names = check_names("feature_names", feature_names, self.n_features_in_)
        intercepts = self._model.coefficients[:, 0]
        return terms_as_text(intercepts, self._terms(feature_names), self._scale(class_names))

    def _pictures(self) -> dict[str, str]:
        return {"terms": "terms"}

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
        totals = np.zeros(self.n_features_in_)
        layout = self._model.layout
        for axes, importance in zip(layout.terms, np.hypot.reduce(self._model.deviations, axis=0)):
            np.add.at(totals, [axis.column for axis in axes], importance / len(axes))
        return ratio(totals, totals.sum())

    def plot(
        self, term: Any = None, *, top: int = 11, label: Label = None, ax: AxesLike = None
    ) -> AxesLike:
        """Draw the importances and the `top` terms, or just one `term`. See `fastml.plot.terms`."""
        return plots().terms(self, term, top=top, label=label, ax=ax)


class AdditiveRegressor(BaseAdditive, FamilyRegressor):
    """`intercept + Σ f(column) + Σ g(column, column)`: accurate, and every term can be drawn.

    A number or date gets a curve, and a category a value for each level. How smooth each term is,
    and which pairs matter, is learnt from the data, so there is nothing to tune.

    Parameters
    ----------
    pairs : "auto", int, or list of (column, column)
        The pairs that stand out from noise; at most so many of those, with 0 for none; or just
        these, by name or position. A part of a date is named as in "time (day of week)".
    max_knots : "auto", or int of at least 2
        The most points of a curve. It is linear between them, and flat beyond the ends. By default
        a curve gets as many as its evidence calls for, up to 256. A date's trend carries on, by
        two more.
    shapes : dict, optional
        What to impose on a column's term, by its name or position: "up" or "down", or a dict.

        - "direction": "up" or "down". It holds exactly, whatever the other columns are.
        - "toward": in a classifier, the class whose odds the direction or the values are of.
        - "clip": (lowest, highest), beyond which the curve is flat. Either may be None.
        - "knots": the most points of the curve, or a list of them.
        - "gap": "neutral", so that a missing value adds 0, which is the training mean.
        - "order": the levels from first to last. An ordered categorical has its own.
        - "cycle": the period after which the curve repeats, such as 360.
        - "values": a dict from points or levels to what they add. Other levels are fitted.
        - "zone": the time zone of a date's calendar, where the column's type does not name it.

        A column with a direction, values or a neutral "gap" stays out of pairs.
    calendar : "auto", False, or list of "time_of_day", "day_of_week" and "day_of_year"
        The cycles that a date gets beside its trend, where the dates are long and fine enough.
    family, power, exposure : as in `GeneralizedLinearRegressor`
        With a log link the terms multiply, and are shown as relativities.
    target_transform : {None, "log1p"}
        Fit on this scale. `predict` undoes it, and so gives a typical value, which lies below the
        mean of a skewed y. For the mean, use `family="gamma"` instead.
    weighting : {"auto", "counts", "relative"}
        Whether a sample weight is so many copies of its row, or only says how much it matters
        beside the others. By "auto", whole weights other than 0 and 1 are refused.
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
        shapes: Any = None,
        calendar: Any = "auto",
        family: str = "normal",
        power: float = 1.5,
        exposure: Any = None,
        target_transform: str | None = None,
        weighting: str = "auto",
        categorical_features: ColumnChoice = "auto",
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

    def _fit_parts(self, parts: Parts, quiet: bool = False) -> Self:
        need_second_pass(parts.restartable, "an additive model")
        response = self._asked_response()
        look = functools.partial(ColumnSurvey.of, weighting=self.weighting)
        survey = mapped(parts, response.observe).reduce(look, ColumnSurvey.merge)
        refuse_weightless(survey.n_rows)
        survey.check_targets(response.family)
        exposure = response.exposure_column(survey.schema)
        means = survey.targets.means.tolist()
        target = Target(response.family, response.observe, [None], means, survey.total)
        model = self._fit_terms(parts, survey, target, exposure, quiet)
        return self._adopt(model, **self._target_state(survey.schema))

    def _adopt(self, model: Additive, **state: object) -> Self:
        self._become(model.layout.schema, _model=model, _target="y", **state)
        return self

    def _scale(self, class_names: NameList = None) -> Scale:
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
    pairs, max_knots, shapes, calendar, weighting, verbose : as in `AdditiveRegressor`
        A direction and fixed values need two classes. They are of the log-odds of the second,
        unless "toward" names the other.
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
        shapes: Any = None,
        calendar: Any = "auto",
        class_weight: ClassWeight = None,
        costs: Costs = None,
        weighting: str = "auto",
        categorical_features: ColumnChoice = "auto",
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
            functools.partial(_survey_classes, self.class_weight, self.weighting), _merge_surveys
        )
        classes, totals, factors = resolve_class_weight(classes, totals, self.class_weight)
        check_count(len(classes), _MOST_CLASSES, "classes in an additive model", _FEWER_CLASSES)
        if len(classes) > 2:
            refuse_for_many_classes(self.shapes, len(classes))
        if not quiet:
            warn_about_classes(classes, survey.n_rows)
        observe = functools.partial(observe_classes, classes[totals > 0], factors)
        shares = (totals[totals > 0] / totals.sum()).tolist()
        present = as_list(classes[totals > 0])
        labels = range(len(shares) == 2, len(shares))
        target = Target(Binomial(), observe, labels, shares[labels.start :], totals.sum(), present)
        model = self._fit_terms(parts, survey, target, None, quiet)
        return self._adopt(model if totals.all() else _with_absent(model, totals > 0), classes)

    def _adopt(self, model: Additive, classes: Array) -> Self:
        self._become(model.layout.schema, _model=model, _target="y", classes_=classes)
        return self

    def _scale(self, class_names: NameList = None) -> Scale:
        given = self.classes_ if class_names is None else class_names
        names = check_names("class_names", given, len(self.classes_))
        if len(names) > 2:
            return Scale("log-odds", tuple(names))
        return Scale(f"log-odds of {printable(names[1])}")

    def _scores(self, table: Table) -> Floats:
        return self._formula.scores(table)

    def _readout(self, n_scores: int) -> Readout:
        return Readout.LOGISTIC if n_scores == 1 else Readout.ODDS_AGAINST_THE_REST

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
    errors = spread(model.errors)
    deviations = spread(model.deviations)
    return replace(model, coefficients=coefficients, errors=errors, deviations=deviations)
