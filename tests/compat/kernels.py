"""Each of the filters' kernels against plain NumPy, for the runs that have few dtypes and may lack SciPy."""

from unittest import mock

import numpy as np

from numbakernels._algorithms.filter.binary_morphology import plan as frontier
from numbakernels._algorithms.filter.tiling import Tiling
from numbakernels.compat import ndimage, numpy, signal

from ..support import assert_close, disguise, numbers, pick, sample

PAD_MODES = {"constant": "constant", "reflect": "symmetric", "mirror": "reflect", "nearest": "edge", "wrap": "wrap"}


def cells_around(x, footprint, mode, cval=0):
    """With a last axis for each window's cells."""
    fill = {"constant_values": cval} if mode == "constant" else {}
    padded = np.pad(x, [(side // 2, (side - 1) // 2) for side in footprint.shape], PAD_MODES[mode], **fill)
    return np.lib.stride_tricks.sliding_window_view(padded, footprint.shape)[..., footprint]


def random_case(rng, dtype):
    """A line, a plane, a plane of colours or a stack, and a box."""
    long, short = pick(rng, 5, 37, 150), int(rng.integers(2, 12))
    shape, sides = pick(
        rng,
        ((9 * long,), (pick(rng, 3, 70),)),
        ((short, long), numbers(rng, 2, 1, 7)),
        ((short, long, 3), (*numbers(rng, 2, 1, 5), 1)),
        ((4, short, long), numbers(rng, 3, 1, 3)),
    )
    x = sample(rng, shape, dtype)
    if x.dtype.kind == "f":
        x.flat[rng.integers(x.size, size=3)] = pick(rng, 1, np.nan, [np.nan, np.inf, -np.nan])
    return x, np.ones(sides, bool), pick(rng, *PAD_MODES)


def with_holes(rng, box):
    cells = rng.random(box.shape) < 0.7
    cells.flat[rng.integers(cells.size)] = True
    return cells


def check_sums(rng, dtype):
    x, box, mode = random_case(rng, dtype)
    wide, weights = x.astype(float), sample(rng, box.shape, "f8")
    with np.errstate(invalid="ignore"):
        cells = cells_around(wide, box, mode)
        assert_close(ndimage.correlate(x, weights, float, mode), cells @ weights.ravel())
        assert_close(ndimage.uniform_filter(x, box.shape, float, mode), cells.mean(-1))
        for axis in range(x.ndim):
            line = np.ones([3 if other == axis else 1 for other in range(x.ndim)], bool)
            wide = cells_around(wide, line, mode) @ np.array([1.0, 2, 1] if axis else [-1.0, 0, 1])
    assert_close(ndimage.sobel(x, 0, mode=mode), wide if x.dtype.kind == "f" else wide.astype(int).astype(dtype))


def check_running_mean(rng):
    x, box, mode = random_case(rng, "f4")
    x, axis = np.rint(9 * np.nan_to_num(x, posinf=0)), int(rng.integers(x.ndim))
    line = np.ones([side if other == axis else 1 for other, side in enumerate(box.shape)], bool)
    expected = cells_around(x.astype(float), line, mode).mean(-1).astype("i2")
    np.testing.assert_array_equal(ndimage.uniform_filter1d(x, line.size, axis, "i2", mode), expected, strict=True)


def check_orders(rng, dtype):
    x, box, mode = random_case(rng, dtype)
    for footprint in box, with_holes(rng, box):
        cells = np.sort(cells_around(x, footprint, mode))
        rank = int(rng.integers(cells.shape[-1]))
        for actual, expected in (
            (ndimage.maximum_filter(x, footprint=footprint, mode=mode), cells.max(-1)),
            (ndimage.minimum_filter(x, footprint=footprint, mode=mode), cells.min(-1)),
            (ndimage.rank_filter(x, 0, footprint=footprint, mode=mode), cells[..., 0]),
            (ndimage.rank_filter(x, rank, footprint=footprint, mode=mode), cells[..., rank]),
        ):
            np.testing.assert_array_equal(actual, expected, strict=True)


def case_with_gaps(rng, dtype):
    x, box, mode = random_case(rng, dtype)
    if rng.random() < 0.3:  # the medians that are compiled
        x, box = sample(rng, (int(rng.integers(4, 12)), 150), dtype), np.ones((pick(rng, 3, 5),) * 2, bool)
    x[rng.random(x.shape) < pick(rng, 0.1, 0.9)] = np.nan
    return x, box, {"mode": mode, "cval": pick(rng, 0, 1.5, np.nan)}


@np.errstate(invalid="ignore")
def check_means_of_valid(rng, dtype):
    x, box, edges = case_with_gaps(rng, dtype)
    radii = [side // 2 for side in box.shape]
    bell = np.exp(-np.square(np.mgrid[tuple(slice(-radius, radius + 1) for radius in radii)]).sum(0) / (2 * 9**2))
    for actual, weights in (
        (ndimage.uniform_filter(x, box.shape, nan_policy="omit", **edges), box),
        (ndimage.gaussian_filter(x, 9, radius=radii, nan_policy="omit", **edges), bell),
    ):
        cells, taps = cells_around(x.astype(float), weights > 0, **edges), weights.ravel().astype(float)
        assert_close(actual, (np.where(np.isnan(cells), 0, cells) @ taps / (~np.isnan(cells) @ taps)).astype(dtype), 1)


def check_ranks_of_valid(rng, dtype):
    x, box, edges = case_with_gaps(rng, dtype)
    footprint = pick(rng, box, box, with_holes(rng, box))
    cells, settings = (
        np.sort(cells_around(x, footprint, **edges)),
        {"footprint": footprint, "nan_policy": "omit", **edges},
    )
    count, area = (~np.isnan(cells)).sum(-1, keepdims=True), cells.shape[-1]
    rank = int(rng.integers(area))
    for actual, ranks in (
        (ndimage.minimum_filter(x, **settings), 0 * count),
        (ndimage.maximum_filter(x, **settings), count - 1),
        (ndimage.median_filter(x, **settings), count // 2),
        (ndimage.percentile_filter(x, 75, **settings), 3 * count // 4),
        (ndimage.rank_filter(x, rank, **settings), (2 * rank + 1) * count // (2 * area)),
    ):
        np.testing.assert_array_equal(actual, np.take_along_axis(cells, ranks, -1)[..., 0], strict=True)


def check_repeated_erosion(rng):
    x, box, _ = random_case(rng, "u1")
    structure, mask, expected = with_holes(rng, box), rng.random(x.shape) < 0.9, x > 9
    for _ in range(3):
        expected = np.where(mask, cells_around(expected, structure, "constant").all(-1), expected)
    with mock.patch.object(frontier, "_NEGLIGIBLE_BYTES", pick(rng, 0, 1 << 20)):  # 0 lays small images out in slabs
        assert_close(ndimage.binary_erosion(disguise(rng, x > 9), structure, 3, mask), expected)


def check_hole_filling(rng):
    x = rng.random((int(rng.integers(3, 20)), pick(rng, 5, 70, 150))) < 0.45
    cross, outside = np.array([[0, 1, 0], [1, 1, 1], [0, 1, 0]], bool), np.pad(np.zeros_like(x), 1, constant_values=1)
    while (grown := cells_around(outside, cross, "constant").any(-1) & ~np.pad(x, 1)).sum() > outside.sum():
        outside = grown
    assert_close(ndimage.binary_fill_holes(disguise(rng, x)), ~outside[1:-1, 1:-1])


def check_distances(rng):
    shape = pick(rng, (int(rng.integers(1, 600)),), numbers(rng, 2, 1, 40), numbers(rng, 3, 1, 19), (2, 3, 200))
    x, sampling = rng.random(shape) > 0.01, rng.uniform(0.5, 2, len(shape))
    x.flat[rng.integers(x.size)] = False
    places = np.stack(np.indices(shape), -1)
    expected = np.linalg.norm((places[..., None, :] - np.argwhere(~x)) * sampling, axis=-1).min(-1)
    distances, indices = ndimage.distance_transform_edt(disguise(rng, x), sampling, return_indices=True)
    assert_close(distances, expected)
    assert_close(np.linalg.norm((np.moveaxis(indices, 0, -1) - places) * sampling, axis=-1), expected)
    assert not x[tuple(indices)].any()


def check_long_line(rng, dtype):
    x, taps = sample(rng, pick(rng, 400, 3000), dtype), sample(rng, pick(rng, 17, 100, 333), dtype)
    expected = np.convolve(x.astype(float), taps, mode := pick(rng, "full", "same", "valid"))
    assert_close(numpy.convolve(x, taps, mode), expected)
    assert_close(signal.convolve(np.stack([x, x]), taps[None], mode, "direct")[1], expected)


def check_rows_a_page_apart(rng, dtype):
    """Their strips have the widest padding. A page is 512, 1024 or 4096 cells, by the type that a kernel works in."""
    x, box = sample(rng, (4, pick(rng, 512, 1024, 4096) - 2), dtype), np.ones((3, 3), bool)
    cells = cells_around(x, box, "reflect")
    with mock.patch.object(Tiling, "cheapest", lambda whole, *_, **__: (whole, 1.0)):
        assert_close(ndimage.uniform_filter(x, 3, float), cells.mean(-1, dtype=float))
        np.testing.assert_array_equal(ndimage.maximum_filter(x, 3), cells.max(-1), strict=True)
        np.testing.assert_array_equal(ndimage.median_filter(x, 3), np.sort(cells)[..., 4], strict=True)


def check_compiled_medians(rng, dtype):
    """Rows with NaN take another path than the others."""
    x, side = sample(rng, (int(rng.integers(4, 30)), pick(rng, 140, 200, 333)), dtype), pick(rng, 3, 5)
    if x.dtype.kind == "f":
        x[rng.integers(len(x)), rng.random(x.shape[1]) < 0.7] = pick(rng, np.inf, np.nan, -np.nan)
    expected = np.sort(cells_around(x, np.ones((side, side), bool), "reflect"))[..., side * side // 2]
    np.testing.assert_array_equal(ndimage.median_filter(x, side), expected, strict=True)


def check_every_kernel(rng):
    for dtype in "f4", "u1":
        check_sums(rng, dtype)
        check_orders(rng, dtype)
        check_compiled_medians(rng, dtype)
    check_means_of_valid(rng, "f4")
    check_ranks_of_valid(rng, "f4")
    check_running_mean(rng)
    check_repeated_erosion(rng)
    check_hole_filling(rng)
    check_distances(rng)
    check_long_line(rng, "f4")
    check_rows_a_page_apart(rng, pick(rng, "f4", "u1"))
