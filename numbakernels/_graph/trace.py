"""A function as it runs for one set of input shapes and dtypes."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._codegen import progress
from .._operations import options
from .._runtime import memory
from .._runtime.executor import Executable
from .._runtime.lazy import lazy
from . import trees
from .linking import Linker
from .nodes import Graph, Input
from .passes import optimised
from .schedule import Schedule
from .tracer import Tracer
from .values import Value, node_of
from .weights import Weights

_ARRAY = object()  # its place in what the function returned


def _is_array(leaf: Any) -> bool:
    return isinstance(leaf, Value | np.ndarray | np.generic)


class Trace:
    """`function` takes the arrays alone. The plain values that it returns are kept as they are."""

    def __init__(self, function: Callable[..., Any], arrays: Sequence[np.ndarray], weights: Weights) -> None:
        inputs = [Input(array.shape, array.dtype, number=number) for number, array in enumerate(arrays)]
        returned = function(*map(Tracer, inputs))
        if others := [leaf for leaf in trees.leaves(returned) if not _is_array(leaf) and not trees.is_plain(leaf)]:
            kind = type(others[0]).__name__
            raise TypeError(f"a network returns arrays, alone or in tuples, lists and dictionaries, got a {kind}.")
        graph = Graph(tuple(node_of(leaf, "a result") for leaf in trees.leaves(returned) if _is_array(leaf)))
        if any(isinstance(node, Input) and node not in inputs for node in graph.nodes()):
            raise TypeError("the function uses a traced array that was kept from another trace. Pass it as an input.")
        self._nesting = trees.mapped(lambda leaf: _ARRAY if _is_array(leaf) else leaf, returned)
        self._inputs, self._threads = len(inputs), options.current.get().threads
        self.schedule = Schedule(optimised(graph), weights)
        self._allocators = [memory.allocator(*each[:2], each.fresh().strides) for each in self.schedule.outputs]

    def _linker(self) -> Linker:
        progress.expect("the kernels of a network")
        return Linker(self.schedule, self._inputs, self._threads)

    @lazy
    def _linked(self) -> tuple[Executable, list[np.ndarray]]:
        linker = self._linker()
        return Executable(linker.whole()), linker.constants

    def run(self, arrays: Sequence[np.ndarray]) -> Any:
        (executable, constants), outputs = self._linked, [allocate() for allocate in self._allocators]
        executable.run([*arrays, *constants, *outputs], self._threads)
        if self._nesting is _ARRAY:
            return outputs[0]
        results = iter(outputs)
        return trees.mapped(lambda leaf: next(results) if leaf is _ARRAY else leaf, self._nesting)

    def time_steps(self, arrays: Sequence[np.ndarray], rounds: int) -> np.ndarray:
        """The median seconds of each step, as a launch of its own, in the network's order."""
        linker = self._linker()
        programs, arena = linker.each_step(), memory.aligned((linker.arena_bytes,), np.dtype(np.uint8))
        given, outputs = [*arrays, *linker.constants], [*(allocate() for allocate in self._allocators), arena]
        calls = [(Executable(program), [*given[: program.inputs], *outputs]) for program in programs]
        seconds = np.zeros((rounds + 1, len(calls)))
        for times in seconds:
            for number, (executable, operands) in enumerate(calls):
                start = time.perf_counter()
                executable.run(operands, self._threads)
                times[number] = time.perf_counter() - start
        return np.median(seconds[1:], axis=0)
