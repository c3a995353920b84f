"""A snapshot of the globals, closure variables, attributes and arrays that a traced function can reach.

A trace treats those captured values as constants, so each call checks that they have not changed. The snapshot can also
undo what the function did to them while it was traced.
"""

import contextlib
import itertools
import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from . import trees
from .numbers import numbers_in, present
from .observation import Observations, observing, refusing_draws
from .reach import ABSENT, Binding, Code, Reach, as_numpy, parts_of
from .session import NeedsValues, Untraceable
from .values import may_change

_layout = operator.attrgetter("shape", "strides", "dtype", "flags.writeable")
_is_writeable = operator.attrgetter("flags.writeable")


def _in_memory_order(array: np.ndarray) -> np.ndarray:
    """A view of the array with its axes sorted by stride, and with each broadcast axis cut to one element."""
    if array.flags.c_contiguous:
        return array
    array = array[tuple(slice(None if stride else 1) for stride in array.strides)]
    return array.transpose(sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis])))


class _Contents:
    """A copy of an array's bytes. Comparing bytes is fast, finds NaN equal to itself, and tells -0.0 from 0.0."""

    def __init__(self, source: Any) -> None:
        self.source, array = source, as_numpy(source)
        self._layout, self.bytes = _layout(array), bytearray(_in_memory_order(array).tobytes())

    def is_current(self) -> bool:
        array = as_numpy(self.source)
        return _layout(array) == self._layout and self.bytes == np.ascontiguousarray(_in_memory_order(array))

    def restore(self) -> None:
        array = _in_memory_order(whole := as_numpy(self.source))
        if _layout(whole) == self._layout and array.flags.writeable and not array.dtype.hasobject:
            array[...] = np.frombuffer(self.bytes, array.dtype).reshape(array.shape)


def _rebind(binding: Binding) -> None:
    _, _, name, value, owner = binding
    if isinstance(owner, dict):
        owner.pop(name, None) if value is ABSENT else owner.update({name: value})
        return
    name = "cell_contents" if hasattr(type(owner), "cell_contents") else name
    with contextlib.suppress(AttributeError):  # it is read-only
        delattr(owner, name) if value is ABSENT else setattr(owner, name, value)


def _refill(container: Any, parts: list[list]) -> None:
    if isinstance(container, np.ndarray):
        container.flat[:] = np.fromiter(parts[0], object)
    elif hasattr(container, "clear"):
        container.clear()
        if isinstance(container, dict):
            container.update(dict(zip(*parts, strict=True)))
        else:
            (container.update if isinstance(container, set) else container.extend)(parts[0])


def _without_numbers(entry: Any) -> Any:
    """An entry of a log, with the traced values in place of Numbers."""
    return trees.mapped(present, entry) if numbers_in(trees.leaves(entry)) else entry


def _are_same(these: Any, those: Any) -> bool:
    return all(map(operator.is_, these, those))


class Captures:
    """The snapshot. Every call checks it, so it is kept in flat lists that `map` can compare at the speed of C."""

    def __init__(self, function: Callable[..., Any], installed_code: Code) -> None:
        """`installed_code` is the third-party code that earlier traces ran. Later traces add to it in place."""
        self._function, self._installed_code, self._code_read = function, installed_code, len(installed_code)
        self._reach = reach = Reach(function, installed_code.copy())
        by_reader: dict[Callable[..., Any], list[Binding]] = {}
        for binding in reach.bindings.values():
            by_reader.setdefault(binding.read, []).append(binding)
        self._bindings: list[Any] = [(read, *list(zip(*group, strict=True))[1:4]) for read, group in by_reader.items()]
        self._copies = [[list(part) for part in parts_of(container)] for container in reach.containers]
        self._parts = [part for container in reach.containers for part in parts_of(container)]
        self._lengths, self._items = list(map(len, self._parts)), list(itertools.chain(*self._parts))
        is_constant = [isinstance(array, np.ndarray) and not may_change(array) for array in reach.arrays]
        self._constants = list(itertools.compress(reach.arrays, is_constant))
        self._contents = [_Contents(array) for array, skips in zip(reach.arrays, is_constant, strict=True) if not skips]

    @property
    def checked_bytes(self) -> int:
        return sum(len(contents.bytes) for contents in self._contents)

    @property
    def misses_code(self) -> bool:
        return len(self._installed_code) > self._code_read

    def are_current(self) -> bool:
        return not self.misses_code and self._have_same_values()

    def _have_same_values(self) -> bool:
        for read, namespaces, names, values in self._bindings:
            if not all(map(operator.is_, map(read, namespaces, names, itertools.repeat(ABSENT)), values)):
                return False
        if self._parts and not self._have_same_items():
            return False
        return not any(map(_is_writeable, self._constants)) and all(map(_Contents.is_current, self._contents))

    def _have_same_items(self) -> bool:
        items = itertools.chain.from_iterable(self._parts)
        return list(map(len, self._parts)) == self._lengths and _are_same(items, self._items)

    def may_overlap(self, array: np.ndarray) -> bool:
        return any(np.may_share_memory(array, as_numpy(contents.source)) for contents in self._contents)

    def restore(self) -> None:
        """Puts back the captured values that have changed, and leaves the others alone."""
        for binding in self._reach.bindings.values():
            is_same = binding.read(binding.namespace, binding.name, ABSENT) is binding.value
            if not is_same and binding.owner is not sys.modules:  # an import cannot be undone
                _rebind(binding)
        for container, copies in zip(self._reach.containers, self._copies, strict=True):
            parts = parts_of(container)
            if len(parts[0]) != len(copies[0]) or not all(map(_are_same, parts, copies)):
                _refill(container, copies)
        for contents in self._contents:
            if not contents.is_current():
                contents.restore()

    @contextlib.contextmanager
    def _observed(self) -> Iterator[None]:
        observations = Observations([], [], {})
        with refusing_draws(self._reach, observations), observing(observations):
            yield
        # A function that cached what it read is traced again, and may not need the file or the clock that time.
        if observations.readings and self._have_same_values():
            raise Untraceable(f"it {observations.readings[0]}")
        self._installed_code.update(observations.installed_code)

    @property
    def accepts_numbers(self) -> bool:
        """A Number passes `isinstance`, but not a test of its `type`."""
        return self._reach.compared_types.isdisjoint(["int", "float"])

    @contextlib.contextmanager
    def lent(self, is_last_try: bool) -> Iterator[None]:
        """The context in which the function is traced.

        Its changes to captured values are undone if it fails and will run again, whether traced or uncompiled, or if it
        has stored a traced array among them.
        """
        if self._reach.has_iterator:
            raise Untraceable("it captures an iterator, whose state cannot be checked")
        if self._reach.has_number:
            raise Untraceable("it captures a size or a float of a network that is being traced")
        if "ndarray" in self._reach.compared_types:  # a traced array passes `isinstance`, but `type` gives Tracer
            raise Untraceable("it compares a type with np.ndarray, rather than use isinstance")
        logs = [(log, len(log)) for log in self._reach.logs]

        def stored() -> Reach:
            for log, length in logs:
                log[length:] = map(_without_numbers, log[length:])
            entries = [entry for log, length in logs for entry in log[length:]]
            has_changed = bool(entries) or not self.are_current()
            return Reach((self._function, entries), self._installed_code.copy()) if has_changed else Reach((), {})

        try:
            with self._observed() if self._reach.has_code else contextlib.nullcontext():
                yield
            if (reach := stored()).has_tracer:
                raise Untraceable("it stores a traced array in what it captures")
            if reach.has_number and not is_last_try:
                raise NeedsValues
        except BaseException as error:
            if isinstance(error, Untraceable) or not is_last_try or stored().has_tracer:
                self.restore()
                for log, length in logs:
                    del log[length:]
            raise
