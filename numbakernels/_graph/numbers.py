"""Stand-ins for the sizes of a traced function's arrays and for its float arguments, so that one trace serves them all.

A `Number` behaves as the Python or NumPy scalar that it stands for, and enters each operation on it in the trace's
`Ledger`. A later call replays those formulas on its own sizes and floats. A comparison is entered as a *guard*: the
trace holds for another call only if it comes out the same. Code that needs the scalar itself, as `range`, a hash or
`math.exp` does, *pins* it: it gets the value, and a guard restricts the trace to that value.

The planner's recorded sizes work alike. They are integers alone, which lets a compiled loop replay them.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._backends.arrays import PYTHON_NUMBERS, Traced
from .._operations.arguments import is_traced
from .._runtime.nested import converted
from . import trees

Structure = TypeVar("Structure")
_MOST_SHAPES = 64  # whose replayed sizes are kept
_DESCRIPTIONS = {"dtype", "shape", "ndim", "size", "itemsize"}  # of a NumPy scalar; they tell nothing of its value
_READ_NO_VALUES = {np.shape, np.ndim, np.size, np.result_type, np.isrealobj, np.iscomplexobj}
_NEUTRAL = {operator.add: 0, operator.sub: 0, operator.mul: 1, operator.floordiv: 1}


class _Formula(NamedTuple):
    function: Callable[..., Any]
    operands: tuple[int, ...]  # registers
    register: int
    is_guard: bool  # then the register keeps the traced value, which the result must equal


def _replayed(formulas: list[_Formula], values: list[Any]) -> list[Any] | None:
    """Fills in the values, or gives None if a guard fails. A formula that raises is left for a new trace to raise."""
    try:
        for function, operands, register, is_guard in formulas:
            if len(operands) == 2:  # nearly all have two, and this is three times as fast
                value = function(values[operands[0]], values[operands[1]])
            else:
                value = function(*[values[operand] for operand in operands])
            if not is_guard:
                values[register] = value
            elif value != values[register]:
                return None
    except (ArithmeticError, ValueError, TypeError):
        return None
    return values


def _unify(a: Any, b: Any) -> None:
    """Two sizes that a guard keeps equal share a register from now on, so that layers on either share their plans."""
    if type(a) is type(b) is Number and a.__class__ is b.__class__ is int:
        a.register = b.register = min(a.register, b.register)


class Ledger:
    """The formulas and guards of one trace. Each value has a numbered register, and the first are the inputs'.

    `as_array` makes a traced array of a constant one, for arithmetic with a Number.
    """

    def __init__(self, extents: Sequence[int], floats: Sequence[float], as_array: Callable[[Any], Any]) -> None:
        self.values: list[Any] = [*extents, *floats]
        self.as_array, self.is_open = as_array, True
        inputs: list[Any] = [Number(self, register) for register in range(len(self.values))]
        self.extents, self.floats = inputs[: len(extents)], inputs[len(extents) :]
        self.from_floats = {number.register for number in self.floats}
        self.variables: list[Number] = []  # that chains read
        self.arrays: list[Number] = []  # that other steps read, as further inputs without axes
        self._formulas: list[_Formula] = []
        self._known: dict[Any, Any] = {}  # constants and results, so that none is entered twice
        self._sums: dict[int, tuple[Number, int]] = {}  # those of a size and a constant, by register
        self._comparisons: dict[int, tuple[Any, tuple]] = {}  # those that were given as Numbers, by register
        self._by_extents: dict[tuple[int, ...], list[Any] | None] = {}

    def _register_of(self, value: Any) -> int:
        if type(value) is Number:
            return value.register
        if (key := (type(value), repr(value))) not in self._known:
            self._known[key] = len(self.values)
            self.values.append(value)
        return self._known[key]

    def _enter(self, function: Callable[..., Any], operands: Iterable[Any], is_guard: bool) -> "Number":
        if (key := (function, registers := tuple(map(self._register_of, operands)), is_guard)) not in self._known:
            self.values.append(function(*map(self.values.__getitem__, registers)))
            self._known[key] = number = Number(self, len(self.values) - 1)
            self._formulas.append(_Formula(function, registers, number.register, is_guard))
            if not self.from_floats.isdisjoint(registers):
                self.from_floats.add(number.register)
        return self._known[key]

    def result(self, function: Callable[..., Any], *operands: Any) -> Any:
        """A Number for the function's result. A truth value is given as it is, under a guard.

        The geometry of our own layers computes with comparisons, and gets Numbers for them too.
        """
        if function in _NEUTRAL and all(each.__class__ is int or type(each) is bool for each in operands):
            return self._of_sizes(function, *(int(each) if type(each) is bool else each for each in operands))
        if function is bool and operands[0].register in self._comparisons:
            return self._guarded(*self._comparisons[operands[0].register])
        value = function(*present(operands))
        if function is operator.pow:  # its type depends on the signs
            self._enter(type, [self._enter(function, operands, False)], True)
        if not isinstance(value, bool | np.bool_):
            return self._enter(function, operands, False)
        if function is bool or not is_traced.get():
            return self._guarded(function, operands)
        number = self._enter(function, operands, False)
        self._comparisons[number.register] = function, operands
        return number

    def _guarded(self, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        value = self._enter(function, operands, True).value
        if function in (operator.eq, operator.ne) and value == (function is operator.eq):
            _unify(*operands)
        return value

    def _of_sizes(self, function: Callable[..., Any], a: Any, b: Any) -> Any:
        """Simplifies, so that a layer which keeps a size gives that very Number, and equal layers share their plans."""
        if type(a) is int and function in (operator.add, operator.mul):
            a, b = b, a
        if is_same(a, b) and function is operator.sub:
            return 0
        if type(b) is not int:
            return self._enter(function, (a, b), False)
        if function in (operator.add, operator.sub):
            a, earlier = self._sums.get(a.register, (a, 0))
            function, b = operator.add, function(earlier, b)
        if b == _NEUTRAL[function] or (function is operator.mul and b == 0):
            return a if b == _NEUTRAL[function] else 0
        number = self._enter(function, (a, b), False)
        if function is operator.add:
            self._sums[number.register] = a, b
        return number

    def constant(self, value: int) -> "Number":
        return Number(self, self._register_of(value))

    def pin(self, number: "Number") -> None:
        self._enter(repr, [number], True)  # which tells -0.0 from 0.0, and finds NaN again

    def close(self, needed: Iterable["Number"]) -> None:
        """Keeps the formulas that the guards and these Numbers need. From now on every Number is just its value."""
        registers, kept = {number.register for number in (*needed, *self.variables, *self.arrays)}, []
        for formula in reversed(self._formulas):
            if formula.is_guard or formula.register in registers or formula.register in self.from_floats:
                kept.append(formula)
                registers.update(formula.operands)
        self._formulas = [formula for formula in reversed(kept) if formula.register not in self.from_floats]
        self._of_floats = [formula for formula in reversed(kept) if formula.register in self.from_floats]
        self._known, self._sums, self._comparisons, self.is_open = {}, {}, {}, False

    def replay(self, extents: tuple[int, ...], floats: Sequence[float]) -> list[Any] | None:
        """The value of each register for another call, or None if the trace does not hold for it."""
        if (values := self._by_extents.get(extents, ...)) is ...:
            if len(self._by_extents) >= _MOST_SHAPES:
                self._by_extents = {}
            values = self._by_extents[extents] = _replayed(self._formulas, [*extents, *self.values[len(extents) :]])
        if values is None or not floats:
            return values
        return _replayed(self._of_floats, [*extents, *floats, *values[len(extents) + len(floats) :]])


def is_same(a: Any, b: Any) -> bool:
    """Whether both are Numbers that are equal in every call."""
    return type(a) is type(b) is Number and a.register == b.register and a.ledger is b.ledger


def settled(value: Any) -> Any:
    """A Number of a finished trace, as a cache may hold, counts as its value. Its register means nothing to another."""
    return value.value if type(value) is Number and not value.ledger.is_open else value


def derived(function: Callable[..., Any], *operands: Any) -> Any:
    """`function(*operands)`, as a Number if any operand is one. The function gets plain scalars, and must give one."""
    operands = tuple(map(settled, operands))
    if (number := next((each for each in operands if type(each) is Number), None)) is None:
        return function(*operands)
    try:
        return number.ledger.result(function, *operands)
    except Exception:
        pinned(operands)  # the function may catch the error, and so branch on them
        raise


def _is_scalar(value: Any) -> bool:
    return not isinstance(value, Traced) and (value.__class__ in PYTHON_NUMBERS or isinstance(value, bool | np.number))


def _operator(function: Callable[..., Any], is_reflected: bool = False) -> Callable[..., Any]:
    def method(number: Any, other: Any) -> Any:
        if not _is_scalar(other):
            return NotImplemented
        return derived(function, *((other, number) if is_reflected else (number, other)))

    return method


def _unary(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda number, *arguments: derived(function, number, *arguments)


def _pinning(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda number, *arguments, **keywords: function(pinned(number), *arguments, **keywords)


@functools.cache
def _quietly(ufunc: np.ufunc) -> Callable[..., Any]:
    return np.errstate(all="ignore")(lambda *scalars: ufunc(*scalars))


class Number:
    __slots__ = "ledger", "register"

    def __init__(self, ledger: Ledger, register: int) -> None:
        self.ledger, self.register = ledger, register

    @property
    def value(self) -> Any:
        """That of the call which is traced."""
        return self.ledger.values[self.register]

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """A function that asks `isinstance(n, int)` must take the branch that it takes for the value."""
        return type(self.value)

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self.value, name)
        return attribute if name in _DESCRIPTIONS else getattr(pinned(self), name)

    def __eq__(self, other: object) -> Any:
        if is_same(self, other) and self.__class__ is int:
            return True
        return derived(operator.eq, self, other) if _is_scalar(other) else NotImplemented

    def __mod__(self, other: Any) -> Any:
        if type(other) is int and other == 1 and self.__class__ is int:
            return 0
        return derived(operator.mod, self, other) if _is_scalar(other) else NotImplemented

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other  # type: ignore[operator]

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __reduce__(self) -> tuple:
        return operator.pos, (pinned(self),)

    __rmod__ = _operator(operator.mod, is_reflected=True)
    __bool__, __abs__, __round__ = _unary(bool), _unary(abs), _unary(round)
    __neg__, __pos__, __invert__ = _unary(operator.neg), _unary(operator.pos), _unary(operator.invert)
    __floor__, __ceil__, __trunc__ = _unary(math.floor), _unary(math.ceil), _unary(math.trunc)
    __index__, __int__, __float__, __complex__ = (
        _pinning(operator.index),
        _pinning(int),
        _pinning(float),
        _pinning(complex),
    )
    __hash__, __repr__, __str__, __format__ = _pinning(hash), _pinning(repr), _pinning(str), _pinning(format)
    __array__ = _pinning(np.array)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        if any(isinstance(leaf, Traced) for leaf in trees.leaves((inputs, keywords))):
            return NotImplemented  # the traced array takes the call
        is_plain = method == "__call__" and not keywords and ufunc.nout == 1 and self.ledger.is_open
        if is_plain and all(map(_is_scalar, inputs)):
            return derived(_quietly(ufunc), *inputs)
        arrays = [each for each in inputs if type(each) is np.ndarray]
        # Integer arrays that meet a size are shapes or indices, whose values the function goes on to need.
        if is_plain and arrays and (self.register in self.ledger.from_floats or arrays[0].dtype.kind == "f"):
            return ufunc(*(self.ledger.as_array(each) if each is arrays[0] else each for each in inputs))
        return getattr(ufunc, method)(*pinned(inputs), **trees.mapped(pinned, keywords))

    def __array_function__(self, function: Callable[..., Any], _: Any, args: tuple, keywords: dict[str, Any]) -> Any:
        if any(isinstance(leaf, Traced) for leaf in trees.leaves((args, keywords))):
            return NotImplemented
        args, keywords = trees.mapped(present if function in _READ_NO_VALUES else pinned, (args, keywords))
        return function(*args, **keywords)


for _name in ("add", "sub", "mul", "truediv", "floordiv", "pow", "lshift", "rshift", "and", "or", "xor"):
    setattr(Number, f"__{_name}__", _operator(getattr(operator, f"__{_name}__")))
    setattr(Number, f"__r{_name}__", _operator(getattr(operator, f"__{_name}__"), is_reflected=True))
for _name in ("ne", "lt", "le", "gt", "ge"):
    setattr(Number, f"__{_name}__", _operator(getattr(operator, _name)))


def _pin(number: Number) -> Any:
    if number.ledger.is_open:
        number.ledger.pin(number)
    return number.value


def pinned(structure: Structure) -> Structure:
    """A copy with each Number replaced by its value, which restricts the trace to those values."""
    return converted(structure, Number, _pin)


def present(structure: Structure) -> Structure:
    """The same without a guard, for a check or a trial whose outcome the trace does not depend on."""
    return converted(structure, Number, lambda number: number.value)


def numbers_in(structure: Any) -> list[Number]:
    found: list[Number] = []
    converted(structure, Number, found.append)
    return found
