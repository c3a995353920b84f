"""ONNX's own node tests, from its installed package, for every operator that is native."""

import copy
import importlib
import pkgutil
import re
import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case import node

import numbakernels as nk
from numbakernels.onnx._operators import OPERATORS

MODULES = {name.lower() for name in OPERATORS} | {"batchnorm", "instancenorm"}
with warnings.catch_warnings(action="ignore"):
    for module in pkgutil.iter_modules(node.__path__):
        if module.name.replace("_", "") in MODULES:
            importlib.import_module(f"{node.__name__}.{module.name}")


def holds_numbers(case):
    """Of NumPy's own dtypes, which leaves out strings, sequences, bfloat16 and floats or integers of under a byte."""
    types = [info.type for info in (*case.model.graph.input, *case.model.graph.output)]
    if any(each.WhichOneof("value") != "tensor_type" for each in types):
        return False
    dtypes = [onnx.helper.tensor_dtype_to_np_dtype(each.tensor_type.elem_type) for each in types]
    return all(dtype.kind in "fiub" and dtype.isbuiltin == 1 for dtype in dtypes)


CASES = {case.name: case for case in node._NodeTestCases if holds_numbers(case)}
DIFFERENT = {
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "it counts ceil-mode overhang; PyTorch and we do not"
    ),
    **{
        name: "its graph rounds a sum to float16, where the expected values do not"
        for name in CASES
        if re.fullmatch("test_logsoftmax_small_log_probability_float16_axis_.*_expanded(_ver18)?", name)
    },
}


QUANTIZED = [name for name in CASES if re.match("test_(qlinear|convinteger|(de)?quantizelinear)", name)]


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def test_every_native_operator_has_cases():
    assert {operator.op_type for case in CASES.values() for operator in case.model.graph.node} >= OPERATORS.keys()


@pytest.mark.filterwarnings("ignore:.*reference evaluator")
@pytest.mark.parametrize("name", CASES)
def test_node(name, request):
    if name in DIFFERENT:
        request.applymarker(pytest.mark.xfail(reason=DIFFERENT[name], strict=True))
    case = CASES[name]
    model = nk.onnx.load(case.model)
    for inputs, outputs in case.data_sets:
        results = model(*map(as_array, inputs))
        for result, expected in zip(results if len(outputs) > 1 else [results], outputs, strict=True):
            np.testing.assert_allclose(result, as_array(expected), case.rtol, max(case.atol, 1e-6), strict=True)


@pytest.mark.filterwarnings("ignore:.*reference evaluator")
@pytest.mark.parametrize("name", QUANTIZED)
def test_quantized_node_with_constant_weights_and_scales(name):
    """Only then does it take the 8-bit kernels."""
    model, ((inputs, (expected,)),) = copy.deepcopy(CASES[name].model), CASES[name].data_sets
    for info, value in zip(model.graph.input[1:], inputs[1:], strict=True):
        model.graph.initializer.append(onnx.numpy_helper.from_array(as_array(value), info.name))
    del model.graph.input[1:]
    np.testing.assert_array_equal(nk.onnx.load(model)(as_array(inputs[0])), as_array(expected), strict=True)
