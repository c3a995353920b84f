"""What every public function has in common."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, Concatenate, ParamSpec, TypeVar

from numpy import ndarray

from .._backends import backend_for, cache, host
from .._backends.cache import spelled_out
from .._operations.arguments import layout_name
from .._operations.options import current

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

    # The others get no alias, and looking for one would only cost time.
    has_one_operand = {"weight", "indices"}.isdisjoint(inspect.signature(bind).parameters)

    @functools.wraps(bind)
    def call(*args: Any, **keywords: Any) -> Any:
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
            return host.run(*bind(*args, **keywords), None, alias)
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
