"""What `patch()` puts into SciPy: functions that run our drop-ins, and leave to SciPy what it does better."""

import functools
import importlib.util
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from types import ModuleType
from typing import Any

import numpy as np

from .._api.inspection import explain
from .._runtime.sizes import size_class
from ._departures import departure_test
from ._imports import ImportWatcher
from ._replacements import Replacement, is_patched, replace

_MODULES = "scipy.ndimage", "scipy.signal"
_ARRAY_PROTOCOLS = "__array_namespace__", "__array_function__", "__dlpack__"
_REFUSALS = ValueError, TypeError, RuntimeError
# Small calls of these go to SciPy, for the dtypes in which its results have the same bits as ours. Their window is
# their second argument. Sums of floats may differ in the sign of zero, and those of wide integers where they overflow.
_SMALL_DTYPES = dict.fromkeys(["convolve", "correlate"], "bBhH")
_BINARY = "erosion", "dilation", "opening", "closing", "fill_holes", "propagation", "hit_or_miss"
_SMALL_DTYPES |= dict.fromkeys([*(f"binary_{name}" for name in _BINARY), "distance_transform_edt"], "?bBhHiIlLqQfd")
_PLAIN_KEYWORDS = frozenset(["mode", "cval", "border_value", "mask", "sampling", "return_indices"])
_DEFAULT_WINDOW = np.ones((3, 3))
_LIKE_A_DISTANCE = np.ones((10, 10))  # a window that takes SciPy as long as a distance transform does
_MOST_PRODUCTS_FOR_SCIPY = 150_000  # it takes about 0.1 ms for so many
_PRODUCTS_FOR_A_PLAN, _MOST_COUNTED = 4_500_000, 1024  # planning a size class takes as long as SciPy does for those
_products_so_far: Counter[tuple] = Counter()  # of the larger calls, for each size class
_SAFE_SIDE = 16  # SciPy reflects a window wrongly, out of bounds, if it is eight times as long as an axis of 2 or more


def _is_rare(kind: str, x: np.ndarray, window: np.ndarray) -> bool:
    """Whether SciPy has so far spent less time on the call's size class than planning it would take.

    Sums that may pass `2**31` never count as rare. SciPy's result is then undefined, and must not depend on history.
    """
    if window.dtype.kind not in "biuf" or not np.abs(window, dtype=float).sum() < 2**15:
        return False
    if len(_products_so_far) >= _MOST_COUNTED:
        _products_so_far.clear()
    _products_so_far[key := (kind, x.dtype, window.shape, *map(size_class, x.shape))] += x.size * window.size
    return _products_so_far[key] <= _PRODUCTS_FOR_A_PLAN


def _is_small(name: str, args: tuple, keywords: dict[str, Any]) -> bool:
    """Small images tend to come in many sizes, as crops do, and planning each would cost more than it saves."""
    if not 0 < len(args) <= 2 or not _PLAIN_KEYWORDS.issuperset(keywords):
        return False
    x, window, dtypes = args[0], args[1] if len(args) == 2 else _DEFAULT_WINDOW, _SMALL_DTYPES[name]
    window = _LIKE_A_DISTANCE if name == "distance_transform_edt" else window
    if type(x) is not np.ndarray or type(window) is not np.ndarray or x.dtype.char not in dtypes:
        return False
    if window.size >= _SAFE_SIDE and max(window.shape) >= _SAFE_SIDE:
        return False
    return x.size * window.size <= _MOST_PRODUCTS_FOR_SCIPY or _is_rare(dtypes, x, window)


def _needs_scipy(value: Any) -> bool:
    """Whether the value is another library's array, or holds objects or long doubles, which we leave to SciPy."""
    if isinstance(value, list | tuple):
        try:
            value = np.asarray(value)
        except (ValueError, TypeError):
            return True
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.char in "OgG"
    return not isinstance(value, type) and any(hasattr(value, name) for name in _ARRAY_PROTOCOLS)


def _without_mask(value: Any) -> Any:
    """SciPy ignores a masked array's mask, so the patched functions must too."""
    return value.data if isinstance(value, np.ma.MaskedArray) else value


def _accepts(ours: Callable[..., Any], args: tuple, keywords: dict[str, Any]) -> bool:
    try:
        explain(ours, *args, **keywords)
    except _REFUSALS:
        return False
    return True


@functools.cache
def _stand_in(module: ModuleType, ours: Callable[..., Any], theirs: Callable[..., Any]) -> Callable[..., Any]:
    """The function that replaces SciPy's. An imported name can outlive the patch, so each call checks for one.

    If our drop-in refuses a call, it has written nothing. The call then goes to SciPy, which runs it or raises.
    """
    departs = departure_test(ours)
    may_be_small = module.__name__ == "scipy.ndimage" and ours.__name__ in _SMALL_DTYPES

    @functools.wraps(theirs)
    def call(*args: Any, **keywords: Any) -> Any:
        if may_be_small and _is_small(ours.__name__, args, keywords):
            return theirs(*args, **keywords)
        is_scipys_call = "nan_policy" not in keywords  # SciPy lacks that parameter, and says so
        if is_patched("scipy") and is_scipys_call and not any(map(_needs_scipy, (*args, *keywords.values()))):
            plain, named = tuple(map(_without_mask, args)), {key: _without_mask(each) for key, each in keywords.items()}
            try:
                if not departs(plain, named):
                    return ours(*plain, **named)
            except _REFUSALS:
                if _accepts(ours, plain, named):  # then the error came from elsewhere, such as a signal handler
                    raise
        return theirs(*args, **keywords)

    call.__module__ = module.__name__  # where pickle finds it
    return call


def _replacements(*modules: ModuleType) -> Iterator[Replacement]:
    """The names in some of SciPy's modules, and those that loaded modules have imported from it.

    The submodules that define the functions keep them, so that a call which we leave to SciPy is wholly SciPy's.
    """
    stand_ins, submodules = {}, {}  # by the ids of the originals
    for theirs in modules:
        ours = importlib.import_module(f"{__package__}.{theirs.__name__.removeprefix('scipy.')}")
        for name in ours.__all__:
            original = getattr(theirs, name)
            stand_ins[id(original)] = _stand_in(theirs, getattr(ours, name), original)
            submodules[id(original)] = f"{theirs.__name__}."
    for home, module in sys.modules.copy().items() if stand_ins else ():
        if issubclass(type(module), ModuleType):
            names = object.__getattribute__(module, "__dict__")  # `vars` would make a lazy module load
            if not stand_ins.keys().isdisjoint(map(id, [*names.values()])):
                found = {name: id(each) for name, each in names.copy().items() if id(each) in stand_ins}
                yield from (
                    (names, name, stand_ins[key]) for name, key in found.items() if not home.startswith(submodules[key])
                )


def install(undo: ExitStack) -> None:
    if importlib.util.find_spec("scipy") is None:
        raise ModuleNotFoundError("there is no scipy to patch: pip install scipy", name="scipy")
    undo.enter_context(ImportWatcher(_MODULES, lambda module: replace(undo, _replacements(module))))
    # Importing a loaded module again waits for any other thread that is still running it.
    replace(undo, _replacements(*(importlib.import_module(name) for name in _MODULES if name in sys.modules)))
