"""Whole analyses, written with scikit-image and SciPy as scientists write them, with and without `compat.patch()`."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.ndimage
import scipy.signal
from skimage import data, feature, filters, measure, metrics, morphology, restoration, segmentation

from numbakernels import compat

from . import nuclei
from .imaging_suites import images
from .timing import ROUNDS, Row, one_turn


def _beads(dtype: type) -> tuple[np.ndarray, np.ndarray]:
    """A blurred stack of 64x256x256 cells with a background and shot noise, and its point spread function."""
    rng, (z, y, x) = np.random.default_rng(0), np.mgrid[-7:8, -7:8, -7:8]
    psf = np.exp(-(z**2 / 18 + (y**2 + x**2) / 6))
    psf, beads = psf / psf.sum(), 5e4 * (rng.random((64, 256, 256)) < 1e-4)
    stack = rng.poisson(20 + np.abs(scipy.signal.fftconvolve(beads, psf, "same")))
    return (stack / stack.max()).astype(dtype), psf


def _filter_chain(image: np.ndarray) -> np.ndarray:
    smooth = filters.gaussian(image, 2)
    opened = morphology.opening(filters.median(image, morphology.disk(2)), morphology.disk(3))
    return feature.corner_harris(smooth) * (opened > filters.threshold_local(opened, 35)) + filters.sobel(smooth)


def _measure_cells(image: np.ndarray) -> np.ndarray:
    labels = measure.label(morphology.opening(image > filters.threshold_otsu(image)))
    cells = segmentation.expand_labels(labels, 6)
    return measure.regionprops_table(cells, properties=("perimeter", "area_filled", "eccentricity"))["area_filled"]


def _denoise(image: np.ndarray) -> np.ndarray:
    noisy = image + np.random.default_rng(0).normal(0, 0.05, image.shape)
    results = scipy.signal.wiener(noisy, 5), filters.gaussian(noisy, 1), scipy.signal.medfilt2d(noisy)
    return np.array([metrics.structural_similarity(image, each, data_range=1) for each in results])


def _edges(image: np.ndarray) -> np.ndarray:
    outlines = scipy.ndimage.binary_fill_holes(feature.canny(image, 2))
    return morphology.skeletonize(morphology.remove_small_objects(outlines, max_size=20))


def _jobs() -> Iterator[tuple[str, str, Callable[[], np.ndarray]]]:
    photo = images()["float64"]
    yield "segmenting nuclei", "", partial(nuclei.segment, nuclei.slide())
    for dtype in np.float32, np.float64:
        yield "Richardson-Lucy", dtype.__name__, partial(restoration.richardson_lucy, *_beads(dtype), 5)
    yield "measuring cells", "", partial(_measure_cells, nuclei.slide()[:1024, :1024])
    yield "edges and skeletons", "", partial(_edges, np.tile(data.coins(), (3, 3)))
    yield "matching a template", "", partial(feature.match_template, photo, photo[100:164, 200:264])
    yield "finding spots", "", lambda: feature.blob_log(nuclei.slide()[:512, :512] / 500, 4, 10, 6, 0.2)
    yield "denoising and scoring", "", partial(_denoise, photo)
    for name in "uint8", "float64":
        yield "a chain of filters", name, partial(_filter_chain, images()[name])


def _patched(action: Callable[..., Any], *arguments: Any) -> Any:
    with compat.patch():
        return action(*arguments)


def jobs() -> Iterator[Row]:
    """A script patches once, so the time that this takes is left out."""
    for name, case, call in _jobs():
        np.testing.assert_allclose(_patched(call), expected := call(), rtol=0, atol=1e-4 * np.abs(expected).max())
        turns = [(_patched(one_turn, call), one_turn(call)) for _ in range(ROUNDS)]
        ours, theirs = np.median(turns, 0)
        yield Row(f"job: {name}", case, ours, "no patch", theirs)
