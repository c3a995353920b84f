"""Gives traced arrays NumPy's view semantics: a write to one array shows in the others that share its memory."""

import functools
import sys
from typing import Any, Self

import numpy as np

from .._backends.arrays import PYTHON_NUMBERS, Traced, as_array
from .nodes import Alias, Constant, Input, Node
from .numbers import Number, pinned
from .session import active, untraceable

_INT64 = np.iinfo(np.int64)


class _Memory:
    """The contents of an array and its views, as a node. Nodes are immutable, so a write replaces the node.

    Whether NumPy returns a view or a copy can depend on strides, which the graph does not know. Such a result gets a
    _Memory of its own that `may_overlap` the source's. After a write to either, reading the other is untraceable.
    """

    def __init__(self, node: Node, may_overlap: "_Memory | None" = None) -> None:
        self._node = node
        self.writes: list[Node] = [] if may_overlap is None else may_overlap.writes  # shared by all that may overlap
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
    """A traced array: either the whole of a `_Memory`, or the view of it that the Alias nodes in `_path` lead to."""

    _as_floats: "tuple[Node, Value] | None" = None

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

    @property
    def as_floats(self) -> "Value | None":
        """For truth values that a chain can compute, the same as ones and zeros, until the array is written to."""
        return self._as_floats[1] if self._as_floats and self._as_floats[0] is self.node else None

    def with_floats(self, floats: "Value") -> Self:
        self._as_floats = self.node, floats
        return self

    def new(self, node: Node) -> Self:
        """A traced result of a computation. As in NumPy, it is a scalar if it has no axes."""
        return type(self)(node, is_scalar=not node.shape)

    def new_array(self, node: Node) -> Self:
        return type(self)(node)

    def new_alike(self, node: Node) -> Self:
        return type(self)(node, self.is_scalar)

    def sure_view(self, alias: Any) -> Self:
        """An array that certainly shares this one's memory. `alias` is this one's node, or an Alias of that node."""
        if self.is_scalar:
            return self.new(alias)
        y = self.new_array(alias)
        y._path = self._path if alias is self.node else (*self._path, alias)
        y._memory, y._whole, y.is_writeable = self._memory, self._whole, self.is_writeable
        return y

    def possible_view(self, node: Node) -> Self:
        """An array that NumPy may return either as a view of this one or as a copy."""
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
        """Records `self[...] = value`, for a value of the same shape and dtype."""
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
    """Whether the array is writeable, or is a read-only view of a writeable base that something else refers to."""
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
    """The array itself if it cannot change, or else a read-only copy, since the function may write to it later."""
    if not may_change(array):
        return array
    copy = array.copy("K")
    copy.flags.writeable = False
    return copy


def plain_array(name: str, value: Any) -> np.ndarray:
    """The value as an ndarray. It refuses masked entries, and subclasses that redefine arithmetic, such as matrix."""
    array = as_array(name, value)
    has_own_ufuncs = isinstance(value, np.ndarray) and type(value).__array_ufunc__ is not np.ndarray.__array_ufunc__
    if has_own_ufuncs or isinstance(value, np.matrix):
        raise untraceable(f"{name} is a {type(value).__name__}, which has an arithmetic of its own")
    return array


def _input_of(number: Any) -> Node:
    """A further input of the graph, which each call fills with the number's value."""
    session, is_weak = active(), number.__class__ in PYTHON_NUMBERS
    if number.__class__ is int and not _INT64.min <= number <= _INT64.max:  # its array has another dtype
        pinned(number)
    session.ledger.arrays.append(number)
    session.inputs.append(Input((), as_array("a number", number.value).dtype, number=len(session.inputs), weak=is_weak))
    return session.inputs[-1]


def node_of(value: Any, name: str = "an operand") -> Node:
    if isinstance(value, Value):
        return value.node
    if type(value) is Number and value.ledger.is_open:
        return _input_of(value)
    return Constant.of(frozen(as_array(name, value)), weak=value.__class__ in PYTHON_NUMBERS)


def first_traced(values: Any) -> Any:
    return next(value for value in values if isinstance(value, Value))
