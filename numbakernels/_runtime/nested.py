"""Replaces the values of one type within nested tuples, such as the Views or the sizes in an Operation."""

from collections.abc import Callable
from typing import Any

_SEQUENCES = tuple, list


def converted(structure: Any, kind: type, convert: Callable[[Any], Any]) -> Any:
    """A copy of nested tuples, named tuples, lists and slices, in which each value of this very type is converted."""
    if type(structure) is kind:
        return convert(structure)
    if isinstance(structure, _SEQUENCES):
        items = [item if type(item) is int else converted(item, kind, convert) for item in structure]
        return getattr(structure, "_make", type(structure))(items)
    if type(structure) is slice:
        return slice(*converted((structure.start, structure.stop, structure.step), kind, convert))
    return structure
