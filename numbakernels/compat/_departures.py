"""The calls in which a drop-in departs from SciPy on purpose, though SciPy's result is of use.

The patch leaves those to SciPy. docs/drop-ins.md lists every departure, and says what the patch does about it.
"""

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._api.pool.adaptive import adaptive_max_pool1d
from .._operations.dtypes import largest_magnitude

_ORDER_FILTER_MODULES = "ndimage._order", "ndimage._grey", "signal._median"  # their drop-ins all compare values
_EXACT_IN_A_DOUBLE = 2**53
_WORTH_THREADS, _PARTS = 1 << 21, 64  # cells; the rows that they are cut into


def _has_nan(x: np.ndarray) -> bool:
    """NaN wins a maximum. A large image is read on all threads, as the filter will read it."""
    if x.size >= _WORTH_THREADS and x.flags.forc:
        rest, parts = np.split(x.ravel("K"), [x.size % _PARTS])
        x = np.append(rest, adaptive_max_pool1d(parts.reshape(_PARTS, -1), 1))
    return math.isnan(x.max(initial=0))


def _is_ordered_otherwise(image: Any) -> bool:
    """SciPy's comparisons lose or keep a NaN by where it lies, and round a huge integer."""
    x = np.asarray(image)
    if x.dtype.kind == "f":
        return _has_nan(x)
    return x.dtype.kind in "iu" and x.itemsize == 8 and largest_magnitude(x) > _EXACT_IN_A_DOUBLE


def _of_an_order_filter(given: dict[str, Any]) -> bool:
    """A huge height can make a huge integer, and an infinite one NaN."""
    cval, structure = given.get("cval", 0), given.get("structure")
    if cval != cval or _EXACT_IN_A_DOUBLE < abs(cval) < 2**64:
        return True
    if structure is not None and not (np.abs(structure) <= _EXACT_IN_A_DOUBLE).all():
        return True
    return _is_ordered_otherwise(given.get("input", given.get("volume")))


def departure_test(function: Callable[..., Any]) -> Callable[[tuple, dict[str, Any]], bool]:
    """For a drop-in, the test of a call's arguments and keywords."""
    if not function.__module__.endswith(_ORDER_FILTER_MODULES):
        return lambda args, keywords: False
    names = list(inspect.signature(function).parameters)
    return lambda args, keywords: _of_an_order_filter(dict(zip(names, args, strict=False), **keywords))
