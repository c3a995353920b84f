"""The generator of Winograd's matrices, by Toom-Cook interpolation in exact arithmetic."""

import functools
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

# By count of pairs: the magnitudes whose two signs, with 0 and infinity, gave the least error.
_PAIRS = {1: ["1"], 2: ["2/3", "3/2"], 3: ["1", "2", "1/2"], 4: ["13/16", "5/4", "7/16", "9/4"]}


class Matrices(NamedTuple):
    """A^T, G and B^T of F(tile, taps), as arrays of Fractions."""

    output: np.ndarray
    weight: np.ndarray
    input: np.ndarray


def default_points(count: int) -> tuple[Fraction, ...]:
    """0, then pairs +p and -p, whose rows share half their arithmetic."""
    pairs = count // 2
    sizes = [Fraction(p) for p in _PAIRS.get(pairs, [])] or [Fraction(2 * i + 2, pairs + 1) for i in range(pairs)]
    return (Fraction(0), *(sign * size for size in sizes for sign in (1, -1)))[:count]


def _polynomial(roots: Sequence[Fraction]) -> list[Fraction]:
    """Coefficients of the product of (x - root), the constant first."""
    product = np.array([Fraction(1)])
    for root in roots:
        product = np.convolve(product, np.array([-root, Fraction(1)]))
    return list(product)


def _evaluation(points: Sequence[Fraction], terms: int) -> np.ndarray:
    """Evaluates a polynomial at each point, and last at infinity."""
    infinity = [Fraction(power == terms - 1) for power in range(terms)]
    return np.array([[point**power for power in range(terms)] for point in points] + [infinity])


@functools.lru_cache(maxsize=64)
def generate(tile: int, taps: int, points: tuple[Fraction, ...] | None = None) -> Matrices:
    """`points` are the tile + taps - 2 finite ones."""
    points = default_points(tile + taps - 2) if points is None else points
    weight, rows = _evaluation(points, taps), []
    for i, point in enumerate(points):
        others = points[:i] + points[i + 1 :]
        weight[i] /= math.prod(point - other for other in others)
        rows.append([*_polynomial(others), Fraction(0)])
    return Matrices(_evaluation(points, tile).T, weight, np.array([*rows, _polynomial(points)]))


def balanced(tile: int, taps: int) -> Matrices:
    """The same algorithm, scaled so that each point's largest factor in any output is 1.

    The sums at all the points are then in the outputs' unit, so the guard can compare them.
    """
    output, weight, pixels = generate(tile, taps)
    largest = abs(output).max(0)
    return Matrices(output / largest, weight * largest[:, None], pixels)


def factored_weight(tile: int, taps: int) -> tuple[np.ndarray, np.ndarray]:
    """Gives `scales` and `rows`, where the balanced G is `scales[:, None] * rows`.

    Each row's largest factor is then 1, which saves a multiplication.
    """
    weight = balanced(tile, taps).weight
    scales = np.array([max(row, key=abs) for row in weight])
    return scales, weight / scales[:, None]
