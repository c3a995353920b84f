"""Traces a function for one set of input shapes and dtypes, and runs the Program that comes of it."""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._backends.arrays import as_array
from .._codegen import progress
from .._operations import options
from .._operations.dtypes import native
from .._runtime import memory
from .._runtime.executor import Executable
from .._runtime.lazy import lazy
from . import session, trees
from .captures import Captures
from .linking import Linker
from .nodes import Graph, Input, Node
from .passes import optimised
from .schedule import Schedule
from .tracer import Tracer
from .values import Value, node_of
from .weights import Weights

_ARRAY = object()  # marks the place of an array in what the function returned
_FROM_ANOTHER_TRACE = "the function uses a traced array that was kept from another trace. Pass it as an input."


def _is_array(leaf: Any) -> bool:
    return isinstance(leaf, Value | np.ndarray | np.generic)


def _arrays_in(returned: Any) -> list[Any]:
    if others := [leaf for leaf in trees.leaves(returned) if not _is_array(leaf) and not trees.is_plain(leaf)]:
        kind = type(others[0]).__name__
        raise TypeError(f"a network returns arrays, alone or in tuples, lists and dictionaries, got a {kind}.")
    return list(filter(_is_array, trees.leaves(returned)))


def _dense(array: np.ndarray) -> np.ndarray:
    flags = array.flags
    is_dense = flags.c_contiguous and flags.aligned and array.dtype.isnative
    return array if is_dense else array.astype(native(array.dtype), "C")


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


class Runner:
    """Optimises and schedules a graph, and runs it. The Program is linked at the first run."""

    def __init__(self, graph: Graph, inputs: int, weights: Weights) -> None:
        self._inputs, self._threads = inputs, options.current.get().threads
        self.schedule = Schedule(optimised(graph), weights)
        results = [each.fresh() for each in self.schedule.outputs]
        self._allocators = [memory.allocator(y.shape, y.dtype, y.strides, y.size) for y in results]

    def _linker(self) -> Linker:
        progress.expect("the kernels of a network")
        return Linker(self.schedule, self._inputs, self._threads)

    @lazy
    def _linked(self) -> tuple[Executable, list[np.ndarray]]:
        linker = self._linker()
        return Executable.of(linker.whole()), linker.constants

    def outputs_for(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        (executable, constants), outputs = self._linked, [allocate() for allocate in self._allocators]
        executable.run([*map(_dense, arrays), *constants, *outputs], self._threads)
        return outputs

    def time_steps(self, arrays: Sequence[np.ndarray], rounds: int) -> np.ndarray:
        """The median time of each step in seconds. The steps run in order, each as a launch of its own."""
        linker = self._linker()
        programs, arena = linker.each_step(), memory.aligned((linker.arena_bytes,), np.dtype(np.uint8))
        given = [*map(_dense, arrays), *linker.constants]
        outputs = [*(allocate() for allocate in self._allocators), arena]
        calls = [(Executable.of(program), [*given[: program.inputs], *outputs]) for program in programs]
        seconds = np.zeros((rounds + 1, len(calls)))
        for times in seconds:
            for number, (executable, operands) in enumerate(calls):
                start = time.perf_counter()
                executable.run(operands, self._threads)
                times[number] = time.perf_counter() - start
        return np.median(seconds[1:], axis=0)


class Trace(Runner):
    """The traced form of `function`, which takes arrays only. Returned values other than arrays are kept as they are.

    If the function writes to an argument, the new contents are an extra output, which `run` copies to the caller's
    array.
    """

    def __init__(
        self, function: Callable[..., Any], given: Sequence[Any], captures: Captures, weights: Weights
    ) -> None:
        arrays = list(map(np.asarray, given))
        inputs = [Input(array.shape, native(array.dtype), number=number) for number, array in enumerate(arrays)]
        tracers = [Tracer(node, isinstance(each, np.generic)) for node, each in zip(inputs, given, strict=True)]

        def graph_of(nodes: Sequence[Node]) -> Graph:
            graph = Graph(tuple(nodes))
            if any(isinstance(node, Input) and node not in inputs for node in graph.nodes()):
                raise TypeError(_FROM_ANOTHER_TRACE)
            return graph

        def evaluate(nodes: Sequence[Node]) -> list[np.ndarray]:
            return Runner(graph_of(nodes), len(inputs), weights).outputs_for(arrays)

        with captures.lent():
            with session.tracing(evaluate):
                returned = function(*tracers)
            self._written = [number for number, tracer in enumerate(tracers) if tracer.node is not inputs[number]]
            results = [*_arrays_in(returned), *(tracers[number] for number in self._written)]
            graph = graph_of([node_of(leaf, "a result") for leaf in results])
        super().__init__(graph, len(inputs), weights)
        self.captures = captures
        self._nesting = trees.mapped(lambda leaf: _ARRAY if _is_array(leaf) else leaf, returned)

    def can_write_to(self, arrays: Sequence[np.ndarray]) -> bool:
        """Whether each argument that the function writes to is writeable and overlaps nothing, as tracing assumed."""
        for number in self._written:
            array, others = arrays[number], (*arrays[:number], *arrays[number + 1 :])
            if not array.flags.writeable or _overlaps_itself(array) or self.captures.may_overlap(array):
                return False
            if any(np.may_share_memory(array, other) for other in others):
                return False
        return True

    def run(self, arrays: Sequence[np.ndarray]) -> Any:
        outputs = self.outputs_for(arrays)
        for number in reversed(self._written):
            arrays[number][...] = outputs.pop()
        if self._nesting is _ARRAY:
            return outputs[0]
        results = iter(outputs)
        return trees.mapped(lambda leaf: next(results) if leaf is _ARRAY else leaf, self._nesting)
