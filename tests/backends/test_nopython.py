import numba
import numpy as np
import pytest

from numbakernels import nopython

from .. import reference
from ..api.test_patches import as_columns
from ..support import (
    arrange,
    assert_close,
    layout_of,
    pick,
    random_conv,
    random_pool,
    restore,
    run_python,
    sample,
    seeded,
    sum_scale,
)


def explicit(settings, sizes, kernel):
    padding = reference.pairs(settings["padding"], sizes, kernel, settings["stride"], settings["dilation"])
    return settings["stride"], tuple(padding), settings["dilation"]


def test_conv2d(channels_last):
    layout = layout_of(2, channels_last)
    conv = numba.njit(
        lambda x, weight, bias, stride, padding, dilation, groups: nopython.conv2d(
            x, weight, bias, stride, padding, dilation, groups, layout=layout
        )
    )
    for rng in seeded(40, channels_last):
        x, weight, settings = random_conv(rng, pick(rng, "direct", "depthwise"), "f4")
        args = (
            weight,
            sample(rng, len(weight), "f4"),
            *explicit(settings, x.shape[2:], weight.shape[2:]),
            settings["groups"],
        )
        assert_close(
            restore(conv(arrange(x, channels_last), *args), channels_last),
            reference.conv(x, *args),
            sum_scale(x, weight),
        )
    for position, bad in [
        (1, args[1][:0]),
        (2, (0, 1)),
        (3, ((-1, 0), (0, 0))),
        (3, ((2**30,) * 2,) * 2),
        (5, 0),
        (5, 7777),
    ]:
        with pytest.raises(ValueError):
            conv(arrange(x, channels_last), *args[:position], bad, *args[position + 1 :])
    x, ones = np.full((1, 2, 1200, 1200), 1.1, "f4"), (1, 1)
    y = conv(arrange(x, channels_last), np.ones_like(x), np.zeros(1, "f4"), ones, ((0, 0), (0, 0)), ones, 1)
    assert_close(y.ravel(), np.array([x.item(0) * x.size]))


def test_pools_and_im2col(channels_last):
    layout = layout_of(2, channels_last)

    @numba.njit
    def run(x, kernel, stride, padding, dilation, ceil_mode, counted):
        return (
            nopython.max_pool2d(x, kernel, stride, padding, dilation, ceil_mode, layout=layout),
            nopython.avg_pool2d(x, kernel, stride, padding, ceil_mode, counted, layout=layout),
            nopython.im2col(x, kernel, dilation, padding, stride, layout=layout),
        )

    for rng in seeded(25, channels_last):
        x, settings, windows = random_pool(rng, "f4")
        kernel, counted, ceil_mode = settings["kernel_size"], rng.random() < 0.5, settings["ceil_mode"]
        stride, padding, dilation = explicit(settings, x.shape[2:], kernel)
        largest, mean, columns = run(arrange(x, channels_last), kernel, stride, padding, dilation, ceil_mode, counted)
        dense_windows = reference.sliding_windows(x.shape[2:], kernel, stride, padding, (1, 1), ceil_mode)
        assert_close(restore(largest, channels_last), reference.pool(x, "max", windows)[0])
        assert_close(restore(mean, channels_last), reference.pool(x, "avg", dense_windows, counted)[0], 1)
        assert_close(columns, as_columns(reference.im2col(x, kernel, dilation, padding, stride), channels_last))


def test_integers_and_indices():
    run = numba.njit(lambda x: (nopython.max_pool2d(x, 2, return_indices=True), nopython.avg_pool2d(x, 2)))
    (values, indices), mean = run(np.uint8([[1, 200], [255, 2]]))
    assert (values.tolist(), indices.tolist(), mean.tolist()) == ([[255]], [[2]], [[114]])


def test_bad_types():
    with pytest.raises(numba.TypingError, match="layout must be"):
        numba.njit(lambda x: nopython.im2col(x, 2, layout="WHC"))(np.ones((1, 3, 3)))


@pytest.mark.long
def test_in_a_cached_prange_loop_on_vector_code(tmp_path):
    (tmp_path / "user.py").write_text(
        "import numba\nfrom numbakernels import nopython\n"
        "@numba.njit(parallel=True, cache=True)\n"
        "def blur(frames, kernel, out):\n"
        "    for i in numba.prange(len(frames)):\n"
        "        nopython.conv2d(frames[i], kernel, 1.0, padding='same', out=out[i])\n"
    )
    source = """
        import re, sys, numpy as np
        sys.path.insert(0, sys.argv[1])
        from user import blur
        from tests import reference
        frames, out = np.random.default_rng(0).random((8, 30, 70)), np.empty((8, 30, 70))
        blur(frames, np.eye(3), out)
        assert np.allclose(out, reference.conv(frames[:, None], np.eye(3)[None, None], 1, padding="same")[:, 0])
        hits = sum(blur.stats.cache_hits.values())
        assert hits or re.search(r"fmuladd.(nx)?v\\d+f64", blur.inspect_llvm(blur.signatures[0]))
        print(hits)
    """
    assert [run_python(source, tmp_path).stdout.strip() for _ in range(2)] == ["0", "1"]
