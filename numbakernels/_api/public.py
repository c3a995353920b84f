"""What every public function has in common."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np

from .._backends import backend_for, host
from .._operations.arguments import layout_name

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
# What a backend takes: how to check the arguments, those arguments, the arrays by their names, and `out`.
Call = tuple[host.Check, tuple, Mapping[str, Any], Any]
REFUSALS = ValueError, TypeError, MemoryError


def renamed(name: str, error: Exception) -> Exception:
    """The message of each refusal starts with the name that the caller used."""
    if isinstance(error, MemoryError):
        return ValueError(f"{name}: the result or a copy of an argument does not fit in memory. {error}")
    error.args = (f"{name}: {error}",)
    return error


def named_errors(name: str, function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @functools.wraps(function)
    def call(*args: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        try:
            return function(*args, **keywords)
        except REFUSALS as error:
            raise renamed(name, error) from None

    return call


def public(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    return named_errors(function.__name__, function)


def operation(bind: Callable[Arguments, Call]) -> Callable[Arguments, Any]:
    """The public function that runs the call which `bind` gives. `explain` asks for the same call, and lowers it."""

    @functools.wraps(bind)
    def call(*args: Arguments.args, **keywords: Arguments.kwargs) -> Any:
        try:
            check, arguments, operands, out = bind(*args, **keywords)
            backend = host if type(args[0]) is np.ndarray else backend_for(args[0])
            return backend.run(check, arguments, operands, out)
        except REFUSALS as error:
            raise renamed(bind.__name__, error) from None

    call.__dict__.update(_bind=bind, __signature__=inspect.signature(bind).replace(return_annotation=Any))
    return call


def at_rank(function: Callable[Concatenate[int, Arguments], Call], rank: int) -> Callable[Arguments, Any]:
    """`_conv` at rank 2 becomes `conv2d`."""
    name, bound = f"{function.__name__.strip('_')}{rank}d", functools.partial(function, rank)
    signature = inspect.signature(bound)
    defaults = {"layout": layout_name(rank, True)}
    parameters = [each.replace(default=defaults.get(each.name, each.default)) for each in signature.parameters.values()]
    bound.__dict__.update(__name__=name, __qualname__=name, __module__="numbakernels", __doc__=function.__doc__)
    bound.__dict__["__signature__"] = signature.replace(parameters=parameters)
    return operation(bound)
