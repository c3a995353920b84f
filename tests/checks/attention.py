"""Batched products, attention and variances in networks. Each network meets several sizes."""

import numpy as np

import numbakernels as nk

from ..support import assert_close, numbers, pick, sample


def softmax(x):
    return (odds := np.exp(x - x.max(-1, keepdims=True))) / odds.sum(-1, keepdims=True)


def labels_of(network, *arrays):
    return [row.label for row in nk.explain(network, *arrays).rows]


def _sizes(rng, count):
    """Sets of sizes, some of which are close enough to share a size class."""
    first = np.array([pick(rng, 2, 16, 64, *numbers(rng, 3, 2, 150)) for _ in range(count)])
    return [first, first + rng.integers(0, 3, count), first + rng.integers(0, 20, count)]


def _wide(arrays):
    return [array.astype(float) if array.dtype.kind == "f" else array for array in arrays]


def check_batched_product(rng, dtype):
    """Either factor may be transposed, reversed or broadcast, and the result may be a part of a concatenation."""
    views = lambda x: x, lambda x: x.mT.copy().mT, lambda x: x[..., ::-1, ::-1], lambda x: x[:1]
    left, right, axis = pick(rng, *views), pick(rng, *views[:3]), pick(rng, None, -1, 0)

    def function(a, b):
        y = left(a) @ right(b.mT)
        return y if axis is None else np.concatenate([y, y + 1], axis)

    network = nk.compile(function)
    for rows, depth, columns in _sizes(rng, 3):
        a, b = sample(rng, (2, 3, pick(rng, 1, rows, rows), depth), dtype), sample(rng, (2, 1, columns, depth), dtype)
        assert_close(network(a, b), function(*_wide([a, b])))
    assert "batched_product" in [row.kernel for row in nk.explain(network, a, b).rows]


def _zeros_for_nan(shares):
    return np.where(shares != shares, 0, shares)


SCORINGS = {
    "plain": lambda products, bias, is_seen: products,
    "scaled": lambda products, bias, is_seen: products / 3,
    "biased": lambda products, bias, is_seen: bias + products * 0.5,
    "by a transposed bias": lambda products, bias, is_seen: products - bias.mT.copy().mT[:, :, ::-1],
    "by one bias for each query": lambda products, bias, is_seen: products * bias[..., :1],
    "masked": lambda products, bias, is_seen: np.where(is_seen, np.tanh(products) + bias, -np.inf),
}


def check_attention(rng, dtype):
    """The heads are split off and joined again, as in a transformer. A query that sees no key gives NaN, or zeros."""
    scoring, sharing = SCORINGS[pick(rng, *SCORINGS)], pick(rng, lambda shares: shares, _zeros_for_nan)

    def function(queries, keys, values, bias, is_seen):
        queries, keys, values = (each.swapaxes(1, 2) for each in (queries, keys, values))
        return (sharing(softmax(scoring(queries @ keys.mT, bias, is_seen))) @ values).swapaxes(1, 2)

    network = nk.compile(function)
    for queries, keys, depth, width in _sizes(rng, 4):
        shapes = (2, queries, 3, depth), (2, keys, 3, depth), (2, keys, 3, width), (3, queries, keys)
        arrays = [sample(rng, shape, dtype) / 2 for shape in shapes]
        arrays.append(rng.random((2, 1, 1, keys)) < np.reshape([0.7, pick(rng, 0, 0.5)], (2, 1, 1, 1)))
        arrays[0].flat[-1] = pick(rng, 1, 1, np.nan)
        with np.errstate(all="ignore"):
            assert_close(network(*arrays), function(*_wide(arrays)), scale=1)
    assert "attention" in labels_of(network, *arrays)


def check_variance(rng, dtype):
    """Over the cells of planes or of pixels, in one part or in several, and far from zero."""
    order, axes = pick(rng, (0, 1, 2), (0, 2, 1), (2, 1, 0)), pick(rng, 1, 2, (0, 1), (1, 2), (0, 2), None)
    network = nk.compile(lambda x: x.transpose(order).var(axes))
    for channels, cells in _sizes(rng, 2):
        x = sample(rng, pick(rng, (2, channels, cells), (2, 70 * cells, 5), (1, 2, 70 * cells)), dtype) + 10
        assert_close(network(x), np.asarray(x.astype(float).transpose(order).var(axes)), scale=1)
    assert "covariance" in labels_of(network, x)


def check_covariance(rng, dtype):
    """As a batch norm's gradient has it: only one of the two factors is centred."""
    order, axes = pick(rng, (0, 1, 2), (0, 2, 1)), pick(rng, 1, 2, (0, 1), (1, 2), (0, 2))

    def function(gradient, x):
        gradient, x = gradient.transpose(order), x.transpose(order)
        return (gradient * (x - x.mean(axes, keepdims=True))).mean(axes)

    network = nk.compile(function)
    for channels, cells in _sizes(rng, 2):
        shape = pick(rng, (2, channels, cells), (2, 70 * cells, 5), (1, 2, 70 * cells))
        arrays = sample(rng, shape, dtype), sample(rng, shape, dtype) + 3
        assert_close(network(*arrays), function(*_wide(arrays)), scale=1)
    assert "covariance" in labels_of(network, *arrays)
