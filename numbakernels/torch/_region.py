"""A region: some nodes of an ATen graph that run as one network, on PyTorch's tensors and on its threads."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import fx
from torch.utils.weak import WeakIdKeyDictionary

from .._api.network import Arguments, Network
from .._graph.trace import Call
from .._graph.views import stored_in_order
from .._operations import options
from .._runtime import memory, openmp_driver, threads
from ._operators import OPERATORS, WANTS_USED
from ._partition import value_of
from ._tensors import Order, Results, as_stored, in_memory_order, inverse, memory_order
from ._weights import Snapshot


def _extents(value: Any, order: Order | None) -> list[Any]:
    """The sizes, as PyTorch traced them, of the array that `as_stored` makes."""
    if not isinstance(value, torch.Tensor):
        return [value, 0]
    return [value.shape[axis] for axis in order or range(value.ndim)]


class _Interpreter:
    """The function that a network traces: the graph in NumPy-style code, on arrays whose axes are in memory order."""

    def __init__(
        self,
        graph: fx.Graph,
        constants: Mapping[int, np.ndarray],
        input_orders: Sequence[Order | None],
        output_orders: Sequence[Order | None],
    ) -> None:
        inputs = graph.find_nodes(op="placeholder")
        self._graph, self._output_orders = graph, output_orders
        self._constants = {inputs[place]: array for place, array in constants.items()}
        self._inputs = list(zip((node for node in inputs if node not in self._constants), input_orders, strict=True))
        self.extents = [size for node, order in self._inputs for size in _extents(value_of(node), order)]

    def _arguments(self, arrays: Sequence[Any]) -> Iterator[tuple[fx.Node, Any]]:
        """Comparing the sizes that PyTorch knows to be equal makes them one size to the trace too."""
        first: dict[Any, int] = {}
        for known, size in zip(self.extents, (size for array in arrays for size in array.shape), strict=True):
            if isinstance(known, torch.SymInt) and first.setdefault(known.node.expr, size) != size:
                raise ValueError("two sizes differ that were equal when PyTorch traced them.")
        for (node, order), array in zip(self._inputs, arrays, strict=True):
            is_size = not isinstance(value_of(node), torch.Tensor)
            yield node, array.shape[0] if is_size else array.transpose(inverse(order)) if order else array

    def __call__(self, *arrays: Any) -> list[Any]:
        values = self._constants | dict(self._arguments(arrays))
        for node in self._graph.nodes:
            if node.op == "call_function":
                args, keywords = fx.map_arg((node.args, node.kwargs), values.__getitem__)
                used = {"used": {user.args[1] for user in node.users}} if node.target in WANTS_USED else {}
                values[node] = OPERATORS[node.target](*args, **keywords, **used)
        results = [values[node] for node in self._graph.output_node().args[0]]
        return [stored_in_order(y, order, arrays[0]) for y, order in zip(results, self._output_orders, strict=True)]


class _Network(Network):
    def _free_extents(self, given: Arguments, call: Call) -> list[bool]:
        """A size that PyTorch holds fixed is planned for exactly."""
        return [isinstance(size, torch.SymInt) for size in self._function.extents]  # type: ignore[attr-defined]


class Region:
    """`weights` are the places of the inputs that seldom change, and `orders` those that the results must have."""

    def __init__(self, graph: fx.Graph, weights: Sequence[int], orders: Sequence[Order | None]) -> None:
        self._graph, self._orders = graph, orders
        inputs = graph.find_nodes(op="placeholder")
        self._others = [place for place in range(len(inputs)) if place not in weights]
        self._weights = weights if self._others else []
        self._networks: dict[Any, Network] = {}  # that take the weights as inputs, by the orders of the inputs
        self._snapshots = WeakIdKeyDictionary()  # by a weight, since all the models of one class share a graph
        self.refusal: str | None = None  # why PyTorch ran the last call

    def _snapshot(self, inputs: Sequence[Any]) -> Snapshot | None:
        """The weights, if this call should treat them as constants. A tensor of inference mode has no version."""
        tensors = [inputs[place] for place in self._weights]
        if not tensors or any(map(torch.is_inference, tensors)):
            return None
        known = self._snapshots.get(tensors[0])
        if known is None or not known.is_current(tensors):
            known = self._snapshots[tensors[0]] = Snapshot(tensors, is_first=known is None)
        return known if known.is_worth_packing else None

    def _by_network(self, inputs: Sequence[Any]) -> list[torch.Tensor]:
        snapshot = self._snapshot(inputs)
        networks = snapshot.networks if snapshot else self._networks
        given = [inputs[place] for place in self._others] if snapshot else inputs
        arrays, orders = zip(*map(as_stored, given), strict=True)
        if (network := networks.get(orders)) is None:
            constants = dict(zip(self._weights, snapshot.arrays, strict=True)) if snapshot else {}
            network = networks[orders] = _Network(_Interpreter(self._graph, constants, orders, self._orders))
        results = Results()
        with options.using(options.current.get()._replace(threads=torch.get_num_threads())):
            with threads.borrowing(openmp_driver.driver(torch._C.__file__)), memory.borrowing(results.lend):
                return list(map(results.tensor_of, network(*arrays)))

    def _by_pytorch(self, inputs: Sequence[Any]) -> list[torch.Tensor]:
        """Saved tensors may lie in another order than PyTorch traced, and its operators rely on that one."""
        traced = map(value_of, self._graph.find_nodes(op="placeholder"))
        inputs = [
            in_memory_order(given, memory_order(value)) if isinstance(given, torch.Tensor) else given
            for given, value in zip(inputs, traced, strict=True)
        ]
        return fx.Interpreter(torch.nn.Module(), graph=self._graph).run(*inputs)

    def run(self, *inputs: Any) -> list[torch.Tensor]:
        """What our layers refuse, such as an empty image, goes to PyTorch. That gives its result, or its own error."""
        try:
            results = self._by_network(inputs)
        except (TypeError, ValueError) as error:
            self.refusal = f"its region was refused: {error}"
        else:
            self.refusal = None
            return results
        return self._by_pytorch(inputs)
