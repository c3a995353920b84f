"""Layers of well-known networks, with seeded data."""

import csv
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import numbakernels as nk

LAYOUTS = ("NCHW", "NHWC")
FIRST_CALL = """
import numpy as np, numbakernels as nk
nk.conv2d(np.ones((1, 64, 56, 56), np.float32), np.ones((64, 64, 3, 3), np.float32), padding=1)
"""
TEN_CALLS = """
import numpy as np, numbakernels as nk
from numbakernels.compat import ndimage, signal, skimage
x, weight, image = np.ones((1, 64, 56, 56), np.float32), np.ones((64, 64, 3, 3), np.float32), np.ones((512, 512))
nk.conv2d(x, weight, padding=1)
nk.conv2d(x, weight, stride=2, padding=1)
nk.conv2d(x, weight[:, :1], padding=1, groups=64)
nk.max_pool2d(x, 2)
nk.avg_pool2d(x, 3, 2, 1)
nk.im2col(x, 3, padding=1)
signal.convolve2d(image, np.ones((5, 5)), "same")
ndimage.uniform_filter(image, 5)
ndimage.maximum_filter(image, 5)
skimage.block_reduce(image, 2, np.mean)
"""
SCRIPTS = {"a first 3x3 convolution": FIRST_CALL, "ten assorted first calls": TEN_CALLS}


def normal(*shape: int, dtype: Any = np.float32) -> np.ndarray:
    return np.random.default_rng(shape).standard_normal(shape, dtype)


def in_layout(x: np.ndarray, layout: str) -> np.ndarray:
    return x if layout == "NCHW" else np.ascontiguousarray(x.transpose(0, 2, 3, 1))


def as_nchw(y: np.ndarray, layout: str) -> np.ndarray:
    return y if layout == "NCHW" else y.transpose(0, 3, 1, 2)


class Layer(NamedTuple):
    group: str
    name: str
    n: int
    c: int
    h: int
    w: int
    k: int
    kh: int
    kw: int
    groups: int
    stride: int
    pad_h: int
    pad_w: int
    dilation: int
    zeros: int = 0  # the percentage of them in its input

    @property
    def label(self) -> str:
        return f"{self.group}/{self.name}"

    @property
    def settings(self) -> dict[str, Any]:
        padding = self.pad_h, self.pad_w
        return {"stride": self.stride, "padding": padding, "dilation": self.dilation, "groups": self.groups}

    def arrays(self, dtype: Any = np.float32) -> tuple[np.ndarray, np.ndarray]:
        x = normal(self.n, self.c, self.h, self.w, dtype=dtype)
        if self.zeros:
            x[x < np.percentile(x, self.zeros)] = 0
        return x, normal(self.k, self.c // self.groups, self.kh, self.kw, dtype=dtype)

    def quantized(self, layout: str) -> tuple[Any, np.ndarray]:
        """A plan with a ReLU, and its input."""
        (x, weight), affine = self.arrays(), nk.quantized.Affine
        source, output = affine(1 / 32, 128), affine(weight[0].size ** 0.5 / 64)
        taps = nk.quantized.quantize(weight, affine(1 / 32, 0, np.int8))
        scaling = {"input": source, "weight_scale": 1 / 32, "output": output}
        plan = nk.quantized.ConvPlan(taps, layout=layout, activation="relu", **self.settings, **scaling)
        return plan, nk.quantized.quantize(in_layout(x, layout), source)


class Pool(NamedTuple):
    kind: str
    n: int
    c: int
    h: int
    w: int
    size: int
    stride: int
    pad: int

    @property
    def label(self) -> str:
        return f"{self.kind}{self.size}s{self.stride}/{self.n}x{self.c}x{self.h}x{self.w}"

    def array(self) -> np.ndarray:
        return normal(self.n, self.c, self.h, self.w)

    def run(self, x: np.ndarray, layout: str) -> np.ndarray:
        pool = nk.max_pool2d if self.kind == "max" else nk.avg_pool2d
        return pool(x, self.size, self.stride, self.pad, layout=layout)


def _read(name: str, kind: Any) -> dict[str, Any]:
    with (Path(__file__).parent / "shapes" / name).open() as file:
        rows = [kind(*(int(text) if text.isdigit() else text for text in row)) for row in list(csv.reader(file))[1:]]
    return {row.label: row for row in rows}


LAYERS: dict[str, Layer] = _read("layers.csv", Layer)
OTHER_LAYERS: dict[str, Layer] = _read("other_layers.csv", Layer)
# The layers of timm's trained ResNet-18 and ResNet-50, each with the mean share of zeros that it meets on three photos.
TRAINED_LAYERS: dict[str, Layer] = _read("trained_layers.csv", Layer)
POOLS: dict[str, Pool] = _read("pools.csv", Pool)


# For images whose sizes vary: a function of `ndimage`, the images' dtype, and its other arguments.
CROP_FILTERS = {
    "Gaussian": ("gaussian_filter", "float32", (1.5,)),
    "median": ("median_filter", "float32", (3,)),
    "maximum": ("maximum_filter", "float32", (3,)),
    "Sobel": ("sobel", "float32", ()),
    "binary erosion": ("binary_erosion", "bool", ()),
}


def shuffled_sides() -> list[list[int]]:
    """Every pair of sides from 20 to 90."""
    return np.random.default_rng(0).permutation(np.mgrid[20:91, 20:91].reshape(2, -1).T).tolist()
