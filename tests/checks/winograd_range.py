import numpy as np

import numbakernels as nk

from .. import reference
from ..great_range import assert_errors_are_local, channels_that_cancel, great_range, scale_of_conv
from ..support import BOUNDS, arrange, assert_close, layout_of, numbers, pick, random_conv, restore, sample


def check_layer(rng, x, weight, settings, channels_last, algorithm):
    x, weight = great_range(rng, x, weight)
    rank = x.ndim - 2
    settings = settings | {"activation": pick(rng, None, "relu")}
    if rng.random() < 0.7:  # they would hide the errors of small windows
        settings |= {"bias": None, "residual": None}
    given = settings | {"layout": layout_of(rank, channels_last), "algorithm": algorithm}
    residual = given.pop("residual", None)
    residual = None if residual is None else arrange(residual, channels_last)
    if rng.random() < 0.5:
        y = nk.ConvPlan(weight, **given)(arrange(x, channels_last), residual=residual)
    else:
        y = getattr(nk, f"conv{rank}d")(arrange(x, channels_last), weight, **given, residual=residual)
    expected, scale = reference.conv(x, weight, **settings), scale_of_conv(x, weight, settings)
    assert_errors_are_local(restore(y, channels_last), expected, scale, (x.shape, weight.shape))


def check_great_range(rng, algorithm, dtype, rank, channels_last, kernel=None):
    check_layer(rng, *random_conv(rng, algorithm, dtype, rank, kernel), channels_last, algorithm)


def check_channels_that_cancel(rng, channels_last, channels):
    x, weight = channels_that_cancel(rng, channels)
    y = nk.conv2d(arrange(x, channels_last), weight, layout=layout_of(2, channels_last), algorithm="winograd")
    assert_errors_are_local(restore(y, channels_last), reference.conv(x, weight), scale_of_conv(x, weight, {}))


def check_transposed_layer(rng, dtype, channels_last):
    stride, padding, layout = pick(rng, 1, 1, 2), int(rng.integers(3)), layout_of(2, channels_last)
    x, weight = (
        sample(rng, (1, 19, *numbers(rng, 2, 9, 25)), dtype),
        sample(rng, (19, 20, *[3 * stride] * 2), dtype),
    )
    x, weight = great_range(rng, x, weight, input_axis=0)
    largest = abs(weight).max((1, 2, 3), keepdims=True) + 0 * weight
    arguments = None, (stride,) * 2, ((padding,) * 2,) * 2, (0, 0), 1, (1, 1)
    expected, scale = (reference.conv_transpose(*pair, *arguments) for pair in ((x, weight), (abs(x), largest)))
    settings = {"stride": stride, "padding": padding, "layout": layout, "algorithm": "winograd"}
    x, size = arrange(x, channels_last), arrange(expected, channels_last).shape
    for y in nk.conv_transpose2d(x, weight, **settings), nk.grad.conv2d_input(size, weight, x, **settings):
        assert_errors_are_local(restore(y, channels_last), expected, scale)


def check_values_that_meet_only_zeros(rng, dtype, channels_last, kernel=(3, 3)):
    """One operand is zero in places, and the other is huge wherever it meets nothing else."""
    rank, groups, inputs, outputs = len(kernel), *pick(rng, (1, 19, 21), (1, 40, 3), (4, 2, 2))
    x = sample(rng, (2, groups * inputs, *(4, 17, 23)[-rank:]), dtype)
    weight = np.ones((groups * outputs, inputs, *kernel))
    settings = {"stride": (1,) * rank, "padding": "same", "dilation": (1,) * rank, "groups": groups}
    gradient = sample(rng, (2, len(weight), *x.shape[2:]), dtype)
    if rng.random() < 0.3:  # the two images' huge products cancel exactly
        gradient[1] = -gradient[0]
    huge, is_masked = pick(rng, 1e3, 1e5, 1e9, 1e20), np.zeros((1, groups, 1, *x.shape[2:]), bool)
    is_masked[0, 0, 0][tuple(slice(start, start + 9) for start in numbers(rng, rank, 0, 3 if rank < 3 else 2))] = True
    if rng.random() < 0.5:
        gradient *= ~is_masked.repeat(outputs, 2).reshape(gradient[:1].shape)
        spoilt, meets = x, reference.conv_gradients(x, weight, abs(gradient), **settings)[0]
    else:
        x *= ~is_masked.repeat(inputs, 2).reshape(x[:1].shape)
        spoilt, meets = gradient, reference.conv(abs(x), weight, **settings)
    expected = reference.conv_gradients(x, weight, gradient, **settings)[1]
    is_chosen = pick(rng, True, np.arange(spoilt.shape[1]).reshape(-1, *(1,) * rank) == 1)
    assert (meets == 0).any()
    spoilt[(meets == 0) & is_chosen] = huge
    x, gradient, layout = arrange(x, channels_last), arrange(gradient, channels_last), layout_of(rank, channels_last)
    function = getattr(nk.grad, f"conv{rank}d_weight")
    actual = function(x, weight.shape, gradient, **settings, layout=layout, algorithm="winograd")
    assert_close(actual, expected, bound=5 * BOUNDS[actual.dtype.type])
