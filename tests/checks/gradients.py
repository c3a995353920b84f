import math

import numpy as np
import pytest

import numbakernels as nk
from numbakernels._algorithms.weight_grad import im2col_plan, stencil_plan, winograd_plan

from .. import reference
from ..conftest import forget_programs
from ..support import (
    BOUNDS,
    arrange,
    assert_close,
    layout_of,
    numbers,
    pick,
    random_conv,
    random_pool,
    restore,
    sample,
)

ALGORITHMS = ["winograd", "direct", "depthwise", "im2col"]


def random_layer(rng, algorithm, dtype, rank):
    """`x`, `weight`, a gradient of the result, and the settings."""
    kernel = pick(rng, (3, 3), (5, 5), (4, 4), (1, 7), (3, 1)) if algorithm == "winograd" and rank == 2 else None
    kernel = (pick(rng, 1, 2, 3), 3, 3) if algorithm == "winograd" and rank == 3 else kernel
    x, weight, settings = random_conv(rng, algorithm, dtype, rank, kernel)
    settings = {name: settings[name] for name in ("stride", "padding", "dilation", "groups")}
    if algorithm == "depthwise":
        weight = weight[: x.shape[1]]
    if algorithm == "direct":
        x, weight = x[:, : 2 * settings["groups"]], weight[: 3 * settings["groups"], :2]
    shape = reference.conv(x[:0], weight, **settings).shape[1:]
    return x, weight, sample(rng, (len(x), *shape), dtype), settings


def assert_adjoint(result, gradient, operand, of_operand):
    """`<f(operand), gradient> == <operand, f'(gradient)>`"""
    left, right = (a.astype(float) * b for a, b in ((result, gradient), (operand, of_operand)))
    scale = np.abs(left).sum() + np.abs(right).sum()
    assert abs(left.sum() - right.sum()) <= BOUNDS[of_operand.dtype.type] * scale / math.sqrt(
        min(left.size, right.size)
    )


def weight_gradient(x, weight, gradient, settings, last, wrap=np.asarray, **keywords):
    function, layout = getattr(nk.grad, f"conv{x.ndim - 2}d_weight"), layout_of(x.ndim - 2, last)
    return function(
        wrap(arrange(x, last)), weight.shape, wrap(arrange(gradient, last)), **settings, layout=layout, **keywords
    )


def check_layer(rng, algorithm, dtype, rank, last, wrap=np.asarray):
    x, weight, gradient, settings = random_layer(rng, algorithm, dtype, rank)
    expected, context = reference.conv_gradients(x, weight, gradient, **settings), (x.shape, weight.shape, settings)
    function, given = getattr(nk.grad, f"conv{rank}d_input"), wrap(arrange(gradient, last))
    of_x = restore(
        function(arrange(x, last).shape, wrap(weight), given, **settings, layout=layout_of(rank, last)), last
    )
    of_weight = weight_gradient(x, weight, gradient, settings, last, wrap, algorithm=algorithm)
    assert of_x.dtype == of_weight.dtype == dtype
    assert_close(of_x, expected[0], math.sqrt(weight[:, 0].size / settings["groups"]), context=context)
    assert_close(of_weight, expected[1], math.sqrt(gradient[:, 0].size), context=context)
    result = reference.conv(x, weight, **settings)
    assert_adjoint(result, gradient, x, of_x)
    assert_adjoint(result, gradient, weight, of_weight)


def check_pools(rng, dtype, rank, last, wrap=np.asarray):
    x, settings, windows = random_pool(rng, dtype, rank)
    given, layout = arrange(x, last), layout_of(rank, last)

    def check(name, forward, gradient, expected, *others, **keywords):
        function = getattr(nk.grad, f"{name}{rank}d_input")
        actual = restore(function(given.shape, *others, wrap(arrange(gradient, last)), **keywords, layout=layout), last)
        assert actual.dtype == dtype
        assert_close(actual, expected, context=(name, x.shape, keywords))
        assert_adjoint(np.nan_to_num(restore(forward, last), nan=0, posinf=0, neginf=0), gradient, x, actual)

    gradient = sample(rng, (*x.shape[:2], *map(len, windows)), dtype)
    values, indices = getattr(nk, f"max_pool{rank}d")(given, **settings, return_indices=True, layout=layout)
    check(
        "max_pool",
        values,
        gradient,
        reference.maximum_gradient(x.shape, gradient, restore(indices, last)),
        wrap(indices),
    )

    rule = {"count_include_pad": rng.random() < 0.5, "divisor_override": pick(rng, None, None, 5, -2)}
    values = getattr(nk, f"avg_pool{rank}d")(given, **settings, **rule, layout=layout)
    check(
        "avg_pool", values, gradient, reference.average_gradient(x.shape, gradient, windows, **rule), **settings, **rule
    )

    counts = pick(rng, (1,) * rank, numbers(rng, rank, 1, 9))
    gradient, windows = sample(rng, (*x.shape[:2], *counts), dtype), reference.adaptive_windows(x.shape[2:], counts)
    values = getattr(nk, f"adaptive_avg_pool{rank}d")(given, counts, layout=layout)
    check("adaptive_avg_pool", values, gradient, reference.average_gradient(x.shape, gradient, windows))


def check_a_shared_maximum(last, size=(70, 70), dilation=1):
    shape = tuple(dilation * (side - 1) + 1 for side in size)
    indices = np.broadcast_to(np.arange(np.prod(shape)).reshape(shape), (2, 3, *shape)).copy()
    indices[1, 1, ::dilation, ::dilation] = 5
    gradient = np.full(indices.shape, 0.1, "f4")
    given = [arrange(each, last) for each in (indices, gradient)]
    actual = restore(nk.grad.max_pool2d_input(given[1].shape, *given, layout=layout_of(2, last)), last)
    expected = np.where(indices == 5, 0, gradient).astype("f8")
    expected.reshape(2, 3, -1)[..., 5] = (indices == 5).sum((2, 3)) * float(np.float32(0.1))
    np.testing.assert_allclose(actual, expected, rtol=2e-7)


def use_short_blocks(monkeypatch):
    """Then small images have parts of many blocks, and their sums are banked."""
    monkeypatch.setattr(winograd_plan, "_BLOCK_TILES", 2)
    monkeypatch.setattr(im2col_plan, "_block_pixels", lambda layer: 8)
    monkeypatch.setattr(stencil_plan, "_BAND_TERMS", 2)
    monkeypatch.setattr(stencil_plan, "_BAND_VECTORS", 2)
    monkeypatch.setattr(stencil_plan, "_PART_BANDS", 40)
    forget_programs(monkeypatch)


def check_values_that_are_not_finite(rng, algorithm, last):
    x, weight, gradient, settings = random_layer(rng, algorithm, "f4", 2)
    for array in pick(rng, [x], [gradient], [x, gradient]):
        array[tuple(pick(rng, 0, size - 1, size // 2) for size in array.shape)] = pick(rng, np.inf, np.nan)
    expected = reference.conv_gradients(x, weight, gradient, **settings)[1]
    actual = weight_gradient(x, weight, gradient, settings, last, algorithm=algorithm)
    assert_close(actual, expected, math.sqrt(gradient[:, 0].size))


def check_global_average(rng, rank):
    shape, divisor = (2, pick(rng, 1, 37, 700), *numbers(rng, rank, 1, 8)), pick(rng, None, -3)
    gradient = sample(rng, (*shape[:2], *(1,) * rank), "f4")
    actual = getattr(nk.grad, f"avg_pool{rank}d_input")(shape, gradient, shape[2:], divisor_override=divisor)
    assert_close(actual, np.broadcast_to(gradient / (divisor or np.prod(shape[2:])), shape))


def check_every_gradient(rng, rank, last):
    for algorithm in ALGORITHMS:
        check_layer(rng, algorithm, "f4", rank, last)
    check_values_that_are_not_finite(rng, "winograd", last)
    check_pools(rng, "f4", rank, last)
    check_global_average(rng, rank)


X, WEIGHT, GRADIENT = (np.random.default_rng(0).random(shape) for shape in ((2, 4, 6, 6), (5, 4, 3, 3), (2, 5, 4, 4)))
POOLED, INDICES = X[..., :3, :3], np.zeros((2, 4, 3, 3), int)
CALLS = {
    "conv2d_input": lambda cast, **keywords: nk.grad.conv2d_input(X.shape, cast(WEIGHT), cast(GRADIENT), **keywords),
    "conv2d_weight": lambda cast, **keywords: nk.grad.conv2d_weight(cast(X), WEIGHT.shape, cast(GRADIENT), **keywords),
    "max_pool2d_input": lambda cast, **keywords: nk.grad.max_pool2d_input(X.shape, INDICES, cast(POOLED), **keywords),
    "avg_pool2d_input": lambda cast, **keywords: nk.grad.avg_pool2d_input(X.shape, cast(POOLED), 2, **keywords),
}
every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
