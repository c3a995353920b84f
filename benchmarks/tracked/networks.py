"""Whole networks with random weights, as NumPy functions. asv's environments have neither ONNX nor PyTorch."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

import numbakernels as nk


def _conv(x: Any, channels: int, size: int, stride: int = 1, groups: int = 1) -> Any:
    shape = int(channels), int(x.shape[1] // groups), size, size  # a seed needs plain integers
    weight = np.random.default_rng(shape).standard_normal(shape, np.float32) / (shape[1] * size * size) ** 0.5
    return nk.conv2d(x, weight, np.full(channels, 0.05, np.float32), stride, size // 2, groups=groups)


def _relu(x: Any) -> Any:
    return np.maximum(x, 0)


def _classified(x: Any) -> Any:
    return _conv(x.mean((2, 3), keepdims=True), 1000, 1)


def _vgg16(x: Any) -> Any:
    for channels, count in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
        for _ in range(count):
            x = _relu(_conv(x, channels, 3))
        x = nk.max_pool2d(x, 2)
    return x


def _resnet(counts: tuple[int, ...], bottleneck: bool, x: Any) -> Any:
    x = nk.max_pool2d(_relu(_conv(x, 64, 7, 2)), 3, 2, 1)
    for stage, count in enumerate(counts):
        width, channels = 64 << stage, (256 if bottleneck else 64) << stage
        for stride in [2 if stage else 1] + [1] * (count - 1):
            shortcut = x if x.shape[1] == channels else _conv(x, channels, 1, stride)
            y = _relu(_conv(_relu(_conv(x, width, 1)) if bottleneck else x, width, 3, stride))
            x = _relu(_conv(y, channels, 1 if bottleneck else 3) + shortcut)
    return _classified(x)


def _mobilenet_v2(x: Any) -> Any:
    x = _conv(x, 32, 3, 2).clip(0, 6)
    stages = (16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)
    for stage, (channels, count, stride) in enumerate(stages):
        for block in range(count):
            y = _conv(x, 6 * x.shape[1], 1).clip(0, 6) if stage else x
            y = _conv(_conv(y, y.shape[1], 3, 1 if block else stride, y.shape[1]).clip(0, 6), channels, 1)
            x = x + y if block else y
    return _classified(_conv(x, 1280, 1).clip(0, 6))


def _unet(x: Any) -> Any:
    def twice(x: Any, channels: int) -> Any:
        return nk.activate(_conv(nk.activate(_conv(x, channels, 3), "leaky_relu"), channels, 3), "leaky_relu")

    down = itertools.accumulate((64, 128, 256), lambda y, n: twice(nk.max_pool2d(y, 2), n), initial=twice(x, 32))
    *skips, y = down
    for skip in reversed(skips):
        y = twice(np.concatenate([skip, nk.interpolate(y, scale_factor=2, mode="bilinear")], 1), skip.shape[1])
    return _conv(y, 2, 1)


def dncnn(x: Any) -> Any:
    y = x
    for _ in range(16):
        y = _relu(_conv(y, 64, 3))
    return x - _conv(y, x.shape[1], 3)


NETWORKS: dict[str, Callable[[Any], Any]] = {
    "VGG-16": _vgg16,
    "ResNet-18": functools.partial(_resnet, (2, 2, 2, 2), False),
    "ResNet-50": functools.partial(_resnet, (3, 4, 6, 3), True),
    "MobileNetV2": _mobilenet_v2,
    "U-Net": _unet,
}
