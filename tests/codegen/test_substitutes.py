import ctypes
import itertools

import pytest
from numba import int64

from numbakernels._codegen.units import Unit

NUMBERS = [-(2**62), -13, -12, -1, 0, 1, 5, 12, 2**62 + 1]


def division(a, b, which):
    quotient, remainder = divmod(a, b)
    return (a // b, a % b, quotient, remainder)[which]


def extremes(a, b, c):
    others = b, c
    return min(a, *others) - max(a, b) // 2


def steps(start, stop, step):
    total = 0
    for i in range(start, stop, step):
        total += 100 + i
    for i in range(start, stop):
        total += i
    for _ in range(stop):
        total += 7
    return total


def variables(a, b, c):
    """`sometimes` and `latest` are assigned once, and are read on paths that go round that assignment."""
    whole, total = (a, (b, c)), 0
    if a > 0:
        sometimes = a * b
    for i in range(c):
        if i % 3 == 0:
            latest = i * whole[1][0]
        total += latest
    if c > 0:
        total += latest
    return total + (sometimes if a > 0 else whole[0])


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (division, (NUMBERS, [1, 2, 3, 12, 2**62], range(4))),
        (extremes, (NUMBERS,) * 3),
        (variables, (NUMBERS[1:-1],) * 3),
        (steps, (NUMBERS[1:-1], NUMBERS[1:-1], [-4, -1, 1, 3, 40])),
    ],
)
def test_they_agree_with_python(function, arguments, monkeypatch, tmp_path):
    monkeypatch.setattr("numbakernels._codegen.cache.directory", lambda: tmp_path)  # its name ignores this file
    compiled = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 4)(Unit(function, int64(int64, int64, int64)).address())
    for each in itertools.product(*arguments):
        assert compiled(*each) == function(*each), each
