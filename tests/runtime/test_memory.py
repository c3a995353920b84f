import inspect
import sys
import tracemalloc

import numpy as np
import pytest

import numbakernels as nk
from benchmarks.tracked.workloads import LAYERS, in_layout
from numbakernels._lowering.variants import variants
from numbakernels._runtime import memory

from ..support import arrange, layout_of, run_python

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's memory accounting")


@posix
@pytest.mark.parametrize("side", [pytest.param("start", marks=pytest.mark.long), "end"])
def test_no_kernel_touches_a_guard_page(side):
    ran = run_python("import sys; from tests.guarded import main; main(sys.argv[1] == 'end')", side).stdout.split()
    functions = {entry.function for dtype in ("f4", "i1") for entry in variants(np.dtype(dtype))}
    assert set(ran) >= {function.__name__ for function in functions if "item" in inspect.signature(function).parameters}


def test_small_packed_weights_start_on_a_cache_line():
    plans = [nk.ConvPlan(np.ones((outputs, 4, 3, 3), np.float32), stride=2) for outputs in range(16, 24)]
    for plan in plans:
        plan(np.ones((1, 4, 9, 9), np.float32))
    assert {packed.ctypes.data % 64 for plan in plans for packed in plan._constants.values()} == {0}


@pytest.fixture
def scratch_requests(monkeypatch):
    sizes, scratch = [], memory.scratch
    monkeypatch.setattr(memory, "scratch", lambda size, *rest: sizes.append(size) or scratch(size, *rest))
    return sizes


def test_scratch_stays_small_on_the_benchmark_layers(scratch_requests, channels_last):
    layout = layout_of(2, channels_last)
    for layer in LAYERS.values():
        x, weight = layer.arrays()
        with nk.options(threads=1):
            nk.ConvPlan(weight, layout=layout, **layer.settings)(in_layout(x, layout))
    assert 0 < max(scratch_requests) <= 32 << 20


@pytest.mark.parametrize("algorithm", ["winograd", "direct", "im2col", "depthwise"])
def test_scratch_does_not_grow_with_batch_or_height(algorithm, channels_last, scratch_requests):
    groups = 16 if algorithm == "depthwise" else 1
    plan = nk.ConvPlan(
        np.ones((16, 16 // groups, 3, 3), "f4"),
        padding=1,
        groups=groups,
        algorithm=algorithm,
        padding_mode="reflect",
        layout=layout_of(2, channels_last),
    )
    sizes = []
    for batch, height in [(1, 960), (10, 960), (1, 9600)]:
        x = arrange(np.ones((batch, 16, height, 48), "f4"), channels_last)
        with nk.options(threads=1, winograd_tile=4):
            out = plan(x)
            tracemalloc.start()
            plan(x, out=out)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
        tracemalloc.stop()
        sizes.append(scratch_requests[-1])
    assert max(sizes) <= 1.1 * sizes[0]


@linux
def test_impossible_sizes_are_refused_under_a_memory_cap():
    source = """
        import resource, time, numpy as np, pytest, numbakernels as nk
        x, row = np.ones((2, 5, 5), "f4"), np.ones(5, "f4")
        resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 10,) * 2)
        for size in (2**40, 2**31 - 1, 2**30, 2**16):
            calls = [lambda: nk.conv2d(x, x[None], padding=size), lambda: nk.im2col(x, 3, padding=size),
                     lambda: nk.max_pool2d(x, 1, padding=size), lambda: nk.adaptive_avg_pool2d(x, size),
                     lambda: nk.conv_transpose2d(x, x[0], stride=size), lambda: nk.max_unpool2d(x, x.astype(int), size),
                     lambda: nk.col2im(x[0, :1, :1], size, 1, stride=size)]
            if size > 2**16:
                calls += [lambda: nk.conv1d(row, row, padding=size), lambda: nk.avg_pool1d(row, 2, 1, size, dilation=7)]
            for call in calls:
                pytest.raises(ValueError, call)
    """
    run_python(source, OPENBLAS_NUM_THREADS=1)


@linux
@pytest.mark.long
def test_ten_thousand_shapes_after_warmup_neither_compile_nor_grow():
    run_python("from numbakernels._cli import warmup; raise SystemExit(warmup.run(['float32']))")
    source = """
        import resource, numpy as np, numbakernels as nk
        from numbakernels._codegen import units
        rng, peaks = np.random.default_rng(0), []
        plan = nk.ConvPlan(np.ones((24, 24, 3, 3), "f4"), padding=1)
        pools = nk.max_pool2d, nk.min_pool2d, nk.avg_pool2d, nk.rms_pool2d
        for call in range(10_000):
            c, k, h, w, kh, kw, stride = rng.integers([1, 1, 7, 7, 1, 1, 1], [40, 40, 40, 40, 8, 8, 3]).tolist()
            layout = ("NCHW", "NHWC")[call // 6 % 2]
            x = np.ones((c, h, w) if layout == "NCHW" else (h, w, c), "f4")
            [
                lambda: nk.conv2d(x, np.ones((k, c, kh, kw), "f4"), stride=stride, padding=kh // 2, layout=layout),
                lambda: nk.conv2d(x, np.ones((c, 1, kh, kw), "f4"), stride=stride, groups=c, layout=layout),
                lambda: plan(np.ones((24, h, w), "f4")),
                lambda: pools[k % 4](x, kh, stride, layout=layout),
                lambda: nk.adaptive_avg_pool2d(x, kh, layout=layout),
                lambda: nk.col2im(nk.im2col(x, kh, layout=layout), (h, w), kh, layout=layout),
            ][call % 6]()
            if call % 5000 == 4999:
                peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
        assert not units.compilations, units.compilations
        assert peaks[1] - peaks[0] < 16 << 10, peaks
    """
    run_python(source)


@pytest.mark.slow
def test_arrays_beyond_two_to_the_31_elements():
    source = """
        import numpy as np, numbakernels as nk
        rows, width = 2**16 + 4, 2**15
        x = np.zeros((rows, width), np.uint8)
        x[-1, -1] = 9
        values, indices = nk.max_pool2d(x, (2, 1024), return_indices=True)
        assert (values[-1, -1], indices[-1, -1], values.sum()) == (9, x.size - 1, 9)
        y = nk.max_pool2d(x, 3, 1, 1)
        assert y[-2:, -2:].tolist() == [[9, 9], [9, 9]] and np.count_nonzero(y) == 4
        y = nk.im2col(x[None, -rows // 8 :], 3, padding=1)
        assert y.size > 2**31 and y[4, -1] == 9 and np.count_nonzero(y) == 4
        del x, y
        for layout, shape in (("NCHW", (16, rows // 16 + 1, width)), ("NHWC", (rows // 16 + 1, width, 16))):
            x = np.zeros(shape, np.float32)
            x[-1, -1, -1] = 2
            for algorithm in ("winograd", "direct", "im2col", "depthwise"):
                groups = 16 if algorithm == "depthwise" else 1
                weight = np.ones((groups, 16 // groups, 3, 3), np.float32)
                y = nk.conv2d(x, weight, padding=1, groups=groups, layout=layout, algorithm=algorithm)
                assert abs(y[-1, -1, -1] - 2) < 1e-3 and abs(y.sum(dtype=float) - 8) < 1e-2, (layout, algorithm)
                del y
    """
    run_python(source, timeout=1800)
