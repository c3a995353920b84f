"""The part of a traced array that ties it to the graph, and to the other arrays that share its memory."""

import functools
import sys
from typing import Any, Self

import numpy as np

from .._backends.arrays import PYTHON_NUMBERS, Traced, as_array
from .nodes import Alias, Constant, Node
from .session import untraceable


class _Memory:
    """Nodes never change, so a write gives the memory a new node.

    Whether NumPy shares or copies may depend on strides, which a graph does not know. A memory that may overlap
    another is therefore of no use once that one has been written to.
    """

    def __init__(self, node: Node, may_overlap: "_Memory | None" = None) -> None:
        self._node = node
        self.writes: list[Node] = [] if may_overlap is None else may_overlap.writes  # to any that may overlap
        self._writes_seen = len(self.writes)

    def read(self) -> Node:
        if self._writes_seen != len(self.writes):
            raise untraceable("it writes to an array, and then uses another that may share its memory")
        return self._node

    def write(self, node: Node) -> None:
        self.writes.append(node)
        self._node, self._writes_seen = node, len(self.writes)


def _applied(source: Node, alias: Alias) -> Node:
    return alias if alias.inputs[0] is source else alias.changed(inputs=(source,))


class Value(Traced):
    """It is all of a memory, or the view of one that a path of aliases leads to."""

    def __init__(self, node: Node, is_scalar: bool = False) -> None:
        self._memory, self._path = _Memory(node), tuple[Alias, ...]()
        self._whole = self._node = node  # the memory's node and its own, as they were last read
        self.is_scalar, self.is_writeable = is_scalar, not is_scalar

    @property
    def shape(self) -> tuple[int, ...]:
        return self._node.shape

    @property
    def dtype(self) -> np.dtype:
        return self._node.dtype

    @property
    def node(self) -> Node:
        if (whole := self._memory.read()) is not self._whole:
            self._whole, self._node = whole, functools.reduce(_applied, self._path, whole)
        return self._node

    def new(self, node: Node) -> Self:
        """What NumPy computes is a scalar if it has no axes."""
        return type(self)(node, is_scalar=not node.shape)

    def new_array(self, node: Node) -> Self:
        return type(self)(node)

    def new_alike(self, node: Node) -> Self:
        return type(self)(node, self.is_scalar)

    def sure_view(self, alias: Any) -> Self:
        """The alias reads this value's node, or is that node."""
        if self.is_scalar:
            return self.new(alias)
        y = self.new_array(alias)
        y._path = self._path if alias is self.node else (*self._path, alias)
        y._memory, y._whole, y.is_writeable = self._memory, self._whole, self.is_writeable
        return y

    def possible_view(self, node: Node) -> Self:
        if self.is_scalar:
            return self.new(node)
        y = self.new_array(node)
        y._memory, y.is_writeable = _Memory(node, self._memory), self.is_writeable
        return y

    def shares_memory(self, other: "Value") -> bool:
        return self._memory is other._memory

    def may_share_memory(self, other: "Value") -> bool:
        return self._memory.writes is other._memory.writes

    def overwrite(self, value: "Value") -> None:
        """The value has the same shape and dtype."""
        if not self.is_writeable:
            raise untraceable("it writes to an array that may be read-only")
        sources = [self._memory.read()]
        for alias in self._path[:-1]:
            sources.append(_applied(sources[-1], alias))
        whole = node = value.node
        for alias, source in reversed(list(zip(self._path, sources, strict=False))):
            whole = alias.written(source, whole)
        self._memory.write(whole)
        self._whole, self._node = whole, node


def check_target(target: Any) -> None:
    if not isinstance(target, Value):
        raise untraceable("it writes traced values to an array that is not traced")


def may_change(array: np.ndarray) -> bool:
    """A read-only view changes with a writeable base, if anything but the view holds that."""
    holder: Any = array
    is_shared = True
    while not (is_shared and isinstance(holder, np.ndarray) and holder.flags.writeable):
        if getattr(holder, "base", None) is None:
            return False
        # One reference is the holder's, and one is the argument of getrefcount.
        is_shared = (is_shared and holder is not array) or sys.getrefcount(holder.base) > 2
        holder = holder.base
    return True


def frozen(array: np.ndarray) -> np.ndarray:
    """The function may go on to write to an array that it has used."""
    if not may_change(array):
        return array
    copy = array.copy("K")
    copy.flags.writeable = False
    return copy


def plain_array(name: str, value: Any) -> np.ndarray:
    """Masked entries are refused. Some other kinds of array give the operators meanings of their own."""
    array = as_array(name, value)
    has_own_ufuncs = isinstance(value, np.ndarray) and type(value).__array_ufunc__ is not np.ndarray.__array_ufunc__
    if has_own_ufuncs or isinstance(value, np.matrix):
        raise untraceable(f"{name} is a {type(value).__name__}, which has an arithmetic of its own")
    return array


def node_of(value: Any, name: str = "an operand") -> Node:
    if isinstance(value, Value):
        return value.node
    return Constant.of(frozen(as_array(name, value)), weak=type(value) in PYTHON_NUMBERS)


def first_traced(values: Any) -> Any:
    return next(value for value in values if isinstance(value, Value))
