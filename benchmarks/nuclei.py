"""A job that segments nuclei. It does not import numbakernels, so that a script can run it without."""

import functools

import numpy as np
import scipy.ndimage
from skimage import feature, filters, measure, segmentation


@functools.cache
def slide() -> np.ndarray:
    """A stained slide of 2048x2048 cells with 3,000 nuclei, some of which touch, under shot noise."""
    rng, seeds = np.random.default_rng(0), np.ones((2048, 2048), bool)
    seeds[*rng.integers(0, 2048, (2, 3000))] = False
    inside = scipy.ndimage.distance_transform_edt(seeds) < 9 + 30 * scipy.ndimage.gaussian_filter(
        rng.normal(size=seeds.shape), 8
    )
    return rng.poisson(100 + 400 * scipy.ndimage.gaussian_filter(inside.astype(float), 1.5)).astype(np.uint16)


def segment(image: np.ndarray) -> np.ndarray:
    smooth = filters.gaussian(image, 2)
    mask = scipy.ndimage.binary_fill_holes(smooth > filters.threshold_otsu(smooth))
    distance = scipy.ndimage.distance_transform_edt(mask)
    peaks, markers = feature.peak_local_max(distance, min_distance=7), np.zeros(mask.shape, np.int32)
    markers[*peaks.T] = np.arange(1, len(peaks) + 1)
    labels = segmentation.watershed(-distance, markers, mask=mask)
    return measure.regionprops_table(labels, image, ("area", "centroid", "intensity_mean"))["intensity_mean"]
