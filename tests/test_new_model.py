"""The first step of "Adding a model" in docs/architecture.md works as it is written."""

import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastml
from fastml.base._classifier import ScoringClassifier
from fastml.base._regressor import SingleTargetRegressor
from tests.samples import chunks, houses


class Constant:
    def _check_arguments(self):
        pass

    def _scores(self, table):
        return np.full((len(table), 1), self._score)


def sums(part):
    y = part.y.classes[part.y.codes] if hasattr(part.y, "codes") else part.y
    return [(part.table.schema, y.sum(), len(y))]


class Mean(Constant, SingleTargetRegressor):
    def _fit_parts(self, parts, quiet=False):
        schemas, totals, counts = zip(*parts.reduce(sums, operator.add))
        self._become(schemas[0], _score=sum(totals) / sum(counts))
        return self


class Share(Constant, ScoringClassifier):
    def _fit_parts(self, parts, quiet=False):
        schemas, totals, counts = zip(*parts.reduce(sums, operator.add))
        odds = sum(totals) / (sum(counts) - sum(totals))
        self._become(schemas[0], _score=np.log(odds), classes_=np.array([False, True]))
        return self


@pytest.mark.parametrize("kind", [Mean, Share])
def test_three_methods_give_every_route(kind):
    frame, price, _ = houses()
    X, y = frame[["area"]], price > 150
    for model in kind().fit(X, y), fastml.fit_batches(kind(), chunks(70, X, y)):
        assert_allclose(getattr(model, "predict_proba", model.predict)(X[:1]).ravel()[-1], y.mean())
    for report in fastml.cross_validate(kind(), X, y), fastml.evaluate(model, X, y):
        assert (report.rmse if kind is Mean else report.accuracy) == pytest.approx(report.baseline)
