import numba
import numpy as np
import pytest

from numbakernels import nopython

from .. import reference
from ..checks.patches import as_columns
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

_SLOW_TO_COMPILE = pytest.mark.parametrize(
    "channels_last", [False, pytest.param(True, marks=pytest.mark.long)], ids=["channels-first", "channels-last"]
)


def explicit(settings, sizes, kernel):
    padding = reference.pairs(settings["padding"], sizes, kernel, settings["stride"], settings["dilation"])
    return settings["stride"], tuple(padding), settings["dilation"]


@_SLOW_TO_COMPILE
def test_conv2d(channels_last):
    layout = layout_of(2, channels_last)
    conv = numba.njit(
        lambda x, weight, bias, stride, padding, dilation, groups: nopython.conv2d(
            x, weight, bias, stride, padding, dilation, groups, layout=layout
        )
    )
    for rng in seeded(80, channels_last):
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
    for taps, stride in (3, 1), (5, 1), (7, 1), (3, 2), (5, 2):
        x, weight = sample(rng, (2, 19, 70, 37), "f4"), sample(rng, (pick(rng, 19, 38), 1, taps, taps), "f4")
        square = weight, sample(rng, len(weight), "f4"), (stride, stride), ((1, 2), (3, 0)), (1, 1), 19
        assert_close(restore(conv(arrange(x, channels_last), *square), channels_last), reference.conv(x, *square))
    far_apart = weight, square[1], (1, 1), ((10**6,) * 2,) * 2, (500_000,) * 2, 19
    middle = weight[:, 0, 2, 2, None, None] * x.repeat(len(weight) // 19, 1) + square[1][:, None, None]
    assert_close(restore(conv(arrange(x, channels_last), *far_apart), channels_last), middle)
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


@pytest.mark.long
def test_conv2d_with_a_padding_mode_and_an_activation(channels_last):
    layout, rng = layout_of(2, channels_last), np.random.default_rng(0)

    @numba.njit
    def run(x, weight, groups, out):
        nopython.conv2d(
            x, weight, None, 1, 2, 1, groups, layout=layout, padding_mode="reflect", activation="silu", out=out
        )

    for groups in 1, 20:
        x, weight = sample(rng, (2, 20, 9, 21), "f4"), sample(rng, (20, 20 // groups, 5, 5), "f4")
        sums = reference.conv(x, weight, padding="same", groups=groups, padding_mode="reflect")
        given = arrange(x, channels_last).copy()
        for out in np.empty_like(given), given:
            run(given, weight, groups, out)
            assert_close(restore(out, channels_last), reference.activate(sums, "silu"))


@pytest.mark.long
def test_conv2d_with_numbers_in_its_activation():
    leaky = numba.njit(lambda x, slope: nopython.conv2d(x, np.ones((1, 1)), activation=("leaky_relu", slope)))
    clamped = numba.njit(lambda x, low: nopython.conv2d(x, np.ones((1, 1), np.int8), activation=(low, np.inf)))
    assert leaky(np.array([[-2.0, 3]]), 0.25).tolist() == [[-0.5, 3]]
    assert clamped(np.array([[-2, 2**62 + 1]]), 1.0).tolist() == [[1, 2**62 + 1]]
    for call in lambda: leaky(np.eye(2), np.nan), lambda: clamped(np.eye(2, dtype=int), 0.5):
        with pytest.raises(ValueError, match="activation"):
            call()


@_SLOW_TO_COMPILE
@pytest.mark.long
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


@pytest.mark.long
def test_integers_and_indices():
    run = numba.njit(lambda x: (nopython.max_pool2d(x, 2, return_indices=True), nopython.avg_pool2d(x, 2)))
    (values, indices), mean = run(np.uint8([[1, 200], [255, 2]]))
    assert (values.tolist(), indices.tolist(), mean.tolist()) == ([[255]], [[2]], [[114]])


@pytest.mark.long
def test_arguments_by_name_and_by_position():
    x = np.arange(16.0).reshape(4, 4)
    by_name = numba.njit(lambda x, divisor: nopython.avg_pool2d(x, kernel_size=2, divisor_override=divisor))
    by_position = numba.njit(lambda x: nopython.avg_pool2d(x, 2, None, 0, False, True, None, "NCHW"))
    assert by_name(x, 1).tolist() == (4 * by_position(x)).tolist() == [[10, 18], [42, 50]]
    with pytest.raises(ValueError, match="must not be 0"):
        by_name(x, 0)
    with pytest.raises(numba.TypingError, match="unexpected keyword argument 'nan_policy'"):
        numba.njit(lambda x: nopython.avg_pool2d(x, 2, nan_policy="omit"))(x)


def test_bad_types():
    with pytest.raises(numba.TypingError, match="layout must be"):
        numba.njit(lambda x: nopython.im2col(x, 2, layout="WHC"))(np.ones((1, 3, 3)))
    with pytest.raises(numba.TypingError, match="padding_mode must be one of"):
        numba.njit(lambda x: nopython.conv2d(x, x, padding_mode="mirror"))(np.eye(3))
    with pytest.raises(numba.TypingError, match="needs a float result"):
        numba.njit(lambda x: nopython.conv2d(x, x, activation="tanh"))(np.eye(3, dtype=np.int64))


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
