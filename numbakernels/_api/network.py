"""`compile` and `Network`, which trace a function of arrays, optimise it and run it as one Program."""

from __future__ import annotations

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
from .._graph.captures import Captures
from .._graph.reach import Code
from .._graph.session import Untraceable, untraceable
from .._graph.trace import Trace, Uncompiled
from .._graph.values import plain_array
from .._graph.weights import Weights
from .._operations import options
from .._operations.arguments import show
from .._runtime.lazy import lazy
from .public import public, renamed
from .report import NetworkReport, report_of

MOST_TRACES = 8
_MOST_CHANGES_IN_A_ROW = 3  # if captured values change more often, tracing each call costs far more than it saves
_TIMING_ROUNDS = 15
_last_unpickled: dict[str, Network] = {}
Arguments = tuple[tuple, dict[str, Any]]


@dataclass(frozen=True, repr=False)
class ByValue:
    """Marks an array whose values the traced function may read. Different values cause a new trace."""

    array: np.ndarray

    def __repr__(self) -> str:
        return repr((self.array.dtype.str, self.array.shape, self.array.tobytes()))


def _is_plain(leaf: Any) -> bool:
    return trees.is_plain(leaf) or type(leaf) is ByValue


def _as_argument(leaf: Any) -> Any:
    """Convert an array-like argument to an ndarray, and leave any other as it is."""
    return leaf if _is_plain(leaf) or isinstance(leaf, np.ndarray | np.generic) else as_array("an input", leaf)


def _on_tracers(function: Callable[..., Any], given: Arguments, *tracers: Any) -> Any:
    for leaf in trees.leaves(given):
        if isinstance(leaf, np.ndarray):
            plain_array("an input", leaf)
    remaining = iter(tracers)
    args, keywords = trees.mapped(lambda leaf: leaf if _is_plain(leaf) else next(remaining), given)
    before = trees.mapped(id, (args, keywords)), trees.leaves((args, keywords))  # holding leaves stops reuse of ids
    returned = function(*args, **keywords)
    if trees.mapped(id, (args, keywords)) != before[0]:
        raise untraceable("it changes a list or a dictionary that it is given")
    return returned


def _run_uncompiled(function: Callable[..., Any], given: Arguments) -> Any:
    """Call the function directly, with the caller's own lists and dictionaries unless they need converting."""
    converted = trees.mapped(_as_argument, given)
    args, keywords = given if trees.mapped(id, converted) == trees.mapped(id, given) else converted
    return Uncompiled.results_of(function(*args, **keywords))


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

    It is traced once for each set of input shapes and dtypes, and again when a captured value changes. Threads may
    share it.
    """

    __module__ = "numbakernels"

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._weights, self._token = function, Weights(), uuid.uuid4().hex
        self._traces: OrderedDict[Any, Trace | Uncompiled] = OrderedDict()
        self._captures: Captures | None = None
        self._installed_code: Code = {}
        self._changes_in_a_row = 0

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        given = self._bind_inputs(args, keywords)
        for leaf in trees.leaves(given):
            if isinstance(leaf, Traced):  # it is part of another network
                return self._function(*given[0], **given[1])
        try:
            trace, arrays = self._trace_for(given)
            return trace.run(arrays) if type(trace) is Trace else _run_uncompiled(self._function, given)
        except MemoryError as error:
            raise renamed(Network, error) from None

    def _bind_inputs(self, args: tuple, keywords: dict[str, Any]) -> Arguments:
        return args, keywords

    def _trace_for(self, given: Arguments, only_looks: bool = False) -> tuple[Trace | Uncompiled, list[np.ndarray]]:
        arrays: list[np.ndarray] = []

        def described(leaf: Any) -> Any:
            if type(leaf) is not np.ndarray and _is_plain(leaf):
                return leaf
            arrays.append(array := as_array("an input", leaf))
            layout = ..., array.dtype.kind, array.itemsize, array.shape
            return layout if array is leaf else (*layout, type(leaf))

        key = repr(trees.mapped(described, given)), options.current.get()
        trace = self._traces.get(key)
        if trace is None or (type(trace) is Trace and not trace.captures.are_current()):
            trace = self._traced(key, given, arrays, only_looks)
        else:
            self._changes_in_a_row = 0
        try:
            self._traces.move_to_end(key)
            if len(self._traces) > MOST_TRACES:
                self._traces.popitem(last=False)
        except KeyError:  # it was not kept, or another thread has dropped it
            pass
        if type(trace) is Trace and not trace.can_write_to(arrays):
            return Uncompiled("it writes to an argument that is read-only, or that shares its memory"), arrays
        return trace, arrays

    def _current_captures(self) -> Captures:
        """The record of the globals and closures that the function reads. If they changed, drop the old traces."""
        if (captures := self._captures) is not None and captures.are_current():
            self._changes_in_a_row = 0
            return captures
        if captures is not None:
            self._changes_in_a_row += 1
            self._token = uuid.uuid4().hex  # or a worker would go on with the network that it has
        self._traces = OrderedDict(item for item in list(self._traces.items()) if type(item[1]) is Uncompiled)
        captures, self._weights = Captures(self._function, self._installed_code), Weights()
        self._captures = captures
        return captures

    def _traced(self, key: Any, given: Arguments, arrays: list[np.ndarray], only_looks: bool) -> Trace | Uncompiled:
        """Make a new trace. If the function changed a value that it captures, the trace is used once and not kept."""
        captures = self._current_captures()
        if self._changes_in_a_row > _MOST_CHANGES_IN_A_ROW and not only_looks:
            return Uncompiled("what it captures changes with every call")
        leaves = [leaf for leaf in trees.leaves(given) if not _is_plain(leaf)]
        inputs = [leaf if isinstance(leaf, np.generic) else array for leaf, array in zip(leaves, arrays, strict=True)]
        try:
            trace = Trace(functools.partial(_on_tracers, self._function, given), inputs, captures, self._weights)
        except Untraceable as obstacle:
            uncompiled = self._traces[key] = Uncompiled(obstacle.reason)
            return uncompiled
        if captures.are_current():
            self._traces[key] = trace
        elif only_looks or not trace.can_write_to(arrays) or any(map(captures.may_overlap, arrays)):
            captures.restore()
            if captures.misses_code:
                return self._traced(key, given, arrays, only_looks)
            return Uncompiled("it changes what it captures")
        return trace

    def _explain(self, /, *args: Any, **keywords: Any) -> NetworkReport:
        return report_of(self._trace_for(self._bind_inputs(args, keywords), only_looks=True)[0])

    def _compare(self, /, *args: Any, **keywords: Any) -> NetworkReport:
        trace, arrays = self._trace_for(self._bind_inputs(args, keywords), only_looks=True)
        return report_of(trace, trace.time_steps(arrays, _TIMING_ROUNDS).tolist() if type(trace) is Trace else None)

    def __repr__(self) -> str:
        return f"<Network {getattr(self, '__name__', show(self._function))}>"

    @lazy
    def _named_function(self) -> Callable[..., Any]:
        """A copy of the function that pickle can find, since under `@compile` its own name means the network."""
        function: Any = self._function
        copy = types.FunctionType(function.__code__, function.__globals__, None, None, function.__closure__)
        functools.update_wrapper(copy, function, (*functools.WRAPPER_ASSIGNMENTS, "__defaults__", "__kwdefaults__"))
        del copy.__wrapped__  # type: ignore[attr-defined]
        copy.__qualname__ = f"{function.__qualname__}._named_function"
        return copy

    def __reduce__(self) -> tuple:
        self._current_captures()
        function = self._function
        has_taken_name = inspect.isfunction(function) and function.__globals__.get(function.__name__) is self
        return _from_function, (self._token, self._named_function if has_taken_name else function)


@public
def compile(function: Callable[..., Any]) -> Network:
    """Turn a function of NumPy arrays into a network, which fuses its steps and runs no Python between them.

    The function may use our operations and plans, and NumPy. It must not read the values of its arrays, as in
    `if y.max() > 0`, nor draw random numbers. Each call checks whether the values that it captures have changed.
    Read-only arrays and plans need no check.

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
