"""Runs nodes in order as NumPy-style code, which a Network traces like any other function.

Constants are real arrays, so a node that depends only on constants is computed once, during the trace.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .._graph import trees
from .._graph.functions import accepts, signature_of
from .._graph.numpy_steps import are_known
from .._operations.arguments import UnsupportedError
from ._analysis import last_uses
from ._control import branch_for
from ._operators import OPERATORS
from ._operators.quantization import ON_INTEGERS, Quantized, as_real
from ._reading import Operator, attributes_of, names_of
from ._sizes import Sizes, as_operands, computed, real_array
from ._types import Widened, is_narrow, widened


def _keywords(function: Any, attributes: dict[str, Any], context: dict[str, Any]) -> dict[str, Any]:
    parameters = signature_of(function).parameters
    return attributes | {name: value for name, value in context.items() if name in parameters}


def _by_table(table: dict[str, Any], kind: str, inputs: list[Any], attributes: dict, context: dict[str, Any]) -> Any:
    if (function := table.get(kind)) is None:
        return NotImplemented
    keywords = _keywords(function, attributes, context)
    # A later opset may have given the operator an input or an attribute that ours lacks.
    return function(*inputs, **keywords) if accepts(function, inputs, keywords) else NotImplemented


def _on_sizes(kind: str, attributes: dict[str, Any], context: dict[str, Any], *inputs: Any) -> Any:
    return OPERATORS[kind](*inputs, **_keywords(OPERATORS[kind], attributes, context))


def kept(value: Any) -> Any:
    """Prepares a result for later nodes: a traced one of a narrow type is widened, and a constant is made read-only."""
    if isinstance(value, Quantized | Widened | Sizes):
        return value
    if not are_known(value):
        return Widened(widened(value), value.dtype) if is_narrow(value.dtype) else value
    array = np.asarray(value)
    if isinstance(base := array.base, np.ndarray):
        if array.nbytes < base.nbytes:  # a small slice must not keep a large array alive
            array = array.copy()
        else:
            base.flags.writeable = False
    array.flags.writeable = False  # or tracing would copy it for each reader
    return array


def _with_narrow_types(operator: Operator, types: list[Any], results: list[Any]) -> list[Any]:
    """An output has a narrow input's type if the operator's schema gives them the same type parameter."""
    types = [dtype if dtype is not None and is_narrow(dtype) else None for dtype in types]
    if operator.proto.domain or all(dtype is None for dtype in types):  # only standard operators have a schema
        return results
    schema = operator.schema
    narrow = {formal.type_str: dtype for formal, dtype in zip(schema.inputs, types, strict=False) if dtype is not None}
    parameters = [formal.type_str for formal in schema.outputs]
    dtypes = [narrow.get(parameters[min(number, len(parameters) - 1)]) for number in range(len(results))]
    return [
        result if dtype is None or is_narrow(result.dtype) else Widened(result, dtype)
        for result, dtype in zip(results, dtypes, strict=True)
    ]


def _results(operator: Operator, inputs: list[Any], attributes: dict[str, Any], context: dict[str, Any]) -> Any:
    if operator.kind in ("Shape", "Size") or any(isinstance(each, Sizes) for each in inputs):
        run = functools.partial(_on_sizes, operator.kind, attributes, context | {"any_traced": None})
        if (results := computed(operator.kind, inputs, run)) is not NotImplemented:
            return results
        inputs = as_operands(operator, inputs)
    if any(isinstance(each, Quantized) for each in inputs):
        if (results := _by_table(ON_INTEGERS, operator.kind, inputs, attributes, context)) is not NotImplemented:
            return results
        inputs = list(map(as_real, inputs))
    if (results := _by_table(OPERATORS, operator.kind, inputs, attributes, context)) is NotImplemented:
        raise UnsupportedError(f"its form in opset {operator.opset} with {sorted(attributes)} is not supported.")
    return results


@contextlib.contextmanager
def naming(operator: Operator, inputs: Sequence[Any]) -> Iterator[None]:
    """Puts the node and the shapes of its inputs into the message of an error."""
    try:
        yield
    except (ValueError, TypeError, IndexError, RuntimeError, ZeroDivisionError) as error:
        arrays = (real_array(as_real(each)) for each in trees.leaves(inputs) if each is not None)
        shapes = ", ".join(str(np.shape(widened(array))) for array in arrays)
        kind = UnsupportedError if isinstance(error, UnsupportedError) else ValueError
        raise kind(f"the node {operator} fails on inputs of shapes {shapes}: {error}") from error


def run_node(
    operator: Operator, attributes: dict[str, Any], given: list[Any], any_traced: Any, keep: Callable[[Any], Any]
) -> list[Any]:
    """Runs a node on tensors. `keep` prepares each result for later nodes."""
    if any(type(each) is list for each in given):
        raise ValueError(f"the node {operator} is given a sequence, but takes tensors.")
    if given and given[0] is None and operator.inputs[0]:
        raise ValueError(f"the node {operator} is given an empty optional, but takes tensors.")
    inputs, types = list(map(widened, given)), [None if each is None else each.dtype for each in given]
    context = {"opset": operator.opset, "outputs": len(operator.outputs), "types": types, "any_traced": any_traced}
    with naming(operator, inputs):
        results = _results(operator, inputs, attributes, context)
    results = list(map(keep, results if isinstance(results, tuple | list) else [results]))
    return _with_narrow_types(operator, types, results)


class Interpreter:
    """Its nodes can all be traced, so the condition of a branch among them is a constant or follows from Numbers."""

    def __init__(self, operators: Sequence[Operator], outputs: Sequence[str]) -> None:
        self._operators, self._outputs, self._last_uses = operators, outputs, last_uses(operators, outputs)
        self._attributes = list(map(attributes_of, operators))
        self._branches = [
            {name: Interpreter(graph.operators, names_of(graph.outputs)) for name, graph in operator.graphs.items()}
            for operator in operators
        ]

    @np.errstate(all="ignore")
    def __call__(self, values: dict[str, Any], any_traced: Any) -> list[Any]:
        """It changes `values`, which must hold all that the nodes read."""
        for operator, attributes, branches, spent in zip(
            self._operators, self._attributes, self._branches, self._last_uses, strict=True
        ):
            operands: list[Any] = [values[name] if name else None for name in operator.inputs]
            if branches:
                with naming(operator, operands):
                    branch = branches[branch_for(*operands)]
                results = branch({name: values[name] for name in operator.reads}, any_traced)
            elif operator.kind == "Identity":  # its value need not be a tensor
                results = operands
            else:
                results = run_node(operator, attributes, operands, any_traced, kept)
            values.update(zip(operator.outputs, results, strict=False))
            for name in spent:
                values.pop(name, None)
        return [values[name] for name in self._outputs]
