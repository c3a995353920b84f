"""The GPU path against the reference: `pytest tests/gpu/cases.py` on a GPU, or in Numba's simulator.

On a GPU the shapes are larger, each kind of array is used, and the work runs on a stream of its own.
"""

import itertools

import numpy as np
import pytest

import numbakernels as nk
from numbakernels._backends.cuda import executor
from numbakernels._backends.cuda.algorithms import batch, windows
from numbakernels._lowering import choice

from .. import reference
from ..checks.patches import as_columns
from ..conftest import forget_programs
from ..great_range import assert_errors_are_local, channels_that_cancel, great_range, scale_of_conv, sums_near_overflow
from ..support import (
    ROOT,
    WINOGRAD_TILES,
    arrange,
    assert_close,
    layout_of,
    pick,
    random_windows,
    restore,
    run_examples,
    run_python,
    sample,
    seeded,
    sum_scale,
)
from .conftest import SIMULATED, needs_hardware

SIDE, CHANNELS, CASES = (6, 3, 6) if SIMULATED else (40, 70, 2)
floats = pytest.mark.parametrize("dtype", ["f4", "f8"])


def on_gpu(gpu, function, x, *args, channels_last=False, **settings):
    moved = [gpu.put(value) if isinstance(value, np.ndarray) else value for value in (x, *args)]
    settings = {name: gpu.put(value) if isinstance(value, np.ndarray) else value for name, value in settings.items()}
    y = function(*moved, **settings, layout=layout_of(2, channels_last))
    assert SIMULATED or type(y) is type(moved[0])
    return gpu.get(y)


def in_layout(gpu, channels_last, function, x, *args, **settings):
    """Runs the call in either layout. `x` is given, and the result returned, with channels first."""
    y = on_gpu(gpu, function, arrange(x, channels_last), *args, channels_last=channels_last, **settings)
    return restore(y, channels_last)


@floats
@pytest.mark.parametrize("algorithm", ["winograd", "im2col", "direct", "depthwise"])
def test_convolutions(algorithm, dtype, channels_last, gpu, monkeypatch):
    forget_programs(monkeypatch)
    for rng in seeded(CASES, algorithm, dtype, channels_last, gpu.name):
        monkeypatch.setattr(batch, "SCRATCH_BYTES", pick(rng, 1, 2**30))  # one image at a time, or all
        kernels = [kernel for kernel in WINOGRAD_TILES if kernel != (7, 7)]
        fixed = pick(rng, (3, 3), (3, 3), *kernels) if algorithm == "winograd" else None
        sizes, kernel, settings = random_windows(rng, 2, SIDE, fixed, plain=bool(fixed))
        groups = {"winograd": 1, "depthwise": CHANNELS}.get(algorithm, pick(rng, 1, 2, 3))
        inputs, outputs = (1, pick(rng, 1, 2)) if algorithm == "depthwise" else (CHANNELS, CHANNELS - 1)
        inputs, outputs = (pick(rng, 2, 3, inputs), pick(rng, 2, 12)) if algorithm == "direct" else (inputs, outputs)
        x = sample(rng, (2, groups * inputs, *sizes), dtype)
        weight = sample(rng, (groups * outputs, inputs, *kernel), dtype)
        x.flat[rng.integers(x.size)] = pick(rng, 1, np.nan, np.inf)
        settings |= {
            "groups": groups,
            "padding_mode": pick(rng, "zeros", *reference.PAD_MODES),
            "activation": pick(rng, None, "relu"),
        }
        bias = pick(rng, None, sample(rng, len(weight), dtype))
        residual = pick(rng, None, sample(rng, reference.conv(x, weight, **settings).shape, dtype))
        expected = reference.conv(x, weight, bias, **settings, residual=residual)
        settings |= {"residual": None if residual is None else arrange(residual, channels_last), "algorithm": algorithm}
        y = in_layout(gpu, channels_last, nk.conv2d, x, weight, bias, **settings)
        assert_close(y, expected, sum_scale(x, weight))


@floats
@pytest.mark.parametrize("kind", ["max", "avg"])
def test_pools(kind, dtype, channels_last, gpu):
    for rng in seeded(CASES, kind, dtype, channels_last):
        sizes, kernel, settings = random_windows(rng, 2, SIDE)
        settings["ceil_mode"] = rng.random() < 0.5
        x = sample(rng, (2, CHANNELS, *sizes), dtype)
        x.flat[0] = np.nan
        rules = {} if kind == "max" else {"count_include_pad": rng.random() < 0.5}
        y = in_layout(gpu, channels_last, getattr(nk, f"{kind}_pool2d"), x, kernel, **settings, **rules)
        cells = reference.sliding_windows(sizes, kernel, **settings)
        assert_close(y, reference.pool(x, kind, cells, **rules)[0], 1)


@pytest.mark.parametrize("activation", [*reference.FUNCTIONS, ("leaky_relu", -0.5), "relu6"], ids=str)
def test_activations(activation, gpu):
    x = np.float32([[[-np.inf, -200, -9, -3, -0.3, 0, 0.7, 3, 9, 200, np.inf, np.nan]]])
    for algorithm in ("im2col", "direct"):
        y = on_gpu(gpu, nk.conv2d, x, np.ones((1, 1, 1, 1), "f4"), activation=activation, algorithm=algorithm)
        np.testing.assert_allclose(y, reference.activate(x, activation), 2e-5, 1e-37)


@pytest.mark.parametrize("groups", [1, 2, 4])
def test_a_pointwise_layer_needs_no_patches(groups, channels_last, gpu):
    rng = np.random.default_rng(0)
    for images, side, outputs in (3, 5, 8), (1, 1, groups):
        x, weight = sample(rng, (images, 12, side, side), "f4"), sample(rng, (outputs, 12 // groups, 1, 1), "f4")
        settings = {"groups": groups, "algorithm": "im2col"}
        y = in_layout(gpu, channels_last, nk.conv2d, x, weight, **settings)
        assert_close(y, reference.conv(x, weight, groups=groups))
    assert nk.explain(nk.conv2d, gpu.put(x), gpu.put(weight), **settings).kernel == "Product"


@pytest.mark.parametrize("kind", ["max", "min", "avg"])
def test_large_windows(kind, channels_last, gpu):
    x = sample(np.random.default_rng(0), (3, 5, 12, 13), "f4")
    x[0, 0, 3, 3] = np.nan
    settings = {"stride": (5, 7), "padding": ((1, 0), (2, 2))}
    y = in_layout(gpu, channels_last, getattr(nk, f"{kind}_pool2d"), x, 7, **settings)
    cells = reference.sliding_windows((12, 13), (7, 7), **settings, dilation=(1, 1))
    assert_close(y, reference.pool(x, kind, cells)[0])


def test_long_sums_keep_the_error_bound(gpu):
    taps = 20_000 if SIMULATED else 1_000_000
    x, weight = np.full((1, 1, 1, taps), 1.1, "f4"), np.ones((1, 1, 1, taps), "f4")
    mean = gpu.get(nk.avg_pool2d(gpu.put(x), (1, taps)))
    total = gpu.get(nk.conv2d(gpu.put(x), gpu.put(weight), algorithm="depthwise"))
    np.testing.assert_allclose([mean.item(), total.item() / taps], 1.1, 1e-6)


def check_errors_are_local(gpu, x, weight, channels_last, algorithm, **settings):
    y = in_layout(gpu, channels_last, nk.conv2d, x, weight, algorithm=algorithm, **settings)
    assert_errors_are_local(y, reference.conv(x, weight, **settings), scale_of_conv(x, weight, settings))


GREAT_RANGE_LAYERS = [("f4", 5, (3, 3), 4), ("f8", 2, (1, 3), 2)] if SIMULATED else [
    ("f4", 3, (3, 3), 2), ("f4", 70, (3, 3), 4), ("f4", 1024, (3, 3), 4), ("f4", 32, (3, 3), 6), ("f4", 64, (4, 4), 5),
    ("f4", 128, (5, 5), 4), ("f4", 19, (7, 7), 2), ("f4", 300, (1, 5), 6), ("f4", 9, (7, 1), 4), ("f8", 70, (3, 3), 6),
]  # fmt: skip


@pytest.mark.parametrize(("dtype", "channels", "kernel", "tile"), GREAT_RANGE_LAYERS, ids=str)
def test_winograds_errors_stay_in_their_windows(dtype, channels, kernel, tile, channels_last, gpu):
    for rng in seeded(6 if SIMULATED else 20, dtype, channels, channels_last, gpu.name):
        x = sample(rng, (2, channels, SIDE // 2 + 3, SIDE // 2 + 5), dtype)
        weight = sample(rng, (6, channels, *kernel), dtype)
        with nk.options(winograd_tile=tile):
            check_errors_are_local(gpu, *great_range(rng, x, weight), channels_last, "winograd", padding="same")


@needs_hardware
@pytest.mark.parametrize(("channels", "tile"), [(32, 6), (64, 4), (256, 4), (1024, 4), (1024, 2)])
def test_equal_channels_that_cancel(channels, tile, channels_last, gpu):
    for rng in seeded(60, channels, channels_last, gpu.name):
        with nk.options(winograd_tile=tile):
            check_errors_are_local(gpu, *channels_that_cancel(rng, channels), channels_last, "winograd")


@needs_hardware
@pytest.mark.parametrize("tile", [4, 6])
def test_finite_sums_stay_finite(tile, gpu):
    for rng in seeded(30, tile, gpu.name):
        with nk.options(winograd_tile=tile):
            check_errors_are_local(gpu, *sums_near_overflow(rng), False, "winograd")


@pytest.mark.parametrize("algorithm", ["auto", "im2col", "direct"])
def test_a_large_term_does_not_swallow_the_rest_of_a_deep_sum(algorithm, channels_last, gpu):
    x = np.ones((1, 400, 3, 3) if SIMULATED else (8, 1024, 12, 12), "f4")
    x[:, 0, 0, 0] = 2**24
    check_errors_are_local(gpu, x, np.ones((2 if SIMULATED else 128, x.shape[1], 3, 3), "f4"), channels_last, algorithm)


@pytest.fixture
def on_tensor_cores(monkeypatch):
    """The calls take the tensor cores whatever they cost, and fail if they cannot."""
    forget_programs(monkeypatch)
    monkeypatch.setattr(choice, "_take", lambda eligible, _: next(each for each in eligible if each.offer.microkernel))


def layer_for_tensor_cores(rng, algorithm):
    kernel = pick(rng, (3, 3), (3, 3), (1, 5), (5, 5)) if algorithm == "winograd" else pick(rng, (1, 1), (3, 3), (2, 1))
    settings = {"padding": "same", "padding_mode": pick(rng, "zeros", "zeros", "reflect")}
    if algorithm == "im2col":
        settings |= pick(rng, {}, {"stride": (2, 2)}, {"dilation": (2, 1)})
    inputs, outputs = (8, 8) if SIMULATED else (pick(rng, 8, 72, 512), pick(rng, 8, 40))
    x = sample(rng, (2, inputs, SIDE // 2 + 1, SIDE // 2 + 2), "f4")
    return x, sample(rng, (outputs, inputs, *kernel), "f4"), settings


split_algorithms = pytest.mark.parametrize("algorithm", ["winograd", "im2col"])


@split_algorithms
def test_tensor_cores_keep_both_bounds_at_any_magnitude(algorithm, channels_last, gpu, on_tensor_cores, monkeypatch):
    powers = [(-30, 0), (30, -30), (0, 30), (-15, -15), (0, -30), (-30, 30), (15, 15), (30, 0), (0, 0)]
    for rng in seeded(1 if SIMULATED else 2, algorithm, channels_last, gpu.name):
        monkeypatch.setattr(batch, "SCRATCH_BYTES", pick(rng, 1, 2**30))
        x, weight, settings = layer_for_tensor_cores(rng, algorithm)
        for of_x, of_weight in powers[: 1 if SIMULATED else None]:
            scaled = x * np.float32(10.0**of_x), weight * np.float32(10.0**of_weight)
            y = in_layout(gpu, channels_last, nk.conv2d, *scaled, algorithm=algorithm, **settings)
            assert_close(y, expected := reference.conv(*scaled, **settings))
            assert_errors_are_local(y, expected, scale_of_conv(*scaled, settings))


@split_algorithms
def test_tensor_cores_keep_errors_in_their_windows(algorithm, channels_last, gpu, on_tensor_cores):
    for rng in seeded(1 if SIMULATED else 2, algorithm, channels_last, gpu.name):
        x, weight, settings = layer_for_tensor_cores(rng, algorithm)
        for _ in range(1 if SIMULATED else 15):
            check_errors_are_local(gpu, *great_range(rng, x, weight), channels_last, algorithm, **settings)


@split_algorithms
def test_tensor_cores_put_nan_and_infinity_where_the_plain_sum_does(algorithm, channels_last, gpu, on_tensor_cores):
    rng = np.random.default_rng(0)
    x, weight, settings = layer_for_tensor_cores(rng, algorithm)
    weight[:, 1], weight[2] = 0, weight[2] * 1e-20  # a dead channel, and a faint filter that must keep its digits
    x[0, 1, 0, 0], x[0, 0, -1, -1], x[1, 2, 0, -1], x[1, 1, -1, 0] = np.inf, -np.inf, np.nan, 1e35
    for odd_weight in [np.inf] if SIMULATED else [1, np.inf, np.nan]:
        weight[3, 4, 0, 0] = odd_weight
        bias = sample(rng, len(weight), "f4") * (np.arange(len(weight)) != 2)
        y = in_layout(gpu, channels_last, nk.conv2d, x, weight, bias, algorithm=algorithm, **settings)
        assert_close(y, expected := reference.conv(x, weight, bias, **settings))
        assert_close(y[:, 2], expected[:, 2])


@needs_hardware
def test_tensor_cores_keep_the_bounds_on_the_hardest_sums(channels_last, gpu, on_tensor_cores):
    for (channels, tile), rng in itertools.product([(32, 6), (256, 4), (1024, 4)], seeded(20, channels_last, gpu.name)):
        with nk.options(winograd_tile=tile):
            check_errors_are_local(gpu, *channels_that_cancel(rng, channels), channels_last, "winograd")
            check_errors_are_local(gpu, *sums_near_overflow(rng), channels_last, "winograd")
    for algorithm, rng in itertools.product(["winograd", "im2col"], seeded(8, gpu.name)):
        x, weight = (np.full(shape, rng.uniform(1, 2), "f4") for shape in [(8, 1024, 12, 12), (16, 1024, 3, 3)])
        y = in_layout(gpu, channels_last, nk.conv2d, x, weight, algorithm=algorithm)
        assert_close(y, reference.conv(x, weight))
        x[:, 0, 0, 0] = 2 ** rng.uniform(22, 27)
        check_errors_are_local(gpu, x, weight, channels_last, algorithm)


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
        call = {"channels_last": channels_last, **settings}
        columns = on_gpu(gpu, nk.im2col, arrange(x, channels_last), kernel, **call, pad_value=3, bias_column=ones)
        expected = as_columns(reference.im2col(x, kernel, **settings, pad_value=3), channels_last, ones)
        np.testing.assert_array_equal(columns, expected)

        # col2im is the adjoint of im2col, so the two inner products agree.
        patches = as_columns(reference.im2col(x.astype(float), kernel, **settings), channels_last)
        other = sample(rng, patches.shape, dtype)
        image = restore(on_gpu(gpu, nk.col2im, other, sizes, kernel, **call), channels_last)
        tolerance = 1e-5 * np.sqrt(patches.size)
        assert (image * x.astype(float)).sum() == pytest.approx((patches * other).sum(), abs=tolerance)


def test_plans_out_and_memory_order(gpu):
    rng = np.random.default_rng(0)
    x, weight = sample(rng, (2, 4, 5, 5), "f4"), sample(rng, (4, 4, 3, 3), "f4")
    expected, flipped = reference.conv(x, weight, padding="same"), arrange(x, True).transpose(0, 3, 1, 2)
    for plan in (nk.ConvPlan(weight, padding=1), nk.ConvPlan(gpu.put(weight), padding=1)):
        given = gpu.put(x)
        assert nk.explain(plan, given).rejected["polyphase"] == "has no GPU kernel"
        assert plan(given, out=given) is given
        assert_close(gpu.get(given), expected)
        assert_close(gpu.get(plan(gpu.put(flipped))), expected)
    assert_close(on_gpu(gpu, nk.conv2d, x[0, 0], weight[0, 0], 2.0), reference.conv(x[:1, :1], weight[:1, :1], 2)[0, 0])


def test_a_thread_never_replaces_the_constants_of_another(gpu, monkeypatch):
    x, weight = gpu.put(np.ones((1, 2, 4, 4), "f4")), np.ones((3, 3, 2, 2), "f4")
    plan, made, theirs = nk.ConvPlan(weight, weight_layout="HWIO", algorithm="winograd"), executor._made, {}

    def overtaken(*args):
        monkeypatch.setattr(executor, "_made", made)
        plan(x)
        theirs.update(plan._constants)
        return made(*args)

    monkeypatch.setattr(executor, "_made", overtaken)
    assert gpu.get(plan(x)).min() == 18
    assert theirs and all(plan._constants[key] is constant for key, constant in theirs.items())


def test_teams_stay_within_the_threads_of_a_launch(gpu, monkeypatch):
    forget_programs(monkeypatch)
    for module in batch, windows:
        monkeypatch.setattr(module, "MAX_ELEMENTS", 200)
    x = sample(np.random.default_rng(0), (1, 1, 12, 12), "f4")
    expected = np.lib.stride_tricks.sliding_window_view(x, (7, 7), (2, 3)).max((4, 5))
    assert_close(on_gpu(gpu, nk.max_pool2d, x, 7, 1), expected)


def test_repeated_calls_read_their_own_input(gpu):
    for seed in range(3):
        x = sample(np.random.default_rng(seed), (2, 3, 4, 4), "f4")
        assert_close(on_gpu(gpu, nk.max_pool2d, x, 2), x.reshape(2, 3, 2, 2, 2, 2).max((3, 5)))
        assert_close(on_gpu(gpu, nk.im2col, x, 1), x.reshape(2, 3, 16))
        assert_close(on_gpu(gpu, nk.conv2d, x, x[:, :, :1, :1].copy()), reference.conv(x, x[:, :, :1, :1]))


@pytest.mark.parametrize("algorithm", ["winograd", "im2col"])
def test_a_plan_on_tensor_cores_serves_any_batch(algorithm, gpu, on_tensor_cores):
    rng = np.random.default_rng(0)
    x, weight = sample(rng, (2, 8, 4, 4), "f4"), sample(rng, (3, 3, 8, 8), "f4")
    plan = nk.ConvPlan(weight, weight_layout="HWIO", algorithm=algorithm)
    for images in x, x[1:]:
        assert nk.explain(plan, gpu.put(images)).kernel.endswith("on_tensor_cores")
        assert_close(gpu.get(plan(gpu.put(images))), reference.conv(images, weight.transpose(3, 2, 0, 1)))


@pytest.mark.parametrize("algorithm", ["winograd", "im2col", "direct"])
def test_a_recorded_call_reads_what_its_arrays_hold_now(algorithm, gpu, monkeypatch):
    forget_programs(monkeypatch)
    recordings, graph = [], executor.device.Graph
    monkeypatch.setattr(executor.device, "Graph", lambda launches: recordings.append(launches) or graph(launches))
    monkeypatch.setattr(executor, "_MOST_RECORDINGS", 2)
    rng = np.random.default_rng(0)
    weight = sample(rng, (2, 2, 3, 3), "f4")
    plan, held = nk.ConvPlan(weight, algorithm=algorithm), gpu.put(np.zeros((1, 2, 4, 4), "f4"))
    outs = [gpu.put(np.zeros((1, 2, 2, 2), "f4")) for _ in range(3)]
    for number in [0] * 5 + [1, 2] * 3 + [0]:
        x = sample(rng, (1, 2, 4, 4), "f4")
        nk.max_pool2d(gpu.put(x), 1, out=held)
        assert_close(gpu.get(plan(held, out=outs[number])), reference.conv(x, weight))
    assert recordings or (SIMULATED and algorithm != "direct")  # NumPy need not give scratch the same address twice


@needs_hardware
def test_the_manuals_example():
    run_examples(ROOT / "docs/gpu.md", "py")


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
        lambda: nk.conv2d(x, x, algorithm="polyphase"),
    ):
        with pytest.raises(nk.UnsupportedError, match="GPU"):
            call()
    with pytest.raises(ValueError, match="conv2d: stride must be at least 1"):
        nk.conv2d(x, x, stride=0)


@needs_hardware
@pytest.mark.parametrize(("taps", "tile", "channels"), [(3, 6, 32), (4, 5, 64), (5, 4, 128), (7, 2, 128), (3, 4, 1024)])
def test_each_tile_keeps_the_error_bound_at_its_greatest_depth(taps, tile, channels, gpu):
    rng = np.random.default_rng(taps)
    x, weight = sample(rng, (16, channels, 24, 24), "f4"), sample(rng, (32, channels, taps, taps), "f4")
    with nk.options(winograd_tile=tile):
        assert_close(on_gpu(gpu, nk.conv2d, x, weight, algorithm="winograd"), reference.conv(x, weight))


@pytest.mark.parametrize(("channels", "tile"), [(128, (4, 4)), (129, (2, 2))])
def test_a_deeper_layer_gets_a_smaller_tile(channels, tile, gpu):
    x, weight = (gpu.put(np.ones(shape, "f4")) for shape in [(16, channels, 28, 28), (64, channels, 5, 5)])
    assert nk.explain(nk.conv2d, x, weight, algorithm="winograd").tile == tile


@needs_hardware
def test_products_ignore_cupys_setting_for_tf32():
    source = """
        import cupy, numbakernels as nk
        x, weight = cupy.full((4, 256, 16, 16), 1 + 2**-14, "f4"), cupy.ones((256, 256, 1, 1), "f4")
        print(nk.conv2d(x, weight, algorithm="im2col").min())
    """
    assert float(run_python(source, CUPY_TF32=1).stdout) == pytest.approx(256 + 2**-6, 1e-7)


@needs_hardware
def test_kernels_reach_the_driver_as_machine_code():
    from numbakernels._backends.cuda import hardware
    from numbakernels._backends.cuda.kernels import winograd

    cubin, _ = hardware.cubin_of(
        winograd.weights((4, 4, 3, 3), (2, 2), np.dtype("f4"), False), (np.dtype("f4"),) * 4, (8, 0)
    )
    assert cubin.startswith(b"\x7fELF")
