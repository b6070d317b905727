"""Kernels compute what Python does, wherever fastml writes their LLVM code in Numba's place."""

import itertools
from typing import NamedTuple

import numpy as np
import pytest
from numba.extending import register_jitable
from numpy.testing import assert_array_equal

from fastml.runtime._jit import step
from tests.samples import finish, start_python, uncached_kernel


def shuffle_cells(cube, line, places):
    for i, j, k in places:
        cube[i, j, k], line[k] = line[-1], cube[k, i, j]
        line[np.uint8(k + 3)] += cube[i][j, np.uint64(k + 3) >> np.uint64(1)]
        cube[0, -1, 1] = i < j


@pytest.mark.parametrize("dtype, order", [("f8", "C"), ("u1", "C"), ("?", "C"), ("i4", "F")])
def test_cells_are_those_that_numpy_reaches(dtype, order):
    rng = np.random.default_rng(0)
    cube = (rng.integers(0, 9, (3, 4, 5)) * rng.integers(0, 2, 5)).astype(dtype, order)
    line, places = rng.integers(0, 9, 6).astype(float), rng.integers(-3, 3, (12, 3), np.int32)
    expected = cube.copy(), line.copy()
    shuffle_cells(*expected, places)
    uncached_kernel(shuffle_cells)(cube, line, places)
    assert_array_equal(cube, expected[0])
    assert_array_equal(line, expected[1])


@register_jitable
def digest(array):
    total = 0
    for place, cell in enumerate(array.flat):
        total += (place + 1) * cell
    return total, len(array), array.size, array.shape


def take_views(cube, row, start, stop):
    rows, plane = cube[start:stop], cube[row]
    line, rest, skipping = plane[row][start:], cube[:stop][1:], plane[start:stop:2]
    return digest(rows), digest(plane), digest(line), digest(rest), digest(skipping)


def test_rows_and_slices_are_numpys():
    compiled = uncached_kernel(take_views)
    bounds = [-(2**63), -9, -3, -1, 0, 1, 3, 4, 9, 2**63 - 1]
    for shape in (4, 3, 5), (3, 3, 1), (3, 3, 0):
        cube = np.arange(np.prod(shape)).reshape(shape)
        for arguments in itertools.product([-3, 0, 2], bounds, bounds):
            assert compiled(cube, *arguments) == take_views(cube, *arguments)


def visit_ranges(start, stop, stride):
    total, last = 0, -99
    for last in range(start, stop):
        total = 3 * total + np.int64(last)
    for outer in range(stop):
        for inner in range(start, outer):
            total += np.int64(outer) * 7 + np.int64(inner)
    either = range(start, stop) if stride == 1 else range(start, stop, stride)
    for number in either:
        total = 2 * total + np.int64(number)
    return total, np.int64(last)


@pytest.mark.parametrize("kind, lowest", [(np.int64, -3), (np.int32, -3), (np.uint64, 0)])
def test_ranges_are_pythons(kind, lowest):
    compiled, numbers = uncached_kernel(visit_ranges), range(lowest, 6)
    for arguments in itertools.product(numbers, numbers, [each for each in numbers if each]):
        assert compiled(*map(kind, arguments)) == visit_ranges(*arguments)


def extremes_and_powers(a, b):
    return min(a, b), max(a, b), max(a, 1), a**2, b**3


@pytest.mark.parametrize(
    "firsts, seconds",
    [
        ([-2.5, 0.5, np.inf, np.nan], [-3.0, 0.5, -np.inf, np.nan]),
        ([-3, 0, 2**20 + 1], [-3.5, 2.0]),
        ([-3, 7], np.array([0, 200_000], np.uint32)),
    ],
)
def test_extremes_and_powers_are_pythons(firsts, seconds):
    compiled = uncached_kernel(extremes_and_powers)
    for a, b in itertools.product(firsts, seconds):
        assert_array_equal(compiled(a, b), extremes_and_powers(a, np.array(b).item()))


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


def test_arguments_arrive_whole():
    def unpack(nested, table):
        (small, flag, half), (first, second), outer = nested
        cells = first[1], second[-1], outer.inner.values[2], table[1, 2]
        return small, flag, half, outer.factor, cells, table.shape

    lines = np.arange(9.0)[::2], np.arange(9.0)[::-3]
    outer = Outer(Inner(False, np.arange(3, dtype=np.uint8)), None, -0.25)
    arguments = ((np.int8(-3), True, np.float32(0.5)), lines, outer), np.arange(6).reshape(3, 2).T
    assert uncached_kernel(unpack)(*arguments) == unpack(*arguments)


def test_a_number_that_is_too_large_is_refused_before_the_kernel_runs():
    @uncached_kernel
    def fill(arguments):
        arguments[1][0] = arguments[0] + arguments[2]

    cell = np.zeros(1, np.int64)
    fill((1, cell, 2))
    with pytest.raises(OverflowError):
        fill((2**70, cell, 5))
    assert cell[0] == 3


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
