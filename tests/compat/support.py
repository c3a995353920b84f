"""What the tests of the drop-ins share."""

import tracemalloc

import numpy as np

from numbakernels._runtime import memory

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


def peak_bytes(call):
    """Scratch counts too, so none is kept from an earlier call."""
    memory.withhold()
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak
