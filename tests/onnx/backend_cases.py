"""ONNX's own node tests, from its installed package, as far as they can run here."""

import importlib
import pkgutil
import re
import warnings

import onnx
from onnx.backend.test.case import node

from numbakernels.onnx._operators import OPERATORS

MODULES = {name.lower() for name in OPERATORS} | {"batchnorm", "instancenorm", "softmaxcrossentropy"}
with warnings.catch_warnings(action="ignore"):
    for module in pkgutil.iter_modules(node.__path__):
        if module.name.replace("_", "") in MODULES:
            importlib.import_module(f"{node.__name__}.{module.name}")


def holds_numbers(case):
    """Of NumPy's own dtypes, which leaves out strings, sequences, bfloat16 and floats or integers of under a byte."""
    types = [info.type for info in (*case.model.graph.input, *case.model.graph.output)]
    if any(each.WhichOneof("value") != "tensor_type" for each in types):
        return False
    names = [onnx.TensorProto.DataType.Name(each.tensor_type.elem_type) for each in types]
    return all(re.fullmatch("BOOL|DOUBLE|FLOAT(16)?|U?INT(8|16|32|64)", name) for name in names)


def can_run(case):
    """Some cases have an opset that we refuse, or are expanded to control flow. Random draws are never the same."""
    kinds = {operator.op_type for operator in case.model.graph.node}
    is_random = kinds & RANDOM or re.fullmatch("test_training_dropout(_default)?(_mask)?", case.name)
    return case.model.opset_import[0].version >= 9 and kinds <= OPERATORS.keys() - FOLD_ONLY and not is_random


FOLD_ONLY = {"Compress", "NonMaxSuppression", "NonZero", "Unique"}
RANDOM = {"Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}
CASES = {case.name: case for case in node._NodeTestCases if holds_numbers(case) and can_run(case)}
