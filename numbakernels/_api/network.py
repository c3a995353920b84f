"""`compile` and `Network`, which trace a function of arrays, optimise it and run it as one Program."""

from __future__ import annotations

import contextlib
import functools
import inspect
import time
import types
import uuid
from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from .._backends.arrays import Traced, as_array
from .._codegen.collector import paused_collector
from .._graph import trees
from .._graph.captures import Captures
from .._graph.numbers import Number
from .._graph.reach import Code
from .._graph.schedule.runner import Shared
from .._graph.session import Untraceable, untraceable
from .._graph.trace import Call, Freedom, Trace, Uncompiled
from .._graph.values import plain_array
from .._graph.weights import Weights
from .._operations import options
from .._operations.arguments import show
from .._runtime.lazy import lazy
from .public import public, renamed
from .report import NetworkReport, report_of, uncompiled_report

MOST_TRACES = 16
_MOST_CHANGES_IN_A_ROW = 3  # if captured values change more often, tracing each call costs far more than it saves
_TIMING_ROUNDS = 15
_last_unpickled: dict[str, Network] = {}
Arguments = tuple[tuple, dict[str, Any]]


def _as_argument(leaf: Any) -> Any:
    """Convert an array-like argument to an ndarray, and leave any other as it is."""
    return leaf if trees.is_plain(leaf) or isinstance(leaf, np.ndarray | np.generic) else as_array("an input", leaf)


def _on_tracers(function: Callable[..., Any], given: Arguments, tracers: list[Any], floats: list[Any]) -> Any:
    for leaf in trees.leaves(given):
        if isinstance(leaf, np.ndarray):
            plain_array("an input", leaf)
    arrays, numbers = iter(tracers), iter(floats)

    def stand_in(leaf: Any) -> Any:
        return next(numbers) if type(leaf) is float else leaf if trees.is_plain(leaf) else next(arrays)

    args, keywords = trees.mapped(stand_in, given)
    before = trees.mapped(id, (args, keywords)), trees.leaves((args, keywords))  # holding leaves stops reuse of ids
    returned = function(*args, **keywords)
    if trees.mapped(id, (args, keywords)) != before[0]:
        raise untraceable("it changes a list or a dictionary that it is given")
    return returned


def _described(given: Arguments) -> tuple[Hashable, Call]:
    """The key that says which traces may serve the call, and the arguments that those are not specific to."""
    arrays: list[np.ndarray] = []
    extents: list[int] = []
    floats: list[float] = []

    def described(leaf: Any) -> Any:
        if type(leaf) is float:
            floats.append(leaf)
            return ...
        if type(leaf) is not np.ndarray and trees.is_plain(leaf):
            return leaf
        arrays.append(array := as_array("an input", leaf))
        extents.extend(array.shape)
        kind = ..., array.dtype.kind, array.itemsize, array.ndim
        return kind if array is leaf else (*kind, type(leaf))

    key = repr(trees.mapped(described, given)), options.current.get()
    return key, Call(arrays, tuple(extents), floats)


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

    One trace serves inputs of any size and any float arguments, as far as the function does not branch on them. It is
    traced again when a captured value changes. Threads may share it.
    """

    __module__ = "numbakernels"
    _most_traces = MOST_TRACES

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._shared, self._token = function, Shared(), uuid.uuid4().hex
        self._keep([])
        self._uncompiled: dict[Hashable, Uncompiled] = {}  # for these very sizes and floats
        self._captures: Captures | None = None
        self._installed_code: Code = {}
        self._changes_in_a_row = 0

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        given = args, keywords
        for leaf in trees.leaves(given):
            if isinstance(leaf, Traced) or (type(leaf) is Number and leaf.ledger.is_open):  # within another network
                return self._function(*given[0], **given[1])
        try:
            return self._using(given, Trace.run, lambda _: _run_uncompiled(self._function, given))
        except MemoryError as error:
            raise renamed(Network, error) from None

    def _free_extents(self, given: Arguments, call: Call) -> list[bool]:
        """For each of the call's extents, whether another call may have another."""
        return [True] * len(call.extents)

    def _using(
        self, given: Arguments, use: Callable[..., Any], instead: Callable[..., Any], only_looks: bool = False
    ) -> Any:
        """Gives `use(trace, call, values)`, or `instead(uncompiled)`.

        If a trace of another call fails, this call gets its own. The trace may have guessed the shapes of a NumPy step
        wrongly, or the function may catch the error.
        """
        key, call = _described(given)
        while True:
            trace, values = self._trace_for(key, call, given, only_looks)
            if isinstance(trace, Uncompiled):
                return instead(trace)
            try:
                return use(trace, call, values)
            except (ArithmeticError, LookupError, TypeError, ValueError):
                if trace.was_traced_on(call):
                    raise
                trace.keep_from(call)

    def _trace_for(
        self, key: Hashable, call: Call, given: Arguments, only_looks: bool
    ) -> tuple[Trace | Uncompiled, Any]:
        """The trace, and the values of its ledger for this call."""
        trace: Trace | Uncompiled | None = None
        for known in self._traces_by_key.get(key, ()):
            if (values := known.values_for(call)) is not None:
                known.last_use = time.perf_counter()
                if known.captures.are_current():
                    trace, self._changes_in_a_row = known, 0
                break
        if trace is None:
            trace = self._uncompiled.get((key, call.exactly())) or self._traced(key, call, given, only_looks)
            values = trace.ledger.values if isinstance(trace, Trace) else None
        if isinstance(trace, Trace) and not trace.can_write_to(call.arrays):
            return Uncompiled("it writes to an argument that is read-only, or that shares its memory"), None
        return trace, values

    def _keep(self, traces: list[tuple[Hashable, Trace]]) -> None:
        """Keeps those that were used last. They are filed by their keys, since a model may have hundreds of regions."""
        latest, by_key = sorted(traces, key=lambda entry: -entry[1].last_use)[: self._most_traces], defaultdict(list)
        for key, trace in latest:
            by_key[key].append(trace)
        self._traces, self._traces_by_key = latest, dict(by_key)

    def _current_captures(self) -> Captures:
        """The record of the globals and closures that the function reads. If they changed, drop the old traces."""
        if (captures := self._captures) is not None and captures.are_current():
            self._changes_in_a_row = 0
            return captures
        if captures is not None:
            self._changes_in_a_row += 1
            self._token = uuid.uuid4().hex  # or a worker would go on with the network that it has
        self._keep([])
        self._shared.weights = Weights()
        self._captures = captures = Captures(self._function, self._installed_code)
        return captures

    @paused_collector()
    def _most_general_trace(self, call: Call, given: Arguments, captures: Captures) -> Trace:
        """A function that fails on Numbers is traced again on its floats themselves, and then on its sizes too."""
        function = functools.partial(_on_tracers, self._function, given)
        are_scalars = [isinstance(leaf, np.generic) for leaf in trees.leaves(given) if not trees.is_plain(leaf)]
        free = self._free_extents(given, call)
        tries = [Freedom(free, True)] * bool(call.floats) + [Freedom(free, False)] * any(free)
        for freedom in tries if captures.accepts_numbers else []:
            with contextlib.suppress(Exception):  # the last try raises the function's own errors
                return Trace(function, call, are_scalars, freedom, captures, self._shared)
        return Trace(function, call, are_scalars, Freedom([False] * len(free), False), captures, self._shared)

    def _traced(self, key: Hashable, call: Call, given: Arguments, only_looks: bool) -> Trace | Uncompiled:
        """Make a new trace. If the function changed a value that it captures, the trace is used once and not kept."""
        captures = self._current_captures()
        if self._changes_in_a_row > _MOST_CHANGES_IN_A_ROW and not only_looks:
            return Uncompiled("what it captures changes with every call")
        try:
            trace = self._most_general_trace(call, given, captures)
        except Untraceable as obstacle:
            uncompiled, latest = Uncompiled(obstacle.reason), [*self._uncompiled.items()][1 - MOST_TRACES :]
            self._uncompiled = dict(latest) | {(key, call.exactly()): uncompiled}
            return uncompiled
        if captures.are_current():
            self._keep([(key, trace), *self._traces])
        elif only_looks or not trace.can_write_to(call.arrays) or any(map(captures.may_overlap, call.arrays)):
            captures.restore()
            if captures.misses_code:
                return self._traced(key, call, given, only_looks)
            return Uncompiled("it changes what it captures")
        return trace

    def _explain(self, /, *args: Any, **keywords: Any) -> NetworkReport:
        return self._using((args, keywords), report_of, uncompiled_report, only_looks=True)

    def _compare(self, /, *args: Any, **keywords: Any) -> NetworkReport:
        timed_report = functools.partial(report_of, rounds=_TIMING_ROUNDS)
        return self._using((args, keywords), timed_report, uncompiled_report, only_looks=True)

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
        It takes and returns arrays, alone or in tuples, lists and dictionaries. The arrays may have any size,
        and floats any value. Integers, strings and None are passed as they are, and other values mean another trace.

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
