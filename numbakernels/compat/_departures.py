"""Detects the calls for which a drop-in deliberately differs from SciPy, though SciPy's result is usable too.

The patch sends those to SciPy. docs/differences.md lists every departure, and says what the patch does about it.
"""

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._api.pool.adaptive import adaptive_max_pool1d
from .._operations.dtypes import largest_magnitude

_EXACT_IN_A_DOUBLE = 2**53
_WORTH_THREADS, _PARTS = 1 << 21, 64  # an image of so many cells is searched for NaN in so many parts


def _has_nan(x: np.ndarray) -> bool:
    """The maximum is NaN if any cell is. A large image is searched on all threads."""
    if x.size >= _WORTH_THREADS and x.flags.forc:
        rest, parts = np.split(x.ravel("K"), [x.size % _PARTS])
        x = np.append(rest, adaptive_max_pool1d(parts.reshape(_PARTS, -1), 1))
    return math.isnan(x.max(initial=0))


def _is_ordered_otherwise(image: Any) -> bool:
    """Whether SciPy would order the values differently: it keeps or drops NaN by position, and rounds above 2**53."""
    x = np.asarray(image)
    if x.dtype.kind == "f":
        return _has_nan(x)
    return x.dtype.kind in "iu" and x.itemsize == 8 and largest_magnitude(x) > _EXACT_IN_A_DOUBLE


def _of_an_order_filter(given: dict[str, Any]) -> bool:
    """Whether the filter could meet NaN or a huge integer, in the image, in `cval` or by adding `structure`."""
    cval, structure = given.get("cval", 0), given.get("structure")
    if cval != cval or _EXACT_IN_A_DOUBLE < abs(cval) < 2**64:
        return True
    if structure is not None and not (np.abs(structure) <= _EXACT_IN_A_DOUBLE).all():
        return True
    return _is_ordered_otherwise(given.get("input", given.get("volume")))


def _of_binary_morphology(given: dict[str, Any]) -> bool:
    """Whether the mask has a value such as 0.5 or 256, which SciPy takes for false after its first iteration."""
    mask = np.asarray(given.get("mask", False))
    return mask.dtype.kind in "iuf" and mask.itemsize > 1 and not ((mask == 0) | ((mask >= 1) & (mask < 128))).all()


# By the module of the drop-in.
_TESTS = {
    "ndimage._order": _of_an_order_filter,
    "ndimage._grey": _of_an_order_filter,
    "signal._median": _of_an_order_filter,
    "ndimage._binary": _of_binary_morphology,
}


def departure_test(function: Callable[..., Any]) -> Callable[[tuple, dict[str, Any]], bool]:
    """Return a function of `(args, keywords)` that tells whether this drop-in would differ from SciPy."""
    departs = _TESTS.get(function.__module__.removeprefix(f"{__package__}."))
    if departs is None:
        return lambda args, keywords: False
    names = list(inspect.signature(function).parameters)
    return lambda args, keywords: departs(dict(zip(names, args, strict=False), **keywords))
