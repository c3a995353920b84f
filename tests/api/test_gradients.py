"""Each gradient against the reference, and as the adjoint of its forward operation."""

import tracemalloc
from functools import partial

import numpy as np
import pytest

import numbakernels as nk
from numbakernels._backends import host
from numbakernels._backends.arrays import as_arrays, views_of
from numbakernels._operations.options import Options
from numbakernels._runtime.executor import Executable

from .. import reference
from ..checks.gradients import (
    ALGORITHMS,
    GRADIENT,
    INDICES,
    POOLED,
    WEIGHT,
    X,
    check_a_shared_maximum,
    check_layer,
    check_pools,
    check_values_that_are_not_finite,
    every_call,
    use_short_blocks,
    weight_gradient,
)
from ..support import (
    arrange,
    assert_close,
    disguise,
    layout_of,
    pick,
    sample,
    seeded,
)

every_rank = pytest.mark.parametrize("rank", [1, 2, 3])


@pytest.mark.parametrize(("size", "dilation"), [((1, 30000), 1), ((30000, 1), 1), ((170, 170), 1), ((1, 5000), 64)])
def test_thousands_of_windows_that_share_a_maximum(size, dilation, channels_last):
    check_a_shared_maximum(channels_last, size, dilation)


@every_rank
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_random_layers(algorithm, rank, channels_last, any_candidate):
    for rng in seeded(8, algorithm, rank, channels_last):
        check_layer(rng, algorithm, pick(rng, "f4", "f4", "f8") if rank == 2 else "f4", rank, channels_last)


@every_rank
def test_random_pools(rank, channels_last):
    for rng in seeded(15, rank, channels_last):
        check_pools(rng, pick(rng, "f4", "f4", "f8"), rank, channels_last)


def test_random_arrays_of_any_kind(channels_last):
    for rng in seeded(20, "disguised", channels_last):
        check_layer(rng, pick(rng, *ALGORITHMS), "f4", 2, channels_last, partial(disguise, rng))
        check_pools(rng, "f4", 2, channels_last, partial(disguise, rng))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_random_sums_of_many_blocks(algorithm, channels_last, monkeypatch):
    use_short_blocks(monkeypatch)
    for rng in seeded(6, "blocks", algorithm, channels_last):
        check_layer(rng, algorithm, "f4", 2, channels_last)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_nan_and_infinity_reach_the_weights_that_the_plain_sum_gives_them_to(algorithm, channels_last):
    for rng in seeded(6, "nan", algorithm, channels_last):
        check_values_that_are_not_finite(rng, algorithm, channels_last)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_error_does_not_grow_with_the_batch(algorithm):
    """Equal terms are the worst case, since each addition rounds the same way."""
    channels = 1 if algorithm == "direct" else 8
    groups, x = channels if algorithm == "depthwise" else 1, np.broadcast_to(np.float32(0.1), (4096, channels, 34, 34))
    size = channels, channels // groups, 3, 3
    actual = nk.grad.conv2d_weight(x, size, x[..., 2:, 2:], groups=groups, algorithm=algorithm)
    assert_close(actual, np.full(size, 4096 * 32 * 32 * float(x.flat[0]) ** 2))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_bits_do_not_depend_on_the_threads(algorithm, channels_last):
    rng, channels = np.random.default_rng(0), 3 if algorithm == "direct" else 80
    settings = {"padding": 1, "groups": channels if algorithm == "depthwise" else 1}
    x, gradient = (sample(rng, (6, channels, 40, 40), "f4") for _ in range(2))
    weight, results = np.empty((channels, channels // settings["groups"], 3, 3)), []
    for threads in (1, 2, 7, 64):
        with nk.options(threads=threads):
            results.append(weight_gradient(x, weight, gradient, settings, channels_last, algorithm=algorithm))
    assert all(np.array_equal(result, results[0]) for result in results)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_scratch_does_not_grow_with_the_batch(algorithm):
    def scratch_bytes(batch):
        x, groups = (
            np.broadcast_to(np.zeros((16, 28, 28), "f4"), (batch, 16, 28, 28)),
            16 if algorithm == "depthwise" else 1,
        )
        call = nk.grad.conv2d_weight._bind(
            x, (16, 16 // groups, 3, 3), x, padding=1, groups=groups, algorithm=algorithm
        )
        check, arguments, operands, _ = call
        operation = check(*arguments).describe(*views_of(operands, as_arrays(operands), None))
        return Executable.of(host.lowered(operation, 2, Options(threads=2)).program).block_bytes(2)

    assert scratch_bytes(10**6) == scratch_bytes(1000) < 8 << 20


@pytest.mark.parametrize("shape", [(20, 45), (5, 20, 45), (2, 3, 5, 20, 45)])
def test_a_weight_with_spatial_axes_only_sums_over_all_planes(shape, channels_last):
    rng, last = np.random.default_rng(0), channels_last and len(shape) > 2
    x, weight, gradient = (sample(rng, size, "f4") for size in (shape, (3, 4), shape))
    planes, settings = (-1, 1, 20, 45), {"stride": (1, 1), "padding": "same", "dilation": (1, 2), "groups": 1}
    of_x, of_weight = reference.conv_gradients(
        x.reshape(planes), weight[None, None], gradient.reshape(planes), **settings
    )
    x, gradient, of_x = (np.moveaxis(a, -3, -1).copy() if last else a for a in (x, gradient, of_x.reshape(shape)))
    settings["layout"] = layout_of(2, last)
    assert_close(nk.grad.conv2d_input(x.shape, weight, gradient, **settings), of_x)
    assert_close(nk.grad.conv2d_weight(x, weight.shape, gradient, **settings), of_weight[0, 0])


@pytest.mark.parametrize(
    ("shape", "size", "settings"),
    [
        ((1, 20, 3000), (9, 20, 2500), {}),
        ((2, 2, 40, 40), (3, 2, 3, 3), {"dilation": 100_000, "padding": 100_000}),
        ((300, 40, 1, 1), (50, 40, 1, 1), {}),
        ((1, 300, 9, 9), (290, 300, 3, 3), {}),
    ],
)
def test_extreme_layers(shape, size, settings, channels_last):
    rng, rank = np.random.default_rng(0), len(shape) - 2
    x, weight = sample(rng, shape, "f4"), np.zeros(size, "f4")
    gradient = sample(rng, getattr(nk, f"conv{rank}d")(x, weight, **settings).shape, "f4")
    if settings:  # only the middle tap meets the image
        expected = np.pad(
            np.einsum("nchw,nkhw->kc", x.astype(float), gradient)[..., None, None], [(0, 0), (0, 0), (1, 1), (1, 1)]
        )
    else:
        expected = reference.conv_gradients(x, weight, gradient, (1,) * rank, "valid", (1,) * rank, 1)[1]
    assert_close(weight_gradient(x, weight, gradient, settings, channels_last), expected)


def test_a_long_row_needs_no_long_table():
    gradient = np.ones(999_970, "f4")
    nk.grad.avg_pool1d_input((99,), gradient[:69], 31, 1)
    tracemalloc.start()
    actual = nk.grad.avg_pool1d_input((1_000_000,), gradient, 31, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * actual.nbytes
    assert_close(actual, np.convolve(gradient, np.full(31, 1 / 31)))


def test_a_long_average_keeps_the_error_bound():
    gradient = np.full((2, 30_001), 0.1, np.float32)
    expected = np.convolve(gradient[0].astype(float), np.full(10_000, 1e-4))
    assert_close(nk.grad.avg_pool1d_input((2, 40_000), gradient, 10_000, 1), np.stack([expected] * 2))


@every_call
def test_dtypes_and_out(call):
    expected = call(lambda a: (9 * a).round())
    for given, dtype in (("f2", "f2"), ("u1", "f8")):
        actual = call(lambda a, given=given: (9 * a).round().astype(given))
        assert actual.dtype == dtype
        assert_close(actual, expected)
    out = np.full((*expected.shape, 2), np.nan)[..., 0]
    assert call(lambda a: (9 * a).round(), out=out) is out
    assert_close(out, expected)
    with pytest.raises(TypeError, match="must be real"):
        call(lambda a: a + 0j)


def test_a_network_can_hold_gradients():
    def backward(x, gradient):
        of_x = nk.grad.conv2d_input(X.shape, WEIGHT, gradient)
        return nk.grad.conv2d_weight(x, WEIGHT.shape, gradient), nk.grad.adaptive_avg_pool2d_input((2, 4, 9, 7), of_x)

    for actual, expected in zip(nk.compile(backward)(X, GRADIENT), backward(X, GRADIENT), strict=True):
        assert_close(actual, expected)


def test_an_empty_batch_has_a_weight_gradient_of_zeros():
    for algorithm in ("auto", "winograd", "direct", "im2col"):
        assert_close(nk.grad.conv2d_weight(X[:0], WEIGHT.shape, GRADIENT[:0], algorithm=algorithm), 0 * WEIGHT)
    assert nk.grad.conv2d_input(X[:0].shape, WEIGHT, GRADIENT[:0]).shape == (0, 4, 6, 6)
    assert nk.grad.avg_pool2d_input(X[:0].shape, POOLED[:0], 2).shape == (0, 4, 6, 6)


def test_explain_and_compare():
    x, weight = np.ones((8, 64, 28, 28), "f4"), np.ones((64, 64, 3, 3), "f4")
    assert nk.explain(nk.grad.conv2d_weight, x, weight.shape, x, padding=1).algorithm == "winograd"
    named = {"input_size": x.shape, "weight": weight, "grad_output": x, "padding": 1}
    assert nk.explain(nk.grad.conv2d_input, **named).algorithm == "winograd"
    pixels, depthwise = arrange(x, True), {"padding": 1, "groups": 64, "layout": "NHWC"}
    assert nk.explain(nk.grad.conv2d_weight, pixels, (64, 1, 3, 3), pixels, **depthwise).algorithm == "depthwise"
    assert nk.explain(nk.grad.conv2d_weight, np.ones((99, 99)), (9, 9), np.ones((91, 91))).algorithm == "direct"
    for call in ((nk.grad.conv2d_input, X.shape, WEIGHT), (nk.grad.conv2d_weight, X, WEIGHT.shape)):
        rows = nk.compare(*call, GRADIENT).rows
        assert "winograd" in {row.algorithm for row in rows} and max(row.error for row in rows) < 1e-12


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("conv2d_input", (X.shape, WEIGHT, GRADIENT, 2), r"forward result, \(2, 5, 2, 2\), got \(2, 5, 4, 4\)"),
        ("conv2d_input", ((6, 6), WEIGHT, GRADIENT), "input_size needs at least 3 axes"),
        ("conv2d_input", ((2, 3, 6, 6), WEIGHT, GRADIENT), "input_size of shape .* has 3 channels"),
        ("conv2d_input", (6, WEIGHT, GRADIENT), "input_size must be a whole shape"),
        ("conv2d_weight", (X, (5, 3, 3, 3), GRADIENT), "input of shape .* has 4 channels"),
        ("conv2d_weight", (X, (5, 4, 3, -3), GRADIENT), "weight_size must be at least 0"),
        ("conv2d_weight", (X, (4, 3, 3), GRADIENT), "weight_size needs 4 sizes"),
        ("conv2d_weight", (X, WEIGHT, GRADIENT), "weight_size must be a whole shape"),
        ("conv2d_weight", (X, WEIGHT.shape, GRADIENT[:1]), "grad_output must have the shape"),
        ("max_pool2d_input", (X.shape, INDICES + 36, POOLED), "indices must lie from -1 to 35.*Check input_size"),
        ("max_pool2d_input", (X.shape, POOLED, POOLED), "indices must be integers"),
        ("max_pool2d_input", (X.shape, INDICES[:1], POOLED), "indices must have the shape of grad_output"),
        ("avg_pool2d_input", (X.shape, POOLED, 3), r"forward result, \(2, 4, 2, 2\)"),
        ("adaptive_avg_pool2d_input", ((2, 5, 6, 6), POOLED), r"forward result, \(2, 5, 3, 3\)"),
    ],
)
def test_bad_input(name, arguments, message):
    with pytest.raises((ValueError, TypeError), match=f"^{name}: .*{message}"):
        getattr(nk.grad, name)(*arguments)
