"""Seeded random functions of images, with branches, shared values, views and several outputs."""

import numpy as np
import pytest

import numbakernels as nk
from numbakernels._graph.schedule import bands

from ..support import numbers, pick, sample

BOUNDS = {"f4": 2e-4, "f8": 1e-10}  # of a few dozen steps together
CHANNELS = 1, 3, 8, 16, 20, 40


def convolution(rng, x):
    channels, size, stride = x.shape[1], pick(rng, 1, 3, 3), pick(rng, 1, 1, 1, 2)
    groups = pick(rng, 1, 1, 1, channels, np.gcd(channels, 4))
    outputs = channels if groups > 1 else pick(rng, channels, *CHANNELS)
    weight = sample(rng, (outputs, channels // groups, size, size), x.dtype) / (size * (channels // int(groups)) ** 0.5)
    bias, activation = pick(rng, None, sample(rng, outputs, x.dtype)), pick(rng, None, None, None, "relu", "silu")
    settings = {"stride": stride, "padding": pick(rng, size // 2, "same"), "groups": groups, "activation": activation}
    plan, hwio = nk.ConvPlan(weight, bias, **settings), weight.transpose(2, 3, 1, 0)

    def with_channels_last(x):
        y = nk.conv2d(x.transpose(0, 2, 3, 1), hwio, bias, **settings, layout="NHWC", weight_layout="HWIO")
        return np.moveaxis(y * 0.5, -1, 1)

    return pick(rng, plan, with_channels_last, *[lambda x: nk.conv2d(x, weight, bias, **settings)] * 2)


def transposed(rng, x):
    groups, size = int(np.gcd(x.shape[1], pick(rng, 1, 2))), pick(rng, 2, 4)
    weight = sample(rng, (x.shape[1], pick(rng, 3, 8), size, size), x.dtype) / x.shape[1] ** 0.5
    return lambda x: nk.conv_transpose2d(x[:, :, :5, :6], weight, None, 2, size // 4, groups=groups)


def pool(rng, x):
    function, stride = pick(rng, nk.max_pool2d, nk.avg_pool2d, nk.min_pool2d), pick(rng, 1, 2)
    return pick(rng, lambda x: function(x, 3, stride, 1), lambda x: nk.adaptive_avg_pool2d(x, (3, 4)))


def resize(rng, x):
    size, mode = numbers(rng, 2, 2, 14), pick(rng, "nearest", "bilinear")
    return lambda x: nk.interpolate(x, size, mode=mode)


def affine(rng, x):
    shape = pick(rng, *[(x.shape[1], 1, 1)] * 3, (), x.shape[-1:], x.shape[1:])
    scale, shift = (np.asarray(1 + rng.random(shape), x.dtype) for _ in range(2))
    return pick(rng, lambda x: x * scale + shift, lambda x: (x - shift) / scale, lambda x: shift - scale * x)


def activation(rng, x):
    name = pick(rng, "relu6", "sigmoid", "gelu", "hardswish", "leaky_relu")
    return pick(
        rng,
        lambda x: nk.activate(x, name),
        lambda x: np.maximum(x, 0),
        lambda x: np.maximum(np.minimum(x, -0.5), 0.5) + x,
        lambda x: x.clip(-1, 2) ** 2,
        lambda x: x / (1 + np.exp(-x)),
        lambda x: x * np.clip(x + 3, 0, 6) / 6,
        lambda x: np.sqrt(abs(x) + 1) ** -1.5,
        lambda x: 0.5 * x * (1 + np.tanh(0.8 * (x + 0.04 * x**3))),
    )


def pad(rng, x):
    widths = (0, 0), pick(rng, (0, 0), (0, 0), (0, 0), (1, 2)), numbers(rng, 2, 0, 2), numbers(rng, 2, 0, 2)
    mode = pick(rng, "constant", "constant", "reflect", "edge", "wrap", "symmetric")
    settings = pick(rng, {}, {}, {"constant_values": 2}) if mode == "constant" else {}
    return lambda x: np.pad(x, widths, mode, **settings)


def view(rng, x):
    groups, start = np.gcd(x.shape[1], 4), rng.integers(x.shape[1])
    return pick(
        rng,
        lambda x: x[:, start:],
        lambda x: x[..., ::-1, ::2],
        lambda x: x[-1][None],
        lambda x: x.swapaxes(2, 3),
        lambda x: x.transpose(0, 3, 1, 2),
        lambda x: x.reshape(*x.shape[:2], *x.shape[:1:-1]),
        lambda x: x.reshape(x.shape[0], groups, x.shape[1] // groups, *x.shape[2:]).swapaxes(1, 2).reshape(x.shape),
        lambda x: np.concatenate(np.array_split(x, 2, 1)[::-1], 1),
    )


def reduction(rng, x):
    axes, name = tuple(set(numbers(rng, pick(rng, 1, 2, 4), 0, 3))), pick(rng, "mean", "mean", "sum", "max", "min")
    join = pick(rng, np.subtract, np.multiply, lambda x, y: np.broadcast_to(y, x.shape))
    return lambda x: join(x, np.tanh(getattr(x, name)(axes, keepdims=True)))


def product(rng, x):
    matrix = sample(rng, (x.shape[-1], pick(rng, 1, 5, 16)), x.dtype) / x.shape[-1] ** 0.5
    return pick(rng, lambda x: x @ matrix, lambda x: matrix.T @ x.mT, lambda x: x @ x.mT / x.shape[-1])


def in_numpy(rng, x):
    return pick(rng, np.sin, lambda x: np.sort(x, 1), lambda x: np.where(x > 0, x, x / 4), lambda x: x[:, [0, -1]])


def by_channel(rng, x):
    scale = np.asarray(1 + rng.random((x.shape[1], 1, 1)), x.dtype)
    return lambda x: x * scale - 0.5


def by_size(rng, x):
    mode = pick(rng, "constant", "edge", "symmetric")
    return pick(
        rng,
        lambda x: x / x.shape[2] ** 0.5,
        lambda x: x + 1 if x.shape[3] % 2 else -x,
        lambda x: nk.max_pool2d(x, 2, ceil_mode=True) if x.shape[2] > 6 else x,
        lambda x: x[:, :, x.shape[2] // 3 :, : max(1, x.shape[3] - 2)],
        lambda x: np.pad(x, [(0, 0), (0, 0), (0, -x.shape[2] % 4), (x.shape[3] % 2, 0)], mode),
        lambda x: x + nk.interpolate(nk.avg_pool2d(x, 3, 2, 1), x.shape[2:], mode="bilinear"),
        lambda x: nk.interpolate(x, scale_factor=1.5),
        lambda x: x[..., 1:, :] - np.diff(x, axis=2) if x.shape[2] > 1 else x,
    )


def enlarged(rng, x):
    size, stride, dilation = pick(rng, 1, 2, 3, 4), pick(rng, 1, 2, 3), pick(rng, 1, 1, 2)
    weight = sample(rng, (x.shape[1], pick(rng, 3, 16), size, size), x.dtype) / (size * x.shape[1] ** 0.5)
    padding, extra = rng.integers(size // 2 + size % 2), rng.integers(stride)
    return lambda x: nk.conv_transpose2d(x, weight, None, stride, padding, extra, dilation=dilation)[..., :9]


def wide_window(rng, x):
    size, stride, dilation = pick(rng, 2, 3, 5), pick(rng, 1, 1, 2, 3), pick(rng, 1, 1, 2)
    weight = sample(rng, (pick(rng, 3, 16), x.shape[1], size, 3), x.dtype) / (size * x.shape[1] ** 0.5)
    mode, counts = pick(rng, "zeros", "zeros", "reflect", "replicate", "circular"), pick(rng, False, True)
    return pick(
        rng,
        lambda x: nk.conv2d(x, weight, None, stride, "same", dilation, padding_mode=mode),
        lambda x: nk.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=counts),
    )


def other_dtype(rng, x):
    return lambda x: (x.astype("f8") * 3 + x).astype(x.dtype)


MAKERS = (
    *[convolution] * 6, *[affine, activation] * 3, *[pad, view] * 2,
    transposed, pool, pool, resize, reduction, product, in_numpy, other_dtype,
)  # fmt: skip
MAKERS_FOR_ANY_SIZE = (
    *[convolution] * 6, *[by_size] * 3, *[by_channel, activation, wide_window] * 2,
    pad, view, enlarged, pool, resize, reduction, in_numpy, other_dtype,
)  # fmt: skip


def join(rng, values, first):
    """Of a value and others that fit it, itself included."""
    shape = values[first].shape
    axis = pick(rng, 1, 1, 1, 2, None, None, None)
    fitting = [
        i
        for i, other in enumerate(values)
        if all(size == shape[each] for each, size in enumerate(other.shape) if each != axis)
    ]
    if axis is None:
        function = pick(rng, np.add, np.add, np.add, np.multiply, np.maximum, np.subtract)
        return function, [first, pick(rng, *fitting)][:: pick(rng, 1, -1)]
    return lambda *parts: np.concatenate(parts, axis), [pick(rng, *fitting) for _ in range(pick(rng, 1, 2))] + [first]


def random_graph(rng, dtype, makers=MAKERS):
    """A function and its inputs. Values that grow large are squashed, so that one bound suits all."""
    shape = pick(rng, 1, 2), pick(rng, *CHANNELS), *numbers(rng, 2, 3, 14)
    inputs = [sample(rng, shape, dtype) for _ in range(pick(rng, 1, 2))]
    values, steps = list(inputs), []
    for _ in range(rng.integers(1, 25)):
        first = len(values) - 1 if rng.random() < 0.8 else rng.integers(len(values))
        if np.abs(values[first]).max() > 8:
            steps.append((np.tanh, [first]))
        elif rng.random() < 0.25 and values[first].size < 20_000:
            steps.append(join(rng, values, first))
        else:
            steps.append((pick(rng, *makers)(rng, values[first]), [first]))
        values.append(steps[-1][0](*(values[i] for i in steps[-1][1])))
    outputs = [-1, *numbers(rng, pick(rng, 0, 1, 3), 0, len(values) - 1)]

    def function(*inputs):
        values = list(inputs)
        for step, sources in steps:
            values.append(step(*(values[i] for i in sources)))
        return [values[i] for i in outputs]

    return function, inputs


def check_network(network, inputs):
    results = network(*inputs)
    for result, expected in zip(results, network.__wrapped__(*inputs), strict=True):
        tolerance = BOUNDS[inputs[0].dtype.str[1:]] * np.abs(expected).max(initial=1)
        np.testing.assert_allclose(result, expected, rtol=0, atol=tolerance, strict=True)
    return results


def check_random_graph(rng, dtype, makers=MAKERS):
    function, inputs = random_graph(rng, dtype, makers)
    network = nk.compile(function)
    return network, inputs, check_network(network, inputs)


def check_other_shapes(rng, network, inputs, count):
    """Returns the inputs that the function accepts, with the network's results. It must refuse the others too."""
    accepted = []
    for _ in range(count):
        shape = pick(rng, 0, 1, 1, 2, 3, 5), inputs[0].shape[1], *numbers(rng, 2, 1, pick(rng, 6, 20, 40))
        others = [sample(rng, shape, each.dtype) for each in inputs]
        try:
            network.__wrapped__(*others)
        except (ValueError, IndexError) as error:
            with pytest.raises(type(error)):
                network(*others)
        else:
            accepted.append((others, check_network(network, others)))
    return accepted


def force_bands(monkeypatch, rng):
    """Every array counts as large, and a band has a few rows or images."""
    by_images = rng.random() < 0.2
    for name, value in (
        ("LARGE_BYTES", 0),
        ("BAND_BYTES", 1),
        ("_BAND_OVER_WEIGHTS", 0),
        ("TILE_ROWS", pick(rng, 1, 2, 3, 5)),
    ):
        monkeypatch.setattr(bands, name, value)
    monkeypatch.setattr(bands, "MOST_OF_THE_MEMORY", np.inf)
    monkeypatch.setattr(bands, "_has_small_images", lambda steps: by_images)
