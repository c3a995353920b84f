"""Data whose values differ greatly in size, and the bound that ties each output's error to its own window."""

import numpy as np

from . import reference
from .support import pick, sample

SHARES_OF_SCALE = {"f4": 1e-4, "f8": 1e-12}


def _boxes(rng, shape, count):
    """A mask of some random boxes."""
    mask = np.zeros(shape, bool)
    for _ in range(count):
        mask[tuple(slice(*sorted(rng.integers(0, size + 1, 2))) if size > 2 else slice(None) for size in shape)] = True
    return mask


def _plane(shape):
    """The shape of something that is the same in all channels."""
    return (shape[0], 1, *shape[2:])


def _outliers(rng, x):
    places = rng.random(pick(rng, x.shape, _plane(x.shape))) < pick(rng, 3 / x.size, 3 / x[:, 0].size, 0.01)
    return np.where(places, x * 10 ** rng.uniform(0.5, pick(rng, 2, 4, 12)), x)


def _fill_values(rng, x):
    return np.where(_boxes(rng, pick(rng, x.shape, _plane(x.shape)), 2), pick(rng, -9999, 1e9, 1e20, 255), x)


def _fade(rng, x):
    steps = [np.arange(size) - rng.uniform(0, size) for size in x.shape[2:]]
    distance = sum(np.ix_(*(abs(step) ** pick(rng, 1, 1, 2) * rng.uniform(0, pick(rng, 0.3, 1, 4)) for step in steps)))
    return x * np.exp(-distance)


def _zeros(rng, x):
    return x * pick(rng, _boxes(rng, _plane(x.shape), 2), rng.random(_plane(x.shape)) < 0.05)


def _speckle(rng, x):
    return x * np.exp(rng.standard_normal(_plane(x.shape)) * pick(rng, 1, 2, 5))


RANGES = _outliers, _fill_values, _fade, _zeros, _speckle


def great_range(rng, x, weight, input_axis=1):
    """Operands of the same shapes and dtype. Equal channels are the hardest case, since their errors add up."""
    dtype, groups, per_channel = x.dtype, x.shape[1] // weight.shape[input_axis], (-1,) + (1,) * (x.ndim - 2)
    if rng.random() < 0.5:
        x = pick(rng, np.full(x.shape, rng.uniform(1, 2)), sample(rng, _plane(x.shape), "f8") + 0 * x)
        weight = pick(rng, np.ones(weight.shape), np.take(weight, [0], input_axis) + 0 * weight)
    x = pick(rng, *RANGES)(rng, x.astype(float))
    if rng.random() < 0.3:  # each channel has its own unit
        units = 10 ** rng.uniform(-6, 6, weight.shape[input_axis])
        x = x * np.tile(units, groups).reshape(per_channel)
        weight = weight / units.reshape(per_channel + (1,) * (input_axis == 0)) if rng.random() < 0.7 else weight
    return x.astype(dtype), weight.astype(dtype)


def _cancelling_in_runs(rng, channels):
    period = min(pick(rng, channels, channels, 128, 64, 32), channels)
    rising = int(period * rng.uniform(0.4, 0.6))
    return np.where(np.arange(channels) % period < rising, 1 / rising, -1 / (period - rising))


def _strong_among_weak(rng, channels):
    factors, count = np.full(channels, 10 ** rng.uniform(-7.5, -3)), pick(rng, 1, 2, 2, 4)
    factors[rng.choice(min(pick(rng, 8, 64, channels), channels), count, replace=False)] = np.resize([1, -1], count)
    return factors


def channels_that_cancel(rng, channels):
    """Equal channels round alike. Their running sums climb and fall back, so the final ones show nothing of that."""
    factors = pick(rng, _cancelling_in_runs, _strong_among_weak)(rng, channels)
    weight = rng.choice([-1, 1], (16, 1, 3, 3)) * rng.uniform(0.9, 1, (16, 1, 3, 3)) * factors[:, None, None]
    plane = rng.choice([-1, 1], (26, 26)) * rng.uniform(0.8, 1, (26, 26))
    for top, left in np.ndindex(2, 2):  # dim windows, in the corners of tiles of any size
        plane[12 * top + 11 :, 12 * left + 11 :][:3, :3] *= 10 ** rng.uniform(-1.8, -0.5)
    return np.float32(np.tile(plane, (1, channels, 1, 1))), np.float32(weight)


def sums_near_overflow(rng):
    """The plain sums are finite, but Winograd's transforms overflow, some only on the way to the outputs."""
    plane, filters = rng.choice([-1, 1], (26, 26)) * 10 ** rng.uniform(35, 36.5), rng.choice([-1, 1], (16, 1, 3, 3))
    return np.float32(np.tile(plane, (1, 8, 1, 1))), np.float32(np.tile(filters, (1, 8, 1, 1)))


def scale_of_conv(x, weight, settings):
    groups = settings.get("groups", 1)
    by_group = abs(weight).reshape(groups, -1, *weight.shape[1:])
    largest = by_group.max((1, *range(3, by_group.ndim)), keepdims=True) + 0 * by_group
    addends = {name: abs(settings[name]) for name in ("bias", "residual") if settings.get(name) is not None}
    return reference.conv(abs(x), largest.reshape(weight.shape), **settings | addends | {"activation": None})


def assert_errors_are_local(actual, expected, scale, context=""):
    """Even the plain sum loses what underflows, so a scale above 0 allows for the least normal number too."""
    allowed = SHARES_OF_SCALE[actual.dtype.str[1:]] * scale + np.finfo(actual.dtype).tiny * (scale > 0)
    wrong = ~(abs(actual - expected) <= allowed)
    assert actual.shape == expected.shape
    assert not wrong.any(), (context, np.argwhere(wrong)[0], actual[wrong][0], expected[wrong][0], scale[wrong][0])
