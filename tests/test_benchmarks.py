import pytest

from benches.ridge_cases import same_weights
from benches.workloads import dense_regression
from fastml import Ridge


@pytest.mark.parametrize(("alpha", "same"), [(1, True), (0, False), (500, False)])
def test_the_agreement_check_can_fail(alpha, same):
    X, y = dense_regression(1_000_000, 4)
    assert same_weights(Ridge().fit(X, y).coef_, Ridge(alpha).fit(X[::-1], y[::-1]).coef_) == same


@pytest.mark.slow
def test_asv_can_start_a_first_fit():
    pytest.importorskip("lightgbm", reason="the suite needs the peers")
    from benches.suite import Startup

    assert isinstance(Startup().track_empty_cache("ridge"), float)
