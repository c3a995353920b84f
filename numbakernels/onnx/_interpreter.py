"""Goes through a model's nodes as NumPy-style code. Constants are arrays, so whatever depends on them alone folds."""

import inspect
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import numpy as np
import onnx
from onnx import helper, version_converter

from .._api.network import ByValue
from .._backends.arrays import Traced
from .._graph import numpy_steps
from .._runtime.warning import warn_caller
from ._operators import OPERATORS
from ._operators.quantization import ON_INTEGERS, Quantized, as_real
from ._reading import Model, Operator, attributes_of

_OLDEST_REFERENCE_OPSET = 13  # the evaluator gives many older operators their later meanings
_signature = cache(inspect.signature)


def _described(name: str, value: Any) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)


def _reference(operator: Operator, opset: int, inputs: list[Any]) -> Callable[..., list[Any]]:
    from onnx.reference import ReferenceEvaluator  # it is slow to import

    sources = [
        _described(name, value) for name, value in dict(zip(operator.inputs, inputs, strict=True)).items() if name
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in operator.outputs if name]
    graph = helper.make_graph([operator.proto], operator.kind, sources, results)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
    if opset < _OLDEST_REFERENCE_OPSET:
        model = version_converter.convert_version(model, _OLDEST_REFERENCE_OPSET)
    evaluator = ReferenceEvaluator(model)

    def run(*arrays: Any) -> list[Any]:
        values = iter(evaluator.run(None, dict(zip(operator.inputs, arrays, strict=False))))
        return [next(values) if name else np.empty(0) for name in operator.outputs]

    return run


def _is_traced(value: Any) -> bool:
    return isinstance(value, Traced)


def _is_random(operator: Operator) -> bool:
    return operator.kind.startswith("Random") or operator.kind in ("Bernoulli", "Multinomial", "Dropout")


class Interpreter:
    def __init__(self, model: Model) -> None:
        self._model, self._warned = model, set[str]()
        self._attributes = [attributes_of(operator) for operator in model.operators]

    def warn_of(self, kinds: Iterable[str]) -> None:
        for kind in sorted(set(kinds) - self._warned):
            self._warned.add(kind)
            warn_caller(f"{kind} runs through ONNX's reference evaluator, which is slow.")

    def _natively(
        self, table: dict[str, Any], operator: Operator, attributes: dict[str, Any], inputs: list[Any]
    ) -> Any:
        """An operator's function may ask for the `opset` and the number of `outputs`, and may decline."""
        if (function := table.get(operator.kind)) is None:
            return NotImplemented
        signature, context = _signature(function), {"opset": self._model.opset, "outputs": len(operator.outputs)}
        keywords = attributes | {name: value for name, value in context.items() if name in signature.parameters}
        try:
            signature.bind(*inputs, **keywords)
        except TypeError:  # it has an attribute that ours lacks
            return NotImplemented
        return function(*inputs, **keywords)

    def _by_reference(self, operator: Operator, inputs: list[Any], any_traced: Any) -> Any:
        run = _reference(operator, self._model.opset, inputs)
        if _is_random(operator) and any_traced is not None:  # it must not fold
            inputs = [*inputs, any_traced]
        if not any(map(_is_traced, inputs)):
            return run(*inputs)
        self.warn_of([operator.kind])
        return numpy_steps.call(operator.kind, run, *inputs)

    def _run(self, operator: Operator, attributes: dict[str, Any], inputs: list[Any], any_traced: Any) -> list[Any]:
        try:
            results: Any = NotImplemented
            if any(isinstance(each, Quantized) for each in inputs):
                results = self._natively(ON_INTEGERS, operator, attributes, inputs)
            if results is NotImplemented:
                results = self._natively(OPERATORS, operator, attributes, inputs := list(map(as_real, inputs)))
            if results is NotImplemented:
                results = self._by_reference(operator, inputs, any_traced)
        except (ValueError, TypeError, IndexError, RuntimeError, ZeroDivisionError) as error:
            shapes = ", ".join(str(np.shape(as_real(each))) for each in inputs if each is not None)
            raise ValueError(f"the node {operator} fails on inputs of shapes {shapes}: {error}") from error
        results = results if isinstance(results, tuple | list) else [results]
        return [result if isinstance(result, Traced | Quantized) else np.asarray(result) for result in results]

    @np.errstate(all="ignore")
    def __call__(self, /, **inputs: Any) -> Any:
        given = {name: value.array if isinstance(value, ByValue) else value for name, value in inputs.items()}
        values, any_traced = self._model.initializers | given, next(filter(_is_traced, given.values()), None)
        for operator, attributes in zip(self._model.operators, self._attributes, strict=True):
            operands = [values[name] if name else None for name in operator.inputs]
            values.update(zip(operator.outputs, self._run(operator, attributes, operands, any_traced), strict=False))
        results = tuple(as_real(values[output.name]) for output in self._model.outputs)
        for (name, dtype, _), result in zip(self._model.outputs, results, strict=True):
            if dtype is not None and result.dtype != dtype:
                raise ValueError(f'the model declares its output "{name}" as {dtype}, but makes {result.dtype}.')
        return results if len(results) > 1 else results[0]
