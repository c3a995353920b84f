"""What every public function has in common."""

import functools
import inspect
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from .._operations.arguments import layout_name

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def named_errors(name: str, function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Start the message of each refusal with the name that the caller used."""

    @functools.wraps(function)
    def call(*args: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        try:
            return function(*args, **keywords)
        except (ValueError, TypeError) as error:
            error.args = (f"{name}: {error}",)
            raise
        except MemoryError as error:
            raise ValueError(f"{name}: the result or a copy of an argument does not fit in memory. {error}") from None

    return call


def public(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    return named_errors(function.__name__, function)


def operation(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A public function that `explain` can look into."""
    call = public(function)
    call.explainable = True  # type: ignore[attr-defined]
    return call


def at_rank(function: Callable[Concatenate[int, Arguments], Result], rank: int) -> Callable[Arguments, Result]:
    """`_conv` at rank 2 becomes `conv2d`."""
    name, bound = f"{function.__name__.strip('_')}{rank}d", functools.partial(function, rank)
    signature = inspect.signature(bound)
    defaults = {"layout": layout_name(rank, True)}
    parameters = [each.replace(default=defaults.get(each.name, each.default)) for each in signature.parameters.values()]
    bound.__dict__.update(__name__=name, __qualname__=name, __module__="numbakernels", __doc__=function.__doc__)
    bound.__dict__["__signature__"] = signature.replace(parameters=parameters)
    return operation(bound)
