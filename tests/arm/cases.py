"""Every kernel on small shapes. Under emulation compiling dominates, so few variants are used."""

import os

import numpy as np
import pytest

import numbakernels as nk

from .. import reference
from ..checks.activation import check_accuracy
from ..checks.arithmetic import check_functions, check_operands
from ..checks.attention import check_attention, check_batched_product, check_covariance, check_variance
from ..checks.conv import check_tiny_images
from ..checks.conversion import check_every_half
from ..checks.gradients import check_a_shared_maximum, check_every_gradient, check_pools, weight_gradient
from ..checks.grid_sampling import check_grid_sampling, check_wild_positions
from ..checks.interpolation import check_interpolation
from ..checks.patches import check_adjoint, check_im2col
from ..checks.pool import check_pool
from ..checks.quantized import (
    check_conversions,
    check_integer_sums,
    check_integer_winograd,
    check_nothing_saturates,
    check_quantized_layer,
    check_stencils_between_bytes,
)
from ..checks.recurrence import check_recurrence
from ..checks.special_kernels import check_special_kernels, preferring
from ..checks.summation import check_banked_sums
from ..checks.suppression import check_suppression
from ..checks.transposed import check_transposed
from ..checks.winograd_range import (
    check_channels_that_cancel,
    check_great_range,
    check_transposed_layer,
    check_values_that_meet_only_zeros,
)
from ..checks.zeros import check_skipped_zeros
from ..compat.kernels import check_every_kernel
from ..support import as_ohwi, assert_close, check_conv, numbers, pick, sample, seeded


def test_lanes_are_as_asked():
    assert (nk.info()["isa"], nk.info()["lanes"]) == (os.environ["NUMBAKERNELS_ISA"], int(os.environ["EXPECTED_LANES"]))


def check_layers(algorithm, dtype, channels_last, kernels):
    for rng in seeded(8, algorithm, dtype):
        inputs, outputs = (pick(rng, 16, int(rng.integers(1, 40))) for _ in range(2))
        groups, outputs = (inputs, inputs * pick(rng, 1, 1, 2)) if algorithm == "depthwise" else (1, outputs)
        x = sample(rng, (1, inputs, *numbers(rng, 2, 7, 21)), dtype)
        weight = sample(rng, (outputs, inputs // groups, *pick(rng, *kernels)), dtype)
        settings = {"groups": groups, "padding": (numbers(rng, 2, 0, 3), numbers(rng, 2, 0, 3))}
        settings["stride"] = (1, 1) if algorithm == "winograd" else pick(rng, (1, 1), (2, 2))
        settings |= {"residual": sample(rng, reference.conv(x, weight, **settings).shape, dtype), "activation": "relu"}
        x.flat[0] = pick(rng, 1, 1, np.nan) if x.dtype.kind == "f" else 1
        weight = pick(rng, weight, as_ohwi(weight))
        check_conv(x, weight, settings | {"bias": sample(rng, outputs, dtype)}, channels_last, algorithm)


@pytest.mark.parametrize(("kernel", "tile"), [((3, 3), 2), ((3, 3), 4), ((3, 3), 6), ((1, 7), 2)], ids=str)
def test_winograd(kernel, tile, channels_last):
    with nk.options(winograd_tile=tile):
        check_layers("winograd", "f4", channels_last, [kernel])


def test_great_range(channels_last):
    for rng in seeded(8, channels_last):
        check_great_range(rng, "winograd", "f4", 2, channels_last, (3, 3))
        check_great_range(rng, "winograd", "f4", 3, channels_last, (3, 3, 3))
        check_channels_that_cancel(rng, channels_last, 256)
        check_values_that_meet_only_zeros(rng, "f4", channels_last)


def test_other_dtypes_and_shapes_of_great_range(channels_last):
    for rng in seeded(6, channels_last):
        check_great_range(rng, "winograd", "f8", 2, channels_last, (3, 3))
        check_great_range(rng, "winograd", "f4", 1, channels_last, (3,))
        check_great_range(rng, "polyphase", "f4", 2, channels_last)
        check_transposed_layer(rng, "f4", channels_last)
        check_values_that_meet_only_zeros(rng, "f8", channels_last)


def test_skipped_zeros(channels_last):
    for rng in seeded(6, channels_last):
        check_skipped_zeros(rng, "f4", channels_last, vectors=16)


def test_a_dilated_volume(channels_last):
    rng = np.random.default_rng(0)
    x, weight = sample(rng, (1, 19, 4, 9, 21), "f4"), sample(rng, (5, 19, 3, 3, 3), "f4")
    with nk.options(winograd_tile=2):
        check_conv(x, weight, {"padding": "same", "dilation": (1, 2, 3)}, channels_last, "polyphase")


def test_a_strided_stem(channels_last):
    rng = np.random.default_rng(0)
    x, weight = sample(rng, (1, 3, 23, 25), "f4"), sample(rng, (19, 3, 7, 7), "f4")
    x.flat[99] = np.inf
    check_conv(x, weight, {"padding": ((3, 3), (3, 3)), "stride": (2, 2)}, channels_last, "polyphase")


@pytest.mark.parametrize("algorithm", ["direct", "im2col", "depthwise"])
def test_other_algorithms(algorithm, channels_last, any_candidate):
    check_layers(algorithm, "f4", channels_last, [(3, 3), (1, 1), (2, 4)])


@pytest.mark.parametrize("kind", ["max", "avg"])
def test_pools(kind, channels_last, any_candidate, dtype="f4"):
    for rng in seeded(12, kind, dtype):
        x, size = sample(rng, (1, pick(rng, 3, 16, 70), *numbers(rng, 2, 4, 19)), dtype), pick(rng, 2, 3)
        x.flat[-1] = np.nan if x.dtype.kind == "f" else 1
        settings = {"stride": (2, 2), "padding": "same", "dilation": (1, 1)}
        windows = reference.sliding_windows(x.shape[2:], (size, size), **settings)
        check_pool(rng, kind, x, settings | {"kernel_size": size}, windows, channels_last)
        check_pool(
            rng,
            f"adaptive_{kind}",
            x,
            {"output_size": (1, 3)},
            reference.adaptive_windows(x.shape[2:], (1, 3)),
            channels_last,
        )


def test_pools_of_few_channels():
    rng, settings = np.random.default_rng(0), {"stride": (2, 2), "padding": "valid", "dilation": (1, 1)}
    windows = reference.sliding_windows((5, 41), (2, 2), **settings)
    for channels in 3, nk.info()["lanes"] - 1:
        with preferring(rng, "across_channels"):
            x = sample(rng, (1, channels, 5, 41), "f4")
            check_pool(rng, "max", x, settings | {"kernel_size": 2}, windows, True, np.asarray)


def test_pools_with_every_option(channels_last):
    rng, settings = np.random.default_rng(0), {"stride": (2, 2), "padding": "same", "dilation": (1, 1)}
    x, windows = sample(rng, (1, 19, 7, 9), "f4"), reference.sliding_windows((7, 9), (3, 3), **settings)
    settings |= {"kernel_size": 3, "algorithm": "vector"}
    check_pool(rng, "avg", (1e17 * x).astype("i8"), settings, windows, channels_last, np.asarray)
    x[x > 1] = np.nan
    check_pool(rng, "max", x, settings | {"return_indices": True}, windows, channels_last, np.asarray)
    check_pool(rng, "lp", x, settings, windows, channels_last, np.asarray, norm_type=2.5, nan_policy="omit")


def test_patches(channels_last, dtype="f4"):
    for rng in seeded(10, dtype):
        check_im2col(rng, dtype, channels_last, np.asarray)
        check_adjoint(rng, dtype, channels_last, np.asarray)


@pytest.mark.parametrize("name", reference.FUNCTIONS)
def test_activations(name):
    check_accuracy(name, "f4")


def test_conversions(channels_last, any_candidate):
    check_every_half()
    rng = np.random.default_rng(0)
    x, weight = sample(rng, (1, 17, 9, 42), "f2")[..., ::2], sample(rng, (17, 17, 3, 3), "f2")
    settings = {"padding": "same", "activation": "silu", "residual": x[:, :1]}
    check_conv(x, weight, settings | {"residual": x}, channels_last, "im2col")
    check_conv(x.astype(">f4"), weight[:, :1], settings | {"groups": 17}, channels_last, "depthwise")


def test_tiny_images_and_transposed_layers(channels_last, any_candidate):
    for rng in seeded(12, channels_last):
        check_tiny_images(rng, "f4", channels_last)
        check_transposed(rng, "f4", channels_last)


def test_special_kernels(channels_last):
    for rng in seeded(5, channels_last):
        check_special_kernels(rng, channels_last)


def test_long_sums(channels_last):
    check_banked_sums(np.random.default_rng(0), channels_last)


def test_interpolation(channels_last):
    for rng in seeded(8, channels_last):
        check_interpolation(rng, "f4", channels_last)


def test_suppression():
    for rng in seeded(10):
        check_suppression(rng)


def test_recurrence():
    for rng in seeded(16):
        check_recurrence(rng, "f4")


def test_grid_sampling(channels_last):
    for rng in seeded(8, channels_last):
        check_grid_sampling(rng, "f4", channels_last)
    check_wild_positions(channels_last)


def test_chains():
    check_functions("f4")
    for rng in seeded(8):
        check_operands(rng, ["f4"])


def test_unpooling():
    x = sample(np.random.default_rng(0), (3, 12, 22), "f4")
    values, indices = nk.max_pool2d(x, 2, return_indices=True)
    assert_close(nk.max_unpool2d(values, indices, 2), np.where(x == values.repeat(2, 1).repeat(2, 2), x, 0))


@pytest.mark.parametrize("algorithm", ["winograd", "direct", "depthwise", "im2col"])
def test_weight_gradients(algorithm, channels_last):
    rng, groups = np.random.default_rng(0), 19 if algorithm == "depthwise" else 1
    x, weight, gradient = (
        sample(rng, shape, "f4") for shape in [(3, 19, 9, 21), (19, 19 // groups, 3, 3), (3, 19, 9, 21)]
    )
    settings = {"stride": (1, 1), "padding": "same", "dilation": (1, 1), "groups": groups}
    actual = weight_gradient(x, weight, gradient, settings, channels_last, algorithm=algorithm)
    assert_close(actual, reference.conv_gradients(x, weight, gradient, **settings)[1])


def test_pool_gradients(channels_last):
    for rng in seeded(2, channels_last):
        check_pools(rng, "f4", 1, channels_last)
    check_a_shared_maximum(channels_last)


def test_other_dtypes_and_shapes_of_gradients(channels_last):
    for rng in seeded(2, channels_last):
        check_every_gradient(rng, 2, channels_last)


def test_attention_and_variances():
    for rng in seeded(4, "attention"):
        check_batched_product(rng, "f4")
        check_attention(rng, "f4")
        check_variance(rng, "f4")
        check_covariance(rng, "f4")


def test_filters(any_tiles):
    for rng in seeded(6, "filters"):
        check_every_kernel(rng)


def test_quantized_layers(channels_last):
    for rng in seeded(6, channels_last):
        check_integer_sums(rng, channels_last)
        check_integer_winograd(rng, channels_last)
        check_stencils_between_bytes(rng, channels_last, ["u1"], sizes=[3])


def test_other_dtypes_of_quantized_layers(channels_last):
    check_nothing_saturates(channels_last)
    for rng in seeded(12, channels_last):
        check_quantized_layer(rng, channels_last)
        check_stencils_between_bytes(rng, channels_last)
        check_conversions(rng, pick(rng, "u1", "i1"))


def test_other_dtypes():
    """Lanes of another width, and loads and stores that convert."""
    rng = np.random.default_rng(0)
    check_conv(sample(rng, (1, 5, 9, 11), "f8"), sample(rng, (7, 5, 3, 3), "f8"), {"padding": "same"}, False, "im2col")
    x, windows = sample(rng, (1, 1, 9, 75), "u1"), reference.sliding_windows((9, 75), (2, 2), (2, 2), "valid", (1, 1))
    check_pool(rng, "avg", x, {"kernel_size": 2, "algorithm": "vector"}, windows, False)
