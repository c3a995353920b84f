"""Walks arguments and results that are nested in tuples, lists and dictionaries."""

from collections.abc import Callable
from typing import Any

import numpy as np

_PLAIN_TYPES = frozenset([type(None), bool, int, float, complex, str, slice])
_NESTINGS = tuple, list, dict


def is_plain(leaf: Any) -> bool:
    """Whether the function gets the value itself, not a tracer. Its `repr` must identify it, as the trace's key."""
    if type(leaf) is type:  # these name dtypes, whereas a class of settings could change between calls
        return leaf.__module__ in ("builtins", "numpy")
    return type(leaf) in _PLAIN_TYPES or isinstance(leaf, np.dtype)


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    """The same nesting, with `function` applied to each leaf."""
    if not isinstance(tree, _NESTINGS):
        return function(tree)
    if isinstance(tree, dict):
        return {key: mapped(function, value) for key, value in tree.items()} if tree else {}
    return getattr(tree, "_make", type(tree))([mapped(function, item) for item in tree])


def leaves(tree: Any) -> list[Any]:
    if not isinstance(tree, _NESTINGS):
        return [tree]
    found: list[Any] = []
    for item in tree.values() if isinstance(tree, dict) else tree:
        found += leaves(item)
    return found
