"""Seeded calls that must give what `scipy.ndimage` gives, bit for bit unless a test says otherwise."""

import numpy as np
import pytest
import scipy.ndimage

from numbakernels._algorithms.filter.binary_morphology import plan as frontier
from numbakernels.compat import ndimage

from ..support import ROUNDS, assert_close, disguise, numbers, pick, sample, seeded
from .kernels import check_orders

MODES = "reflect", "constant", "nearest", "mirror", "wrap", "grid-constant", "grid-mirror", "grid-wrap"
# Each dtype has kernels of its own to compile, so the others wait for the long sweep.
DTYPES = ("f4", "f8", "u1", "u2", *("i1", "i2", "i4", "i8") * (ROUNDS > 1))
pytestmark = pytest.mark.usefixtures("any_tiles")


def assert_same(rng, name, x, *args, bound=None, **keywords):
    """An `output` of "array" stands for one with strides of some kind."""
    context = name, x.shape, x.dtype, x.strides, args, keywords
    ours = dict(keywords)
    if isinstance(keywords.get("output"), str):
        keywords["output"] = np.zeros(x.shape, pick(rng, x.dtype.name, "c16" if x.dtype.kind == "c" else "f8"))
        ours["output"] = disguise(rng, keywords["output"].copy())
        ours["output"] = ours["output"] if ours["output"].flags.writeable else ours["output"].copy()
    with np.errstate(all="ignore"):
        expected = getattr(scipy.ndimage, name)(x.astype(x.dtype.name), *args, **keywords)
    actual = getattr(ndimage, name)(x, *args, **ours)
    assert actual.dtype.name == expected.dtype.name, context
    assert actual is ours["output"] if isinstance(ours.get("output"), np.ndarray) else actual.flags.c_contiguous
    if bound and actual.dtype.kind in "fc":
        return assert_close(actual, expected, float(np.abs(x).max()), bound, context)
    np.testing.assert_array_equal(actual, expected != 0 if expected.dtype == bool else expected, str(context))


def random_image(rng, *dtypes):
    """The last axis is at times that of colours, and at times several vectors long."""
    ndim, dtype = pick(rng, 1, 2, 2, 2, 3, 3, 4), np.dtype(pick(rng, *DTYPES, *dtypes))
    shape = numbers(rng, ndim, 2, (700, 40, 14, 6)[ndim - 1])
    shape = (*shape[:-1], pick(rng, shape[-1], shape[-1], 3, int(rng.integers(130, 300))))
    x = (
        sample(rng, shape, dtype)
        if dtype.itemsize < 4 or dtype.kind in "fc"
        else sample(rng, shape, "i2").astype(dtype)
    )
    if rng.random() < 0.2:  # on a flat image, truncation shows every difference in rounding
        x[rng.random(shape) < 0.9] = 100
    axes = pick(rng, None, None, tuple(rng.permutation(ndim)[: rng.integers(1, ndim + 1)].tolist()))
    axes = tuple(range(ndim - 1)) if ndim > 1 and shape[-1] == 3 and rng.random() < 0.7 else axes
    settings = {"mode": pick(rng, *MODES), "cval": pick(rng, 0.0, 0.0, 7, 2.5), "axes": axes}
    settings["output"] = pick(rng, None, None, None, "array", *[np.float64] * (dtype.kind != "c"))
    return disguise(rng, x), settings


def window_sizes(rng, x, settings, most=6):
    """SciPy's own footprints go wrong far beyond a reflected edge."""
    return tuple(
        int(rng.integers(1, min(most if x.ndim < 4 else 3, 2 * x.shape[axis]) + 1))
        for axis in sorted(settings["axes"] or range(x.ndim))
    )


def origins(rng, sizes):
    return [int(rng.integers(-(size // 2), (size - 1) // 2 + 1)) for size in sizes]


def random_footprint(rng, x, settings, most=6):
    sizes = window_sizes(rng, x, settings, most)
    settings["axes"] = settings["axes"] and sorted(settings["axes"])
    settings["origin"] = origins(rng, sizes)
    cells = rng.random(sizes) < pick(rng, 0.3, 0.7, 0.95)
    cells.flat[rng.integers(cells.size)] = True
    return cells


def modes(rng, count):
    return pick(rng, pick(rng, *MODES), [pick(rng, "constant", *MODES) for _ in range(count)])


def along_one_axis(rng, x, settings):
    del settings["axes"]
    settings["axis"] = int(rng.integers(-x.ndim, x.ndim))


def check_kernel(rng):
    x, settings = random_image(rng, "c8")
    cells = random_footprint(rng, x, settings)
    kernel = cells * pick(rng, sample(rng, cells.shape, "f8"), 1 / cells.sum(), rng.integers(-3, 4, cells.shape))
    if x.dtype.kind in "fc":
        x = np.where(rng.random(x.shape) < pick(rng, 0, 0.02), np.nan, x)
    if settings["output"] is None and x.dtype.kind in "fc":
        kernel = kernel * pick(rng, 1, 1, 1 + 2j)
    assert_same(rng, pick(rng, "convolve", "correlate"), x, kernel, **settings)


def check_line(rng):
    x, settings = random_image(rng, "c16")
    along_one_axis(rng, x, settings)
    line = sample(rng, int(rng.integers(1, pick(rng, 12, 12, 150))), "f8")
    line = pick(rng, line, line + line[::-1], line - line[::-1], np.ones(len(line)) / len(line), np.rint(line))
    settings["origin"] = origins(rng, line.shape)[0]
    assert_same(rng, pick(rng, "convolve1d", "correlate1d"), x, line, **settings)


def check_gaussian(rng):
    x, settings = random_image(rng, "c8")
    name = pick(
        rng,
        "gaussian_filter",
        "gaussian_filter",
        "gaussian_filter1d",
        "gaussian_laplace",
        "gaussian_gradient_magnitude",
    )
    count = len(settings["axes"] or x.shape)
    settings |= pick(rng, {}, {"truncate": 2.5}, {"radius": 2})
    if name == "gaussian_filter1d":
        along_one_axis(rng, x, settings)
        return assert_same(rng, name, x, pick(rng, 0.5, 2, np.float32(1.3)), order=pick(rng, 0, 1, 2, 3, 4), **settings)
    if name == "gaussian_filter":
        settings["order"] = pick(rng, 0, 0, numbers(rng, count, 0, 2))
    sigmas = [pick(rng, 0, 0.1, 0.7, 1, 3) for _ in range(x.ndim if "gradient" in name else count)]
    assert_same(rng, name, x, pick(rng, 1, sigmas), **settings | {"mode": modes(rng, count)})


def check_derivative(rng):
    (x, settings), name = random_image(rng, "c16", "?"), pick(rng, "sobel", "prewitt", "laplace")
    if name != "laplace":
        along_one_axis(rng, x, settings)
    assert_same(rng, name, x, **settings | {"mode": modes(rng, len(settings.get("axes") or x.shape))})


def check_box(rng):
    """SciPy's mean is a running sum, so those of floats agree only within rounding."""
    kind = pick(rng, "uniform", "maximum", "minimum")
    x, settings = random_image(rng, "c8" if kind == "uniform" else "?")
    bound = 1e-6 if kind == "uniform" else None
    sizes = [size * pick(rng, 1, 1, 9) for size in window_sizes(rng, x, settings)]
    settings["cval"] = pick(rng, settings["cval"], settings["cval"], -3, 300)
    if rng.random() < 0.3:
        along_one_axis(rng, x, settings)
        size = int(rng.integers(1, pick(rng, 9, 300)))
        return assert_same(rng, f"{kind}_filter1d", x, size, origin=origins(rng, [size])[0], bound=bound, **settings)
    settings |= {"origin": origins(rng, sizes), "mode": modes(rng, len(sizes))}
    assert_same(rng, f"{kind}_filter", x, sizes, bound=bound, **settings)


def check_integer_mean(rng):
    """Tenths make many means whole numbers but for the running sum's errors, which then decide the result."""
    x, settings = random_image(rng)
    x = disguise(
        rng, pick(rng, rng.integers(0, 30, x.shape) / 10, np.ones(x.shape, "u1"), rng.integers(2**61, size=x.shape))
    )
    settings |= {"cval": pick(rng, 0.1, 0.7, 3), "output": "i8" if x.dtype == np.int64 else pick(rng, "u1", "u1", "?")}
    settings["output"] = np.dtype(settings["output"])
    if rng.random() < 0.3:
        along_one_axis(rng, x, settings)
        return assert_same(rng, "uniform_filter1d", x, pick(rng, 1, 2, 5, 70), **settings)
    sizes = window_sizes(rng, x, settings)
    assert_same(
        rng, "uniform_filter", x, sizes, **settings | {"origin": origins(rng, sizes), "mode": modes(rng, len(sizes))}
    )


GREY = "grey_erosion", "grey_dilation", "grey_opening", "grey_closing", "white_tophat", "black_tophat"


def check_grey(rng):
    (x, settings), name = (
        random_image(rng),
        pick(rng, "maximum_filter", "minimum_filter", "morphological_gradient", "morphological_laplace", *GREY),
    )
    cells = random_footprint(rng, x, settings, pick(rng, 5, 12))
    heights = pick(rng, np.zeros(cells.shape), rng.integers(-9, 9, cells.shape), 9 * rng.random(cells.shape))
    windows = [
        {"footprint": cells},
        {"size": cells.shape},
        {"structure": heights},
        {"footprint": cells, "structure": heights},
    ]
    assert_same(rng, name, x, **pick(rng, *windows[: 2 if name.endswith("filter") else 4]), **settings)


def check_rank(rng):
    x, settings = random_image(rng, "?")
    cells = random_footprint(rng, x, settings, pick(rng, 4, 6, {1: 200, 2: 17}.get(x.ndim, 5)))
    if x.ndim == 1:  # SciPy takes any line for a full one, and has faults beyond an origin of 0
        cells, settings["origin"] = np.ones(min(len(cells), len(x)), bool), 0
    window = pick(rng, {"footprint": cells}, {"size": cells.shape})
    area = cells.size if "size" in window else int(cells.sum())
    name, *rank = pick(
        rng,
        ["median_filter"],
        ["rank_filter", int(rng.integers(-area, area))],
        ["percentile_filter", pick(rng, -20, 0, 35.5, 100)],
    )
    if x.ndim == 1:
        settings["output"] = None
    assert_same(rng, name, x, *rank, **window, **settings)


def check_binary(rng):
    (x, settings), name = random_image(rng, "?", "?", "?", "?"), pick(rng, "erosion", "dilation", "opening", "closing")
    cells = random_footprint(rng, x, settings, pick(rng, 3, 7))
    x = disguise(rng, x * (rng.random(x.shape) < pick(rng, 0.02, 0.5, 1)))
    del settings["mode"], settings["cval"]
    settings |= {"iterations": pick(rng, 1, 1, 1, 2, 5, 0), "border_value": pick(rng, 0, 1), "brute_force": True}
    settings["mask"] = pick(rng, None, None, disguise(rng, rng.random(x.shape) < 0.8))
    if rng.random() < 0.3:
        cells, settings["origin"] = None, 0
    elif not settings["iterations"]:  # or it may never settle
        cells[tuple(side // 2 + origin for side, origin in zip(cells.shape, settings["origin"], strict=True))] = True
    assert_same(rng, f"binary_{name}", x, cells, **settings)


def assert_same_results(name, x, *args, **keywords):
    """For the functions that may fill arrays and return nothing. Each side gets its own copies of those."""
    results = []
    for module in ndimage, scipy.ndimage:
        own = {key: each.copy() if isinstance(each, np.ndarray) else each for key, each in keywords.items()}
        returned = getattr(module, name)(x, *args, **own)
        results.append([*(returned if isinstance(returned, tuple) else [returned]), *own.values()])
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_array_equal(ours, theirs, str((name, x.shape, args, keywords)), strict=True)


def check_floods_and_patterns(rng):
    x, settings = random_image(rng, "?", "?")
    x = disguise(rng, x * (rng.random(x.shape) < pick(rng, 0.02, 0.4, 0.7)))
    cells = random_footprint(rng, x, settings, pick(rng, 3, 5))
    cells[tuple(side // 2 + origin for side, origin in zip(cells.shape, settings["origin"], strict=True))] = True
    cells, origin = pick(rng, (cells, settings["origin"]), (None, 0))
    common = {"axes": settings["axes"], "output": pick(rng, None, None, np.ones(x.shape, pick(rng, "?", "i2")))}
    assert_same_results("binary_fill_holes", x, cells, origin=origin, **common)
    mask = pick(rng, None, *[rng.random(x.shape) < 0.6] * 3)
    assert_same_results("binary_propagation", x, cells, mask, border_value=pick(rng, 0, 1), origin=origin, **common)
    other = dict(settings)
    misses, other_origin = pick(rng, (None, None), (random_footprint(rng, x, other, 2), other["origin"]))
    assert_same_results("binary_hit_or_miss", x, cells, misses, origin1=origin, origin2=other_origin, **common)


def check_distances(rng):
    """Spacings such as 0.1 make ties that only the order of the arithmetic decides."""
    x = random_image(rng, "?")[0]
    x = disguise(rng, np.where(rng.random(x.shape) < pick(rng, 0, 0.002, 0.05, 0.6), 0, x + (x == 0)))
    sampling = pick(rng, None, 0.1, rng.uniform(0.2, 3, x.ndim), rng.choice([0.1, 0.3, 1, 2], x.ndim).tolist())
    wanted = pick(
        rng,
        {},
        {"return_indices": True},
        {"return_indices": True, "return_distances": False},
        {"return_indices": True, "indices": np.zeros((x.ndim, *x.shape), "i4")},
        {"distances": np.zeros(x.shape, order="F")},
    )
    assert_same_results("distance_transform_edt", x, sampling, **wanted)


CHECKS = [check_kernel, check_line, check_gaussian, check_derivative, check_box, check_integer_mean]
CHECKS += [check_grey, check_rank, check_binary, check_floods_and_patterns, check_distances]


@pytest.mark.parametrize("check", CHECKS)
def test_random_calls(check):
    for rng in seeded(150, check.__name__):
        check(rng)


def test_random_binary_calls_on_slabs(monkeypatch):
    monkeypatch.setattr(frontier, "_NEGLIGIBLE_BYTES", 0)
    for rng in seeded(150, "slabs"):
        check_binary(rng)


def test_a_structure_without_its_origin_on_a_short_axis():
    x, hollow = np.zeros((2, 400, 400), bool), np.arange(27).reshape(3, 3, 3) != 13
    x[0, 9, 9] = True
    assert ndimage.binary_dilation(x, hollow, mask=np.ones_like(x)).sum() == 17


@pytest.mark.parametrize("most", [100, 2**61])
def test_means_of_default_integers(most):
    rng = np.random.default_rng(0)
    for size in 1.5, (1.5, 3), 5:
        assert_same(rng, "uniform_filter", rng.integers(-most, most, (200, 200)), size)


def test_known_values():
    assert np.isnan(ndimage.uniform_filter([1, np.nan, 1, 1, 1, 1], 3)).tolist() == [True] * 3 + [False] * 3
    assert ndimage.correlate(np.float32([[1, 1e8, 1, 1, 1, 1]] * 9), np.ones((3, 3)))[4, 4] == 9


def test_ndimage_sums_in_float64():
    assert ndimage.uniform_filter(np.full(3, 2e38, "f4"), 3).tolist() == [np.float32(2e38)] * 3
    flat, laplacian = np.full((9, 40), 60000, "f4"), np.array([[1, 4, 1], [4, -20, 4], [1, 4, 1]]) / 6
    assert np.abs(ndimage.convolve(flat, laplacian)).max() < 1e-9
    assert np.abs(ndimage.correlate(flat.astype("c8"), laplacian)).max() < 1e-9
    assert np.abs(ndimage.convolve1d(flat, [0.1, 0.2, -0.3])).max() < 1e-9


@pytest.mark.parametrize("dtype", ["i8", "u8", ">i8"])
@pytest.mark.parametrize("window", [{"size": (1, 3)}, {"footprint": [[1, 0, 1]]}], ids=["box", "footprint"])
def test_extremes_of_64_bit_integers_are_exact(dtype, window):
    most, taps = np.iinfo(dtype).max, [0, 1, 2] if "size" in window else [0, 2]
    assert ndimage.maximum_filter(np.array([0, most, 0], dtype), 3, cval=np.nan).tolist() == [most] * 3
    x = (most - np.random.default_rng(0).integers(0, 9, (5, 21)).astype(dtype)).astype(dtype)
    for cval, fill in ((most - 4, most - 4), (np.inf, most), (2.5, 2)):
        padded = np.pad(x, [(0, 0), (1, 1)])
        padded[:, [0, -1]] = fill
        windows = np.lib.stride_tricks.sliding_window_view(padded, 3, 1)[..., taps]
        assert_close(ndimage.maximum_filter(x, mode="constant", cval=cval, **window), windows.max(2))
        assert_close(ndimage.minimum_filter(x, mode="constant", cval=cval, **window), windows.min(2))


@pytest.mark.parametrize("dtype", ["?", "i2", "i8"])
def test_a_footprint_gives_the_constant_the_inputs_c_type(dtype):
    y = ndimage.maximum_filter(np.zeros(3, dtype), footprint=[1, 0, 1], output=float, mode="constant", cval=2.5)
    assert y.tolist() == [2, 0, 2]


def test_output_may_be_the_input():
    x = sample(np.random.default_rng(0), (30, 40), "f8")
    expected = scipy.ndimage.convolve(x, np.eye(3))
    assert ndimage.convolve(x, np.eye(3), output=x) is x
    assert_close(x, expected)


@pytest.mark.parametrize("name", ["uniform_filter", "minimum_filter", "median_filter"])
def test_long_windows_along_a_line(name):
    for rng in seeded(8, name):
        x = sample(rng, int(rng.integers(3000, 20_000)), "u2")
        assert_same(rng, name, x, int(rng.integers(9, 3000)), mode=pick(rng, *MODES))


@pytest.mark.parametrize("dtype", ["i8", "u8"])
def test_ranks_of_64_bit_integers_are_exact(dtype):
    for rng in seeded(10, dtype):
        check_orders(rng, dtype)


def test_nan_sorts_last():
    x = np.array([np.nan, 1, np.inf, -np.nan, np.nan, np.nan])
    for rank, expected in enumerate([[1, 1, np.inf, np.nan], [np.inf, np.inf, np.nan, np.nan], [np.nan] * 4]):
        np.testing.assert_array_equal(ndimage.rank_filter(x, rank, 3)[1:-1], expected)


def test_a_line_heeds_its_holes():
    assert ndimage.median_filter([5, 0, 1, 9, 2], footprint=[1, 0, 1, 0, 1])[2] == 2


ARGUMENTS = {
    "convolve": lambda x: [np.full((2,) * x.ndim, 2)], "gaussian_filter": lambda x: [1], "laplace": lambda x: [],
    "uniform_filter": lambda x: [3], "median_filter": lambda x: [3], "white_tophat": lambda x: [3],
    "binary_closing": lambda x: [None, 2], "binary_erosion": lambda x: [], "binary_fill_holes": lambda x: [],
    "binary_hit_or_miss": lambda x: [], "distance_transform_edt": lambda x: [],
}  # fmt: skip


@pytest.mark.parametrize("name", ARGUMENTS)
@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (1,), (1, 1, 1)], ids=str)
def test_arrays_of_one_cell_or_none(name, shape):
    x = np.full(shape, 3.0)
    ours, theirs = (getattr(module, name)(x, *ARGUMENTS[name](x)) for module in (ndimage, scipy.ndimage))
    np.testing.assert_array_equal(ours, theirs, strict=True)


def test_a_size_may_be_unsigned():
    assert ndimage.grey_dilation([1, 5, 2, 3, 0], np.uint8(2)).tolist() == [5, 5, 3, 3, 0]


def test_long_double_is_refused_as_in_scipy():
    for module in ndimage, scipy.ndimage:
        for x, output in (np.ones(3, "g"), None), (np.ones(3), np.longdouble):
            with pytest.raises(RuntimeError, match=r"array type.* not supported"):
                module.maximum_filter(x, 3, output=output)
    assert ndimage.binary_dilation([0, 1, 0], mask=np.longdouble([1, 1, 0])).tolist() == [True, True, False]
