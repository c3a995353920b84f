"""Puts the drop-ins into SciPy's own modules."""

import functools
import importlib
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from types import ModuleType
from typing import Any

import numpy as np

from .._api.inspection import explain
from ._departures import departure_test

_MODULES = "ndimage", "signal"
_replaced: dict[tuple[ModuleType, str], Callable[..., Any]] = {}  # SciPy's functions, while ours stand in for them
_ARRAY_PROTOCOLS = "__array_namespace__", "__array_function__", "__dlpack__"
_MOST_STEPS_FOR_SCIPY, _LIKE_THE_IMAGE = 50_000, ("output", "mask")
_RANK_FILTERS = "median_filter", "rank_filter", "percentile_filter", "medfilt", "medfilt2d"
_LEAST_WINDOW, _LEAST_RANKED_WINDOW = 9, 100  # SciPy's selection is far dearer than its sums
_REFUSALS = ValueError, TypeError, RuntimeError


def _is_small(args: tuple, keywords: dict[str, Any], least_window: int) -> bool:
    """Small images come in many size classes, as the objects in a picture do, and planning those would not pay.

    SciPy takes about a step for each cell of the image and each cell of the window, which is any other array given.
    """
    if not args or type(args[0]) is not np.ndarray:
        return False
    window = least_window
    for value in (*args[1:], *[value for name, value in keywords.items() if name not in _LIKE_THE_IMAGE]):
        if type(value) is np.ndarray and value.size > window:
            window = value.size
    return args[0].size * window <= _MOST_STEPS_FOR_SCIPY


def _needs_scipy(value: Any) -> bool:
    """An array of another library, or one that only SciPy computes with in full."""
    if isinstance(value, list | tuple):
        try:
            value = np.asarray(value)
        except (ValueError, TypeError):
            return True
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.char in "OgG"
    return not isinstance(value, type) and any(hasattr(value, name) for name in _ARRAY_PROTOCOLS)


def _without_mask(value: Any) -> Any:
    """SciPy reads what lies under a mask."""
    return value.data if isinstance(value, np.ma.MaskedArray) else value


def _accepts(ours: Callable[..., Any], args: tuple, keywords: dict[str, Any]) -> bool:
    try:
        explain(ours, *args, **keywords)
    except _REFUSALS:
        return False
    return True


def _stand_in(module: ModuleType, ours: Callable[..., Any], theirs: Callable[..., Any]) -> Callable[..., Any]:
    """Whoever imported it during a patch keeps it, so it asks in each call whether there still is one.

    A call that we refuse has written nothing. It goes to SciPy, which has a result for it or an error of its own.
    """
    departs = departure_test(ours)
    least_window = _LEAST_RANKED_WINDOW if ours.__name__ in _RANK_FILTERS else _LEAST_WINDOW

    @functools.wraps(theirs)
    def call(*args: Any, **keywords: Any) -> Any:
        if (
            _replaced
            and not _is_small(args, keywords, least_window)
            and not any(map(_needs_scipy, (*args, *keywords.values())))
        ):
            plain, named = tuple(map(_without_mask, args)), {key: _without_mask(each) for key, each in keywords.items()}
            try:
                if not departs(plain, named):
                    return ours(*plain, **named)
            except _REFUSALS:
                if _accepts(ours, plain, named):  # then the error is another's, such as a signal handler's
                    raise
        return theirs(*args, **keywords)

    call.__module__ = module.__name__  # where pickle finds it
    return call


def patch() -> AbstractContextManager[object]:
    """Make `scipy.ndimage` and `scipy.signal` run our drop-ins, for every caller and thread, from now on.

    They give SciPy's results, also for masked arrays and for NaN under a minimum, maximum or rank.
    A name that was imported earlier, as by `from scipy.ndimage import convolve`, stays SciPy's.

    Returns
    -------
    context manager
        Leaving it undoes what this call did.

    Examples
    --------
    >>> import scipy.ndimage
    >>> with nk.compat.patch():
    ...     scipy.ndimage.median_filter(np.array([1, 9, 2, 3]), 3)
    array([1, 2, 3, 3])
    """
    undo = ExitStack()
    if not _replaced:
        pairs = [[importlib.import_module(f"{home}.{name}") for home in (__package__, "scipy")] for name in _MODULES]
        for ours, theirs in pairs:
            for name in ours.__all__:
                _replaced[theirs, name] = getattr(theirs, name)
                setattr(theirs, name, _stand_in(theirs, getattr(ours, name), _replaced[theirs, name]))
        undo.callback(unpatch)
    return undo


def unpatch() -> None:
    """Give SciPy its own functions back. Names that were imported during the patch run SciPy's too.

    Examples
    --------
    >>> _ = nk.compat.patch()
    >>> nk.compat.unpatch()
    """
    while _replaced:
        (module, name), function = _replaced.popitem()
        setattr(module, name, function)
