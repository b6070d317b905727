"""The pytest-benchmark suite: `pytest benches`. asv imports this too, so pytest comes late."""

from benches.cases import CASES


def pytest_generate_tests(metafunc):
    metafunc.parametrize("name", CASES)


def test_speed(benchmark, name):
    import pytest

    try:
        contest = CASES[name].prepare()
    except NotImplementedError as reason:
        pytest.skip(str(reason))
    contest.ours()
    benchmark.group = CASES[name].section
    assert benchmark(contest.ours) is not None
