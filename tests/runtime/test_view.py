import math

import numpy as np

from numbakernels._runtime.executor import array_at
from numbakernels._runtime.view import Buffer, View

from ..support import numbers, pick, seeded


def seen_through(view, array):
    return array_at(array.ctypes.data + view.offset, view, array)


def test_views_agree_with_numpys():
    for rng in seeded(300, "views"):
        shape = numbers(rng, pick(rng, 1, 2, 4), 1, 4)
        whole = np.arange(math.prod(shape)).reshape(shape)
        order, parts = (
            rng.permutation(len(shape)),
            [pick(rng, np.s_[:], np.s_[:], np.s_[1:], np.s_[::-2]) for _ in shape],
        )
        order = pick(rng, order, sorted(order))
        view, expected = (
            View.of(Buffer("input", 0), whole).transposed(order).sliced(*parts),
            whole.transpose(order)[tuple(parts)],
        )
        np.testing.assert_array_equal(seen_through(view, whole), expected, strict=True)
        assert view.is_contiguous == expected.flags.c_contiguous
        for other in [(expected.size,), (1, *expected.shape[::-1]), (expected.shape[0], math.prod(expected.shape[1:]))]:
            assert view.can_reshape(other) == (not expected.size or np.shares_memory(expected.reshape(other), whole))
            if view.can_reshape(other):
                np.testing.assert_array_equal(seen_through(view.reshaped(other), whole), expected.reshape(other))
