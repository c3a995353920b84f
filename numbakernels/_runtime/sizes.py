"""Sizes that record the arithmetic done on them, so that one Program serves many shapes.

Planning a call takes a millisecond of Python, which is longer than many calls run. So the planner is given a `Size` in
place of each extent that may vary. It behaves as an integer, and writes down each operation on it. A comparison is
written down as a *guard*: the Program holds for another shape only if every comparison comes out the same. `tape.py`
replays the record for a new shape in microseconds.

Code that needs a plain number, as `range`, a hash, a float or NumPy does, *pins* the size: it gets the number, and a
guard restricts the Program to that extent. So any code is right on sizes, and at worst is planned for every shape.

Extents are grouped into *size classes*. Kernels and tiles are chosen for the class's *representative*, its largest
extent, so that the choice and the result's bits never depend on which shape came first. An input that is found
equal to an earlier size, as an extent of `out` is, gets *tied* to that one and shares its representative.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from .nested import converted

EXACT_UP_TO = 16  # Each of these extents is a class of its own.
CLASS_BITS = 3  # A larger one is rounded up to so many leading bits, which makes four classes for each doubling.
FIXED_OPERANDS = "weight", "bias"  # An operand whose name starts so has a class for each shape.
LARGEST = 1 << 62  # Registers have 64 bits, so arithmetic beyond this pins its operands.
_BYTES_PER_REGISTER = 200  # of a Size, with its tuple and its numbers
_LONGEST_TABLE = 2048  # Recording each entry of a longer one would cost more than planning does.

# The operations of a record. The first five give a size, and the others are guards.
ADD, SUBTRACT, MULTIPLY, DIVIDE, LARGER, IS_LESS, IS_AT_MOST, IS_EQUAL, IS_UNEQUAL = range(9)
_FUNCTIONS: list[Callable[[int, int], int]] = [operator.add, operator.sub, operator.mul, operator.floordiv, max]
_INTEGERS = int, np.integer, np.bool_
_IDENTITIES = {ADD: 0, MULTIPLY: 1, DIVIDE: 1}
_UFUNCS = np.add, np.subtract, np.multiply, np.floor_divide
Structure = TypeVar("Structure")


@functools.lru_cache(maxsize=4096)
def size_class(extent: int) -> int:
    """The representative of the extent's size class, which is the largest extent in it."""
    if extent <= EXACT_UP_TO:
        return extent
    return ((extent - 1) | (1 << (extent - 1).bit_length() - CLASS_BITS) - 1) + 1


class Recording:
    """The inputs, operations and guards of one call's planning. Each value has a numbered register."""

    def __init__(self) -> None:
        self.registers: list[int] = []
        self.steps: list[tuple[int, int, int, int]] = []  # the operation, and the registers of its result and operands
        self.inputs: list[Size] = []
        self.pinned = 0  # a bit for each input
        self._known: dict[Any, Any] = {}  # constants, results and guards, so that none is recorded twice
        self._representatives: dict[int, int] = {}  # by register
        self._is_open = True

    def input(self, value: int, representative: int | None = None) -> "Size":
        """A new Size, which stands for the next of the numbers that `Tape.replay` is given."""
        self.inputs.append(Size(self, value, 1 << len(self.inputs), (representative or size_class(value),)))
        return self.inputs[-1]

    def register_of(self, value: Any) -> int:
        if type(value) is Size:
            return value.register
        if value not in self._known:
            self._known[value] = len(self.registers)
            self.registers.append(value)
        return self._known[value]

    def _key(self, operation: int, a: Any, b: Any) -> tuple[int, int, int]:
        if not self._is_open:
            raise RuntimeError("a recorded size was used after planning, when it no longer knows the call's shape")
        return operation, self.register_of(a), self.register_of(b)

    def result(self, operation: int, a: Any, b: Any) -> "Size":
        if (size := self._known.get(key := self._key(operation, a, b))) is None:
            value, sources = _FUNCTIONS[operation](_value(a), _value(b)), _sources(a) | _sources(b)
            self._known[key] = size = Size(self, value, sources, (operation, a, b))
            self.steps.append((operation, size.register, key[1], key[2]))
        return size

    def guard(self, operation: int, a: Any, b: Any) -> None:
        if (key := self._key(operation, a, b)) not in self._known:
            self._known[key] = None
            self.steps.append((operation, 0, *key[1:]))

    def pin(self, size: "Size") -> None:
        """Fixes every input that the size derives from at its present value, so that other sizes stay consistent."""
        for each in self.inputs:
            if each.sources & size.sources & ~self.pinned:
                self.guard(IS_EQUAL, each, each.value)
                self.pinned |= each.sources
                self._representatives.clear()
                pinned(each.origin)  # what it is tied to

    def tie(self, size: "Size", source: Any) -> None:
        """Gives an input the representative of another size, in place of that of its own class."""
        size.origin, size.is_tied = (source,), True
        self._representatives.clear()

    def representative(self, size: Any) -> int:
        if type(size) is not Size or not size.sources & ~self.pinned:
            return _value(size)
        if size.register not in self._representatives:
            if len(size.origin) == 1:
                value = self.representative(size.origin[0])
            else:
                value = _FUNCTIONS[size.origin[0]](*map(self.representative, size.origin[1:]))
            self._representatives[size.register] = value
        return self._representatives[size.register]

    @property
    def nbytes(self) -> int:
        return _BYTES_PER_REGISTER * len(self.registers)

    def close(self) -> None:
        self._is_open = False
        self._known, self._representatives, self.steps = {}, {}, []


def _value(size: Any) -> int:
    return size.value if type(size) is Size else size


def _sources(size: Any) -> int:
    return size.sources if type(size) is Size else 0


def _folded(size: Any) -> Any:
    """A size that can no longer vary becomes a plain integer, and so does one of NumPy's."""
    if type(size) is Size:
        return size if size.sources & ~size.recording.pinned else size.value
    return int(size) if type(size) is not int and isinstance(size, _INTEGERS) else size


def _is_recordable(a: Any, b: Any) -> bool:
    """Whether both are integers that fit a register, and at least one of them varies."""
    size, other = (a, b) if type(a) is Size else (b, a)
    return type(size) is Size and type(other) in (int, Size) and abs(size.value) + abs(_value(other)) < LARGEST


def _with_constant(operation: int, size: "Size", constant: int) -> Any:
    """Constants are merged, so that sizes which are always equal are mostly the same Size and need no guard."""
    if operation == SUBTRACT:
        operation, constant = ADD, -constant
    if len(size.origin) == 3 and type(earlier := size.origin[2]) is int:
        if size.origin[0] == operation and operation in (ADD, MULTIPLY):
            size, constant = size.origin[1], _FUNCTIONS[operation](earlier, constant)
        elif (size.origin[0], operation) == (MULTIPLY, DIVIDE) and constant and not earlier % constant:
            size, operation, constant = size.origin[1], MULTIPLY, earlier // constant
    if constant == _IDENTITIES.get(operation):
        return size
    return 0 if (operation, constant) == (MULTIPLY, 0) else size.recording.result(operation, size, constant)


def arithmetic(operation: int, a: Any, b: Any) -> Any:
    a, b = _folded(a), _folded(b)
    if type(a) is not Size:
        if type(b) is not Size:
            return _FUNCTIONS[operation](a, b)
        if operation in (ADD, MULTIPLY, LARGER):
            a, b = b, a
    size, other = (a, b) if type(a) is Size else (b, a)
    if type(other) is np.ndarray and other.size <= _LONGEST_TABLE:  # it becomes a table of sizes
        with_entry = np.frompyfunc(lambda n: arithmetic(operation, *((a, n) if size is a else (n, b))), 1, 1)
        return with_entry(other)
    if not _is_recordable(a, b) or (operation == MULTIPLY and abs(size.value * _value(other)) >= LARGEST):
        return _FUNCTIONS[operation](*pinned((a, b)))
    if type(b) is int:
        return _with_constant(operation, a, b)
    if a is b and operation in (SUBTRACT, LARGER):
        return 0 if operation == SUBTRACT else a
    return size.recording.result(operation, a, b)


def _within_reach(bound: Any, other: Any) -> Any:
    """Lowers a bound that is too large for a register, if the size that it is compared with is below both."""
    reach = LARGEST // 2
    return min(bound, reach) if type(bound) is int and type(other) is Size and other.value < reach else bound


def _is_less(a: Any, b: Any) -> bool:
    a, b = _folded(a), _folded(b)
    a, b = _within_reach(a, b), _within_reach(b, a)
    if a is b or not _is_recordable(a, b):
        return False if a is b else operator.lt(*pinned((a, b)))
    recording, holds = (a if type(a) is Size else b).recording, _value(a) < _value(b)
    recording.guard(*((IS_LESS, a, b) if holds else (IS_AT_MOST, b, a)))
    return holds


def _is_equal(size: "Size", other: Any) -> bool:
    a, b = _folded(size), _folded(other)
    if a is b or type(b) not in (int, float, Size):
        return a is b
    if not _is_recordable(a, b):
        return operator.eq(*pinned((a, b)))
    holds = _value(a) == _value(b)
    size.recording.guard(IS_EQUAL if holds else IS_UNEQUAL, a, b)
    later, earlier = (a, b) if _sources(a) > _sources(b) else (b, a)
    if holds and len(later.origin) == 1 and not later.is_tied and later.sources > _sources(earlier):
        size.recording.tie(later, earlier)  # such as an extent of `out`, which has to be the result's
    return holds


def _operator_methods(operation: int) -> tuple[Any, Any]:
    """The method for an operator and that for its reflection, such as `__sub__` and `__rsub__`."""
    return (lambda a, b: arithmetic(operation, a, b)), (lambda b, a: arithmetic(operation, a, b))


class Size:
    """An integer whose `value` is that of the call in hand. `sources` has a bit for each input that it derives from.

    `origin` holds its operation and operands, or for an input the source of its representative.
    """

    __slots__ = "is_tied", "origin", "recording", "register", "sources", "value"

    def __init__(self, recording: Recording, value: int, sources: int, origin: tuple) -> None:
        self.recording, self.value, self.sources, self.origin, self.is_tied = recording, value, sources, origin, False
        self.register = len(recording.registers)
        recording.registers.append(value)

    def __index__(self) -> int:
        self.recording.pin(self)
        return self.value

    __add__, __radd__ = _operator_methods(ADD)
    __sub__, __rsub__ = _operator_methods(SUBTRACT)
    __mul__, __rmul__ = _operator_methods(MULTIPLY)
    __floordiv__, __rfloordiv__ = _operator_methods(DIVIDE)

    def __mod__(self, other: Any) -> Any:
        return 0 if other is self or (type(other) is int and other == 1) else self - self // other * other

    def __rmod__(self, other: Any) -> Any:
        return other - other // self * self

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __neg__(self) -> Any:
        return 0 - self

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def __truediv__(self, other: Any) -> Any:
        return int(self) / other

    def __rtruediv__(self, other: Any) -> Any:
        return other / int(self)

    def __lt__(self, other: Any) -> bool:
        return _is_less(self, other)

    def __gt__(self, other: Any) -> bool:
        return _is_less(other, self)

    def __le__(self, other: Any) -> bool:
        return not _is_less(other, self)

    def __ge__(self, other: Any) -> bool:
        return not _is_less(self, other)

    def __eq__(self, other: object) -> bool:
        return _is_equal(self, other)

    def __bool__(self) -> bool:
        return not _is_equal(self, 0)

    def __hash__(self) -> int:
        return hash(int(self))

    def __repr__(self) -> str:
        return repr(int(self))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        if method == "__call__" and ufunc in _UFUNCS and not keywords:
            return arithmetic(_UFUNCS.index(ufunc), *inputs)
        return getattr(ufunc, method)(*pinned(inputs), **keywords)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(int(self), dtype)


def larger(a: int, b: int) -> int:
    """As `max`, but it needs no guard."""
    return arithmetic(LARGER, a, b)


def smaller(a: int, b: int) -> int:
    return -larger(-a, -b)


def varies(size: int) -> bool:
    return type(_folded(size)) is Size


def representative(structure: Structure) -> Structure:
    """A copy with each Size replaced by its value for the class's largest shape. Costs and choices use this."""
    return converted(structure, Size, lambda size: size.recording.representative(size))


def present(size: int) -> int:
    """The size's value for the shape in hand, without a guard. What it decides must be right for any other shape."""
    return _value(size)


def pinned(structure: Structure) -> Structure:
    """A copy with each Size replaced by its present value, which restricts the Program to these very sizes."""
    return converted(structure, Size, int)
