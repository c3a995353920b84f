"""The decorators that turn a function's body into a public function.

The body of an operation such as `conv2d` computes nothing. It returns a description of the call, which the decorator
hands to the backend for its arrays. To make a repeated call quick, the decorator first looks for a Program under the
call's *alias*: a cache key made from the arguments as they were given, without running the body.
"""

import functools
import inspect
import re
from collections.abc import Callable, Hashable, Mapping
from typing import Any, cast

from numpy import ndarray

from .._backends import backend_for, cache, host
from .._backends.cache import spelled_out
from .._operations.options import current
from .docstrings import Function

REFUSALS = ValueError, TypeError, MemoryError
_ARRAY_KEYWORDS = frozenset(["weight", "bias", "residual", "out"])
_PYTHONS_PREFIX = re.compile(r"^[\w.]+\(\) ")  # of its message for arguments that do not fit a signature


def renamed(function: Callable[..., Any], error: Exception) -> Exception:
    """Return the error with the public function's name at the start of its message."""
    name = function.__qualname__.removesuffix(".__init__")
    if isinstance(error, MemoryError):
        return ValueError(f"{name}: the result or a copy of an argument does not fit in memory. {error}")
    message, parameters = _PYTHONS_PREFIX.sub("", str(error)), inspect.signature(function).parameters
    if "unexpected keyword argument 'mode'" in message and "padding" in parameters:
        edges = ", and padding_mode for what it holds" * ("padding_mode" in parameters)
        message = f'there is no argument mode. Use padding, as in padding="same"{edges}.'
    error.args = (f"{name}: {message}",)
    return error


def public(function: Function) -> Function:
    """Decorate an ordinary function, so that its errors start with its name."""

    @functools.wraps(function)
    def run(*args: Any, **keywords: Any) -> Any:
        try:
            return function(*args, **keywords)
        except REFUSALS as error:
            raise renamed(function, error) from None

    return cast(Function, run)


def described(check: host.Check, arguments: tuple, operands: Mapping[str, Any], out: Any) -> Any:
    """Describe a call: the function that checks its arguments, those arguments, its arrays by name, and `out`."""
    return check, arguments, operands, out


def _alias(bind: Callable[..., Any], arrays: tuple, others: tuple, keywords: dict[str, Any]) -> Hashable:
    """The call's alias, or None if it has unusual arguments or if its Program depends on the arrays' values."""
    spelling = spelled_out((*others, *keywords.values()) if keywords else others)
    parts: list[Any] = [bind, spelling, current.get(), *keywords]
    for array in arrays:
        if type(array) is ndarray:
            parts += array.shape, array.strides, array.dtype, array.flags.aligned
        elif array is None:
            parts.append(None)
        else:
            return None
    has_headroom = len(arrays) > 2 and arrays[0].itemsize == 1  # the bias's values choose between int32 and int64
    return None if spelling is None or has_headroom else tuple(parts)


def _running(bind: Function, leading: int, operand_count: int, alias_of: Callable[..., Hashable] = _alias) -> Function:
    """Wrap the body `bind` in a function that runs the call it describes. `explain` finds the body as `_bind`.

    Of the operation's `operand_count` arrays, the first `leading` can be given by position. A call that gives any
    array by keyword has no alias.
    """
    absent = [None] * operand_count

    @functools.wraps(bind)
    def run(*args: Any, **keywords: Any) -> Any:
        try:
            if not args or type(args[0]) is not ndarray:
                bound = bind(*args, **keywords)
                return backend_for(*bound[2].values()).run(*bound)
            alias = None
            if leading and _ARRAY_KEYWORDS.isdisjoint(keywords):
                alias = alias_of(bind, arrays := args[:leading], args[leading:], keywords)
                if (known := cache.calls.get(alias)) is not None:
                    return known.run([*arrays, *absent[len(arrays) :]], None, None)
            check, arguments, operands, out = bind(*args, **keywords)
            return backend_for(*operands.values()).run(check, arguments, operands, out, None, alias)
        except REFUSALS as error:
            raise renamed(bind, error) from None

    run.__module__, run.__dict__["_bind"] = "numbakernels", bind
    return cast(Function, run)


def operation(bind: Function) -> Function:
    """Decorate an operation that takes one array, as its first argument."""
    return _running(bind, leading=1, operand_count=1)


def layer(bind: Function) -> Function:
    """Decorate an operation that takes the arrays `x`, `weight` and `bias`, and `residual` by keyword."""
    return _running(bind, leading=3, operand_count=4)


def scanning_layer(scan: Callable[[Any, Any, Any], bool]) -> Callable[[Function], Function]:
    """Like `layer`, where the Program depends on `scan(x, weight, algorithm)`, which reads the weight's values."""

    def alias_of(bind: Function, arrays: tuple, others: tuple, keywords: dict[str, Any]) -> Hashable:
        alias = len(arrays) > 1 and _alias(bind, arrays, others, keywords)
        return (alias, scan(arrays[0], arrays[1], keywords.get("algorithm", "auto"))) if alias else None

    return functools.partial(_running, leading=3, operand_count=4, alias_of=alias_of)


def operation_without_alias(bind: Function) -> Function:
    """Decorate an operation that takes its arrays in any other way. Its body runs in every call."""
    return _running(bind, leading=0, operand_count=0)
