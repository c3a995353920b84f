"""Cuts a graph into *regions*, and runs them with the nodes that lie between.

A region is a run of nodes that are traced together, for inputs of any size. It ends where a node needs values that no
trace can know: a loop, a branch or a shape that depends on the data, or a sequence. Such a node runs in Python on real
arrays, and its results are inputs of the later regions. Most models are one region.

Constants never pass from region to region. Each region computes those that it needs, so that it can pack them.
"""

import itertools
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._backends.arrays import Traced
from .._graph import trees
from .._operations.arguments import UnsupportedError
from .._runtime.lazy import lazy
from . import _control
from ._analysis import Origin, Origins, deciding_values, last_uses, nested
from ._interpreter import Interpreter, kept, naming, run_node
from ._operators import sequences
from ._operators.quantization import as_real
from ._reading import Graph, Model, Operator, Tensor, attributes_of, names_of, read_from_outside
from ._sizes import AsNumbers, real_array
from ._types import Widened, is_of_ml_dtypes, narrowed, widened

Values = dict[str, Any]


class _Wide(NamedTuple):
    """A Widened, as a Network can take and give it."""

    array: Any
    dtype: np.dtype


def _for_network(value: Any) -> Any:
    if isinstance(value, Widened) or (type(value) is np.ndarray and is_of_ml_dtypes(value.dtype)):
        return _Wide(widened(value), value.dtype)
    return value


def _from_network(value: Any) -> Any:
    return Widened(*value) if type(value) is _Wide else value


def as_output(name: str, value: Any) -> Any:
    """The value as it leaves the model."""
    if hasattr(value, "dtype") and is_of_ml_dtypes(value.dtype):
        raise UnsupportedError(f'"{name}" holds {value.dtype}, and only the numbers of NumPy are supported.')
    return narrowed(value)


def _operand(value: Any) -> Any:
    """An input of a region, as its nodes take it. A real array is a constant within another network's trace."""
    if type(value) is AsNumbers:
        return kept(value.as_sizes())
    if value is None or type(value) in (list, _Wide):
        return _from_network(value)
    return kept(value if isinstance(value, Traced) else np.array(value))


class Region:
    def __init__(self, cutter: "Cutter", own: list[Operator], outputs: list[str], final: Collection[str]) -> None:
        """The `final` outputs leave the model, and so are rounded to their own dtypes."""
        operators = cutter.with_constants(own)
        self.reads = cutter.varying(from_outside := read_from_outside(operators))
        self.outputs, self.number = outputs, cutter.regions.add(self)
        self._initializers = {name: cutter.model.initializers[name] for name in {*from_outside} - {*self.reads}}
        self._interpreter, self.final = Interpreter(operators, outputs), final
        self._deciding = deciding_values(operators).intersection(self.reads)

    def arguments(self, values: Values) -> list[Any]:
        """The Network's arguments. Without a traced one, a random draw would become a constant."""
        arguments = [
            AsNumbers.of(widened(values[name])) if name in self._deciding else _for_network(values[name])
            for name in self.reads
        ]
        return arguments if len(self._deciding) < len(arguments) else [*arguments, np.zeros(1, np.float32)]

    def traced(self, arguments: Sequence[Any]) -> list[Any]:
        """The function that the Network traces."""
        any_traced = next((leaf for leaf in trees.leaves(arguments) if isinstance(leaf, Traced)), None)
        values = self._initializers | dict(zip(self.reads, map(_operand, arguments), strict=False))
        results = (as_real(real_array(result)) for result in self._interpreter(values, any_traced))
        return [
            as_output(name, result) if name in self.final else _for_network(result)
            for name, result in zip(self.outputs, results, strict=True)
        ]

    def run(self, values: Values, runner: "Runner") -> Iterable[Any]:
        return map(_from_network, runner.run_region(self, self.arguments(values)))


class Regions:
    """All the regions of a model. This is the function that its Network traces, so that they share their memory."""

    def __init__(self) -> None:
        self.by_number, self._numbers = dict[int, Region](), itertools.count()

    def add(self, region: Region) -> int:
        self.by_number[number := next(self._numbers)] = region
        return number

    def __call__(self, number: int, *arguments: Any) -> list[Any]:
        return self.by_number[number].traced(arguments)


class Runner(Protocol):
    def run_region(self, region: Region, arguments: list[Any]) -> Sequence[Any]: ...

    def run_untraced(self, operator: Operator, run: Callable[[], list[Any]]) -> list[Any]: ...


class _Body(NamedTuple):
    """A subgraph, with the values that it reads from outside."""

    inputs: list[Tensor]
    outputs: list[Tensor]
    flow: "Flow"
    outer: Values
    runner: Runner

    def __call__(self, values: Sequence[Any]) -> list[Any]:
        return self.flow.run(self.outer | dict(zip(names_of(self.inputs), values, strict=True)), self.runner)


def _as_array(result: Any) -> Any:
    result = as_real(result)
    return np.asarray(result) if isinstance(result, np.generic) and not isinstance(result, Traced) else result


class _Untraced:
    """A node that runs on real arrays."""

    def __init__(self, cutter: "Cutter", operator: Operator) -> None:
        self._operator, self._attributes = operator, attributes_of(operator)
        self._flows = {name: cutter.flow(graph, is_outermost=False) for name, graph in operator.graphs.items()}
        self._captured = cutter.varying(operator.reads)
        self.inputs, self.reads, self.outputs = operator.inputs, operator.reads, operator.outputs

    def run(self, values: Values, runner: Runner) -> Iterable[Any]:
        operator, operands = self._operator, [values[name] if name else None for name in self.inputs]
        if operator.kind == "Identity":
            return operands
        if not self._flows:
            return runner.run_untraced(operator, lambda: self._results(operands))
        outer = {name: values[name] for name in self._captured}
        bodies = {
            name: _Body(graph.inputs, graph.outputs, self._flows[name], outer, runner)
            for name, graph in operator.graphs.items()
        }
        with naming(operator, operands):
            return _control.OPERATORS[operator.kind](*operands, **self._attributes, **bodies)

    @np.errstate(all="ignore")
    def _results(self, operands: list[Any]) -> list[Any]:
        if (on_sequences := sequences.OPERATORS.get(self._operator.kind)) is None:
            return run_node(self._operator, self._attributes, operands, None, _as_array)
        with naming(self._operator, operands):
            if self._operator.kind in sequences.ON_SEQUENCES and type(operands[0]) is not list:
                raise ValueError("it takes a sequence.")
            return [on_sequences(*map(narrowed, operands), **self._attributes)]


class Flow:
    """A graph, as its regions and the nodes between them."""

    def __init__(self, cutter: "Cutter", steps: list[Region | _Untraced], outputs: list[str]) -> None:
        self.steps, self._outputs, self._last_uses = steps, outputs, last_uses(steps, outputs)
        read = [*outputs, *(name for step in steps if isinstance(step, _Untraced) for name in step.inputs if name)]
        self._cutter, self._constant_names = cutter, list({*read} - {*cutter.varying(read)})

    def fresh_outputs(self) -> list[bool]:
        """For each output, whether it is an array that a region makes for it alone."""
        final = {name for step in self.steps if isinstance(step, Region) for name in step.final}
        return [name in final and name not in self._outputs[:place] for place, name in enumerate(self._outputs)]

    @lazy
    def _constants(self) -> Values:
        """Those that are needed outside the regions."""
        names = self._constant_names
        interpreter = Interpreter(self._cutter.with_constants([], names), names)
        return dict(zip(names, map(as_real, interpreter(dict(self._cutter.model.initializers), None)), strict=True))

    def run(self, values: Values, runner: Runner) -> list[Any]:
        """It changes `values`, which must hold the graph's inputs and the varying values that it reads from outside."""
        values |= self._constants
        for step, spent in zip(self.steps, self._last_uses, strict=True):
            values.update(zip(step.outputs, step.run(values, runner), strict=False))
            for name in spent:
                values.pop(name, None)
        return [values[name] for name in self._outputs]


class Cutter:
    """Cuts the graphs of a model that is given these inputs. It files each region in `regions`."""

    def __init__(self, model: Model, inputs: Collection[Tensor], regions: Regions) -> None:
        self.model, self.regions, self._origins = model, regions, Origins(model, inputs)
        self._tensors = {tensor.name for tensor in inputs if not tensor.containers}
        self._operators = list(nested(model.operators))
        self._places = {name: place for place, each in enumerate(self._operators) for name in each.outputs if name}

    def varying(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if self._origins.of[name] is not Origin.CONSTANT]

    def with_constants(self, own: list[Operator], names: Iterable[str] = ()) -> list[Operator]:
        """These nodes and those that compute the constants that they read, or that are named, in the model's order."""
        places = {self._places[name] for operator in own for name in operator.outputs if name}
        pending = read_from_outside(own, names)
        while pending:
            place = self._places.get(name := pending.pop())
            if place is not None and place not in places and self._origins.of[name] is Origin.CONSTANT:
                places.add(place)
                pending += self._operators[place].reads
        return [self._operators[place] for place in sorted(places)]

    def _groups(self, operators: list[Operator]) -> list[list[Operator] | Operator]:
        """The nodes of each region, and those between. One that needs nothing from the open region goes before it."""
        groups: list[list[Operator] | Operator] = []
        region, made = list[Operator](), set[str]()
        for operator in operators:
            if not self.varying(operator.outputs):
                continue
            is_apart = made.isdisjoint(operator.reads)
            # A sequence must not enter a region, which would be traced for each of its lengths.
            may_pass_a_sequence = operator.kind == "Identity" and is_apart and operator.inputs[0] not in self._tensors
            if self._origins.is_traced(operator) and not may_pass_a_sequence:
                region.append(operator)
                made.update(operator.outputs)
                continue
            if not is_apart:
                groups.append(region)
                region, made = [], set()
            groups.append(operator)
        return groups + [region] * bool(region)

    def flow(self, graph: Graph, is_outermost: bool) -> Flow:
        outputs, read_later = names_of(graph.outputs), set[str]()
        steps: list[Region | _Untraced] = []
        for group in reversed(self._groups(graph.operators)):
            if isinstance(group, Operator):
                steps.append(_Untraced(self, group))
            else:
                made = [name for operator in group for name in operator.outputs]
                needed = [name for name in made if name in read_later or name in outputs]
                steps.append(Region(self, group, needed, set(needed) - read_later if is_outermost else ()))
            read_later.update(steps[-1].reads)
        return Flow(self, steps[::-1], outputs)
