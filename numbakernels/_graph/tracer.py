"""What a function is given in place of an array. Whatever is done to it adds nodes to the graph."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from . import arithmetic, functions, layers, numpy_steps, views
from .values import Value

# These methods of an array do what NumPy's function of the same name does.
_AS_FUNCTIONS = {
    "all", "any", "argmax", "argmin", "argsort", "clip", "conj", "cumprod", "cumsum", "diagonal", "dot", "max", "mean",
    "min", "prod", "ravel", "repeat", "round", "squeeze", "std", "sum", "swapaxes", "take", "trace", "var",
}  # fmt: skip


def _refuse_reading(*_: Any, **__: Any) -> NoReturn:
    raise TypeError(
        "a traced array has a shape and a dtype but no values yet, so Python cannot branch on it or convert it. "
        "Use np.where for a branch, and leave out np.asarray and np.ascontiguousarray."
    )


def _as_one(arguments: tuple) -> Any:
    """Methods take a shape or axes as one argument, or spread out."""
    return arguments[0] if len(arguments) == 1 else arguments


def _rebinding_scalars(in_place: Callable[..., Any]) -> Callable[..., Any]:
    """A whole reduction gives a scalar, for which `total += y` makes a new one."""
    return lambda self, other: in_place(self, other) if self.shape or self.is_array else NotImplemented


class Tracer(Value, NDArrayOperatorsMixin):
    __array__ = __bool__ = __int__ = __float__ = __complex__ = __index__ = item = tolist = _refuse_reading
    backend = layers
    _indexed: tuple = (None, None)  # the array and the key that gave it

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
    def T(self) -> Any:
        return np.transpose(self)

    @property
    def mT(self) -> Any:
        return np.swapaxes(self, -1, -2)

    @property
    def real(self) -> Any:
        return np.real(self)

    @property
    def imag(self) -> Any:
        return np.imag(self)

    def __repr__(self) -> str:
        return f"<traced {self.dtype} {self.shape}>"

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in _AS_FUNCTIONS:
            raise AttributeError(f"a traced array has no attribute {name!r}")
        return functools.partial(getattr(np, name), self)

    def reshape(self, *shape: Any, **keywords: Any) -> Any:
        return np.reshape(self, _as_one(shape), **keywords)

    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, _as_one(axes) if axes else None)

    def flatten(self, order: Any = "C") -> Any:
        return np.copy(np.ravel(self, order))

    def copy(self, order: Any = "C") -> Any:
        return np.copy(self)

    def __deepcopy__(self, _: Any = None) -> Any:
        return self.copy()

    __copy__ = __deepcopy__

    def astype(self, dtype: Any, order: Any = "K", *, copy: bool = True) -> Any:
        return arithmetic.astype(self, dtype, copy=copy)

    def __pow__(self, exponent: Any) -> Any:
        """An array squares by another ufunc, which has other dtypes for bool."""
        return np.square(self) if type(exponent) is int and exponent == 2 else super().__pow__(exponent)

    def __getitem__(self, key: Any) -> Any:
        items = views.getitem(self, key)
        items._indexed = self, key
        return items

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(value, Tracer) and value._indexed[0] is self and value._indexed[1] is key:  # y[key] += 1
            self.overlook_write_to(value)
        self.overwrite(numpy_steps.assigned(self, key, value))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        out = keywords.pop("out", None)
        result = functions.traced_call(ufunc if method == "__call__" else getattr(ufunc, method), inputs, keywords)
        if out is None:
            return result
        if len(out) > 1 or "where" in keywords:
            raise TypeError(f"np.{ufunc.__name__} cannot be traced with this `out`. Use its result.")
        return functions.written_to(out[0], result)

    def __array_function__(self, function: Callable[..., Any], _: Any, args: tuple, keywords: Mapping) -> Any:
        result = functions.traced_call(function, args, {name: keywords[name] for name in keywords if name != "out"})
        return result if keywords.get("out") is None else functions.written_to(keywords["out"], result)


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"):
    setattr(Tracer, f"__i{_name}__", _rebinding_scalars(getattr(Tracer, f"__i{_name}__")))
