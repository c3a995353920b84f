"""Turns a graph into a list of steps, and gives each array a buffer: an input, constant, output or temporary."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..._algorithms.machine import caches
from ..._operations.chain import with_operands_in
from ..._operations.dtypes import INT64
from ..._operations.elementwise import chain_type
from ..._operations.recurrence import RecurrenceArguments
from ..._runtime.program import Result
from ..._runtime.sizes import pinned
from ..._runtime.view import Buffer, View
from ..layers import gradient_axes, has_indices, image_axes
from ..nodes import (
    Alias,
    Concat,
    Constant,
    Graph,
    InOrder,
    Input,
    Later,
    Layer,
    Map,
    Node,
    NumpyCall,
    Reduce,
    Reshape,
    is_layer,
)
from ..passes.concatenation import Part, can_write_into, place_parts
from ..passes.convolutions import has_weights, with_settings
from ..passes.layout import choose_layouts, has_channels_last
from ..weights import Weights
from .reductions import reduction_steps
from .steps import Step, chain_step, copy_step


def _call_numpy(name: str, function: Callable[..., list[Any]], count: int, *arrays: np.ndarray) -> None:
    outputs, inputs = arrays[:count], arrays[count:]
    for array in inputs:
        array.flags.writeable = False
    results = function(*inputs)
    if [(np.shape(each), np.asarray(each).dtype) for each in results] != [(y.shape, y.dtype) for y in outputs]:
        raise TypeError(f"the shape or dtype that {name} gives depends on the data, so it cannot be traced.")
    for output, result in zip(outputs, results, strict=True):
        output[...] = result


class Schedule:
    """A graph's steps. `constants` holds arrays and `temporaries` dense views, both indexed by buffer number."""

    def __init__(self, graph: Graph, weights: Weights) -> None:
        self.steps: list[Step] = []
        self.constants: list[np.ndarray] = []
        self.temporaries: list[View] = []
        self.kept: list[object] = []  # keeps the weights alive, so that other traces can share them
        self._weights, self._layouts = weights, choose_layouts(graph)
        self.outputs = tuple(Result(node.shape, node.dtype, self._order_of(node)) for node in graph.outputs)
        self._is_cold = sum(node.value.nbytes for node in graph.nodes() if isinstance(node, Constant)) > caches().shared
        self._parts = place_parts(graph, self._layouts)
        self._views: dict[Any, Any] = {None: None}  # those of the nodes that are already scheduled
        self._targets: dict[Node, View] = {}
        self._later: dict[tuple[Node, int], View] = {}
        results = [(node, self.outputs[number].fresh(number)) for number, node in enumerate(graph.outputs)]
        for node, result in results:
            while isinstance(node, Reshape | InOrder) and result.can_reshape(node.inputs[0].shape):
                node, result = node.inputs[0], result.reshaped(node.inputs[0].shape)
            if isinstance(node, NumpyCall) or (node not in self._parts and can_write_into(result, node, self._layouts)):
                self._targets.setdefault(node, result)
        for node in graph.nodes():
            if not isinstance(node, Constant):
                self._views[node] = self._add(node)
        for node, result in results:
            self._copy(self._view(node), result)

    def _order_of(self, output: Node) -> tuple[int, ...] | None:
        return (output.order or self._layouts[output].memory_order) if isinstance(output, InOrder) else None

    def temporary(self, shape: tuple[int, ...], dtype: np.dtype) -> View:
        self.temporaries.append(View.dense(Buffer("temporary", len(self.temporaries)), shape, dtype))
        return self.temporaries[-1]

    def _temporary_like(self, layout: View) -> View:
        order = layout.memory_order
        return self.temporary(layout.transposed(order).shape, layout.dtype).transposed(np.argsort(order).tolist())

    def _constant(self, array: np.ndarray) -> View:
        self.constants.append(array)
        return View.of(Buffer("constant", len(self.constants) - 1), array)

    def _view(self, node: Any) -> Any:
        if node not in self._views:  # a constant, which gets a buffer only if some step reads it as it is
            self._views[node] = self._constant(node.value)._replace(weak=node.weak)
        return self._views[node]

    def _target(self, node: Node) -> View:
        """The view that the node is written to, which may be part of a concatenation.

        It loops rather than recurses, since concatenations can nest deeper than Python's stack.
        """
        nested = [node]
        while nested[-1] in self._parts and nested[-1] not in self._targets:
            nested.append(self._parts[nested[-1]].whole)
        for each in reversed(nested):
            if each not in self._targets:
                part = self._parts.get(each)
                self._targets[each] = (
                    part.within(self._targets[part.whole]) if part else self._temporary_like(self._layouts[each])
                )
        return self._targets[node]

    def _copy(self, source: View, target: View) -> None:
        if (source.buffer != target.buffer or source != target) and target.size:
            self.steps.append(copy_step(source, target))

    def _add(self, node: Node) -> View:
        adders: dict[type, Callable[[Any], View]] = {
            Input: lambda node: View.dense(Buffer("input", node.number), node.shape, node.dtype)._replace(
                weak=node.weak
            ),
            Later: lambda node: self._later[node.inputs[0], node.number],
            Layer: self._add_layer,
            Map: self._add_map,
            Reduce: self._add_reduction,
            Concat: self._add_concatenation,
            NumpyCall: self._add_numpy_call,
        }
        return adders.get(type(node), self._add_alias)(node)

    def _add_alias(self, node: Alias) -> View:
        source = self._view(node.inputs[0])
        if not isinstance(node, Reshape) or source.can_reshape(node.shape):
            return node.of(source)
        target = self._temporary_like(self._layouts[node])
        if not target.can_reshape(source.shape):
            target = self.temporary(node.shape, node.dtype)
        self._copy(source, target.reshaped(source.shape))
        return target

    def _add_concatenation(self, node: Concat) -> View:
        whole = self._target(node)
        for position, part in enumerate(node.inputs):
            self._copy(self._view(part), Part(node, position).within(whole))
        return whole

    def _add_reduction(self, node: Reduce) -> View:
        y = self._target(node)
        self.steps += reduction_steps(node.kind, list(map(self._view, node.inputs)), y, self.temporary)
        return y

    def _add_numpy_call(self, node: NumpyCall) -> View:
        outputs = [self._targets.get(node) or self.temporary(node.shape, node.dtype)]
        outputs += [self.temporary(*each) for each in node.later]
        self._later |= {(node, number): view for number, view in enumerate(outputs)}
        function = partial(_call_numpy, node.name, node.function, len(outputs))
        self.steps.append(Step((node.name,), tuple(map(self._view, node.inputs)), tuple(outputs), function))
        return outputs[0]

    def _operand(self, node: Node, y: View) -> View:
        """The view of a chain's operand. A constant is stored in the result's axis order and the chain's dtype."""
        if not isinstance(node, Constant):
            return self._view(node)
        order, value = y.memory_order, node.value.reshape((1,) * (y.ndim - node.ndim) + node.value.shape)
        stored = np.ascontiguousarray(value.transpose(order), chain_type(y.dtype))
        return self._constant(stored).transposed(np.argsort(order).tolist())

    def _add_map(self, node: Map) -> View:
        """Puts the largest operand first, since the kernel reads that one best if it must convert or transpose it."""
        y = self._target(node)
        operands = [self._operand(each, y) for each in node.inputs]
        order = sorted(range(len(operands)), key=lambda number: -operands[number].unbroadcast().size)
        chain = with_operands_in(node.chain, order)
        if y.size:
            self.steps.append(chain_step(chain, [operands[number] for number in order], y))
        return y

    def _with_kept_weights(self, node: Layer) -> tuple[Layer, dict | None]:
        """Makes a layer with constant weights prepacked, and also returns the cache of its packed weights."""
        if not has_weights(node) and not is_layer(node, RecurrenceArguments):
            return node, None
        x, given, others = node.inputs[0], node.inputs[1:3], node.inputs[3:]
        if not all(each is None or isinstance(each, Constant) for each in given):
            return with_settings(node, prepacked=False), None
        weight, bias = kept = [each and self._weights.of(each.value) for each in given]
        self.kept += kept
        shared = [each and each.changed(value=own.array) for each, own in zip(given, kept, strict=True)]
        node = with_settings(node, prepacked=True, is_cold=self._is_cold).changed(inputs=(x, *shared, *others))
        return node, weight.packed.setdefault((pinned(node.arguments), bias), {})

    def _add_layer(self, node: Layer) -> View:
        y, (layer, packed) = self._target(node), self._with_kept_weights(node)
        inputs = tuple(map(self._view, layer.inputs))
        step = Step(node.names, inputs, (y,), None, layer.arguments, node.operands, node.options, packed=packed)
        if axes := image_axes(node):
            step = step._replace(planar=not has_channels_last(y, *axes), spatial_axes=axes[1])
        if axes := gradient_axes(node):
            step = step._replace(planar=not has_channels_last(y, *axes))
        if has_indices(node):
            result = step.operation(step.arguments, step.call_views).result
            self._later[node, 1] = self._temporary_like(result._replace(dtype=INT64).fresh())
            step = step._replace(outputs=(y, self._later[node, 1]))
        if y.size:
            self.steps.append(step)
        return y
