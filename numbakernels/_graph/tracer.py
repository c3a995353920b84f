"""The stand-in for an array that a function gets while it is traced. Operations on it add nodes to the graph."""

import dis
import functools
import math
import operator
import sys
from collections.abc import Callable, Iterator, Mapping
from types import FrameType
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from . import arithmetic, functions, layers, numpy_steps, views, writes
from .session import noted, untraceable
from .values import Value

# These methods of an array do what NumPy's function of the same name does.
_AS_FUNCTIONS = {
    "all", "any", "argmax", "argmin", "argpartition", "argsort", "clip", "cumprod", "cumsum", "diagonal", "dot", "max",
    "mean", "min", "nonzero", "prod", "ravel", "repeat", "round", "searchsorted", "squeeze", "std", "sum", "swapaxes",
    "take", "trace", "var",
}  # fmt: skip
_SUBSCRIPTS = {"BINARY_SUBSCR", "BINARY_OP", "STORE_SUBSCR", "STORE_SLICE"}  # Python 3.14 has BINARY_OP for the first
_NO_VALUES = (
    "a traced array has a shape and a dtype but no values yet, so Python cannot branch on it or convert it. "
    "Use np.where for a branch, write np.dot(w, y) for w.dot(y), and leave out np.asarray and np.ascontiguousarray."
)


def _instruction_of(frame: FrameType) -> str:
    return dis.opname[frame.f_code.co_code[frame.f_lasti]]


def _refuse_reading(*_: Any, **__: Any) -> NoReturn:
    """Raises when something asks for the values of a traced array.

    NumPy has no hook for `table[y]`, `np.take(table, y)` or `buffer[:] = y`, and only asks `y` for its values. Those
    cases are recognised from the caller's frame, and make the function run uncompiled.
    """
    caller = sys._getframe(1)
    instruction, module = _instruction_of(caller), caller.f_globals.get("__name__", "")
    if module.startswith("numpy.ma."):
        raise ValueError("a traced array meets np.ma, but a network cannot keep masked entries. Use .filled(np.nan).")
    if instruction in _SUBSCRIPTS or module == "numpy._core.fromnumeric":
        raise untraceable("it looks traced values up in an array that is not traced, or writes them to one")
    raise noted(TypeError(_NO_VALUES))


def _refuse_index(_: Any) -> NoReturn:
    """The error is not `noted`, since NumPy tries `__index__` on anything that may be an integer, and catches it."""
    raise TypeError(_NO_VALUES)


def _refusing(verb: str, name: str) -> Callable[..., NoReturn]:
    def refuse(*_: Any) -> NoReturn:
        raise untraceable(f"it {verb} an array's .{name}")

    return refuse


def _as_one(arguments: tuple) -> Any:
    """Accepts both `x.reshape(2, 3)` and `x.reshape((2, 3))`, as an array's methods do."""
    return arguments[0] if len(arguments) == 1 else arguments


def _rebinding_scalars(in_place: Callable[..., Any]) -> Callable[..., Any]:
    """Turns an in-place operator off for scalars. They are immutable, so `total += y` must make a new one."""
    return lambda self, other: NotImplemented if self.is_scalar else in_place(self, other)


class Tracer(Value, NDArrayOperatorsMixin):
    __array__ = __bool__ = __int__ = __float__ = __complex__ = __round__ = item = tolist = _refuse_reading
    __index__ = _refuse_index
    T = property(np.transpose)
    real = property(np.real)
    imag = property(np.imag)
    backend = layers
    _indexed: tuple = (None, None)  # (x, key), if this tracer is the result of `x[key]`

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """A function that asks `isinstance(x, np.ndarray)` must take the branch that it takes for an array."""
        return self.dtype.type if self.is_scalar else np.ndarray

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def mT(self) -> Any:
        return np.swapaxes(self, -1, -2)

    def __repr__(self) -> str:
        return f"<traced {self.dtype} {self.shape}>"

    def __format__(self, specification: str) -> str:
        return _refuse_reading() if specification else repr(self)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        if not self.shape:  # NumPy iterates over an axis or a shape that is no integer
            _refuse_index(self)
        return (self[i] for i in range(len(self)))

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name in writes.METHODS and not self.is_scalar:
            return functools.partial(writes.write_to_first, name, writes.METHODS[name], self)
        if name not in _AS_FUNCTIONS:
            raise AttributeError(f"a traced array has no attribute {name!r}")
        return functools.partial(getattr(np, name), self)

    def reshape(self, *shape: Any, **keywords: Any) -> Any:
        return np.reshape(self, _as_one(shape), **keywords)

    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, _as_one(axes) if axes else None)

    def flatten(self, order: Any = "C") -> Any:
        return np.copy(np.ravel(self, order))

    def conjugate(self) -> Any:
        return np.conjugate(self) if self.dtype.kind == "c" else self

    conj = conjugate

    def copy(self, order: Any = "C") -> Any:
        return self.new_alike(self.node)

    def __deepcopy__(self, _: Any = None) -> Any:
        return self.copy()

    __copy__ = __deepcopy__

    def astype(self, dtype: Any, order: Any = "K", casting: Any = "unsafe", subok: Any = True, copy: Any = True) -> Any:
        np.empty(0, self.dtype).astype(dtype, order, casting)  # NumPy checks the arguments
        if casting == "same_value":
            return numpy_steps.call("astype", np.ndarray.astype, self, dtype, casting=casting)
        y = arithmetic.astype(self, dtype, copy=copy)
        return self.possible_view(y.node) if y is self and order != "K" else y

    def __pow__(self, exponent: Any) -> Any:
        """NumPy computes `x ** 2` with `np.square`, whose result for bool has another dtype than `np.power`'s."""
        return np.square(self) if type(exponent) is int and exponent == 2 else super().__pow__(exponent)

    def __getitem__(self, key: Any) -> Any:
        items = views.getitem(self, key)
        items._indexed = self, key
        return items

    def __setitem__(self, key: Any, value: Any) -> None:
        caller = sys._getframe(1)
        if "shuffle" in caller.f_code.co_names and _instruction_of(caller) not in _SUBSCRIPTS:
            raise untraceable("it shuffles an array")  # NumPy takes it for a list, and would swap views of its rows
        is_own_view = isinstance(value, Tracer) and value._indexed[0] is self and value._indexed[1] is key
        if not (is_own_view and value.shares_memory(self)):  # `y[key] += 1` has already written through its view
            writes.write_to_first("assignment", operator.setitem, self, key, value)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        if method == "at":
            return writes.write_to_first(f"{ufunc.__name__}.at", ufunc.at, *inputs)
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        if (outs := keywords.pop("out", None)) is None:
            return functions.traced_call(function, inputs, keywords)
        return functions.traced_call_into(outs, function, inputs, keywords)

    def __array_function__(self, function: Callable[..., Any], _: Any, args: tuple, keywords: Mapping) -> Any:
        out, args, keywords = writes.split_out(function, args, keywords)
        if out is None:
            return functions.traced_call(function, args, keywords)
        return functions.traced_call_into((out,), function, args, keywords)


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"):
    setattr(Tracer, f"__i{_name}__", _rebinding_scalars(getattr(Tracer, f"__i{_name}__")))
# An array's other attributes, such as strides, flags and flat, describe memory that a traced array does not have.
for _name in set(dir(np.ndarray)) - {*dir(Tracer), *_AS_FUNCTIONS, *writes.METHODS}:
    if not _name.startswith("_"):
        setattr(Tracer, _name, property(_refusing("uses", _name), _refusing("sets", _name)))
for _name in ("shape", "dtype", "real", "imag"):
    setattr(Tracer, _name, getattr(Tracer, _name).setter(_refusing("sets", _name)))
