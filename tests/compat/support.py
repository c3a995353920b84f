"""What the tests of `signal`, `numpy` and `skimage` share."""

import numpy as np

from ..support import assert_close


def assert_same(ours, theirs, *args, **keywords):
    expected, context = theirs(*args, **keywords), ([getattr(arg, "shape", arg) for arg in args], keywords)
    actual = ours(*args, **keywords)
    assert actual.dtype == expected.dtype.newbyteorder("="), context
    narrowest = min(
        np.finfo(a.dtype).precision
        for a in (actual, *args, np.zeros(0))
        if getattr(a, "dtype", np.dtype(int)).kind in "fc"
    )
    assert_close(
        actual, expected, np.nanmax(np.abs(args[0].astype(complex)), initial=1), 20 * 10.0**-narrowest, context
    )
