"""Functions that are traced, optimised and run as one Program."""

from __future__ import annotations

import contextlib
import functools
import inspect
import types
import uuid
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._backends.arrays import Traced, as_array
from .._graph import trees
from .._graph.trace import Trace
from .._graph.weights import Weights
from .._operations import options
from .._operations.arguments import show
from .._operations.dtypes import native
from .._runtime.lazy import lazy
from .public import public, renamed
from .report import NetworkReport, report_of

MOST_TRACES = 8
_TIMING_ROUNDS = 15
_last_unpickled: dict[str, Network] = {}


@dataclass(frozen=True, repr=False)
class ByValue:
    """An array that the function is given as it is. Other values mean another trace."""

    array: np.ndarray

    def __repr__(self) -> str:
        return repr((self.array.dtype.str, self.array.shape, self.array.tobytes()))


def _is_plain(leaf: Any) -> bool:
    return trees.is_plain(leaf) or type(leaf) is ByValue


def _dense(value: Any) -> np.ndarray:
    array = as_array("an input", value)
    is_ready = array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative
    return array if is_ready else array.astype(native(array.dtype), "C")


def unpickled(token: str, make: Callable[[], Network]) -> Network:
    """A cluster's worker unpickles a network for every task, and should trace it once."""
    if (network := _last_unpickled.get(token)) is None:
        network = make()
        _last_unpickled.clear()
        _last_unpickled[token], network._token = network, token
    return network


def _from_function(token: str, function: Callable[..., Any]) -> Network:
    return unpickled(token, lambda: Network(function))


class Network:
    """What `compile` and `onnx.load` give. Call it as the function, or give it to `explain` or `compare`.

    It is traced once for each set of input shapes and dtypes. Threads may share it.
    """

    __module__ = "numbakernels"

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._weights, self._token = function, Weights(), uuid.uuid4().hex
        self._traces: OrderedDict[Any, Trace] = OrderedDict()

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        given = self._bind_inputs(args, keywords)
        if any(isinstance(leaf, Traced) for leaf in trees.leaves(given)):  # it is part of another network
            return self._function(*given[0], **given[1])
        try:
            trace, arrays = self._trace_for(given)
            return trace.run(arrays)
        except MemoryError as error:
            raise renamed(Network, error) from None

    def _bind_inputs(self, args: tuple, keywords: dict[str, Any]) -> tuple[tuple, dict[str, Any]]:
        return args, keywords

    def _trace_for(self, given: tuple[tuple, dict[str, Any]]) -> tuple[Trace, list[np.ndarray]]:
        arrays: list[np.ndarray] = []

        def described(leaf: Any) -> Any:
            if _is_plain(leaf):
                return leaf
            arrays.append(array := _dense(leaf))
            return (..., array.dtype.str, array.shape)

        def with_tracers(*tracers: Any) -> Any:
            remaining = iter(tracers)
            args, keywords = trees.mapped(lambda leaf: leaf if _is_plain(leaf) else next(remaining), given)
            return self._function(*args, **keywords)

        key = repr(trees.mapped(described, given)), options.current.get()
        if (trace := self._traces.get(key)) is None:
            trace = self._traces[key] = Trace(with_tracers, arrays, self._weights)
        with contextlib.suppress(KeyError):  # another thread has dropped it
            self._traces.move_to_end(key)
            if len(self._traces) > MOST_TRACES:
                self._traces.popitem(last=False)
        return trace, arrays

    def _explain(self, /, *args: Any, **keywords: Any) -> NetworkReport:
        return report_of(self._trace_for(self._bind_inputs(args, keywords))[0].schedule)

    def _compare(self, /, *args: Any, **keywords: Any) -> NetworkReport:
        trace, arrays = self._trace_for(self._bind_inputs(args, keywords))
        return report_of(trace.schedule, trace.time_steps(arrays, _TIMING_ROUNDS).tolist())

    def __repr__(self) -> str:
        return f"<Network {getattr(self, '__name__', show(self._function))}>"

    @lazy
    def _named_function(self) -> Callable[..., Any]:
        """As a decorator the network has taken its function's name, so pickle must find that under another."""
        function: Any = self._function
        copy = types.FunctionType(function.__code__, function.__globals__, None, None, function.__closure__)
        functools.update_wrapper(copy, function, (*functools.WRAPPER_ASSIGNMENTS, "__defaults__", "__kwdefaults__"))
        del copy.__wrapped__  # type: ignore[attr-defined]
        copy.__qualname__ = f"{function.__qualname__}._named_function"
        return copy

    def __reduce__(self) -> tuple:
        function = self._function
        has_taken_name = inspect.isfunction(function) and function.__globals__.get(function.__name__) is self
        return _from_function, (self._token, self._named_function if has_taken_name else function)


@public
def compile(function: Callable[..., Any]) -> Network:
    """Turn a function of NumPy arrays into a network, which fuses its steps and runs no Python between them.

    The function may use our operations and plans, and NumPy. It must not read the values of its arrays, as in
    `if y.max() > 0`. The arrays that it captures are constants: whoever changes one must compile again.

    Parameters
    ----------
    function : callable
        It takes and returns arrays, alone or in tuples, lists and dictionaries. Arguments that are numbers,
        strings or None are passed as they are, and other values of them mean another trace.

    Returns
    -------
    Network
        It gives what the function gives, in fresh arrays.

    Examples
    --------
    >>> weight = np.ones((8, 3, 3, 3), np.float32)
    >>> @nk.compile
    ... def features(x):
    ...     return np.maximum(nk.conv2d(x, weight) - 25, 0).mean((2, 3))
    >>> features(np.ones((1, 3, 32, 32), np.float32))
    array([[2., 2., 2., 2., 2., 2., 2., 2.]], dtype=float32)
    """
    if not callable(function):
        raise TypeError(f"function must be callable, got {show(function)}.")
    return Network(function)
