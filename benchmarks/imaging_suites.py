"""The drop-ins on pictures as people have them, against SciPy and OpenCV, alone and within scikit-image."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import cv2
import numpy as np
import scipy.ndimage
import scipy.signal
import skimage.data
import skimage.feature
import skimage.filters
import skimage.measure
import skimage.morphology

import numbakernels as nk
from numbakernels import compat

from .timing import Row, against, race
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


def _analysis(image: np.ndarray) -> np.ndarray:
    smooth = skimage.filters.gaussian(image, 2)
    clean = skimage.filters.median(image, skimage.morphology.disk(2))
    edges = skimage.filters.sobel(smooth)
    opened = skimage.morphology.opening(clean, skimage.morphology.disk(3))
    mask = opened > skimage.filters.threshold_local(opened, 35)
    return skimage.feature.corner_harris(smooth) * mask + edges


def _patched(call: Callable[[], np.ndarray]) -> np.ndarray:
    with compat.patch():
        return call()


def pipeline() -> Iterator[Row]:
    _patched(lambda: skimage.filters.sobel(np.eye(3)))  # its module takes `convolve` by name, at import
    for name in ("uint8", "uint16", "float32", "float64"):
        call = partial(_analysis, images()[name])
        yield against("scikit-image pipeline", name, partial(_patched, call), "SciPy", call)


def long_lines() -> Iterator[Row]:
    for dtype in (np.float32, np.float64):
        for taps in (31, 101, 301):
            args = normal(1_000_000, dtype=dtype), normal(taps, dtype=dtype)
            ours, theirs = (partial(module.convolve, *args) for module in (compat.numpy, np))
            yield against("numpy.convolve", f"{taps} taps {dtype.__name__}", ours, "NumPy", theirs)


def _namesakes(work: str, case: str, module: str, name: str, *args: Any, **keywords: Any) -> Row:
    theirs = skimage.measure if module == "skimage" else getattr(scipy, module)
    calls = [partial(getattr(each, name), *args, **keywords) for each in (getattr(compat, module), theirs)]
    return against(work, case, calls[0], "the namesake", calls[1])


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
