"""What a network's steps are, and that they still give its function's result."""

import functools

import numpy as np
import pytest

import numbakernels as nk

from ..support import assert_close, sample

RNG = np.random.default_rng(0)
X, WEIGHT, SCALE, SHIFT = (
    sample(RNG, shape, "f4") for shape in [(2, 16, 9, 8), (16, 16, 3, 3), (16, 1, 1), (16, 1, 1)]
)
AROUND = (0, 0), (0, 0), (1, 2), (0, 1)


def conv(x, **settings):
    return nk.conv2d(x, WEIGHT / 12, **{"padding": 1} | settings)


def steps_of(function, x=X):
    """A global mean follows, so that no step has to transpose the result."""
    network = nk.compile(lambda x: function(x).mean((2, 3)))
    assert_close(network(x), function(x).mean((2, 3)), scale=1)
    labels = [row.label for row in nk.explain(network, x).rows]
    return labels[: labels.index("mean")]


@pytest.mark.parametrize(
    ("function", "steps"),
    [
        (lambda x: (conv(x) - SHIFT) / SCALE + 1, ["conv + shift + scale + shift"]),
        (lambda x: nk.conv_transpose2d(x, WEIGHT[:, :8], groups=2) * SCALE, ["conv_transpose + scale"]),
        (lambda x: np.maximum(conv(x) * SCALE + x, 0), ["conv + scale + residual + maximum"]),
        (lambda x: conv(x, activation="relu") * SCALE, ["conv", "multiply"]),
        (lambda x: conv(x) * X[0, 0, 0], ["conv", "multiply"]),
        (lambda x: (y := conv(x)) * 2 + conv(y), ["conv", "multiply", "conv + residual"]),
        (lambda x: (y := conv(x)) * nk.activate(y, "sigmoid"), ["conv + silu"]),
        (lambda x: (x * SCALE + SHIFT) * SHIFT + SCALE, ["multiply + add + multiply + add"]),
        (lambda x: np.maximum(y := conv(x), 0.1 * y), ["conv + multiply + maximum"]),
        (lambda x: conv(np.pad(x, AROUND)), ["pad + conv"]),
        (lambda x: conv(np.pad(x, AROUND, "reflect"), padding=0), ["pad + conv"]),
        (lambda x: nk.avg_pool2d(np.pad(conv(x), AROUND), 3), ["conv", "pad + avg_pool"]),
        (lambda x: nk.max_pool2d(np.pad(conv(x), AROUND, constant_values=-np.inf), 3), ["conv", "pad + max_pool"]),
        (
            lambda x: np.concatenate([y := conv(x), np.tanh(y), nk.max_pool2d(y, 3, 1, 1)], 1),
            ["conv", "tanh", "max_pool"],
        ),
    ],
)
def test_fusion(function, steps):
    assert sorted(steps_of(function)) == sorted(steps)


def test_a_dense_block_copies_nothing():
    def block(x):
        parts = [conv(x)]
        for _ in range(4):
            parts.append(conv(np.concatenate(parts, 1)[:, -16:]))
        return np.concatenate(parts, 1)

    assert steps_of(block) == ["conv"] * 5


def test_the_parts_of_a_split_are_joined_without_copies():
    def block(x, order):
        parts = np.split(conv(x), [4, 12], 1)
        return np.concatenate([*(parts[i] for i in order), conv(x)], 1)

    assert steps_of(lambda x: block(x, (0, 1, 2))) == ["conv"] * 2
    for order in (0, 2, 1), (0, 1), (1, 2), (0, 0, 1, 2, 2):
        assert "copy" in steps_of(functools.partial(block, order=order))


def test_padding_that_would_change_a_result_stays():
    assert "pad + max_pool" not in steps_of(lambda x: nk.max_pool2d(np.pad(x - 9, AROUND), 3))
    assert "pad + conv" not in steps_of(lambda x: conv(np.pad(x, AROUND, "edge")))


def test_an_infinite_scale_does_not_meet_the_padding():
    def function(x):
        return nk.conv2d(x, np.ones((2, 1, 3, 3), "f4"), padding=1) * np.inf

    assert (nk.compile(function)(np.ones((1, 1, 4, 4), "f4")) == np.inf).all()


@pytest.mark.parametrize(
    "layer",
    [
        lambda x, weight: nk.conv2d(x, weight),
        lambda x, weight: nk.conv2d(x, weight.transpose(2, 3, 1, 0), weight_layout="HWIO"),
        lambda x, weight: nk.conv_transpose2d(x, weight.swapaxes(0, 1)),
    ],
)
def test_a_scale_does_not_wipe_out_small_weights(layer):
    weight, x = np.float32([1, 1e-25]).reshape(2, 1, 1, 1), np.full((1, 1, 1, 1), 1e25, "f4")
    np.testing.assert_allclose(nk.compile(lambda x: layer(x, weight) * 1e-25)(x).ravel(), [1, 1e-25], 1e-6)


@pytest.mark.parametrize("weight", [np.float32([1, -128]), np.int8([1, -128])])
def test_a_scale_does_not_overflow_a_negative_weight(weight):
    net = nk.compile(lambda x: nk.conv1d(x, weight.reshape(1, 1, 2)) * np.float32(1e37))
    assert net(np.float32([[[1, 0]]])).item() == np.float32(1e37)


def test_a_scale_does_not_overflow_a_bias_that_cancels():
    weight, bias = np.ones((1, 1, 1, 1), "f4"), np.float32([-3e38])
    assert nk.compile(lambda x: nk.conv2d(x, weight, bias) * 4)(np.full((1, 1, 1, 1), 3e38, "f4")).item() == 0


@pytest.mark.parametrize("size", [3, 7])
def test_a_box_filter_gives_a_flat_image_back(size):
    levels, box = np.arange(256, dtype="u1"), np.ones((1, 1, size, size), "f4")
    images = np.broadcast_to(levels.reshape(-1, 1, 1, 1), (256, 1, size, size)).astype("f4")
    blur = nk.compile(lambda x: (nk.conv2d(x, box) / box.size).astype("u1"))
    np.testing.assert_array_equal(blur(images).ravel(), levels)


def test_buffers_are_reused():
    def deep(x):
        for _ in range(1500):  # deeper than Python's stack
            x = nk.max_pool2d(x, 3, 1, 1)
        return x

    network = nk.compile(deep)
    assert nk.explain(network, X).buffer_bytes == 2 * X.nbytes
    np.testing.assert_array_equal(network(X), np.broadcast_to(X.max((2, 3), keepdims=True), X.shape))
