"""The drop-ins against their namesakes and OpenCV, on a 1024x1024 image."""

from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np
import scipy.ndimage
import scipy.signal
import skimage.measure

import numbakernels as nk
from numbakernels.compat import ndimage, signal
from numbakernels.compat.skimage import block_reduce

from .timing import Row, against
from .tracked.workloads import normal

IMAGES = {name: normal(1024, 1024, dtype=np.dtype(name)) for name in ("float32", "float64")}


def filters() -> Iterator[Row]:
    cv2.setNumThreads(nk.info()["threads"])
    for dtype, x in IMAGES.items():
        for side in (3, 5, 9, 15):
            kernel, case = normal(side, side, dtype=x.dtype), f"{side}x{side} {dtype}"
            yield against(
                "convolve2d",
                case,
                partial(signal.convolve2d, x, kernel, "same"),
                "SciPy",
                partial(scipy.signal.convolve2d, x, kernel, "same"),
            )
            yield against(
                "ndimage.convolve",
                case,
                partial(ndimage.convolve, x, kernel),
                "SciPy",
                partial(scipy.ndimage.convolve, x, kernel),
            )
            yield against(
                "ndimage.correlate",
                case,
                partial(ndimage.correlate, x, kernel, mode="mirror"),
                "OpenCV filter2D",
                partial(cv2.filter2D, x, -1, kernel),
            )


def blocks() -> Iterator[Row]:
    for dtype, x in IMAGES.items():
        for func in (np.mean, np.max, np.nansum):
            for side in (2, 4):
                ours, theirs = (
                    partial(reduce, x, side, func) for reduce in (block_reduce, skimage.measure.block_reduce)
                )
                yield against("block_reduce", f"{func.__name__} by {side} {dtype}", ours, "scikit-image", theirs)


def fft() -> Iterator[Row]:
    """Where the ratio falls below 1, an FFT is the better tool."""
    for dtype, x in IMAGES.items():
        for side in (21, 31, 41):
            args = x, normal(side, side, dtype=x.dtype), "same"
            yield against(
                f"convolve2d {side}x{side}",
                dtype,
                partial(signal.convolve2d, *args),
                "fftconvolve",
                partial(scipy.signal.fftconvolve, *args),
            )
