"""The part of a traced array that ties it to the graph."""

from typing import Any, Self

import numpy as np

from .._backends.arrays import PYTHON_NUMBERS, Traced, as_array
from .nodes import Constant, Node


class Value(Traced):
    """Nodes never change, so writing in place gives it a new node. That leaves any views of it out of date."""

    is_array = False  # matters if it has no axes: most such values are NumPy's scalars, which cannot be written to

    def __init__(self, node: Node, base: "Value | None" = None) -> None:
        self._node = node
        self._writes: list[Node] = [] if base is None else base._writes  # to memory that it shares
        self._writes_seen = len(self._writes)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._node.shape

    @property
    def dtype(self) -> np.dtype:
        return self._node.dtype

    @property
    def node(self) -> Node:
        if self._writes_seen != len(self._writes):
            raise TypeError(
                "a traced array is used after a view that shares its memory was written in place. "
                "Write y = y + 1 for y += 1, and join parts by np.concatenate."
            )
        return self._node

    def new(self, node: Node) -> Self:
        return type(self)(node)

    def view(self, node: Node) -> Self:
        return type(self)(node, self)

    def overlook_write_to(self, view: "Value") -> None:
        """If that is the only one that it has missed."""
        if self._writes[self._writes_seen :] == [view._node]:
            self._writes_seen += 1

    def overwrite(self, value: "Value") -> None:
        self._node = value.node
        self._writes.append(self._node)
        self._writes_seen = len(self._writes)


def _may_change(array: Any) -> bool:
    return isinstance(array, np.ndarray) and (array.flags.writeable or _may_change(array.base))


def frozen(array: np.ndarray) -> np.ndarray:
    """The function may go on to write to an array that it has used."""
    return array.copy("K") if _may_change(array) else array


def node_of(value: Any, name: str = "an operand") -> Node:
    if isinstance(value, Value):
        return value.node
    return Constant.of(frozen(as_array(name, value)), weak=type(value) in PYTHON_NUMBERS)


def first_traced(values: Any) -> Any:
    return next(value for value in values if isinstance(value, Value))
