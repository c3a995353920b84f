"""Traces a function for inputs of any size, and runs the graph that comes of it."""

import itertools
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._backends.arrays import as_array
from .._operations.dtypes import native
from .._runtime.nested import converted
from . import session, trees
from .captures import Captures
from .nodes import Graph, Input, Node, NumpyCall
from .numbers import Ledger, Number, numbers_in, pinned, present, settled
from .passes import optimised
from .schedule.binding import Binder
from .schedule.runner import Runner, Shared
from .tracer import Tracer
from .values import Value, node_of

_NO_VARIABLES = np.zeros(1)
_ARRAY = object()  # marks the place of an array in what the function returned
_FROM_ANOTHER_TRACE = "the function uses a traced array that was kept from another trace. Pass it as an input."


def _is_array(leaf: Any) -> bool:
    return isinstance(leaf, Value | np.ndarray | np.generic)


def _kept(leaf: Any) -> Any:
    return _ARRAY if _is_array(leaf) else converted(leaf, Number, settled)


def _arrays_in(returned: Any) -> list[Any]:
    if others := [leaf for leaf in trees.leaves(returned) if not _is_array(leaf) and not trees.is_plain(present(leaf))]:
        kind = type(others[0]).__name__
        raise TypeError(f"a network returns arrays, alone or in tuples, lists and dictionaries, got a {kind}.")
    return list(filter(_is_array, trees.leaves(returned)))


def _overlaps_itself(array: np.ndarray) -> bool:
    """Whether two elements may share memory. It also says True for some strides that only interleave."""
    extent = array.itemsize
    for stride, size in sorted((abs(stride), size) for stride, size in zip(array.strides, array.shape, strict=True)):
        if size > 1 and stride < extent:
            return True
        extent += stride * (size - 1)
    return False


class Uncompiled(NamedTuple):
    """Takes the place of a Trace for a function that must run as plain Python, and says why."""

    reason: str

    @staticmethod
    def results_of(returned: Any) -> Any:
        """Checks and copies what the function returned, so that it is in fresh arrays as a Trace's results are."""
        for array in _arrays_in(returned):
            as_array("a result", array)  # it refuses masked entries
        return trees.mapped(lambda leaf: np.array(leaf, order="C", subok=True) if _is_array(leaf) else leaf, returned)


class Call(NamedTuple):
    """The arguments that a trace is not specific to. `extents` are those of all the arrays, one after the other."""

    arrays: list[np.ndarray]
    extents: tuple[int, ...]
    floats: list[float]

    def exactly(self) -> tuple[tuple[int, ...], str]:
        return self.extents, repr(self.floats)  # which tells -0.0 from 0.0, and finds NaN again


class Freedom(NamedTuple):
    """Which of a call's numbers the function gets as Numbers. The trace holds only for the values of the others."""

    extents: Sequence[bool]
    floats: bool


def _further_inputs(ledger: Ledger, values: Sequence[Any]) -> tuple[list[np.ndarray], np.ndarray]:
    """The Numbers that steps read as arrays, and the variables of the chains."""
    arrays = [np.array(values[number.register]) for number in ledger.arrays]
    variables = [values[number.register] for number in ledger.variables]
    return arrays, np.array(variables, float) if variables else _NO_VARIABLES


def _pin_unchecked(guesses: list[session.Guess], graph: Graph) -> bool:
    """A step that never runs cannot check its guess, so its sizes are pinned. Says whether any guess is left."""
    running = {node.function for node in graph.nodes() if isinstance(node, NumpyCall)}
    pinned([guess.numbers for guess in guesses if guess.function not in running])
    return any(guess.function in running for guess in guesses)


class Trace:
    """The traced form of `function`, which takes a list of arrays and one of floats.

    Returned values other than arrays are kept as they are. If the function writes to an argument, the new contents are
    an extra output, which `run` copies to the caller's array.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        call: Call,
        are_scalars: Sequence[bool],
        freedom: Freedom,
        captures: Captures,
        shared: Shared,
    ) -> None:
        self.ledger = ledger = Ledger(call.extents, call.floats, lambda array: Tracer(node_of(array)))
        self.captures, self._traced = captures, call.exactly()
        self.last_use = time.perf_counter()  # which its network updates
        self._required: tuple = ()  # the leading parts of `_traced` that a call must share
        extents = (
            each if is_free else pinned(each) for each, is_free in zip(ledger.extents, freedom.extents, strict=True)
        )
        inputs: list[Node] = [
            Input(tuple(itertools.islice(extents, array.ndim)), native(array.dtype), number=number)
            for number, array in enumerate(call.arrays)
        ]
        floats = ledger.floats if freedom.floats else pinned(ledger.floats)
        tracers = list(map(Tracer, inputs, are_scalars))

        def graph_of(nodes: Sequence[Node]) -> Graph:
            graph, own = Graph(tuple(nodes)), set(inputs)
            if any(isinstance(node, Input) and node not in own for node in graph.nodes()):
                raise TypeError(_FROM_ANOTHER_TRACE)
            return graph

        def evaluate(nodes: Sequence[Node]) -> list[np.ndarray]:
            arrays, variables = _further_inputs(ledger, ledger.values)
            runner = Runner(optimised(graph_of(nodes)), len(inputs), shared)
            return runner.outputs_for([*call.arrays, *arrays], ledger.values, variables)

        has_numbers = any(freedom.extents) or (freedom.floats and bool(floats))
        tracing = session.Session(evaluate, ledger, has_numbers, inputs, [], [])
        needed: list[Number] = []
        try:
            with captures.lent(is_last_try=not has_numbers), session.tracing(tracing):
                returned = function(tracers, floats)
                self._written = [number for number, tracer in enumerate(tracers) if tracer.node is not inputs[number]]
                results = [*_arrays_in(returned), *(tracers[number] for number in self._written)]
                graph = graph_of([node_of(leaf, "a result") for leaf in results])
            self.has_guesses = _pin_unchecked(tracing.guesses, graph)
            self.runner = Runner(optimised(graph), len(inputs), shared)
            self._nesting = trees.mapped(_kept, returned)
            needed = [*self.runner.sizes, *numbers_in(trees.leaves(self._nesting))]
        finally:
            ledger.close(needed)

    def was_traced_on(self, call: Call) -> bool:
        return call.exactly() == self._traced

    def keep_from(self, call: Call) -> None:
        """Restricts the trace to its own extents, and to its own floats too if only those set this call apart."""
        parts = 2 if call.extents == self._traced[0] else 1
        self._required = self._traced[: max(parts, len(self._required))]

    def values_for(self, call: Call) -> list[Any] | None:
        """The values of the ledger's registers for this call, or None if the trace does not hold for it."""
        if self._required and call.exactly()[: len(self._required)] != self._required:
            return None
        return self.ledger.replay(call.extents, call.floats)

    def can_write_to(self, arrays: Sequence[np.ndarray]) -> bool:
        """Whether each argument that the function writes to is writeable and overlaps nothing, as tracing assumed."""
        for number in self._written:
            array, others = arrays[number], (*arrays[:number], *arrays[number + 1 :])
            if not array.flags.writeable or _overlaps_itself(array) or self.captures.may_overlap(array):
                return False
            if any(np.may_share_memory(array, other) for other in others):
                return False
        return True

    def outputs_for(self, call: Call, values: list[Any]) -> list[np.ndarray]:
        arrays, variables = _further_inputs(self.ledger, values)
        return self.runner.outputs_for(call.arrays + arrays, values, variables)

    def time_steps(self, binder: Binder, image: np.ndarray, call: Call, values: list[Any], rounds: int) -> list[float]:
        arrays, variables = _further_inputs(self.ledger, values)
        return self.runner.time_steps(binder, image, call.arrays + arrays, variables, rounds)

    def run(self, call: Call, values: list[Any]) -> Any:
        outputs = self.outputs_for(call, values)
        for number in reversed(self._written):
            call.arrays[number][...] = outputs.pop()
        if self._nesting is _ARRAY:
            return outputs[0]
        results = iter(outputs)

        def filled(leaf: Any) -> Any:
            return next(results) if leaf is _ARRAY else converted(leaf, Number, lambda each: values[each.register])

        return trees.mapped(filled, self._nesting)
