"""What every public function has in common."""

import functools
import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any, cast

from numpy import ndarray

from .._backends import backend_for, cache, host
from .._backends.cache import spelled_out
from .._operations.options import current
from .docstrings import Function

REFUSALS = ValueError, TypeError, MemoryError
_PYTHONS_PREFIX = re.compile(r"^[\w.]+\(\) ")  # of its message for arguments that do not fit a signature


def renamed(function: Callable[..., Any], error: Exception) -> Exception:
    """The message of each refusal starts with the name that the caller used."""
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
    @functools.wraps(function)
    def run(*args: Any, **keywords: Any) -> Any:
        try:
            return function(*args, **keywords)
        except REFUSALS as error:
            raise renamed(function, error) from None

    return cast(Function, run)


def described(check: host.Check, arguments: tuple, operands: Mapping[str, Any], out: Any) -> Any:
    """What the body of an `operation` returns: how to check its arguments, those, its arrays by name, and `out`."""
    return check, arguments, operands, out


def operation(bind: Function) -> Function:
    """Runs the call that the function's body has `described`. `explain` asks for the same call, and only lowers it."""

    # The others get no alias, and looking for one would only cost time.
    has_one_operand = {"weight", "indices"}.isdisjoint(bind.__annotations__)

    @functools.wraps(bind)
    def run(*args: Any, **keywords: Any) -> Any:
        try:
            if not args or type(x := args[0]) is not ndarray:
                bound = bind(*args, **keywords)
                return backend_for(args[0]).run(*bound)
            # Binding the arguments would be a fifth of a small pool, so it is also known by them as they were given.
            alias = None
            if has_one_operand and "out" not in keywords:
                given = spelled_out((args[1:], *keywords.items()) if keywords else args[1:])
                alias = given and (
                    bind,
                    given,
                    len(keywords),
                    x.shape,
                    x.strides,
                    x.dtype,
                    x.flags.aligned,
                    current.get(),
                )
                if (known := cache.programs.get(alias)) is not None:
                    return known.run([x], None, None)
            check, arguments, operands, out = bind(*args, **keywords)
            return host.run(check, arguments, operands, out, None, alias)
        except REFUSALS as error:
            raise renamed(bind, error) from None

    run.__module__, run.__dict__["_bind"] = "numbakernels", bind
    return cast(Function, run)
