"""One trace serves inputs of any size, and floats of any value."""

import functools
import gc
import json
import math
import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import numbakernels as nk
from numbakernels._backends import cache
from numbakernels._codegen.collector import paused_collector
from numbakernels._graph import trees
from numbakernels._runtime import memory

from ..support import assert_close, sample

RNG = np.random.default_rng(0)
WEIGHT, MATRIX = sample(RNG, (8, 8, 3, 3), "f4") / 8, sample(RNG, (8, 5), "f4")
SHAPES = [(2, 8, 9, 14), (1, 8, 20, 20), (3, 8, 33, 7), (5, 8, 8, 8), (2, 8, 9, 14)]
X = sample(RNG, SHAPES[0], "f4")


def count_traces(function, calls):
    traces = []
    network = nk.compile(lambda *arguments: traces.append(None) or function(*arguments))
    for arguments in calls:
        for result, expected in zip(*map(trees.leaves, (network(*arguments), function(*arguments))), strict=True):
            if isinstance(expected, np.ndarray | np.generic):
                np.testing.assert_allclose(result, np.asarray(expected), 1e-3, 1e-4, strict=True)
            else:
                assert (type(result), result) == (type(expected), expected)
    assert nk.explain(network, *calls[0]).uncompiled is None
    return len(traces)


def on_shapes(function):
    return count_traces(function, [(sample(RNG, shape, "f4"),) for shape in SHAPES])


def attention(x):
    tokens = x.reshape(*x.shape[:2], -1).mT
    scores = tokens @ tokens.mT / tokens.shape[-1] ** 0.5
    odds = np.exp(scores - scores.max(-1, keepdims=True))
    return odds / odds.sum(-1, keepdims=True) @ tokens


def with_halves_changed(x):
    y = x + 1
    y[:, :, : x.shape[2] // 2] = 0
    y[-1, ..., x.shape[3] // 2 :: -1] *= 2
    return y


FOR_ANY_SIZE = {
    "writes to slices": with_halves_changed,
    "layers": lambda x: nk.max_pool2d(nk.conv2d(x, WEIGHT, stride=2, padding="same"), 2, ceil_mode=True),
    "a transposed layer": lambda x: nk.conv_transpose2d(x, WEIGHT, stride=2),
    "a classifier": lambda x: nk.adaptive_avg_pool2d(x, 1).reshape(x.shape[0], -1) @ MATRIX,
    "a window of the whole size": lambda x: nk.avg_pool2d(x, x.shape[2:]),
    "a skip connection": lambda x: np.concatenate([nk.interpolate(nk.max_pool2d(x, 2), x.shape[2:]), x], 1),
    "a scale factor": lambda x: nk.interpolate(x, scale_factor=1.5, mode="bilinear"),
    "a size from a float": lambda x: nk.interpolate(x, (round(x.shape[2] * 0.7), math.ceil(x.shape[3] / 3))),
    "sizes as values": lambda x: x.sum((2, 3)) / (x.shape[2] * x.shape[3]) + np.sqrt(x.size) * MATRIX[:, 0],
    "crops": lambda x: x[-1, :, x.shape[2] // 2 :, :10][..., ::-2],
    "padding to a multiple": lambda x: np.pad(x, [(0, 0), (0, 0), (0, -x.shape[2] % 4), (0, -x.shape[3] % 4)]),
    "splitting": lambda x: np.array_split(x, 3, 2) + np.split(x, [1, x.shape[3] - 2], 3),
    "attention": attention,
    "NumPy steps": lambda x: (np.sort(x, 2), np.where(x > 0, x, 0), np.roll(x, x.shape[3] // 2, 3), x.argmax(1)),
    "filled arrays": lambda x: np.ones_like(x) + np.zeros_like(x, "f8"),
    "returned sizes": lambda x: (x, x.shape, x.shape[2] / 2, isinstance(x.shape[0], int)),
    "a drop-in": lambda x: nk.compat.ndimage.gaussian_filter(x[0, 0], 1.5),
}


@pytest.mark.parametrize("name", FOR_ANY_SIZE)
def test_one_trace_serves_all_sizes(name):
    assert on_shapes(FOR_ANY_SIZE[name]) == 1


def test_each_branch_on_a_size_is_traced_once():
    assert on_shapes(lambda x: x + 1 if x.shape[2] > 10 else x[..., 1:]) == 2


def _with_a_table(x):
    return x * {int: 2}[type(x.shape[0])]


NEED_THE_VALUES = {
    "range": lambda x: sum(x[i] for i in range(x.shape[0])),
    "len": lambda x: x * len(x),
    "a new array": lambda x: x + np.arange(x.shape[3], dtype="f4"),
    "a key": lambda x: x * {2: 1, 1: 2, 3: 3, 5: 4}[x.shape[0]],
    "a string": lambda x: x * len(f"{x.shape[2]}"),
    "math": lambda x: x * math.log(x.shape[2]),
    "JSON": lambda x: x * len(json.dumps(x.shape)),
    "the exact type": lambda x: x * (2 if type(x.shape[0]) is int else 3),
    "a table of types": _with_a_table,
    "a NumPy step with another shape": lambda x: np.diff(x, axis=3) * 2,
    "the shape of a step that never runs": lambda x: x * np.diff(x).shape[3],
    "a closure in a NumPy step": lambda x: np.apply_along_axis(lambda line, n=x.shape[0]: line * n, 1, x[..., :2, :2]),
    "a plan": lambda x: nk.ConvPlan(WEIGHT, padding=x.shape[0])(x),
    "a call on constants": lambda x: x.sum() + nk.conv2d(X, WEIGHT, padding=x.shape[0]),
}


@pytest.mark.parametrize("name", NEED_THE_VALUES)
def test_code_that_needs_the_sizes_themselves_gets_them(name):
    assert on_shapes(NEED_THE_VALUES[name]) > 1


def test_the_garbage_collector_is_left_as_it_was():
    with pytest.raises(ValueError, match="cannot reshape"):
        nk.compile(lambda x: x.reshape(5))(X)
    assert gc.isenabled()
    gc.disable()
    try:
        nk.compile(np.negative)(X)
        assert not gc.isenabled()
    finally:
        gc.enable()


def test_a_pause_that_ends_as_another_starts_leaves_the_collector_running(monkeypatch):
    """The first ends where a thread may be switched out: just after the second has asked for the state."""
    (first := paused_collector()).__enter__()
    monkeypatch.setattr(gc, "isenabled", lambda: bool(first.__exit__(None, None, None)))
    with paused_collector():
        monkeypatch.undo()
    is_running = gc.isenabled()
    gc.enable()
    assert is_running


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_collector_runs_in_a_child_that_another_thread_forks_during_a_pause():
    def childs_status():
        if (child := os.fork()) == 0:
            os._exit(not gc.isenabled())
        return os.waitpid(child, 0)[1]

    with paused_collector(), ThreadPoolExecutor(1) as pool:
        assert pool.submit(childs_status).result() == 0


def test_a_size_that_the_function_stores_is_an_integer():
    state, log = {}, []

    def function(x):
        state["rows"] = x.shape[2]
        log.append(x.shape)
        return x + 1

    nk.compile(function)(X)
    assert json.dumps([state, log]) == '[{"rows": 9}, [[2, 8, 9, 14]]]'


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x: nk.conv2d(x, WEIGHT, dilation=4), ValueError),
        (lambda x: x.reshape(-1, 7), ValueError),
        (lambda x: x + X[0, 0, 0], ValueError),
        (lambda x: np.split(x, 2), ValueError),
        (lambda x: np.broadcast_to(x.max(), x.shape[2] - 7).shape, ValueError),
        (lambda x: np.concatenate([np.ones_like(x, shape=x.shape[2] - 7), x.ravel()]), ValueError),
        (lambda x: x[:, :, 8], IndexError),
        (lambda x: x[:, :, [8]], IndexError),
        (lambda x: x * (1 / (x.shape[0] - 3)), ZeroDivisionError),
        (lambda x: x.astype("i8") + 2 ** (25 * x.shape[0]), OverflowError),
    ],
)
def test_a_later_shape_raises_what_the_function_would(function, error):
    (network := nk.compile(function))(X)
    with pytest.raises(error):
        network(np.ones((3, 8, 5, 5), "f4"))


FAIL_ON_A_SMALL_INPUT = {
    "arithmetic": lambda x: x * (1 / (x.shape[0] - 3)),
    "a reshape": lambda x: x.reshape(-1, 7),
    "broadcasting": lambda x: x + X[0, 0, 0],
    "a position": lambda x: x[:, :, 8],
    "a split": lambda x: np.split(x, 2),
    "a layer": lambda x: nk.conv2d(x, WEIGHT, dilation=4),
    "a NumPy step": lambda x: x[:, :, [8]],
}


def _catching(function):
    def run(x):
        try:
            return function(x)
        except (ArithmeticError, IndexError, ValueError):
            return -x

    return run


@pytest.mark.parametrize("name", FAIL_ON_A_SMALL_INPUT)
@pytest.mark.parametrize("order", [1, -1])
def test_an_error_that_the_function_catches_is_a_branch(name, order):
    calls = [(sample(RNG, (3, 8, 5, 5), "f4"),), (X,)][::order]
    assert count_traces(_catching(FAIL_ON_A_SMALL_INPUT[name]), calls) == 2


def test_guesses_that_were_wrong_by_chance_do_not_stop_later_ones():
    shapes = [(2, 2, 2), (3, 2, 3), (4, 3, 2), *[(size + 4, size + 2, size) for size in range(5, 12)]]
    assert count_traces(lambda x: np.einsum("ijk->kij", x), [(sample(RNG, shape, "f4"),) for shape in shapes]) == 3


def test_a_trace_that_guessed_wrongly_still_serves_its_shape_with_any_float():
    calls = [(x, each) for each in (0.5, 1.5, 2.5) for x in (X, X[..., 1:])]
    assert count_traces(lambda x, f: np.diff(x) * f, calls) == 2


def test_a_float_may_decide_the_shape_of_a_numpy_step():
    calls = [(X, each) for each in (2.0, 3.0, 2.0)]
    assert count_traces(lambda x, f: np.repeat(x, round(f), 3), calls) == 2


@pytest.mark.parametrize("view", [np.fliplr, np.atleast_2d, np.real])
def test_a_view_that_was_empty_at_first_shows_writes_later(view):
    def function(x):
        seen = view(y := x + 1)
        y *= 0
        return seen

    (network := nk.compile(function))(X[:0])
    assert not network(X).any()


@pytest.mark.parametrize(
    "use", [lambda x, n: (x, n), lambda x, n: x[:, :, n], lambda x, n: nk.interpolate(x, n), lambda x, n: np.pad(x, n)]
)
def test_a_size_that_was_cached_in_another_trace_is_its_value(use):
    half = functools.cache(lambda size: size // 2)
    nk.compile(lambda x: x[: half(x.shape[1])])(X[0, 0, :, :9])
    network = nk.compile(lambda x: use(x * (x.shape[3] * 3), half(x.shape[2])))
    for x in X, X[..., 2:]:
        np.testing.assert_equal(network(x), network.__wrapped__(x))


def test_explain_gives_the_shapes_of_the_call():
    (network := nk.compile(lambda x: np.diff(x) + 1))(X)
    assert [row.shape for row in nk.explain(network, X[1:, :, :, 4:]).rows] == [(1, 8, 9, 9)] * 2


FOR_ANY_FLOAT = {
    "a scale": lambda x, f: nk.conv2d(x, WEIGHT) * f,
    "arithmetic": lambda x, f: (1 - f) * x + x * x * (f / 2) ** 2 - abs(f),
    "a NumPy scalar": lambda x, f: x * np.exp(-f),
    "float16": lambda x, f: x.astype("f2") + f,
    "integers": lambda x, f: x.astype("i4") * f,
    "a clamp": lambda x, f: np.clip(nk.conv2d(x, WEIGHT), -abs(f), 9),
    "a slope": lambda x, f: nk.conv2d(x, WEIGHT, activation=("leaky_relu", f)),
    "the bounds of an activation": lambda x, f: nk.activate(x, (f, 9)),
    "a threshold": lambda x, f: np.where(x > f, x, f),
    "a bias": lambda x, f: nk.conv2d(x, WEIGHT[0, 0], f),
    "scaled weights": lambda x, f: nk.conv2d(x, WEIGHT * f),
    "a fill value": lambda x, f: np.pad(x, 1, constant_values=f),
    "a size": lambda x, f: x[..., : round(5 + f)],
    "a result": lambda x, f: (x, f * 2),
    "another network": lambda x, f: _scaled(x, f + 1),
}
_scaled = nk.compile(lambda x, f: x * f)


@pytest.mark.parametrize("name", FOR_ANY_FLOAT)
def test_one_trace_serves_all_floats(name):
    assert count_traces(FOR_ANY_FLOAT[name], [(X, each) for each in (0.25, -1.5, 3.0, 0.0)]) == 1


@pytest.mark.parametrize(
    ("function", "traces"),
    [
        (lambda x, f: x * f if f > 0 else x, 2),
        (lambda x, f: x * math.copysign(1, f), 4),
        (lambda x, f: abs(x) ** (f + 2), 3),
        (lambda x, f: nk.compat.ndimage.gaussian_filter(x, abs(f)), 3),
    ],
)
def test_a_float_that_decides_something_is_traced_again(function, traces):
    assert count_traces(function, [(X, each) for each in (0.0, -0.0, 1.0, 0.75)]) == traces


def test_an_inner_network_may_capture_a_float():
    count_traces(lambda x, f: x + nk.compile(lambda y: y * f)(X), [(X, 2.0), (X, 3.0)])


def test_a_float_is_fused_into_the_layer_before_it():
    network = nk.compile(lambda x, f: (nk.conv2d(x, WEIGHT) * f).mean((2, 3)))
    assert nk.explain(network, X, 0.5).rows[0].label == "conv + multiply"


def test_threads_share_a_network_while_their_shapes_differ():
    def function(x):
        return nk.conv2d(np.maximum(nk.conv2d(x, WEIGHT, padding=1), 0), WEIGHT, padding=1) / x.shape[3]

    network, inputs = nk.compile(function), [sample(RNG, (1 + i % 3, 8, 5 + i, 70 - i), "f4") for i in range(60)]
    with ThreadPoolExecutor(4) as pool:
        for result, x in zip(pool.map(network, inputs), inputs, strict=True):
            assert_close(result, function(x))


@pytest.mark.parametrize("is_kept", [True, False])
def test_the_arena_is_kept_within_its_limit(monkeypatch, is_kept):
    network, x = nk.compile(lambda x: (x + 1).sum(0) * (x + 2).max()), np.ones((100, 100_000), "f4")
    monkeypatch.setattr(memory, "KEPT_ARENA_BYTES", (2 if is_kept else 0.5) * x.nbytes)
    network(x)
    tracemalloc.start()
    try:
        network(x)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (peak < x.nbytes / 10) == is_kept


@pytest.mark.long
def test_memory_stays_flat_over_many_shapes(monkeypatch):
    """A resize is planned for each shape, so this fills all the caches, which get a small limit."""
    monkeypatch.setattr(cache, "LIMIT_BYTES", 128 << 10)

    @nk.compile
    def network(x, share):
        y = nk.conv2d(x, WEIGHT, padding=1)
        return y + share * nk.interpolate(nk.max_pool2d(y, 2), x.shape[2:])

    shapes, held = np.random.default_rng(0).permutation(np.mgrid[44:64, 44:64].reshape(2, -1).T), []
    network(np.ones((1, 8, 64, 64), "f4"), 0.5)
    tracemalloc.start()
    try:
        for part in np.split(shapes, 8):
            for rows, columns in part.tolist():
                network(np.ones((1, 8, rows, columns), "f4"), rows / columns)
            gc.collect()
            held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert max(held[5:]) < max(held[:3]) + 200_000  # a kilobyte for each shape would add more
