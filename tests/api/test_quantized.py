"""Layers on 8-bit integers."""

import pickle

import numpy as np
import pytest

import numbakernels as nk
from numbakernels.quantized import Affine, ConvPlan, dequantize, quantize

from ..checks.quantized import (
    check_conversions,
    check_integer_sums,
    check_nothing_saturates,
    check_quantized_layer,
    check_stencils_between_bytes,
)
from ..support import (
    ROOT,
    arrange,
    disguise,
    layout_of,
    seeded,
)

HALF = Affine(0.5, 128)
WEIGHT = np.int8([[[1, 3]], [[-2, 0]]])


def test_random_stencils_between_bytes(channels_last):
    for rng in seeded(20):
        check_stencils_between_bytes(rng, channels_last)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_random_integer_sums_are_exact(rank, channels_last):
    for rng in seeded(20, rank, channels_last):
        check_integer_sums(rng, channels_last, rank=rank)


def test_nothing_saturates(channels_last):
    check_nothing_saturates(channels_last)


def test_bytes_take_the_dot_products(channels_last):
    x, layout = arrange(np.ones((1, 64, 28, 28), "u1"), channels_last), layout_of(2, channels_last)
    for kernel in (1, 1), (3, 3):
        weight = np.ones((64, 64, *kernel), "i1")
        assert nk.explain(nk.conv2d, x, weight, layout=layout).kernel == "direct_int8"
        assert nk.explain(nk.ConvPlan(weight, layout=layout), x).kernel == "direct_int8"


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
