"""Lets an operator be whole-array NumPy on real arrays, where our kernels have nothing for it."""

import functools
from collections.abc import Callable
from typing import Any

from .._backends.arrays import Traced
from .._graph import numpy_steps


def are_known(*values: Any) -> bool:
    return not any(isinstance(value, Traced) for value in values)


def numpy_step(function: Callable[..., Any]) -> Callable[..., Any]:
    """A call with a traced array among its positional arguments becomes one step of the network."""

    @functools.wraps(function)
    def run(*inputs: Any, **attributes: Any) -> Any:
        if are_known(*inputs):
            return function(*inputs, **attributes)
        return numpy_steps.call(function.__name__.lstrip("_"), functools.partial(function, **attributes), *inputs)

    return run
