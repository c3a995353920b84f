import itertools

import numpy as np

import numbakernels as nk
from numbakernels.quantized import Affine, ConvPlan, dequantize, quantize

from .. import reference
from ..support import (
    arrange,
    assert_close,
    check_conv,
    disguise,
    layout_of,
    pick,
    random_conv,
    random_windows,
    restore,
    sample,
)
from .special_kernels import preferring


def random_affine(rng, scale, dtype):
    return Affine(scale * rng.uniform(0.5, 2), pick(rng, 0, int(sample(rng, (), dtype))), dtype)


def assert_rounded(actual, steps, context=""):
    """Only a number that lies nearly halfway may round the other way."""
    assert actual.shape == steps.shape, context
    assert np.abs(actual - steps).max(initial=0) <= 0.501, context


def check_integer_sums(rng, channels_last, dtypes=("u1", "i1"), rank=2):
    x, weight, settings = random_conv(rng, "direct", pick(rng, *dtypes), rank)
    with preferring(rng, "direct_int8"):
        check_conv(x, sample(rng, weight.shape, pick(rng, *dtypes)), settings, channels_last)


def check_quantized_layer(rng, channels_last, dtypes=("u1", "i1"), rank=2, wrap=np.asarray):
    x, weight, given = random_conv(rng, pick(rng, "direct", "direct", "depthwise"), pick(rng, *dtypes), rank)
    settings = {name: given[name] for name in ("stride", "padding", "dilation", "groups")}
    settings["activation"] = pick(rng, None, None, "relu", "relu6", (-1, 2), "hardswish")
    weight, shape = sample(rng, weight.shape, pick(rng, "i1", "i1", *dtypes)), pick(rng, (), len(weight))
    source, scales = random_affine(rng, 0.02, x.dtype), rng.uniform(0.01, 0.02, shape).astype("f4")
    zero_points = pick(rng, 0, 0, sample(rng, shape, weight.dtype))
    bias = pick(rng, None, rng.integers(-9999, 9999, len(weight)))
    real_weight = ((weight.T - np.float64(zero_points)) * scales).T
    real_bias = None if bias is None else bias * scales.astype(float) * source.scale
    expected = reference.conv(reference.dequantize(x, source), real_weight, real_bias, **settings)
    target = pick(rng, None, *[random_affine(rng, np.abs(expected).max() / 200 + 0.01, pick(rng, *dtypes))] * 3)
    scaling = {"input": source, "weight_scale": scales, "weight_zero_point": zero_points, "output": target}
    plan = ConvPlan(wrap(weight), bias, **settings, **scaling, layout=layout_of(rank, channels_last))
    image, context = wrap(arrange(x, channels_last)), (x.shape, plan)
    y = plan(image)
    assert y.dtype == (target.dtype if target else np.float32)
    if target:
        assert_rounded(restore(y, channels_last), reference.steps_of(expected, target), context)
    else:
        assert_close(restore(y, channels_last), expected, scale=1, context=context)
    out = np.empty((*y.shape, 2), y.dtype)[..., 0]
    assert_close(plan(image, out=out), y, scale=1, context=context)


def check_integer_winograd(rng, channels_last, dtypes=("u1", "i1")):
    """It is exact, so a quantised layer must give the bytes that the direct product gives."""
    rank = pick(rng, 2, 2, 2, 3)
    sizes, kernel, settings = random_windows(rng, rank, kernel=(1, 3, 3)[-rank:], plain=True)
    x = sample(rng, (pick(rng, 1, 2), 2 * int(rng.integers(1, 40)), *sizes), pick(rng, *dtypes))
    weight = sample(rng, (int(rng.integers(1, 90)), x.shape[1], *kernel), pick(rng, *dtypes))
    extras = {"padding_mode": pick(rng, "zeros", *reference.PAD_MODES), "bias": rng.integers(-999, 999, len(weight))}
    check_conv(x, weight, settings | extras, channels_last, "winograd", lambda array: disguise(rng, array))
    scaling = {"input": random_affine(rng, 0.02, x.dtype), "weight_scale": 0.01, "output": Affine(0.5, 128)}
    zero_point, results = sample(rng, (), weight.dtype), []
    for kernel_name in "integer_winograd", "direct_int8":
        with preferring(rng, kernel_name) as taken:
            layout = layout_of(rank, channels_last)
            plan = ConvPlan(weight, **settings, **scaling, weight_zero_point=zero_point, layout=layout)
            results.append(plan(arrange(x, channels_last)))
        assert taken
    np.testing.assert_array_equal(*results)


def check_weights_of_7_bits():
    """Pairs of the largest products come near 16 bits, and those of one more bit exceed them."""
    rng = np.random.default_rng(0)
    for largest, dtype in itertools.product((63, 64, 65, 127), ("u1", "i1")):
        x = np.where(rng.random((1, 9, 9, 70)) < 0.9, np.iinfo(dtype).max, sample(rng, (1, 9, 9, 70), dtype))
        weight = rng.integers(-largest, largest + 1, (40, 70, 2, 2), np.int8)
        weight[0], weight[1] = largest, -largest
        plan = ConvPlan(weight, input=Affine(1, 0, dtype), weight_scale=1, output=None, layout="NHWC")
        np.testing.assert_array_equal(restore(plan(x), True), reference.conv(restore(x, True), weight))


def check_stencils_between_bytes(rng, channels_last, dtypes=("u1", "i1"), sizes=(1, 3, 3, 3, 4, 5, 7, 17)):
    """Depthwise layers, and narrow groups on planes. The largest window's sums are not exact in float32."""
    size, stride, dilation = pick(rng, *sizes), pick(rng, 1, 1, 2), pick(rng, 1, 1, 1, 2)
    groups, inputs, outputs = nk.info()["lanes"] + int(rng.integers(30)), 1, 1
    if not channels_last:
        groups, inputs, outputs = int(rng.integers(2, 6)), pick(rng, 1, 1, 3), pick(rng, 1, 1, 2)
    width = size + int(rng.integers(pick(rng, 20, 20, 300) if not channels_last else 20))
    x = sample(rng, (2, groups * inputs, size + int(rng.integers(20)), width), pick(rng, *dtypes))
    weight = sample(rng, (groups * outputs, inputs, size, size), "i1")
    bias, scales = rng.integers(-9999, 9999, len(weight)), rng.uniform(0.01, 0.02, len(weight)).astype("f4")
    source, target = random_affine(rng, 1 / 64, x.dtype), random_affine(rng, size / 20, pick(rng, *dtypes))
    settings = {"stride": (stride, stride), "dilation": (dilation, dilation), "padding": "same", "groups": groups}
    settings["activation"] = pick(rng, None, "relu6")
    real_weight, real_bias = (weight.T * scales.astype(float)).T, bias * scales.astype(float) * source.scale
    expected = reference.conv(reference.dequantize(x, source), real_weight, real_bias, **settings)
    scaling = {"input": source, "weight_scale": scales, "output": target}
    for kernel in ["across_channels"] if channels_last else ["along_rows", "planes_in_place"]:
        with preferring(rng, kernel):
            plan = ConvPlan(weight, bias, **settings, **scaling, layout=layout_of(2, channels_last))
            y = restore(plan(arrange(x, channels_last)), channels_last)
        assert_rounded(y, reference.steps_of(expected, target), (kernel, x.shape, plan))


def check_conversions(rng, dtype):
    q, x = random_affine(rng, 0.02, dtype), 3 * sample(rng, (2, int(rng.integers(1, 99)), 7), pick(rng, "f4", "f8"))
    stored = quantize(disguise(rng, x), q)
    assert stored.dtype == dtype
    assert_rounded(stored, reference.steps_of(x, q))
    assert_close(dequantize(disguise(rng, stored), q), reference.dequantize(stored, q), bound=2e-7)


def check_nothing_saturates(channels_last, pairs=((255, -128), (255, 127), (255, 255), (-128, -128), (-128, 255))):
    for pixel, tap in pairs:
        x = np.full((1, 1024, 5, 5), pixel, "u1" if pixel > 0 else "i1")
        weight = np.full((1024, 1024, 3, 3), tap, "u1" if tap > 127 else "i1")
        for groups, taps in (1, weight[:32]), (1024, weight[:, :1]):
            plan = nk.ConvPlan(taps, groups=groups, layout=layout_of(2, channels_last))
            assert set(plan(arrange(x, channels_last)).flat) == {pixel * tap * taps[0].size}
