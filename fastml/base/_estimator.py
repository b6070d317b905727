"""What all estimators share, and the methods by which other folders reach any of them.

Those methods start with an underscore because they are no promise to users. A folder that serves
all models calls them, and does not ask which class a model has.
"""

import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from fastml.base._result import scale_note
from fastml.base._scoring import READOUT_OF_LINK, Readout, Scoring
from fastml.data._arguments import check_flag, check_integer
from fastml.data._folds import Folds
from fastml.data._inputs import ColumnChoice, ColumnLike, TableLike
from fastml.data._level_review import with_known_levels
from fastml.data._links import TRANSFORMS
from fastml.data._parts import Part, PartReader, Parts
from fastml.data._reading import read_like
from fastml.data._schema import Schema
from fastml.data._table import Table
from fastml.runtime._jit import Floats

_OF_ONE_FIT = ("feature_names_in_", "_reading")  # What the next fit may lack.


class TableEstimator(BaseEstimator):
    """An estimator is fitted once it has a schema, and gains it with the rest of its state."""

    # For a model that does not take these arguments.
    categorical_features: ColumnChoice = "auto"
    max_categories: int = 1024
    tidy_text: bool = False
    n_jobs: int | None = None

    _schema: Schema
    _target_shape: tuple[int, ...] = ()  # Of one row's y.
    _transform: str | None = None  # The `target_transform` of the fit.
    _growth: str | None = None  # "tree" or "forest" if `_fit_parts` takes such a `grower_of`.
    # The numbers of rows at which folds are fitted side by side. With fewer a fit is all Python,
    # which threads cannot share, and with more it keeps the threads busy by itself.
    _shared_rows = range(0)

    @classmethod
    @functools.cache
    def _get_param_names(cls) -> list[str]:
        """scikit-learn reads the signature at every `clone`, which would be much of a
        small fold.
        """
        return super()._get_param_names()

    def __sklearn_is_fitted__(self) -> bool:
        return "_schema" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    # Fitting.

    def _check_arguments(self) -> None:
        raise NotImplementedError

    def _reader(self) -> PartReader:
        """Checks the arguments first, so that a mistake shows before the data are read."""
        raise NotImplementedError

    def _fit_parts(self, parts: Parts, quiet: bool = False) -> Self:
        """Learn from the rows, wherever they are, and end with `_become`.

        A `quiet` fit, such as that of a fold, does not warn about the data.
        """
        raise NotImplementedError

    def _name_target(self, name: Any) -> None:
        """Take note of what y is called, if the model's text and pictures use that."""

    # Cross-validation. The defaults fit a copy of the model on each fold.

    def _read_for_folds(self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike) -> Part:
        """All rows, in the form from which folds are quickest to take and to fit."""
        return self._reader().read_all(X, y, sample_weight)

    def _review(self, part: Part) -> bool:
        """Warn about all rows at once and return True, or leave that to the first fold's fit."""
        return False

    def _fold_scores(self, part: Part, folds: Folds, groups: ColumnLike) -> list[Floats] | None:
        """The scores of each fold's test rows, if the model has a way of its own to get them."""
        return None

    # What a fitted model says of itself, for exports, reports and the command line.

    def _scoring(self) -> Scoring:
        """Raises a ValueError that starts with "cannot", if no export could do the same."""
        raise NotImplementedError(f"a {type(self).__name__} does not say how it scores a row")

    def _readout(self, n_scores: int) -> Readout:
        return READOUT_OF_LINK[TRANSFORMS[self._transform]]

    def _exposure_column(self) -> int | None:
        """The column that multiplies the prediction."""
        return None

    def _costs(self) -> Floats | None:
        """Actual × predicted classes: what each decision costs."""
        return None

    def _target_facts(self) -> list[str]:
        """A few words on what is predicted, such as "3 classes"."""
        return []

    def _size_facts(self) -> list[str]:
        """A few words on how much was learnt, such as "12 leaves"."""
        return []

    def _scale_note(self) -> str:
        return scale_note(self._transform)

    def _contents(self, max_depth: int | None) -> str:
        """What was learnt, as text. Trees are cut off below `max_depth`."""
        raise NotImplementedError

    def _pictures(self) -> dict[str, str]:
        """For each picture's name, the function of `fastml.plot` that draws it from the model."""
        return {}

    # Helpers for subclasses.

    def _keep_arguments(self, arguments: dict[str, Any]) -> None:
        """Store the `locals()` of `__init__` unchanged, as scikit-learn's protocol asks."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")

    def _is_customised(self) -> bool:
        """Whether a subclass has its own `fit` or `predict`, which no shortcut may pass by."""
        owners = (type(self).fit.__module__, type(self).predict.__module__)
        return not all(module.startswith("fastml.") for module in owners)

    def _uses_row_numbers(self) -> bool:
        """Whether a fit depends on each part's `first_row`, which costs a cluster a pass."""
        return getattr(self, "cv", None) is not None

    def _level_cap(self) -> int:
        return check_integer("max_categories", self.max_categories, 1)

    def _reader_of(self, read_y: Callable[[Any, int], Any]) -> PartReader:
        return PartReader(
            read_y, self.categorical_features, check_flag("tidy_text", self.tidy_text)
        )

    def _read(self, X: TableLike) -> Table:
        self._check_fitted()
        table = read_like(X, self._schema, type(self).__name__)
        if not table.categories:
            return table
        return with_known_levels(table, self._schema, self.max_categories)

    def _become(self, schema: Schema, **state: object) -> None:
        """Take on a fit in one step, so that a failure or Ctrl-C leaves the earlier state whole."""
        state.update(_schema=schema, n_features_in_=len(schema.kinds))
        if schema.names is not None and not schema.is_numbered:
            state["feature_names_in_"] = np.array(schema.names, object)
        kept = {name: value for name, value in vars(self).items() if name not in _OF_ONE_FIT}
        self.__dict__ = kept | state
