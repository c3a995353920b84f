"""Branches and loops, in Python on real arrays. Each comes with its graphs as functions from lists to lists."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from .._operations.dtypes import FLOAT32, INT64
from ._reading import Operator, Tensor, attributes_of
from ._types import narrowed


class Body(Protocol):
    inputs: list[Tensor]
    outputs: list[Tensor]

    def __call__(self, values: Sequence[Any]) -> list[Any]: ...


def _the_one(name: str, array: np.ndarray) -> Any:
    if getattr(array, "size", 0) != 1:
        raise ValueError(f"{name} must be a tensor with one element.")
    return array.item()


def branch_for(condition: np.ndarray) -> str:
    return "then_branch" if _the_one("the condition", condition) else "else_branch"


def _if(condition: np.ndarray, **branches: Body) -> list[Any]:
    return branches[branch_for(condition)]([])


def _stacked(steps: list[Any], declared: Tensor, axis: int = 0) -> np.ndarray:
    """After no step at all, only the body's declaration can give the shape. As in ONNX Runtime, a named axis is 0."""
    if steps:
        return np.stack(steps, axis)
    sizes = [size if type(size) is int else 0 for size in declared.shape or ()]
    return np.moveaxis(np.empty((0, *sizes), declared.dtype or FLOAT32), 0, axis)


def _columns(rows: list[list[Any]], count: int) -> list[list[Any]]:
    """From the results of each call of a body, the values of each of its `count` results."""
    return [[narrowed(row[number]) for row in rows] for number in range(count)]


def _loop(most: np.ndarray | None = None, condition: np.ndarray | None = None, *carried: Any, body: Body) -> list[Any]:
    """As in ONNX Runtime, the count has as many axes as the body declares, and the body can always end the loop."""
    count_shape, condition_shape = ((1,) * len(tensor.shape or ()) for tensor in body.inputs[:2])
    goes_on = condition is None or _the_one("the condition", condition)
    state, rows, declared = list(carried), [], body.outputs[1 + len(carried) :]
    for count in itertools.count() if most is None else range(_the_one("the trip count", most)):
        if not goes_on:
            break
        verdict, *results = body([np.full(count_shape, count, INT64), np.ones(condition_shape, bool), *state])
        goes_on, state = _the_one("the condition", verdict), results[: len(state)]
        rows.append(results[len(state) :])
    return [*state, *map(_stacked, _columns(rows, len(declared)), declared)]


def _scan(
    *inputs: Any,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> list[Any]:
    def with_settings(values: Sequence[Any], axes: Sequence[int], directions: Sequence[int]) -> Any:
        return zip(values, axes or [0] * len(values), directions or [0] * len(values), strict=True)

    state, scanned = list(inputs[:-num_scan_inputs]), []
    for x, axis, is_reversed in with_settings(inputs[-num_scan_inputs:], scan_input_axes, scan_input_directions):
        scanned.append(np.moveaxis(narrowed(x), axis, 0)[:: -1 if is_reversed else 1])
    if len(lengths := {len(x) for x in scanned}) > 1:
        raise ValueError(f"the scanned inputs must have one length, got {sorted(lengths)}.")
    rows = []
    for step in range(len(scanned[0])):
        results = body([*state, *(x[step, ...] for x in scanned)])
        state = results[: len(state)]
        rows.append(results[len(state) :])
    settings = with_settings(_columns(rows, len(body.outputs) - len(state)), scan_output_axes, scan_output_directions)
    return state + [
        _stacked(steps[:: -1 if is_reversed else 1], declared, axis)
        for (steps, axis, is_reversed), declared in zip(settings, body.outputs[len(state) :], strict=True)
    ]


def _sequence_map(*inputs: Any, body: Body) -> list[Any]:
    """A tensor among the inputs goes to every call of the body."""
    columns = [each if isinstance(each, list) else [each] * len(inputs[0]) for each in inputs]
    return _columns([body(items) for items in zip(*columns, strict=True)], len(body.outputs))


OPERATORS: dict[str, Callable[..., list[Any]]] = {"If": _if, "Loop": _loop, "Scan": _scan, "SequenceMap": _sequence_map}


def check(operator: Operator) -> None:
    """ONNX's checker cannot check one such node apart from the model, so this checks what running it relies on."""
    kind, inputs, outputs = operator.kind, len(operator.inputs), len(operator.outputs)
    attributes, graphs = attributes_of(operator), {"then_branch", "else_branch"} if kind == "If" else {"body"}
    wanted = {"If": (0, outputs), "Loop": (max(inputs, 2), 1 + outputs)}.get(kind, (inputs, outputs))
    scanned = attributes.get("num_scan_inputs", 0)
    if operator.graphs.keys() != graphs or not attributes.keys() <= operator.schema.attributes.keys():
        fault = f"needs the graphs {sorted(graphs)}, and only the attributes that its operator has"
    elif any((len(graph.inputs), len(graph.outputs)) != wanted for graph in operator.graphs.values()):
        fault = "needs graphs with {} inputs and {} outputs".format(*wanted)
    elif kind == "If" and (inputs != 1 or not operator.inputs[0]):
        fault = "needs one condition"
    elif kind == "Scan" and not 0 < scanned <= inputs <= outputs + scanned:
        fault = "needs num_scan_inputs, and an output for each of its other inputs"
    elif kind == "Loop" and outputs < inputs - 2:
        fault = "needs an output for each value that it carries"
    else:
        return
    raise ValueError(f"the node {operator} is invalid: it {fault}.")
