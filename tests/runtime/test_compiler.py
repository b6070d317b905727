"""A kernel means what `njit` says, however it is compiled."""

from typing import NamedTuple

import numpy as np
import pytest

from fastml.runtime._jit import step
from tests.samples import finish, start_python, uncached_kernel


def ordinary_python(a, b, values):
    def doubled(number):
        return 2 * number

    if len(values) > 3:
        raise ValueError("too many")
    bonus = 1 if isinstance(a, float) else 0
    return max(a, b, values[0]), min(a, b, values[-1]), doubled(a) ** 2 + bonus


@pytest.mark.parametrize("a", [3, -2.5])
def test_a_kernel_takes_what_njit_takes(a):
    compiled = uncached_kernel(ordinary_python)
    values = np.array([7.0, 0.0, -9.0])
    assert compiled(a, 1, values) == ordinary_python(a, 1, values)
    with pytest.raises(ValueError, match="too many"):
        compiled(a, 1, np.zeros(4))


class Inner(NamedTuple):
    flag: bool
    values: np.ndarray


class Outer(NamedTuple):
    inner: Inner
    nothing: None
    factor: float


@step
def scaled(outer, at):
    return Inner(not outer.inner.flag, outer.inner.values[at:]), outer.factor * at


def test_named_tuples_pass_through_steps():
    def use(outer):
        inner, first = scaled(outer, 2)
        last, second = scaled(Outer(inner, None, first), 1)
        return inner.flag, last.flag, last.values[0], second

    outer = Outer(Inner(True, np.arange(10, 15)), None, 1.5)
    assert uncached_kernel(use)(outer) == (False, True, 13, 3.0)


CHECKED = """
import numpy as np, pytest
from tests.samples import uncached_kernel

@uncached_kernel
def copy(table, source, target):
    table[target] = table[source]

for outside in (0, 3), (2, 0), (-3, 0):
    for places in (outside, (0, 0)), ((0, 0), outside):
        with pytest.raises(IndexError):
            copy(np.zeros((4, 3))[1:3], *places)
first_cell = uncached_kernel(lambda table, row: table[row][0])
for row in 2, -3:
    with pytest.raises(IndexError):
        first_cell(np.zeros((4, 3))[1:3], row)
print("checked")
"""


@pytest.mark.slow
def test_every_axis_is_checked_on_request():
    assert "checked" in finish(start_python(CHECKED, NUMBA_BOUNDSCHECK=1))
