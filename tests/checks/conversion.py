import functools

import numpy as np

import numbakernels as nk

from ..support import (
    arrange,
    assert_close,
    check_conv,
    disguise,
    layout_of,
    pick,
    random_conv,
    sample,
    sum_scale,
)


def check_every_half():
    halves = np.arange(1 << 16).astype(np.uint16).view(np.float16)
    np.testing.assert_array_equal(nk.max_pool1d(halves, 1), halves)
    singles = nk.conv1d(halves, np.ones(1, "f4"))
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(singles, halves.astype("f4"))
        for factor in (0.5, 1.5, 1 + 2.0**-10, 3000):  # ties, subnormals and overflow
            np.testing.assert_array_equal(nk.conv1d(halves, np.float16([factor])), (singles * factor).astype("f2"))


def gapped(rng, shape, dtype):
    """An array to write to, and the larger one that it lies in."""
    steps = [pick(rng, 1, 1, 2, -1) for _ in shape]
    whole = np.full(
        [size * abs(step) + 1 for size, step in zip(shape, steps, strict=True)], 7, dtype, pick(rng, "C", "C", "F")
    )
    return whole[tuple(slice(None, None, step) for step in steps)][tuple(map(slice, shape))], whole


def check_out(rng, call, scale=0.0):
    expected = call()
    out, whole = gapped(rng, expected.shape, expected.dtype)
    assert call(out=out) is out
    assert_close(out, expected, scale)
    out[...] = 7
    assert (whole == 7).all()


def check_mixed_convolution(rng, algorithm, channels_last):
    rank = pick(rng, 1, 2, 2, 3)
    x, weight, settings = random_conv(rng, algorithm, "f4", rank)
    x = sample(rng, x.shape, pick(rng, "f2", "u1", "f4"))
    weight /= np.abs(x).max() + 1.0
    if "residual" in settings:
        residual = settings["residual"].astype(pick(rng, "f2", "f4"))
        settings["residual"] = residual[tuple(pick(rng, slice(None), slice(None), slice(1)) for _ in x.shape)]
    check_conv(x, weight, settings, channels_last, algorithm, functools.partial(disguise, rng))
    if "residual" in settings:
        settings["residual"] = arrange(settings["residual"], channels_last)
    plan = nk.ConvPlan(
        weight,
        **{k: v for k, v in settings.items() if k != "residual"},
        layout=layout_of(rank, channels_last),
        algorithm=algorithm,
    )
    check_out(
        rng, functools.partial(plan, arrange(x, channels_last), residual=settings.get("residual")), sum_scale(x, weight)
    )


def other_calls(rng, dtype, channels_last):
    """Each takes an array of the returned one's shape, whose two batch axes no one stride covers."""
    channels, size = pick(rng, 1, 3, 20, 150), pick(rng, (9, 11), (40, 30), (1100, 3), (3, 1100))
    size = (9, 11) if channels > 20 else size
    shape = (2, 3, *size, channels) if channels_last else (2, 3, channels, *size)
    x, layout = sample(rng, shape, dtype)[:, :2], layout_of(2, channels_last)
    weight, kernel = sample(rng, (channels, 2, 3, 2), dtype), pick(rng, 1, 3, (2, 3), size)
    indices = nk.max_pool2d(x.real, 2, return_indices=True, layout=layout)[1]

    def fold(x, **more):
        return nk.col2im(
            disguise(rng, nk.im2col(x, 3, 1, 1, 2, layout=layout)), size, 3, 1, 1, 2, layout=layout, **more
        )

    def unpool(x, **more):
        values = x[tuple(map(slice, indices.shape))]
        return nk.max_unpool2d(
            values, indices.astype(pick(rng, "i8", "u2")), 2, output_size=size, layout=layout, **more
        )

    return x, [
        functools.partial(nk.conv2d, weight=weight[0, 0], padding=1, padding_mode="reflect", layout=layout),
        functools.partial(nk.conv_transpose2d, weight=weight, stride=(2, 3), layout=layout),
        functools.partial(nk.avg_pool2d, kernel_size=3, layout=layout),
        functools.partial(nk.adaptive_avg_pool2d, output_size=pick(rng, 1, (2, 2)), layout=layout),
        functools.partial(nk.im2col, kernel_size=kernel, bias_column=rng.random() < 0.3, layout=layout),
        fold,
        unpool,
    ]


def check_other_operations(rng, dtype, channels_last):
    x, calls = other_calls(rng, dtype, channels_last)
    for call in calls:
        assert_close(call(pick(rng, x, disguise(rng, x))), call(x.copy()))
        check_out(rng, functools.partial(call, x))
