"""Replaces the values of one type within nested tuples, such as the Views or the sizes in an Operation."""

from collections.abc import Callable
from typing import Any


def converted(structure: Any, kind: type, convert: Callable[[Any], Any]) -> Any:
    """A copy of nested tuples, named tuples and lists, in which each value of this very type is converted."""
    if type(structure) is kind:
        return convert(structure)
    if isinstance(structure, tuple | list):
        return getattr(structure, "_make", type(structure))([converted(item, kind, convert) for item in structure])
    return structure
