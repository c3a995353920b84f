"""Layers on 8-bit integers."""

import pickle

import numpy as np
import pytest

import numbakernels as nk
from numbakernels.quantized import Affine, ConvPlan, dequantize, quantize

from .. import reference
from ..support import (
    ROOT,
    arrange,
    assert_close,
    check_conv,
    disguise,
    layout_of,
    numbers,
    pick,
    random_conv,
    restore,
    sample,
    seeded,
)
from .test_special_kernels import preferring

HALF = Affine(0.5, 128)
WEIGHT = np.int8([[[1, 3]], [[-2, 0]]])


def random_affine(rng, scale, dtype):
    return Affine(scale * rng.uniform(0.5, 2), pick(rng, 0, int(sample(rng, (), dtype))), dtype)


def assert_rounded(actual, steps, context=""):
    """Only a number that lies nearly halfway may round the other way."""
    assert actual.shape == steps.shape, context
    assert np.abs(actual - steps).max(initial=0) <= 0.501, context


def check_integer_sums(rng, channels_last, dtypes=("u1", "i1"), rank=2):
    x, weight, settings = random_conv(rng, "direct", pick(rng, *dtypes), rank)
    with preferring(rng, "direct_words"):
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


def check_depthwise_between_bytes(rng, dtypes=("u1", "i1"), sizes=(1, 3, 3, 4, 5, 17)):
    """Channels come last and fill a vector. The largest window's sums are beyond what float32 holds exactly."""
    channels, size, stride = nk.info()["lanes"] + int(rng.integers(30)), pick(rng, *sizes), pick(rng, 1, 2)
    x = sample(rng, (2, channels, *numbers(rng, 2, size, size + 20)), pick(rng, *dtypes))
    weight, bias = sample(rng, (channels, 1, size, size), "i1"), rng.integers(-9999, 9999, channels)
    source, scales = random_affine(rng, 1 / 64, x.dtype), rng.uniform(0.01, 0.02, channels).astype("f4")
    target = random_affine(rng, size / 20, pick(rng, *dtypes))
    settings = {"stride": (stride, stride), "padding": "same", "groups": channels}
    settings["activation"] = pick(rng, None, "relu6")
    real_weight, real_bias = (weight.T * scales.astype(float)).T, bias * scales.astype(float) * source.scale
    expected = reference.conv(reference.dequantize(x, source), real_weight, real_bias, **settings)
    plan = ConvPlan(weight, bias, **settings, input=source, weight_scale=scales, output=target, layout="NHWC")
    assert_rounded(restore(plan(arrange(x, True)), True), reference.steps_of(expected, target), (x.shape, plan))


def test_random_depthwise_layers_between_bytes():
    for rng in seeded(20):
        check_depthwise_between_bytes(rng)


def check_conversions(rng, dtype):
    q, x = random_affine(rng, 0.02, dtype), 3 * sample(rng, (2, int(rng.integers(1, 99)), 7), pick(rng, "f4", "f8"))
    stored = quantize(disguise(rng, x), q)
    assert stored.dtype == dtype
    assert_rounded(stored, reference.steps_of(x, q))
    assert_close(dequantize(disguise(rng, stored), q), reference.dequantize(stored, q), bound=2e-7)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_random_integer_sums_are_exact(rank, channels_last):
    for rng in seeded(20, rank, channels_last):
        check_integer_sums(rng, channels_last, rank=rank)


def check_nothing_saturates(channels_last, pairs=((255, -128), (255, 127), (255, 255), (-128, -128), (-128, 255))):
    for pixel, tap in pairs:
        x = np.full((1, 1024, 5, 5), pixel, "u1" if pixel > 0 else "i1")
        weight = np.full((1024, 1024, 3, 3), tap, "u1" if tap > 127 else "i1")
        for groups, taps in (1, weight[:32]), (1024, weight[:, :1]):
            plan = nk.ConvPlan(taps, groups=groups, layout=layout_of(2, channels_last))
            assert set(plan(arrange(x, channels_last)).flat) == {pixel * tap * taps[0].size}


def test_nothing_saturates(channels_last):
    check_nothing_saturates(channels_last)


def test_bytes_take_the_dot_products(channels_last):
    x, layout = arrange(np.ones((1, 64, 28, 28), "u1"), channels_last), layout_of(2, channels_last)
    for kernel in (1, 1), (3, 3):
        weight = np.ones((64, 64, *kernel), "i1")
        assert nk.explain(nk.conv2d, x, weight, layout=layout).kernel == "direct_words"
        assert nk.explain(nk.ConvPlan(weight, layout=layout), x).kernel == "direct_words"


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_random_layers_round_as_exact_arithmetic_does(rank, channels_last):
    for rng in seeded(20, rank, channels_last):
        check_quantized_layer(rng, channels_last, rank=rank)


def test_random_layers_on_any_kernel_and_any_array(channels_last, any_candidate):
    for rng in seeded(40, channels_last):
        check_quantized_layer(rng, channels_last, wrap=lambda array, rng=rng: disguise(rng, array))


@pytest.mark.parametrize("dtype", ["u1", "i1"])
def test_random_conversions(dtype):
    for rng in seeded(10, dtype):
        check_conversions(rng, dtype)


def test_halves_round_to_even_and_the_rest_saturates():
    x, q = np.float32([-0.75, -0.25, 0.25, 0.75, 1e30, np.inf, -np.inf, np.nan]), Affine(0.5, 1, np.int8)
    assert quantize(x, q).tolist() == [-1, 1, 1, 3, 127, 127, -128, -128]
    plan = ConvPlan(np.int8([[[1]]]), input=Affine(0.25, 0, np.int8), weight_scale=1, output=q)
    assert plan(np.int8([[-3, -1, 1, 3]])).tolist() == [[-1, 1, 1, 3]]
    steep = ConvPlan(np.int8([[[127]]]), input=Affine(1e9, 0, np.int8), weight_scale=1e9, output=q)
    assert steep(np.int8([[-3, 0, 3]])).tolist() == [[-128, 1, 127]]


def test_a_bias_may_fill_int32():
    bias, ones = [2**31 - 1, -(2**31), 2**30], np.ones((3, 1, 1), "i1")
    plan = ConvPlan(127 * ones, bias, input=Affine(1), weight_scale=2**-25, output=Affine(1, 128))
    assert plan(np.uint8([[255]])).tolist() == [[192], [64], [160]]


def test_a_plan_shows_its_arguments_and_is_stored():
    plan = pickle.loads((ROOT / "tests/data/quantized-plan-format-1.pickle").read_bytes())
    x, expected = np.uint8([[136, 144]]), [[136, 144, 134], [128, 124, 120]]
    assert plan(x).tolist() == plan(x).tolist() == pickle.loads(pickle.dumps(plan))(x).tolist() == expected
    assert (plan.input, plan.padding, plan.weight.tolist()) == (HALF, 1, WEIGHT.tolist())
    assert repr(plan).startswith("ConvPlan(<int8 (2, 1, 2)>")


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"weight": WEIGHT.astype("f4")}, TypeError, "weight must be int8 or uint8"),
        ({"bias": [0.5, 1]}, TypeError, "bias must hold integers"),
        ({"bias": [1, 2, 3]}, ValueError, "bias"),
        ({"bias": [1, 2**31]}, ValueError, "bias must lie within int32"),
        ({"weight": np.full((1, 2**18, 1), 127, "i1")}, ValueError, "must fit int32, but those of channel 0"),
        ({"input": 0.5}, TypeError, "input must be a quantized.Affine"),
        ({"output": np.uint8}, TypeError, "output must be a quantized.Affine"),
        ({"weight_scale": [1, 2, 3]}, ValueError, "one for each of 2 channels"),
        ({"weight_scale": 0}, ValueError, "weight_scale must be positive"),
        ({"weight_zero_point": 128}, ValueError, "weight_zero_point must lie within int8"),
        ({"layout": "NHWC"}, ValueError, "weight needs 4 axes"),
    ],
)
def test_bad_plans(changes, error, message):
    with pytest.raises(error, match=message):
        ConvPlan(**{"weight": WEIGHT, "input": HALF, "weight_scale": 1, "output": HALF} | changes)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: Affine(np.nan), ValueError, "scale must be positive"),
        (lambda: Affine(1e-60), ValueError, "scale must be positive"),
        (lambda: Affine([1, 2]), ValueError, "one number"),
        (lambda: Affine(1, -1), ValueError, "zero_point"),
        (lambda: Affine(1, 0, np.int16), TypeError, "uint8 or int8"),
        (lambda: quantize([1j], HALF), TypeError, "real numbers"),
        (lambda: quantize([1.0], 0.5), TypeError, "q must be a quantized.Affine"),
        (lambda: dequantize(np.int8([1]), HALF), TypeError, "dtype uint8, got int8"),
        (lambda: ConvPlan(WEIGHT, input=HALF, weight_scale=1, output=None)([[1.0, 2]]), TypeError, "quantize"),
    ],
)
def test_bad_calls(call, error, message):
    with pytest.raises(error, match=message):
        call()
