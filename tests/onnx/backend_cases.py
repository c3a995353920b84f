"""ONNX's own node tests, from its installed package, and why some of them cannot run here."""

import collections
import importlib
import pkgutil
import re
import warnings

import onnx
from onnx.backend.test.case import node

with warnings.catch_warnings(action="ignore"):
    for module in pkgutil.walk_packages(node.__path__, f"{node.__name__}."):
        importlib.import_module(module.name)

RANDOM = {"Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}
_LACKING = {"DequantizePacked", "FlexAttention", "ImageDecoder"}


def _element_type(declared):
    while (kind := declared.WhichOneof("value")) != "tensor_type":
        declared = getattr(declared, kind).elem_type
    return onnx.TensorProto.DataType.Name(declared.tensor_type.elem_type)


def obstacle(case):
    graph = case.model.graph
    types, kinds = {_element_type(info.type) for info in (*graph.input, *graph.output)}, {n.op_type for n in graph.node}
    if "STRING" in types:
        return "strings"
    if not all(re.fullmatch("BOOL|DOUBLE|FLOAT(16)?|U?INT(8|16|32|64)", name) for name in types):
        return "types that NumPy lacks"
    if kinds & _LACKING or any(operator.domain for operator in graph.node):
        return "other operators"
    if any(not each.domain and each.version < 9 for each in case.model.opset_import):
        return "old opsets"
    if kinds & RANDOM or re.fullmatch("test_training_dropout(_default)?(_mask)?", case.name):
        return "random draws"
    return None


ALL_CASES = node._NodeTestCases
CASES = {case.name: case for case in ALL_CASES if not obstacle(case)}

if __name__ == "__main__":
    print(len(ALL_CASES), "cases:", dict(collections.Counter(obstacle(case) or "run" for case in ALL_CASES)))
