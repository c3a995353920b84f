"""Every operator gives what ONNX Runtime gives, across its attributes, opsets and dtypes, folded and traced."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

from numbakernels.onnx._operators import OPERATORS

from .backend_cases import CASES, RANDOM
from .families import FAMILIES

pytestmark = pytest.mark.long
NOT_IN_ONNX_RUNTIME = {"Expm1", "GeGLU", "GroupedMatMul", "Log1p", "LogCumSumExp", "Pack", "SwiGLU", "Unpack"}
STANDARD = {kind for kind in OPERATORS if "." not in kind}  # test_qoperators.py has the others


def by_onnx_runtime(node):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(node.model(None).SerializeToString(), options).run(None, node.feeds(None))


def check(node, expected):
    """With all its inputs constants, with the first one fed, and with all of them fed."""
    has_halves = any(each is not None and each.dtype == np.float16 for each in (*node.inputs, *expected))
    bound = 2e-3 if has_halves else 2e-5
    for fed in {0, 1, len(node.inputs)}:
        for result, wanted in zip(node.run(fed), expected, strict=True):
            tolerance = bound * (wanted.dtype.kind == "f")
            np.testing.assert_allclose(result, wanted, tolerance, tolerance, err_msg=f"{node}, {fed} fed", strict=True)


@pytest.mark.parametrize("kind", sorted(STANDARD - RANDOM - NOT_IN_ONNX_RUNTIME))
def test_operator(kind):
    if not onnx.defs.has(kind):
        pytest.skip("this version of onnx lacks the operator")
    compared = 0
    for node in (node for family in FAMILIES[kind] for node in family.nodes()):
        try:
            expected = by_onnx_runtime(node)
        except NoKernel:  # for that dtype
            continue
        check(node, expected)
        compared += 1
    assert compared


def test_the_others_have_cases_of_onnxs_own():
    kinds = {operator.op_type for case in CASES.values() for operator in case.model.graph.node}
    assert kinds >= set(filter(onnx.defs.has, NOT_IN_ONNX_RUNTIME))
