"""The GPU path against the reference: `pytest tests/gpu/cases.py` on a GPU, or in Numba's simulator.

On a GPU the shapes are larger, each kind of array is used, and the work runs on a stream of its own.
"""

import contextlib

import numba
import numpy as np
import pytest

import numbakernels as nk
from numbakernels._backends.cuda import calls

from .. import reference
from ..api.test_patches import as_columns
from ..support import (
    WINOGRAD_TILES,
    arrange,
    assert_close,
    layout_of,
    pick,
    random_windows,
    restore,
    sample,
    seeded,
    sum_scale,
)

SIMULATED = numba.config.ENABLE_CUDASIM
SIDE, CHANNELS, CASES = (6, 3, 6) if SIMULATED else (40, 70, 2)
floats = pytest.mark.parametrize("dtype", ["f4", "f8"])


class Simulated:
    def __init__(self, array):
        self.array, self.__cuda_array_interface__ = array, array.__array_interface__


class Library:
    def __init__(self, put, get, stream):
        self.put, self.get, self.stream = put, get, stream


def library(name):
    if name == "simulator":
        return Library(lambda a: Simulated(a.copy("K")), lambda a: getattr(a, "array", a), contextlib.nullcontext())
    if name == "cupy":
        cupy = pytest.importorskip("cupy")
        return Library(cupy.asarray, cupy.asnumpy, cupy.cuda.Stream(non_blocking=True))
    if name == "torch":
        torch = pytest.importorskip("torch")
        return Library(
            lambda a: torch.from_numpy(a).cuda(), lambda a: a.cpu().numpy(), torch.cuda.stream(torch.cuda.Stream())
        )
    from numba import cuda

    stream = cuda.stream()
    return Library(
        lambda a: cuda.to_device(a.copy(), stream),
        lambda a: (stream.synchronize(), a.copy_to_host())[1],
        contextlib.nullcontext(),
    )


@pytest.fixture(params=["simulator"] if SIMULATED else ["cupy", "torch", "numba"])
def gpu(request):
    chosen = library(request.param)
    with chosen.stream:
        yield chosen


def on_gpu(gpu, function, x, *args, channels_last=False, **settings):
    moved = [gpu.put(value) if isinstance(value, np.ndarray) else value for value in (x, *args)]
    settings = {name: gpu.put(value) if isinstance(value, np.ndarray) else value for name, value in settings.items()}
    y = function(*moved, **settings, layout=layout_of(2, channels_last))
    assert SIMULATED or type(y) is type(moved[0])
    return gpu.get(y)


@floats
@pytest.mark.parametrize("algorithm", ["winograd", "im2col", "depthwise"])
def test_convolutions(algorithm, dtype, channels_last, gpu, monkeypatch):
    monkeypatch.setattr(calls, "SCRATCH_BYTES", 1)  # one image at a time
    for rng in seeded(CASES, algorithm, dtype, channels_last):
        fixed = (
            pick(rng, (3, 3), (3, 3), *(kernel for kernel in WINOGRAD_TILES if kernel != (7, 7)))
            if algorithm == "winograd"
            else None
        )
        sizes, kernel, settings = random_windows(rng, 2, SIDE, fixed, plain=bool(fixed))
        groups = {"winograd": 1, "im2col": pick(rng, 1, 2), "depthwise": CHANNELS}[algorithm]
        inputs, outputs = (1, pick(rng, 1, 2)) if algorithm == "depthwise" else (CHANNELS, CHANNELS - 1)
        x, weight = (
            sample(rng, (2, groups * inputs, *sizes), dtype),
            sample(rng, (groups * outputs, inputs, *kernel), dtype),
        )
        x.flat[rng.integers(x.size)] = pick(rng, 1, np.nan, np.inf)
        settings |= {
            "groups": groups,
            "padding_mode": pick(rng, "zeros", *reference.PAD_MODES),
            "activation": pick(rng, None, "relu"),
        }
        bias, residual = (
            pick(rng, None, sample(rng, len(weight), dtype)),
            sample(rng, reference.conv(x, weight, **settings).shape, dtype),
        )
        residual = pick(rng, None, residual)
        expected = reference.conv(x, weight, bias, **settings, residual=residual)
        settings |= {"residual": None if residual is None else arrange(residual, channels_last), "algorithm": algorithm}
        y = on_gpu(gpu, nk.conv2d, arrange(x, channels_last), weight, bias, channels_last=channels_last, **settings)
        assert_close(restore(y, channels_last), expected, sum_scale(x, weight))


@floats
@pytest.mark.parametrize("kind", ["max", "avg"])
def test_pools(kind, dtype, channels_last, gpu):
    for rng in seeded(CASES, kind, dtype, channels_last):
        sizes, kernel, settings = random_windows(rng, 2, SIDE)
        settings["ceil_mode"], x = rng.random() < 0.5, sample(rng, (2, CHANNELS, *sizes), dtype)
        x.flat[0], rules = np.nan, {} if kind == "max" else {"count_include_pad": rng.random() < 0.5}
        y = on_gpu(
            gpu,
            getattr(nk, f"{kind}_pool2d"),
            arrange(x, channels_last),
            kernel,
            channels_last=channels_last,
            **settings,
            **rules,
        )
        assert_close(
            restore(y, channels_last),
            reference.pool(x, kind, reference.sliding_windows(sizes, kernel, **settings), **rules)[0],
            1,
        )


def test_long_sums_keep_the_error_bound(gpu):
    taps = 20_000 if SIMULATED else 1_000_000
    x, weight = np.full((1, 1, 1, taps), 1.1, "f4"), np.ones((1, 1, 1, taps), "f4")
    mean = gpu.get(nk.avg_pool2d(gpu.put(x), (1, taps)))
    total = gpu.get(nk.conv2d(gpu.put(x), gpu.put(weight), algorithm="depthwise"))
    np.testing.assert_allclose([mean.item(), total.item() / taps], 1.1, 1e-6)


def test_windows_outside_the_input(gpu):
    x, window = np.float32([[1, 2]]), ((1, 2), 1, (0, 2))
    assert on_gpu(gpu, nk.max_pool2d, x, *window).tolist() == [[-np.inf, 1, 2, 2, -np.inf]]
    np.testing.assert_array_equal(
        on_gpu(gpu, nk.avg_pool2d, x, *window, count_include_pad=False), [[np.nan, 1, 1.5, 2, np.nan]]
    )


@floats
def test_patches(dtype, channels_last, gpu):
    for rng in seeded(CASES, dtype, channels_last):
        sizes, kernel, settings = random_windows(rng, 2, SIDE)
        x, ones = sample(rng, (2, CHANNELS, *sizes), dtype), rng.random() < 0.5
        columns = on_gpu(
            gpu,
            nk.im2col,
            arrange(x, channels_last),
            kernel,
            channels_last=channels_last,
            **settings,
            pad_value=3,
            bias_column=ones,
        )
        np.testing.assert_array_equal(
            columns, as_columns(reference.im2col(x, kernel, **settings, pad_value=3), channels_last, ones)
        )
        patches = as_columns(reference.im2col(x.astype(float), kernel, **settings), channels_last)
        other = sample(rng, patches.shape, dtype)
        image = restore(
            on_gpu(gpu, nk.col2im, other, sizes, kernel, channels_last=channels_last, **settings), channels_last
        )
        assert (image * x.astype(float)).sum() == pytest.approx(
            (patches * other).sum(), abs=1e-5 * np.sqrt(patches.size)
        )


def test_plans_out_and_memory_order(gpu):
    rng = np.random.default_rng(0)
    x, weight = sample(rng, (2, 4, 5, 5), "f4"), sample(rng, (4, 4, 3, 3), "f4")
    expected, flipped = reference.conv(x, weight, padding="same"), arrange(x, True).transpose(0, 3, 1, 2)
    for plan in (nk.ConvPlan(weight, padding=1), nk.ConvPlan(gpu.put(weight), padding=1)):
        given = gpu.put(x)
        assert nk.explain(plan, given).rejected["direct"] == "has no GPU kernel"
        assert plan(given, out=given) is given
        assert_close(gpu.get(given), expected)
        assert_close(gpu.get(plan(gpu.put(flipped))), expected)
    assert_close(on_gpu(gpu, nk.conv2d, x[0, 0], weight[0, 0], 2.0), reference.conv(x[:1, :1], weight[:1, :1], 2)[0, 0])


def test_repeated_calls_read_their_own_input(gpu):
    for seed in range(3):
        x = sample(np.random.default_rng(seed), (2, 3, 4, 4), "f4")
        assert_close(on_gpu(gpu, nk.max_pool2d, x, 2), x.reshape(2, 3, 2, 2, 2, 2).max((3, 5)))
        assert_close(on_gpu(gpu, nk.im2col, x, 1), x.reshape(2, 3, 16))
        assert_close(on_gpu(gpu, nk.conv2d, x, x[:, :, :1, :1].copy()), reference.conv(x, x[:, :, :1, :1]))


def test_refusals(gpu):
    host, x = np.ones((2, 2, 3, 3), "f4"), gpu.put(np.ones((2, 2, 3, 3), "f4"))
    for call in (
        lambda: nk.conv2d(x, host),
        lambda: nk.conv2d(host, x),
        lambda: nk.max_pool2d(x, 1, out=host),
        lambda: nk.conv_transpose2d(x, x),
        lambda: nk.activate(x, "relu"),
    ):
        with pytest.raises(TypeError, match="nothing is copied silently"):
            call()
    for call in (
        lambda: nk.max_pool2d(x, 2, return_indices=True),
        lambda: nk.max_pool1d(x, 2),
        lambda: nk.adaptive_avg_pool2d(x, 1),
        lambda: nk.im2col(gpu.put(host.astype("i4")), 2),
        lambda: nk.conv2d(x, x, algorithm="direct"),
        lambda: nk.conv2d(x, x, activation="silu"),
    ):
        with pytest.raises(nk.UnsupportedError, match="GPU"):
            call()
    with pytest.raises(ValueError, match="conv2d: stride must be at least 1"):
        nk.conv2d(x, x, stride=0)


@pytest.mark.skipif(SIMULATED, reason="needs real streams")
def test_work_waits_for_the_callers_stream():
    torch = pytest.importorskip("torch")
    x = torch.zeros(8, 64, 64, 64, device="cuda")
    nk.max_pool2d(x, 2)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**9)
        y = nk.max_pool2d(x.fill_(1), 2)
        assert not torch.cuda.current_stream().query()
        assert y.min().item() == 1
