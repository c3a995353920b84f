"""Layers and pools away from the usual shapes, as plain calls against PyTorch in the same memory order."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

import numbakernels as nk

from .timing import Row, against
from .tracked.workloads import normal

Shape = tuple[int, ...]


def in_order(array: np.ndarray, channels_last: bool) -> np.ndarray:
    """With PyTorch's axes, in either order in memory."""
    return np.moveaxis(np.moveaxis(array, 1, -1).copy(), -1, 1) if channels_last else array


def beside_pytorch(work: str, name: str, arrays: list[np.ndarray], channels_last: bool, **settings: Any) -> Row:
    """Each side gets the weights in the order that it prefers."""
    x, *weights = in_order(arrays[0], channels_last), *arrays[1:]
    tensors = [torch.from_numpy(in_order(array, channels_last and array.ndim > 3)) for array in (x, *weights)]
    ours, theirs = (
        partial(getattr(nk, name), x, *weights, **settings),
        partial(getattr(torch.nn.functional, name), torch.from_numpy(x), *tensors[1:], **settings),
    )
    sizes = " by ".join("x".join(map(str, array.shape)) for array in arrays)
    case = " ".join([name, sizes, str(x.dtype), *(f"{key}={value}" for key, value in settings.items())])
    return against(
        f"{work}, channels {'last' if channels_last else 'first'}",
        case,
        ours,
        "PyTorch",
        theirs,
        2e-3 if x.itemsize == 2 else 1e-4,
    )


def _layers(work: str, name: str, cases: list[tuple[Shape, Shape, dict[str, Any]]]) -> Iterator[Row]:
    for x, weight, settings in cases:
        for channels_last in (False, True):
            yield beside_pytorch(work, f"{name}{len(x) - 2}d", [normal(*x), normal(*weight)], channels_last, **settings)


def volumes() -> Iterator[Row]:
    shapes = [(32, 32, 64, 64), (64, 16, 56, 56), (128, 8, 28, 28), (256, 8, 14, 14)]
    return _layers("3x3x3", "conv", [((1, *shape), (shape[0], shape[0], 3, 3, 3), {"padding": 1}) for shape in shapes])


def dilated() -> Iterator[Row]:
    cases = [(64, 128, 2), (256, 28, 2), (256, 65, 2), (512, 33, 4), (320, 33, 6), (256, 65, 12)]
    return _layers(
        "dilated 3x3",
        "conv",
        [((1, c, side, side), (c, c, 3, 3), {"padding": d, "dilation": d}) for c, side, d in cases],
    )


def transposed() -> Iterator[Row]:
    doubling = {"stride": 2, "padding": 1}
    cases: list[tuple[Shape, Shape, dict[str, Any]]] = [
        ((1, 512, 28, 28), (512, 256, 2, 2), {"stride": 2}),
        ((1, 128, 128, 128), (128, 64, 2, 2), {"stride": 2}),
        ((1, 256, 64, 64), (256, 128, 3, 3), doubling | {"output_padding": 1}),
        ((1, 256, 16, 12), (256, 256, 4, 4), doubling),
        ((16, 128, 16, 16), (128, 64, 4, 4), doubling),
        ((16, 64, 32, 32), (64, 3, 4, 4), doubling),
        ((1, 64, 56, 56), (64, 64, 3, 3), {"padding": 1}),
        ((1, 64, 16, 32, 32), (64, 32, 2, 2, 2), {"stride": 2}),
        ((1, 512, 200), (512, 256, 16), {"stride": 8, "padding": 4}),
        ((1, 1026, 400), (1026, 1, 1024), {"stride": 256}),
        ((1, 512, 4, 4), (512, 256, 4, 4), doubling),
        ((64, 100, 1, 1), (100, 512, 4, 4), {}),
        ((1, 64, 64, 64), (64, 1, 4, 4), doubling | {"groups": 64}),
    ]
    return _layers("transposed", "conv_transpose", cases)


def awkward_layers() -> Iterator[Row]:
    cases: list[tuple[Shape, Shape, dict[str, Any]]] = [
        ((4096, 32, 8), (32, 32, 3), {"padding": 1}),
        ((20000, 8, 4, 4), (8, 8, 3, 3), {"padding": 1}),
        ((4096, 512, 1, 1), (512, 512, 1, 1), {}),
        ((1, 512, 33, 33), (256, 512, 3, 3), {"padding": 36, "dilation": 36}),
        ((1, 1024, 7, 7), (1024, 1, 31, 31), {"padding": 15, "groups": 1024}),
        ((1, 4096, 1, 1), (4096, 4096, 1, 1), {}),
        ((1, 96, 1, 1), (4, 96, 1, 1), {}),
        ((1, 10, 1, 1), (240, 10, 1, 1), {}),
        ((1, 64, 128, 128), (12, 64, 3, 3), {"padding": 1}),
        ((1, 256, 3, 3), (256, 256, 3, 3), {"padding": 1}),
        ((1, 256, 8, 8), (256, 256, 3, 3), {"padding": 1}),
        ((1, 3, 512, 512), (3, 1, 11, 11), {"padding": 5, "groups": 3}),
    ]
    return _layers("awkward layers", "conv", cases)


def awkward_pools() -> Iterator[Row]:
    maps, window = normal(8, 64, 112, 112), {"kernel_size": 3, "stride": 2}
    cases: list[tuple[str, np.ndarray, dict[str, Any]]] = [
        ("max_pool2d", maps.astype(np.float16), window),
        ("avg_pool2d", maps.astype(np.float16), window),
        ("max_pool2d", maps, window | {"return_indices": True}),
        ("max_pool2d", maps, {"kernel_size": 2, "return_indices": True}),
        ("lp_pool2d", np.abs(maps), window | {"norm_type": 3}),
        ("lp_pool2d", maps, window | {"norm_type": 2}),
        ("avg_pool2d", (1e6 * maps).astype(np.int64), window),
        ("adaptive_max_pool2d", normal(8, 256, 13, 13), {"output_size": 7}),
        ("adaptive_avg_pool2d", normal(8, 256, 13, 13), {"output_size": 7}),
        ("adaptive_avg_pool2d", normal(32, 2048, 7, 7), {"output_size": 1}),
    ]
    for name, x, settings in cases:
        for channels_last in (False, True):
            yield beside_pytorch("awkward pools", name, [x], channels_last, **settings)
