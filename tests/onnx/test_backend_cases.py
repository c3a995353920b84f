"""ONNX's own node tests pass."""

import copy
import re

import numpy as np
import onnx
import pytest

import numbakernels as nk

from .backend_cases import ALL_CASES, CASES, obstacle

DIFFERENT = {
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "it counts ceil-mode overhang; PyTorch and we do not"
    ),
    "test_attention_4d_causal_fp16_expanded": "its expected values are rounded to float16 after each node",
}
QUANTIZED = [name for name in CASES if re.match("test_(qlinear|convinteger|(de)?quantizelinear)", name)]


def as_array(value):
    if value is None or isinstance(value, list):
        return value and list(map(as_array, value))
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.long] * ("_expanded" in name)) for name in CASES]
)
def test_node(name, request):
    """An expanded case spells its operator out in simpler ones."""
    if name in DIFFERENT:
        request.applymarker(pytest.mark.xfail(reason=DIFFERENT[name], strict=True))
    case = CASES[name]
    model = nk.onnx.load(case.model)
    for inputs, outputs in case.data_sets:
        results = model(*map(as_array, inputs))
        for result, expected in zip(results if len(outputs) > 1 else [results], map(as_array, outputs), strict=True):
            assert type(result) is type(expected)
            for ours, theirs in zip(result, expected, strict=True) if type(result) is list else [(result, expected)]:
                np.testing.assert_allclose(ours, theirs, case.rtol, max(case.atol, 1e-6), strict=True)


def test_the_other_cases_are_refused_clearly():
    for case in ALL_CASES:
        if obstacle(case) not in (None, "random draws"):
            with pytest.raises(nk.UnsupportedError):
                nk.onnx.load(case.model)


@pytest.mark.parametrize("name", QUANTIZED)
def test_quantized_node_with_constant_weights_and_scales(name):
    """Only then does it take the 8-bit kernels."""
    model, ((inputs, (expected,)),) = copy.deepcopy(CASES[name].model), CASES[name].data_sets
    for info, value in zip(model.graph.input[1:], inputs[1:], strict=True):
        model.graph.initializer.append(onnx.numpy_helper.from_array(as_array(value), info.name))
    del model.graph.input[1:]
    np.testing.assert_array_equal(nk.onnx.load(model)(as_array(inputs[0])), as_array(expected), strict=True)
