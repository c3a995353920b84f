import contextlib
import functools
from unittest import mock

import numpy as np
import pytest

import numbakernels as nk
from numbakernels._algorithms.winograd.blocking import Blocking, Schedule
from numbakernels._lowering import choice
from numbakernels._lowering.rewrites import transposed, trimming

from .. import reference
from ..conftest import forget_programs
from ..support import (
    arrange,
    assert_close,
    check_conv,
    disguise,
    numbers,
    pick,
    random_conv,
    random_windows,
    restore,
    sample,
)
from .pool import check_pool, sprinkle
from .winograd_range import check_layer


@contextlib.contextmanager
def preferring(rng, wanted):
    """Calls take an offer of this rewrite or kernel if there is any. It gives a list of those that were taken."""
    taken = []

    def take(eligible, place):
        own = [each for each in eligible if each.row is wanted or each.offer.name == wanted]
        taken.extend(own[:1])
        return pick(rng, *own) if own else eligible[0]

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(choice, "_take", take)
        forget_programs(monkeypatch)
        yield taken


def with_epilogue(rng, x, weight, settings):
    shape = reference.conv(x, weight, **settings).shape
    return settings | {
        "bias": pick(rng, None, sample(rng, len(weight), x.dtype)),
        "residual": pick(rng, None, sample(rng, shape, x.dtype)),
        "activation": pick(rng, None, "relu", "hardswish"),
    }


def square_windows(rng, taps, stride):
    rank = pick(rng, 2, 2, 2, 3)
    kernel, strides = (pick(rng, 1, 2, 3), taps, taps)[-rank:], (pick(rng, 1, 2), stride, stride)[-rank:]
    padding = tuple(numbers(rng, 2, 0, pick(rng, 1, taps + 1)) for _ in kernel)
    sizes = (5, *pick(rng, numbers(rng, 2, taps, 40), numbers(rng, 2, taps, 9), (taps + 1, 2100), (150, 9)))[-rank:]
    return sizes, kernel, {"stride": strides, "padding": padding, "dilation": (pick(rng, 1, 2), 1, 1)[-rank:]}


def check_planes_in_place(rng, dtype, windows=((3, 1), (3, 2), (5, 1), (5, 2), (7, 1), (2, 2)), wrap=np.asarray):
    taps, stride = pick(rng, *windows)
    sizes, kernel, settings = square_windows(rng, taps, stride)
    groups, inputs = pick(rng, 1, 5), pick(rng, 1, 1, 3)
    x = sample(rng, (pick(rng, 1, 2), groups * inputs, *sizes), dtype)
    weight = sample(rng, (groups * pick(rng, 1, 2), inputs, *kernel), dtype)
    with preferring(rng, "planes_in_place") as taken, nk.options(threads=pick(rng, 1, 3)):
        layer = with_epilogue(rng, x, weight, settings | {"groups": groups})
        x.flat[rng.integers(x.size)] = pick(rng, 1, np.nan)
        check_conv(x, weight, layer, False, wrap=wrap)
        settings["ceil_mode"] = rng.random() < 0.4
        pooled, kind = reference.sliding_windows(sizes, kernel, **settings), pick(rng, "max", "avg")
        rules = {"count_include_pad": rng.random() < 0.5} if kind == "avg" else {}
        check_pool(rng, kind, x, settings | {"kernel_size": kernel}, pooled, False, wrap, **rules)
    return bool(taken)


def check_signals_in_place(rng, dtype, windows=((3, 1), (3, 2), (5, 1), (2, 2))):
    """They are pooled as the rows of one plane."""
    (taps, stride), kind = pick(rng, *windows), pick(rng, "max", "avg")
    x = sample(rng, (pick(rng, 1, 3), pick(rng, 2, 7, 13), pick(rng, 5, 50, 2100)), dtype)
    settings = {"stride": (stride,), "padding": (numbers(rng, 2, 0, taps - 1),), "dilation": (1,)}
    pooled = reference.sliding_windows(x.shape[2:], (taps,), **settings)
    sprinkle(rng, x)
    with preferring(rng, "planes_in_place") as taken:
        check_pool(rng, kind, x, settings | {"kernel_size": taps}, pooled, False, np.asarray)
    return bool(taken)


def check_narrow(rng, dtype, channels_last, wrap=np.asarray):
    sizes, kernel, settings = random_windows(rng, pick(rng, 1, 2, 2, 3), longest=pick(rng, 6, 15))
    groups, outputs = (
        pick(rng, 1, 1, 3, 21),
        int(rng.integers(1, 1 + 2 * nk.info()["lanes"] * 4 // np.dtype(dtype).itemsize)),
    )
    inputs = pick(rng, 2, 4, 6, 12 if groups > 1 else 100)
    x, weight = (
        sample(rng, (2, groups * inputs, *sizes), dtype),
        sample(rng, (groups * outputs, inputs, *kernel), dtype),
    )
    settings = with_epilogue(
        rng, x, weight, settings | {"groups": groups, "padding_mode": pick(rng, *reference.PAD_MODES)}
    )
    x.flat[rng.integers(x.size)] = pick(rng, 1, np.nan)
    with preferring(rng, "direct_narrow") as taken:
        check_conv(x, weight, settings, channels_last, "direct", wrap)
    return bool(taken)


def check_winograd_schedules(rng, dtype, channels_last, kernel=None):
    """Each one that applies gives the same bits, with any blocks and rounds. It returns those that applied."""
    x, weight, settings = random_conv(rng, "winograd", dtype, 2 if kernel else pick(rng, 1, 2, 2, 3), kernel)
    if x.ndim < 5 and rng.random() < 0.3:  # several blocks of K
        inputs = int(rng.integers(65, 200))
        x = sample(rng, (len(x), settings["groups"] * inputs, *x.shape[2:]), dtype)
        weight = sample(rng, (len(weight), inputs, *weight.shape[2:]), dtype)
    x.flat[rng.integers(x.size, size=2)] = pick(rng, 1, np.nan), pick(rng, 1, 100, 1e4)
    settings["activation"] = pick(rng, None, "relu", "hardswish")
    makespan, seed, offered = Blocking.makespan, rng.integers(1 << 32), set()

    def result_by(schedule):
        def favouring(blocking, workers):
            if workers >= 3:
                offered.add(blocking.schedule)
            return makespan(blocking, workers) if workers < 3 else rng.random() - (blocking.schedule is schedule)

        wrap = functools.partial(disguise, np.random.default_rng(seed))  # alike each time, for strides sway the tile
        with (
            preferring(rng, None),
            mock.patch.object(Blocking, "makespan", favouring),
            mock.patch("numbakernels._algorithms.winograd.blocking._ROUND_TILES", pick(rng, 1, 4096)),
            nk.options(threads=5),
        ):
            return check_conv(x, weight, settings, channels_last, "winograd", wrap)

    first, *others = map(result_by, Schedule)
    for other in others:
        np.testing.assert_array_equal(other, first)
    return offered


def check_weights_in_registers(rng, dtype, channels_last, wrap=np.asarray):
    """The last slab of channels, the last panel and the last register tile may each be partly filled."""
    groups, inputs, planes = pick(rng, 1, 1, 2), pick(rng, 64, 65, 128, 150), pick(rng, (), (), (2,))
    x = sample(rng, (pick(rng, 1, 1, 3), groups * inputs, *planes, *numbers(rng, 2, 5, pick(rng, 8, 15))), dtype)
    weight = sample(rng, (groups * pick(rng, 3, 32, 41), inputs, *[1] * len(planes), 3, 3), dtype)
    padding = [(0, 0)] * len(planes) + [numbers(rng, 2, 0, 2) for _ in range(2)]
    settings = {"groups": groups, "padding": padding, "padding_mode": pick(rng, *reference.PAD_MODES)}
    with preferring(rng, "winograd_in_registers") as taken, nk.options(threads=pick(rng, 1, 3)):
        check_layer(rng, x, weight, settings, channels_last, "winograd")
        settings = with_epilogue(rng, x, weight, settings)
        spoilt = pick(rng, x, weight)
        spoilt.flat[rng.integers(spoilt.size)] = pick(rng, 1, 1, np.nan)
        check_conv(x, weight, settings, channels_last, "winograd", wrap)
    return bool(taken)


def check_large_windows(rng, kind, dtype, channels_last, wrap=np.asarray):
    """Few channels put several pixels in a vector, and a global pool takes its image as one row."""
    sizes = pick(rng, numbers(rng, 2, 3, 30), (2, int(rng.integers(30, 900))))
    x, bins = sample(rng, (2, pick(rng, 2, 3, 8, 37, 150), *sizes), dtype), pick(rng, (1, 1), numbers(rng, 2, 1, 3))
    sprinkle(rng, x)
    with preferring(rng, "pool_pixels" if channels_last else "pool_planes") as taken:
        windows = reference.adaptive_windows(sizes, bins)
        check_pool(rng, f"adaptive_{kind}", x, {"output_size": bins}, windows, channels_last, wrap)
    return bool(taken)


def check_groups_of_vectors(rng, kernel, dtype):
    """Channels that come last, around the numbers that are reduced together. float16 is converted in registers."""
    channels = pick(rng, 1, 2, 4, 9) * nk.info()["lanes"] + pick(rng, 0, 0, 3)
    x, taps = sample(rng, (1, channels, *numbers(rng, 2, 3, 13)), dtype), pick(rng, 2, 3)
    window = {"stride": (2, 2), "padding": pick(rng, "valid", "same"), "dilation": (1, 1)}
    windows = reference.sliding_windows(x.shape[2:], (taps, taps), **window)
    sprinkle(rng, x)
    with preferring(rng, kernel) as taken:
        check_pool(rng, "avg", x, window | {"kernel_size": taps}, windows, True, np.asarray)
        indexed = {"return_indices": kernel == "pool_windows"}
        check_pool(rng, "max", x, window | {"kernel_size": taps} | indexed, windows, True, np.asarray)
    assert len(taken) == 2


def check_dilated_depthwise(rng, dtype, channels_last):
    """Windows are taken phase by phase: along a row if channels come last, and else down a plane."""
    rank, taps = (pick(rng, 1, 2, 3), pick(rng, 2, 3, 3, 5)) if channels_last else (pick(rng, 2, 2, 3), 3)
    dilation, channels = numbers(rng, rank, 1, 5), pick(rng, 1, 2) * nk.info()["lanes"] + pick(rng, 0, 3)
    extras = (0, pick(rng, *range(12), 70), pick(rng, *range(12), 300))[-rank:]
    kernel, inputs = (2, 3, taps)[-rank:], 1 if channels_last else pick(rng, 1, 1, 2)
    sizes = [size * step + extra for size, step, extra in zip((2, 3, taps + 3)[-rank:], dilation, extras, strict=True)]
    x, weight = sample(rng, (1, channels * inputs, *sizes), dtype), sample(rng, (channels, inputs, *kernel), dtype)
    settings = {
        "stride": (pick(rng, 1, 2), pick(rng, 1, 1 + channels_last), 1)[-rank:],
        "padding": tuple(numbers(rng, 2, 0, 2 * step) for step in dilation),
        "dilation": dilation,
        "groups": channels,
        "padding_mode": pick(rng, *reference.PAD_MODES) if channels_last else "zeros",
    }
    kernel = "across_channels" if channels_last else "planes_in_place"
    with preferring(rng, kernel) as taken, nk.options(threads=pick(rng, 1, 3)):
        check_conv(x, weight, with_epilogue(rng, x, weight, settings), channels_last)
    return bool(taken)


def check_reordering(rng, dtype):
    """A transposed layer of planes runs with channels last. It returns whether it did."""
    rank, lanes, is_depthwise = pick(rng, 1, 2, 2, 3), nk.info()["lanes"], rng.random() < 0.4
    channels, stride = 2 * lanes + pick(rng, 0, 2, 6), numbers(rng, rank, 2, 3)
    groups = channels if is_depthwise else pick(rng, 1, 2)
    x = sample(rng, (*pick(rng, (1,), (2,), (2, 3)), channels, *numbers(rng, rank, 3, 9 - rank)), dtype)
    outputs = 1 if is_depthwise else lanes + pick(rng, 0, 3)
    weight = sample(rng, (channels, outputs, *[step + pick(rng, 0, 1, 2) for step in stride]), dtype)
    bias, activation = pick(rng, None, sample(rng, groups * outputs, dtype)), pick(rng, None, "relu")
    args = weight, bias, stride, [numbers(rng, 2, 0, 1) for _ in stride], (0,) * rank, groups, (1,) * rank
    expected = reference.activate(reference.conv_transpose(x.reshape(-1, *x.shape[-rank - 1 :]), *args), activation)
    call = pick(
        rng,
        functools.partial(getattr(nk, f"conv_transpose{rank}d"), x, *args, activation=activation),
        functools.partial(nk.ConvTransposePlan(*args, activation=activation), x),
    )
    with preferring(rng, transposed.REORDERED) as taken:
        assert_close(call().reshape(expected.shape), expected, 9, context=args[2:])
    return bool(taken)


def check_zones(rng, algorithm, channels_last):
    """Under a large dilation. It returns the most zones that were on offer."""
    rank, groups = pick(rng, 1, 2, 2, 3), 9 if algorithm == "depthwise" else 1
    x = sample(rng, (2, 9, *numbers(rng, rank, 5, 12)), "f4")
    weight, dilation = sample(rng, (9, 9 // groups, *[3] * rank), "f4"), numbers(rng, rank, 3, 9)
    settings = {"dilation": dilation, "stride": numbers(rng, rank, 1, 2), "groups": groups}
    settings["padding"] = tuple(numbers(rng, 2, gap, pick(rng, gap, 2 * gap + 2)) for gap in dilation)
    settings = with_epilogue(rng, x, weight, settings)
    weight.flat[rng.integers(weight.size)] = pick(rng, 1, np.nan)
    with (
        preferring(rng, trimming.BY_ZONES),
        mock.patch.object(trimming, "_biases", wraps=trimming._biases) as biases,
        mock.patch.object(trimming, "_LEAST_PRODUCTS", 1),
    ):
        check_conv(x, weight, settings, channels_last, algorithm)
    return max((len(call.args[2]) for call in biases.call_args_list), default=0)


def check_crowded_patches(rng, algorithm, outputs):
    x, weight = sample(rng, (1, 512, 7, 15), "f4"), sample(rng, (outputs, 512, 3, 3), "f4")
    check_conv(x, weight, {"stride": (2, 2)}, True, algorithm, np.asarray)


def check_lone_window(rng, channels):
    x, settings = sample(rng, (1, channels, 19, 19), "f4"), {"output_size": 1, "return_indices": True}
    with nk.options(threads=8):
        check_pool(rng, "adaptive_max", x, settings, reference.adaptive_windows((19, 19), (1, 1)), True, np.asarray)


def check_rows_apart(rng):
    """The phases of a transposed layer write every other row, each straight from registers."""
    x, weight = sample(rng, (1, 5, *numbers(rng, 2, 16, 30)), "f4"), sample(rng, (5, 32, 2, 2), "f4")
    with preferring(rng, "direct"):
        y = nk.conv_transpose2d(arrange(x, True), weight, stride=2, layout="NHWC", algorithm="direct")
    assert_close(restore(y, True), reference.conv_transpose(x, weight, None, (2, 2), [(0, 0)] * 2, (0, 0), 1, (1, 1)))


def check_special_kernels(rng, channels_last):
    check_planes_in_place(rng, "f4", [(3, 1), (3, 2)])
    check_signals_in_place(rng, "f4", [(3, 2), (2, 2)])
    check_narrow(rng, "f4", channels_last)
    check_dilated_depthwise(rng, "f4", channels_last)
    check_reordering(rng, "f4")
    check_zones(rng, pick(rng, "direct", "im2col", "depthwise"), channels_last)
    if channels_last:
        check_crowded_patches(rng, pick(rng, "direct", "im2col"), pick(rng, 4, 40))
        check_lone_window(rng, 1031)
        check_rows_apart(rng)
    with nk.options(winograd_tile=2):
        check_winograd_schedules(rng, "f4", channels_last, (3, 3))
    check_weights_in_registers(rng, "f4", channels_last)
    for kind in ("max", "avg"):
        check_large_windows(rng, kind, "f4", channels_last)
    for kernel in ("across_channels", "pool_windows") * channels_last:
        check_groups_of_vectors(rng, kernel, pick(rng, "f2", "f4"))
