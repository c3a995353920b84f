"""Models of one node, and the ways to vary one across its attributes, opsets and dtypes."""

import itertools
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

import numbakernels as nk

OLDEST_OPSET = 9
NEWEST_OPSET = min(onnx.defs.onnx_opset_version(), 28)  # ONNX Runtime has no later one


class Each(tuple):
    """Stands for each of its values in turn. None leaves the input or attribute out."""

    def __new__(cls, *values):
        return super().__new__(cls, values)


def type_name(dtype):
    return f"tensor({onnx.TensorProto.DataType.Name(helper.np_dtype_to_tensor_dtype(dtype)).lower()})"


class Node(NamedTuple):
    kind: str
    inputs: tuple
    attributes: dict
    opset: int = 21
    outputs: int = 1

    def __repr__(self):
        inputs = [x if x is None else x.tolist() if x.size < 9 else f"{x.dtype}{x.shape}" for x in self.inputs]
        return f"{self.kind}-{self.opset} {inputs} {self.attributes}"

    def feeds(self, count):
        return {f"x{i}": x for i, x in enumerate(self.inputs[:count]) if x is not None}

    def model(self, fed):
        """So many inputs are fed, and the others are constants."""
        feeds, constants = self.feeds(fed), self.feeds(None)
        names = ["" if x is None else f"x{i}" for i, x in enumerate(self.inputs)]
        while names and not names[-1]:
            names.pop()
        results = [f"y{i}" for i in range(self.outputs)]
        graph = helper.make_graph(
            [helper.make_node(self.kind, names, results, **self.attributes)],
            "node",
            [
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
                for name, x in feeds.items()
            ],
            list(map(helper.make_empty_tensor_value_info, results)),
            [numpy_helper.from_array(x, name) for name, x in constants.items() if name not in feeds],
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)

    def run(self, fed=1):
        results = nk.onnx.load(self.model(fed))(**self.feeds(fed))
        return list(results) if self.outputs > 1 else [results]

    def is_valid(self):
        """By the schema of its opset, with its types."""
        schema = onnx.defs.get_schema(self.kind, self.opset)
        given = max((i + 1 for i, x in enumerate(self.inputs) if x is not None), default=0)
        pairs = [(x, formal) for x, formal in zip(self.inputs, schema.inputs, strict=False) if x is not None]
        required = {name for name, each in schema.attributes.items() if each.required}
        return (
            not schema.deprecated
            and schema.min_input <= given <= schema.max_input
            and self.outputs <= schema.max_output
            and required <= self.attributes.keys() <= schema.attributes.keys()
            and all(type_name(x.dtype) in formal.types for x, formal in pairs)
        )


def as_array(value, dtype):
    """Arrays of float32 and Python's floats take the dtype."""
    if value is None:
        return None
    array = np.asarray(value, None if hasattr(value, "dtype") or np.asarray(value).dtype != float else "f4")
    return array.astype(dtype) if array.dtype == "f4" else array


def in_opset(kind, inputs, settings, opset, outputs, dtype):
    """A setting is an attribute, or else the input of that name."""
    formals = onnx.defs.get_schema(kind, opset).inputs
    attributes = {name: value for name, value in settings.items() if value is not None}
    named = [attributes.pop(each.name, None) for each in formals[len(inputs) :]]
    is_fixed = [each.types == {"tensor(float)"} for each in formals] + [False] * len(inputs)
    arrays = (as_array(x, "f4" if fixed else dtype) for x, fixed in zip([*inputs, *named], is_fixed, strict=False))
    return Node(kind, tuple(arrays), attributes, opset, outputs)


def revisions(kind, opsets):
    schemas = [each for each in onnx.defs.get_all_schemas_with_history() if (each.domain, each.name) == ("", kind)]
    firsts = {max(each.since_version, opsets.start, OLDEST_OPSET) for each in schemas}
    return sorted(opset for opset in firsts if opset in opsets and opset <= NEWEST_OPSET)


class Family(NamedTuple):
    """Nodes of one operator: every combination of its settings, in every opset that has revised it."""

    kind: str
    inputs: tuple
    settings: dict
    outputs: int
    dtypes: str
    opsets: range

    def nodes(self):
        choices = [each if isinstance(each, Each) else [each] for each in (*self.inputs, *self.settings.values())]
        opsets, count = revisions(self.kind, self.opsets), len(self.inputs)
        for values, opset, dtype in itertools.product(itertools.product(*choices), opsets, self.dtypes.split()):
            settings = dict(zip(self.settings, values[count:], strict=True))
            if (node := in_opset(self.kind, values[:count], settings, opset, self.outputs, dtype)).is_valid():
                yield node
