"""What the regressors that take a `family` and an `exposure` share."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import Tags

from fastml.base._regressor import SingleTargetRegressor
from fastml.base._scoring import READOUT_OF_LINK, Readout
from fastml.data._links import LOG
from fastml.data._parts import PartReader
from fastml.data._schema import Schema
from fastml.data._table import Table
from fastml.linear.families._amounts import family_of
from fastml.linear.families._observations import Response
from fastml.linear.fitted._formula import Formula
from fastml.runtime._jit import Floats


class FamilyRegressor(SingleTargetRegressor):
    """`_response` is that of the fit, with the exposure by its position."""

    family: str
    power: float
    exposure: Any
    target_transform: str | None = None
    _response: Response

    @property
    def _formula(self) -> Formula:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family != "normal"
        return tags

    def _asked_response(self) -> Response:
        family = family_of(self.family, self.power)
        if isinstance(self.exposure, bool) or not isinstance(
            self.exposure, str | int | np.integer | None
        ):
            raise ValueError(
                "exposure must be the name or the position of a column of X, got "
                f"{type(self.exposure).__name__}; add the exposures to X as a column"
            )
        if self.target_transform is not None and (
            self.family != "normal" or self.exposure is not None
        ):
            other = f"family={self.family!r}" if self.family != "normal" else "an exposure"
            raise ValueError(
                f"target_transform={self.target_transform!r} cannot go with {other}, which "
                "models the mean of y itself; drop target_transform"
            )
        return Response(family, self.exposure)

    def _reader(self) -> PartReader:
        return replace(super()._reader(), check=self._asked_response().check)

    def _target_state(self, schema: Schema) -> dict[str, Any]:
        """What a fit must record of how it read y."""
        asked = self._asked_response()
        response = asked._replace(exposure=asked.exposure_column(schema))
        return {"_response": response, "_target_shape": (), "_transform": self.target_transform}

    def _readout(self, n_scores: int) -> Readout:
        if self._transform is not None:
            return super()._readout(n_scores)
        return READOUT_OF_LINK[self._response.family.link]

    def _exposure_column(self) -> int | None:
        return self._response.exposure

    def _target_facts(self) -> list[str]:
        name = self._response.family.name
        return [] if name == "normal" else [f"{name} family"]

    @property
    def _has_relativities(self) -> bool:
        """Whether the terms multiply the prediction, and so are shown as factors."""
        return self._response.family.link == LOG

    def _name_rate(self, target: str) -> str:
        column = self._response.exposure
        return target if column is None else f"{target} per unit of {self._schema.name(column)}"

    def _scores(self, table: Table) -> Floats:
        return self._response.totals(self._formula.scores(table), table)
