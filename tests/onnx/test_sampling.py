"""What the comparison with ONNX Runtime does not reach: other ranks and dtypes, many channels, and sizes that vary."""

import numpy as np
import pytest

import numbakernels as nk

from .. import reference
from ..support import assert_close, sample
from .support import loaded, run


@pytest.mark.parametrize("rank", [1, 3, 4])
def test_a_grid_of_any_rank(rank):
    rng = np.random.default_rng(rank)
    x, grid = sample(rng, (2, 3, *range(2, 2 + rank)), "f4"), sample(rng, (2, *[3] * rank, rank), "f4")
    y = run("GridSample", x, grid, mode="cubic", padding_mode="reflection")
    assert_close(y, reference.grid_sample(x, grid, "bicubic", "reflection"))


@pytest.mark.parametrize("dtype", ["u1", "i8", "f8", "c8"])
def test_a_grid_keeps_the_dtype(dtype):
    x = (np.array([[[[2, 6, 14]]]]) * (1 + 2j if dtype == "c8" else 1)).astype(dtype)
    y = run("GridSample", x, [[[[-0.5, 0.0], [0.5, 0.0]]]], align_corners=1)
    np.testing.assert_array_equal(y, ((x[..., 1:] + x[..., :-1]) / 2).astype(dtype), strict=True)


@pytest.mark.parametrize("rank", [1, 3])
def test_whole_offsets_shift_a_convolution(rank):
    rng = np.random.default_rng(rank)
    x, weight = sample(rng, (2, 4, *[5] * rank), "f4"), sample(rng, (6, 2, *[2] * rank), "f4")
    y = run("DeformConv", x, weight, np.ones((2, 2 * rank * 2**rank, *[4] * rank), "f4"), group=2, offset_group=2)
    shifted = np.pad(x, [(0, 0), (0, 0), *[(0, 1)] * rank])[(..., *[slice(1, None)] * rank)]
    assert_close(y, getattr(nk, f"conv{rank}d")(shifted, weight, groups=2))


def test_a_deformed_convolution_is_traced_once():
    network = loaded(
        "g (float[N, 16, H, W] x, float[3, 16, 3, 3] w, float[N, 18, H, W] o, float[N, 9, H, W] m)"
        "=> (float[N, 3, H, W] y) { y = DeformConv<pads = [1, 1, 1, 1]>(x, w, o, , m) }"
    )
    rng = np.random.default_rng(0)
    for images, *sides in (2, 7, 11), (3, 20, 5), (2, 19, 21):
        x, weight = sample(rng, (images, 16, *sides), "f4"), sample(rng, (3, 16, 3, 3), "f4")
        y = network(x, weight, np.zeros((images, 18, *sides), "f4"), np.full((images, 9, *sides), 0.5, "f4"))
        assert_close(y, nk.conv2d(x, weight, padding=1) / 2)
    assert len(network._traces) == 1


@pytest.mark.parametrize("sampling_ratio", [0, 2])
def test_regions_of_a_ramp_give_the_centres_of_their_bins(sampling_ratio):
    images, channels, rows, columns = np.indices((2, 40, 30, 50), "f4")
    boxes, numbers = np.float32([[1, 2, 49, 28], [5, 5, 6, 9], [3, 1, 20, 4], [7, 2, 24, 5]]), np.array([1, 0, 0, 1])
    settings = {"output_height": 2, "output_width": 3, "sampling_ratio": sampling_ratio}
    y = run("RoiAlign", 100 * images + channels + 2 * rows + columns, boxes, numbers, **settings)
    left, top, right, bottom, number = np.vstack([boxes.T - 0.5, numbers])[..., None, None, None]
    down, across = top + (bottom - top) * np.c_[[1, 3]] / 4, left + (right - left) * np.r_[1, 3, 5] / 6
    assert_close(y, 100 * number + channels[0, :, :1, :1] + 2 * down + across)


def test_regions_that_are_absent_or_invalid():
    x, box = np.ones((1, 2, 4, 4), "f4"), np.float32([[0, 0, 2, 2]])
    assert run("RoiAlign", x, box[:0], np.zeros(0, int)).shape == (0, 2, 1, 1)
    with pytest.raises(ValueError, match="batch_indices must lie from 0 to 0"):
        run("RoiAlign", x, box, [1])
    with pytest.raises(ValueError, match="over the limit"):
        run("RoiAlign", x, 1e30 * box, [0])


def test_offsets_of_another_size_are_refused():
    with pytest.raises(ValueError, match=r"output's sizes \(3, 4\)"):
        run("DeformConv", *(np.ones(shape, "f4") for shape in [(1, 4, 5, 6), (6, 4, 3, 3), (1, 18, 2, 2)]))


@pytest.mark.parametrize(("corner", "image", "message"), [(1, -1, "batch_indices"), (np.inf, 0, "must be finite")])
def test_a_bad_region_is_named(corner, image, message):
    with pytest.raises(ValueError, match=message):
        run("RoiAlign", np.ones((1, 2, 4, 4), "f4"), np.float32([[0, 0, 1, corner]]), [image])


def test_an_image_may_have_no_channels():
    assert run("GridSample", np.ones((1, 0, 3, 3), "f4"), np.zeros((1, 2, 5, 2), "f4")).shape == (1, 0, 2, 5)
