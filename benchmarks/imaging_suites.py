"""The drop-ins on pictures as people have them, against SciPy, OpenCV and Astropy."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import astropy.convolution
import cv2
import numpy as np
import scipy.ndimage
import scipy.signal
import skimage.data
import skimage.measure
import skimage.morphology

import numbakernels as nk
from numbakernels import compat

from .timing import Row, against, race, times_of
from .tracked.workloads import normal

DISK = skimage.morphology.disk(7)
REFLECT = {"borderType": cv2.BORDER_REFLECT}


def images() -> dict[str, np.ndarray]:
    """The wider types get noise in their low bits, as a sensor gives it."""
    grey = np.tile(skimage.data.camera(), (2, 2))
    fine = 256 * grey.astype(np.uint16) + np.random.default_rng(0).integers(0, 256, grey.shape, np.uint16)
    return {
        "uint8": grey,
        "uint16": fine,
        "float32": fine / np.float32(65535),
        "float64": fine / 65535,
        "RGB": np.tile(skimage.data.astronaut(), (2, 2, 1)),
        "stack": np.stack([fine[4 * i : 4 * i + 256, 200:456] for i in range(64)]),
    }


class Work(NamedTuple):
    """`ndimage` is called with a module, an image and its axes. OpenCV has no stacks, and not all dtypes."""

    name: str
    case: str
    ndimage: Callable[..., np.ndarray]
    opencv: Callable[[np.ndarray], np.ndarray]
    opencv_images: str = "uint8 uint16 float32 float64 RGB"
    has_stack: bool = True
    threshold: bool = False


def _by_name(name: str, *args: Any, **keywords: Any) -> Callable[..., np.ndarray]:
    return lambda module, x, axes: getattr(module, name)(x, *args, axes=axes, **keywords)


def _opening(x: np.ndarray) -> np.ndarray:
    return cv2.morphologyEx(x.view(np.uint8), cv2.MORPH_OPEN, DISK, borderType=cv2.BORDER_CONSTANT, borderValue=0)


def works() -> Iterator[Work]:
    for sigma in (1, 3):
        blur = partial(cv2.GaussianBlur, ksize=(8 * sigma + 1,) * 2, sigmaX=sigma, **REFLECT)
        yield Work("Gaussian", f"sigma {sigma}", _by_name("gaussian_filter", sigma), blur)
    # OpenCV saturates integers, where SciPy wraps them round.
    sobel = partial(cv2.Sobel, ddepth=-1, dx=0, dy=1, **REFLECT)
    yield Work("Sobel", "", lambda module, x, _: module.sobel(x, 0), sobel, "float32 float64")
    for side in (3, 7, 15):
        box, case = np.ones((side, side), np.uint8), f"size {side}"
        yield Work("box mean", case, _by_name("uniform_filter", side), partial(cv2.blur, ksize=box.shape, **REFLECT))
        yield Work("box maximum", case, _by_name("maximum_filter", side), partial(cv2.dilate, kernel=box))
        yield Work("box minimum", case, _by_name("minimum_filter", side), partial(cv2.erode, kernel=box))
    for side in (3, 5, 15):
        median, known = _by_name("median_filter", side, mode="nearest"), "uint8 RGB" + " uint16 float32" * (side <= 5)
        yield Work(f"median {side}x{side}", "", median, partial(cv2.medianBlur, ksize=side), known, side == 3)
    erode = partial(cv2.erode, kernel=DISK, **REFLECT)
    yield Work("grey erosion, disk", "", _by_name("grey_erosion", footprint=DISK), erode, has_stack=False)
    yield Work("binary opening, disk", "", _by_name("binary_opening", DISK), _opening, has_stack=False, threshold=True)


def imaging() -> Iterator[Row]:
    cv2.setNumThreads(nk.info()["threads"])
    for work in works():
        for name, image in images().items():
            if name == "stack" and not work.has_stack:
                continue
            x, case = image > image.mean() if work.threshold else image, f"{work.case} {name}".strip()
            ours, scipys = (
                partial(work.ndimage, each, x, (0, 1) if name == "RGB" else None)
                for each in (compat.ndimage, scipy.ndimage)
            )
            yield against(work.name, case, ours, "SciPy", scipys)
            if name in work.opencv_images.split():
                times = race({"ours": ours, "OpenCV": partial(work.opencv, x)}, tolerance=0.02)  # it rounds to nearest
                yield Row(f"{work.name}, OpenCV", case, times["ours"], "OpenCV", times["OpenCV"])


def _blobs(*shape: int) -> np.ndarray:
    """Round objects with some holes in them, which cover a third of the image."""
    field = scipy.ndimage.gaussian_filter(normal(*shape), 6 if len(shape) == 2 else 3)
    return (field > np.quantile(field, 0.65)) & (field < np.quantile(field, 0.98))


def distances() -> Iterator[Row]:
    for shape in (2048, 2048), (64, 256, 256):
        x, case = _blobs(*shape), "x".join(map(str, shape))
        for name, image in ("objects", x), ("background", ~x):
            yield _namesakes(
                f"distance_transform_edt, {x.ndim}-D", f"{case} {name}", "ndimage", "distance_transform_edt", image
            )
        yield _namesakes(
            "distance_transform_edt with indices", case, "ndimage", "distance_transform_edt", ~x, 0.7, False, True
        )
        yield _namesakes("binary_fill_holes", case, "ndimage", "binary_fill_holes", x)


def spectral() -> Iterator[Row]:
    for dtype in np.float32, np.float64:
        x, name = normal(1024, 1024, dtype=dtype), dtype.__name__
        for side in 15, 101:
            yield _namesakes(f"fftconvolve {side}x{side}", name, "signal", "fftconvolve", x, x[:side, :side], "same")
        line = normal(4_000_000, dtype=dtype)
        yield _namesakes("oaconvolve of a long line", name, "signal", "oaconvolve", line, line[:3000])
        yield _namesakes("wiener", name, "signal", "wiener", x, 5)


def gaps() -> Iterator[Row]:
    """A tenth of the cells are NaN, at random places."""
    filters = {
        "gaussian_filter": (1, 3),
        "uniform_filter": (3, 15),
        "maximum_filter": (3, 15),
        "median_filter": (3, 5, 15),
    }
    for name in "float32", "float64", "stack":
        whole = images()[name].astype(np.float32) if name == "stack" else images()[name]
        x = np.where(np.random.default_rng(0).random(whole.shape) < 0.1, np.nan, whole)
        for side in (5, 11, 25) if x.ndim == 2 else ():
            bell = astropy.convolution.Gaussian2DKernel(side / 8, x_size=side)
            for kind, kernel in ("Gaussian", bell), ("disk", astropy.convolution.Tophat2DKernel(side // 2)):
                ours, theirs = (partial(each.convolve, x, kernel) for each in (compat.astropy, astropy.convolution))
                yield against(f"convolve with gaps, {kind}", f"{side}x{side} {name}", ours, "Astropy", theirs)
        for function, sizes in filters.items():
            for size in sizes[:1] if name == "stack" and function == "median_filter" else sizes:
                call = getattr(compat.ndimage, function)
                times = times_of(
                    {"ours": partial(call, x, size, nan_policy="omit"), "whole": partial(call, whole, size)}
                )
                yield Row(
                    f"omitting NaN: {function}, {x.ndim}-D",
                    f"{size} {name}",
                    times["ours"],
                    "ours without gaps",
                    times["whole"],
                )


def long_lines() -> Iterator[Row]:
    for dtype in (np.float32, np.float64):
        for taps in (31, 101, 301):
            args = normal(1_000_000, dtype=dtype), normal(taps, dtype=dtype)
            ours, theirs = (partial(module.convolve, *args) for module in (compat.numpy, np))
            yield against("numpy.convolve", f"{taps} taps {dtype.__name__}", ours, "NumPy", theirs)


def _namesakes(work: str, case: str, module: str, name: str, *args: Any, **keywords: Any) -> Row:
    theirs = skimage.measure if module == "skimage" else getattr(scipy, module)
    calls = [partial(getattr(each, name), *args, **keywords) for each in (getattr(compat, module), theirs)]
    return against(work, case, calls[0], "the original", calls[1])


def awkward() -> Iterator[Row]:
    """Calls that suit vectors or tiles badly."""
    row, pictures, sparse = partial(_namesakes, "awkward filters"), images(), np.zeros((65, 65))
    sparse[[0, 0, 32, 64, 64], [0, 64, 32, 0, 64]] = 1
    for name in ("uint8", "uint16"):
        yield row(f"line blur {name}", "ndimage", "convolve1d", pictures[name], np.array([1, 4, 6, 4, 1]) / 16)
    yield row("mean over colours too", "ndimage", "uniform_filter", pictures["RGB"], 3)
    for last in (3, 8, 16):
        yield row(f"last axis of {last}", "ndimage", "convolve1d", normal(1_000_000 // last, last), normal(5))
    yield row("five taps in 65x65", "ndimage", "convolve", pictures["float32"], sparse)
    yield row("mean of 100001", "ndimage", "uniform_filter", normal(1_000_000), 100_001)
    yield row("median of 1001", "ndimage", "median_filter", normal(1_000_000), 1001)
    yield row("flood fill", "ndimage", "binary_dilation", np.eye(1024) > 0, None, -1, normal(1024, 1024) < 0.5)
    for func in (np.mean, np.max):
        for side in (256, 1024):
            yield row(f"{func.__name__} of blocks of {side}", "skimage", "block_reduce", normal(2048, 2048), side, func)


def tiny_filters() -> Iterator[Row]:
    for side in (8, 64):
        row, x, kernel = partial(_namesakes, f"filters on {side}x{side}"), normal(side, side), normal(3, 3)
        yield row("convolve2d", "signal", "convolve2d", x, kernel, "same")
        yield row("convolve", "ndimage", "convolve", x, kernel)
        yield row("correlate1d", "ndimage", "correlate1d", x, kernel[0])
        yield row("laplace", "ndimage", "laplace", x)
        yield row("block_reduce", "skimage", "block_reduce", x, 2, np.mean)
        for name in (
            "gaussian_filter",
            "uniform_filter",
            "maximum_filter",
            "maximum_filter1d",
            "median_filter",
            "grey_opening",
        ):
            yield row(name, "ndimage", name, x, 3)
