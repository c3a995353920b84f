"""ONNX's own node tests, through a thin adapter."""

import importlib
import math
import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case import node

import numbakernels as nk

from ..support import layout_of

MODULES = [
    "conv",
    "convtranspose",
    "maxpool",
    "averagepool",
    "lppool",
    "globalaveragepool",
    "globalmaxpool",
    "globallppool",
    "maxunpool",
    "col2im",
]
with warnings.catch_warnings(action="ignore"):
    for module in MODULES:
        importlib.import_module(f"{node.__name__}.{module}")
CASES = {case.name: case for case in node._NodeTestCases}
DIFFERENT = {
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "it counts ceil-mode overhang; PyTorch and we do not"
    ),
    "test_maxunpool_export_4d": "it has four spatial axes, and we have at most three",
}
AUTO_PADS = {b"SAME_UPPER": "same", b"SAME_LOWER": "same_lower", b"VALID": "valid"}


def window(attributes, rank):
    pads = attributes.get("pads", [0] * 2 * rank)
    padding = AUTO_PADS.get(attributes.get("auto_pad"), list(zip(pads[:rank], pads[rank:], strict=True)))
    return {"stride": attributes.get("strides", 1), "padding": padding, "dilation": attributes.get("dilations", 1)}


def ours(name, x):
    return getattr(nk, f"{name}{x.ndim - 2}d")


def pool(name, attributes, x, *args, **more):
    settings = window(attributes, x.ndim - 2) | {"ceil_mode": attributes.get("ceil_mode", 0)}
    return ours(name, x)(x, *args, attributes["kernel_shape"], **settings, **more)


def plane_starts(x, cells):
    """ONNX counts indices through the whole tensor, and we within a plane."""
    return np.arange(math.prod(x.shape[:2])).reshape(x.shape[:2] + (1,) * (x.ndim - 2)) * cells


def max_pool(attributes, x):
    values, indices = pool("max_pool", attributes, x, return_indices=True)
    np.testing.assert_array_equal(pool("max_pool", attributes, x), values)
    if attributes.get("storage_order"):
        indices = np.ravel_multi_index(np.unravel_index(indices, x.shape[2:]), x.shape[2:], order="F")
    return values, indices + plane_starts(x, math.prod(x.shape[2:]))


def conv_transpose(attributes, x, weight, bias=None):
    settings = window(attributes, x.ndim - 2) | {
        "groups": attributes.get("group", 1),
        "output_padding": attributes.get("output_padding", 0),
    }
    if "output_shape" in attributes:
        plain = ours("conv_transpose", x)(x, weight, **settings | {"output_padding": 0}).shape[2:]
        settings["output_padding"] = np.subtract(attributes["output_shape"], plain)
    return ours("conv_transpose", x)(x, weight, bias, **settings)


def max_unpool(attributes, x, indices, output_shape=None):
    settings = window(attributes, x.ndim - 2)
    return ours("max_unpool", x)(
        x, indices, attributes["kernel_shape"], settings["stride"], settings["padding"], output_shape
    )


ADAPTERS = {
    "Conv": lambda a, x, *arrays: ours("conv", x)(x, *arrays, groups=a.get("group", 1), **window(a, x.ndim - 2)),
    "ConvTranspose": conv_transpose,
    "MaxPool": max_pool,
    "AveragePool": lambda a, x: pool("avg_pool", a, x, count_include_pad=a.get("count_include_pad", 0)),
    "LpPool": lambda a, x: pool("lp_pool", a, x, a.get("p", 2)),
    "GlobalAveragePool": lambda _, x: ours("adaptive_avg_pool", x)(x, 1),
    "GlobalMaxPool": lambda _, x: ours("adaptive_max_pool", x)(x, 1),
    "GlobalLpPool": lambda a, x: ours("lp_pool", x)(x, a.get("p", 2), x.shape[2:]),
    "MaxUnpool": max_unpool,
    "Col2Im": lambda a, x, size, block: nk.col2im(
        x, size, block, **window(a, len(size)), layout=layout_of(len(size), False)
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_node(name, request):
    if name in DIFFERENT:
        request.applymarker(pytest.mark.xfail(reason=DIFFERENT[name], strict=True))
    case = CASES[name]
    (operator,) = case.model.graph.node
    attributes = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in operator.attribute}
    for inputs, outputs in case.data_sets:
        results = ADAPTERS[operator.op_type](attributes, *inputs)
        for result, expected in zip(results if isinstance(results, tuple) else [results], outputs, strict=False):
            np.testing.assert_allclose(result, expected, case.rtol, max(case.atol, 1e-6), strict=True)
