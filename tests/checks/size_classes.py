"""Calls of every kind, for the tests of size classes. Each takes a batch of images with `CHANNELS` channels."""

import functools

import numpy as np
import pytest

import numbakernels as nk
from numbakernels.compat import ndimage, signal, skimage

from ..conftest import forget_programs
from ..support import disguise, numbers, pick, sample

CHANNELS = 18
_rng = np.random.default_rng(0)


def _weight(*kernel, groups=1):
    return sample(_rng, (CHANNELS, CHANNELS // groups, *kernel), "f4")


DENSE, DEPTHWISE, TAPS = _weight(3, 3), _weight(3, 3, groups=CHANNELS), sample(_rng, (4, 5), "f8")


def _channels_last(function, *args, **keywords):
    return lambda x: function(np.moveaxis(x, 1, -1).copy(), *args, **keywords, layout="NHWC")


def _gradients(x, weight, **settings):
    y = nk.conv2d(x, weight, **settings)
    return nk.grad.conv2d_input(x.shape, weight, y, **settings), nk.grad.conv2d_weight(x, weight.shape, y, **settings)


def _pool_gradients(x):
    y, indices = nk.max_pool2d(x, 3, 2, 1, return_indices=True)
    return (
        nk.max_unpool2d(y, indices, 3, 2, 1, output_size=x.shape),
        nk.grad.max_pool2d_input(x.shape, indices, y),
        nk.grad.avg_pool2d_input(x.shape, y, 3, 2, 1),
    )


def _in_place(x):
    out = np.zeros((*x.shape[:-1], x.shape[-1] + 3), "f4")[..., 1:-2]
    return nk.conv2d(x, DENSE, padding=1, residual=x, activation="relu", out=out)


CALLS = {
    "plan": nk.ConvPlan(DENSE, padding=1),
    "channels last": _channels_last(nk.conv2d, DENSE, padding="same", padding_mode="reflect"),
    "out and residual": _in_place,
    "pointwise": functools.partial(nk.conv2d, weight=_weight(1, 1)),
    "strided": functools.partial(nk.conv2d, weight=_weight(5, 5), stride=2, padding="same"),
    "dilated": functools.partial(nk.conv2d, weight=DENSE, dilation=3, padding=3),
    "mostly padding": functools.partial(nk.conv2d, weight=DENSE, dilation=19, padding=19),
    "narrow groups": functools.partial(nk.conv2d, weight=_weight(3, 3, groups=6), groups=6, padding=1),
    "depthwise": functools.partial(nk.conv2d, weight=DEPTHWISE, groups=CHANNELS, padding=1),
    "depthwise, channels last": _channels_last(nk.conv2d, DEPTHWISE, groups=CHANNELS, stride=2, padding=1),
    "lines": lambda x: nk.conv1d(x.reshape(*x.shape[:2], -1), DENSE[:, :, 0], padding=1),
    "volumes": lambda x: nk.conv3d(x[:, None], DENSE[:5, None, :3], padding=1),
    "bytes": lambda x: nk.conv2d((20 * x).astype("i1"), (20 * DENSE).astype("i1"), padding=1),
    "transposed": nk.ConvTransposePlan(_weight(4, 4), stride=2, padding=1),
    "gradients": functools.partial(_gradients, weight=DENSE, padding=1),
    "depthwise gradients": functools.partial(_gradients, weight=DEPTHWISE, groups=CHANNELS, stride=2, padding=1),
    "max pool": lambda x: nk.max_pool2d(x, 3, 2, 1, ceil_mode=True),
    "average pool": _channels_last(nk.avg_pool2d, 3, 1, 1, count_include_pad=False),
    "adaptive pools": lambda x: (nk.adaptive_avg_pool2d(x, 1), nk.adaptive_max_pool2d(x, (3, 2))),
    "pool gradients": _pool_gradients,
    "patches": lambda x: nk.col2im(nk.im2col(x, 3, padding=1), x.shape[2:], 3, padding=1),
    "activation": lambda x: nk.activate(x, "gelu"),
    "interpolation": lambda x: nk.interpolate(x, scale_factor=2, mode="bilinear"),
    "grid sampling": lambda x: nk.grid_sample(x, np.moveaxis(x[:, :2], 1, -1)),
    "Gaussian": lambda x: ndimage.gaussian_filter(x[0, 0], 1.5),
    "box": lambda x: ndimage.uniform_filter((50 * x[0]).astype("i2"), 5, mode="constant", cval=0.5),
    "maximum": lambda x: ndimage.maximum_filter(x[0, :3], (2, 9, 4), mode="wrap"),
    "medians": lambda x: [ndimage.median_filter(x[0, 0].astype(kind), size) for kind in "fB" for size in (3, 11)],
    "erosion": lambda x: [ndimage.binary_erosion(x[0, 0] > -1, iterations=count) for count in (1, 3)],
    "correlation": lambda x: (ndimage.correlate(x[0, 0], TAPS), signal.convolve2d(x[0, 0], TAPS)),
    "blocks": lambda x: skimage.block_reduce(x[0, 0], 2, np.mean),
}


def bits(result):
    if isinstance(result, tuple | list):
        return [bits(each) for each in result]
    return result.shape, result.dtype, result.tobytes()


def images(rng, count):
    """Their sides lie close together, so that they share some size classes and cross the borders of others."""
    centres, kind = [pick(rng, 4, 16, 20, 32, 40, 64) for _ in range(2)], rng.integers(1 << 32)
    batches = pick(rng, (1,), (2,), (17, 18, 21)) if max(centres) <= 20 else (1,)
    shapes = [(pick(rng, *batches), CHANNELS, *np.add(centres, numbers(rng, 2, -3, 3))) for _ in range(count)]
    return [disguise(np.random.default_rng(kind), sample(rng, shape, "f4")) for shape in shapes]


def check_shuffled_shapes(rng, name, count):
    """Each result has the bits of one that was planned for its own shape, with nothing before it."""
    call, given, expected = CALLS[name], images(rng, count), []
    with pytest.MonkeyPatch.context() as monkeypatch, np.errstate(invalid="ignore"):
        for x in given:
            forget_programs(monkeypatch)
            expected.append(bits(call(x)))
        with nk.options(threads=int(rng.integers(1, 8))):
            for i in rng.permutation(count):
                assert bits(call(given[i])) == expected[i], (name, given[i].shape)
