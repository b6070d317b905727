import pytest

from benches.ridge_cases import same_weights
from benches.workloads import dense_regression
from fastml import Ridge


@pytest.mark.parametrize(("alpha", "same"), [(1, True), (0, False), (500, False)])
def test_the_agreement_check_can_fail(alpha, same):
    X, y = dense_regression(1_000_000, 4)
    assert same_weights(Ridge().fit(X, y).coef_, Ridge(alpha).fit(X[::-1], y[::-1]).coef_) == same
