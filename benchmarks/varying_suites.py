"""Work in which no shape comes twice. The first pass meets the size classes, and the later ones only bind."""

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy.ndimage
import skimage.measure
import torch

import numbakernels as nk
from numbakernels import compat

from .timing import ROUNDS, Row, wait_until_idle
from .tracked.workloads import CROP_FILTERS, normal, shuffled_sides

_PER_PASS = 800  # shapes
Contestant = Callable[[Any], Any]


def _seconds_each(call: Contestant, inputs: Sequence[Any]) -> float:
    wait_until_idle()
    start = time.perf_counter()
    for each in inputs:
        call(each)
    return (time.perf_counter() - start) / len(inputs)


def _passes(work: str, case: str, ours: Contestant, peer: str, theirs: Contestant, passes: list[Any]) -> Iterator[Row]:
    """The first of `passes` only checks the results, and loads or compiles the kernels."""
    for each in passes[0]:
        expected = np.asarray(theirs(each), float)
        np.testing.assert_allclose(ours(each), expected, rtol=0, atol=1e-4 * abs(expected).max())
    first, *later = [[_seconds_each(call, inputs) for call in (ours, theirs)] for inputs in passes[1:]]
    yield Row(f"varying {work}, first pass", case, first[0], peer, first[1])
    own, peers = (statistics.median(times) for times in zip(*later, strict=True))
    yield Row(f"varying {work}", case, own, peer, peers)


def _in_passes(make: Callable[[int, int], Any]) -> list[list[Any]]:
    inputs = [make(*sides) for sides in shuffled_sides()]
    return [inputs[-4:], *(inputs[i * _PER_PASS :][:_PER_PASS] for i in range(1 + ROUNDS))]


def varying_layers() -> Iterator[Row]:
    weight, values = normal(32, 32, 3, 3), normal(32 * 90 * 90)
    plan, tensor = nk.ConvPlan(weight, padding=1), torch.from_numpy(weight)

    def theirs(x: np.ndarray) -> np.ndarray:
        return torch.nn.functional.conv2d(torch.from_numpy(x), tensor, padding=1).numpy()

    passes = _in_passes(lambda rows, columns: values[: 32 * rows * columns].reshape(1, 32, rows, columns))
    yield from _passes("3x3 plan", "32 channels", plan, "PyTorch", theirs, passes)


def _filtered(module: Any, function: str, arguments: tuple, x: np.ndarray) -> np.ndarray:
    return getattr(module, function)(x, *arguments)


def varying_crops() -> Iterator[Row]:
    for name, (function, dtype, arguments) in CROP_FILTERS.items():
        picture = (normal(128, 128) + 1).clip(0).astype(dtype)
        ours, theirs = (partial(_filtered, module, function, arguments) for module in (compat.ndimage, scipy.ndimage))
        passes = _in_passes(lambda rows, columns, picture=picture: picture[3 : 3 + rows, 5 : 5 + columns])
        yield from _passes(name, dtype, ours, "SciPy", theirs, passes)


def _objects(seed: int) -> np.ndarray:
    """Some two thousand labelled blobs."""
    noise = np.random.default_rng(seed).standard_normal((1600, 1600))
    return skimage.measure.label(scipy.ndimage.gaussian_filter(noise, 5) > 0.05)


def varying_objects() -> Iterator[Row]:
    def perimeters(labels: np.ndarray) -> np.ndarray:
        return skimage.measure.regionprops_table(labels, properties=["perimeter"])["perimeter"]

    def patched(labels: np.ndarray) -> np.ndarray:
        with compat.patch():
            return perimeters(labels)

    passes = [[_objects(seed)] for seed in range(2 + ROUNDS)]
    yield from _passes("objects", "perimeters", patched, "no patch", perimeters, passes)
