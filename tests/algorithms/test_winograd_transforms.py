from fractions import Fraction

import numpy as np
import pytest

from numbakernels import winograd

from .. import reference
from ..support import assert_close, sample


@pytest.mark.parametrize(
    ("tile", "taps", "points"),
    [(2, 3, None), (6, 3, None), (3, 3, None), (8, 7, None), (1, 1, None), (4, 3, [0, 1, -1, 2, "1/2"])],
)
def test_matrices_correlate_exactly(tile, taps, points):
    at, g, bt = winograd.matrices(tile, taps, points=points, exact=True)
    n = tile + taps - 1
    assert (at.shape, g.shape, bt.shape) == ((tile, n), (n, taps), (n, n))
    assert all(isinstance(entry, Fraction) for matrix in (at, g, bt) for entry in matrix.flat)
    data, kernel = np.arange(n, dtype=object) ** 2 + 1, 3 - np.arange(taps, dtype=object) ** 3
    assert list(at @ ((g @ kernel) * (bt @ data))) == list(np.correlate(data, kernel))


@pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])
@pytest.mark.parametrize(("tile", "taps"), [((4, 4), (3, 3)), ((1, 2), (1, 7))])
def test_transforms_broadcast(tile, taps, dtype):
    rng = np.random.default_rng(0)
    data, kernels = sample(rng, (5, 1, *np.add(tile, taps) - 1), dtype), sample(rng, (2, 1, *taps), dtype)
    product = winograd.weight_transform(kernels[:, 0], tile, taps) * winograd.input_transform(data, tile, taps)
    result = winograd.output_transform(product, tile, taps)
    assert result.dtype == dtype
    assert_close(result, reference.conv(data, kernels))


@pytest.mark.parametrize("points", [[0, 1], [0, 1, 1], [0, 1, np.inf], [0, 1, None], 3])
def test_bad_points(points):
    with pytest.raises((ValueError, TypeError), match=r"^matrices: points"):
        winograd.matrices(2, 3, points=points)
