"""Whole networks with random weights, described once and run by us or exported to ONNX."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import numbakernels as nk

from .workloads import as_nchw, in_layout


class Node(NamedTuple):
    """Value 0 is the image, and node `i` makes value `i + 1`."""

    kind: str
    source: int
    settings: dict[str, Any]
    residual: int | None = None


class Network:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.channels = [3]
        self._random = np.random.default_rng(0)

    @property
    def last(self) -> int:
        return len(self.nodes)

    def _add(self, node: Node, channels: int) -> int:
        self.nodes.append(node)
        self.channels.append(channels)
        return self.last

    def conv(
        self,
        channels: int,
        size: int,
        stride: int = 1,
        activation: str | None = "relu",
        *,
        source: int | None = None,
        residual: int | None = None,
        groups: int = 1,
    ) -> int:
        source = self.last if source is None else source
        weight = self._random.standard_normal((channels, self.channels[source] // groups, size, size), np.float32)
        arrays = {"weight": weight / weight[0].size ** 0.5, "bias": self._random.random(channels, np.float32) / 10}
        settings = {"stride": stride, "padding": size // 2, "groups": groups, "activation": activation}
        return self._add(Node("conv", source, arrays | settings, residual), channels)

    def max_pool(self, size: int, padding: int) -> None:
        self._add(Node("max", self.last, {"kernel_size": size, "stride": 2, "padding": padding}), self.channels[-1])

    def classify(self) -> "Network":
        self._add(Node("mean", self.last, {"output_size": 1}), self.channels[-1])
        self.conv(1000, 1, activation=None)
        return self

    def runner(self, layout: str = "NHWC") -> Callable[[np.ndarray], np.ndarray]:
        """A function from NCHW to NCHW, whatever the layout inside."""
        pools = {"max": nk.max_pool2d, "mean": nk.adaptive_avg_pool2d}
        steps = [
            nk.ConvPlan(**node.settings, layout=layout)
            if node.kind == "conv"
            else functools.partial(pools[node.kind], **node.settings, layout=layout)
            for node in self.nodes
        ]
        last_use = {value: i for i, node in enumerate(self.nodes) for value in (node.source, node.residual)}

        spent = [
            [value for value, last in last_use.items() if last == i and value is not None] for i in range(self.last)
        ]

        def run(image: np.ndarray) -> np.ndarray:
            values: list[Any] = [in_layout(image, layout)]
            for (_, source, _, residual), step, done in zip(self.nodes, steps, spent, strict=True):
                values.append(
                    step(values[source]) if residual is None else step(values[source], residual=values[residual])
                )
                for value in done:
                    values[value] = None
            return as_nchw(values[-1], layout)

        return run


def vgg16() -> Network:
    net = Network()
    for channels, count in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
        for _ in range(count):
            net.conv(channels, 3)
        net.max_pool(2, 0)
    return net


def resnet(counts: tuple[int, ...], bottleneck: bool) -> Network:
    net = Network()
    net.conv(64, 7, 2)
    net.max_pool(3, 1)
    for stage, count in enumerate(counts):
        width = 64 << stage
        channels = 4 * width if bottleneck else width
        for block in range(count):
            start = shortcut = net.last
            stride = 2 if stage and not block else 1
            if net.channels[start] != channels:
                shortcut = net.conv(channels, 1, stride, None)
            net.conv(width, 3, stride, source=net.conv(width, 1, source=start) if bottleneck else start)
            net.conv(channels, 1 if bottleneck else 3, residual=shortcut)
    return net.classify()


def mobilenet_v2() -> Network:
    net = Network()
    net.conv(32, 3, 2, "relu6")
    stages = (16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)
    for stage, (channels, count, stride) in enumerate(stages):
        for block in range(count):
            start = net.last
            if stage:
                net.conv(6 * net.channels[start], 1, activation="relu6")
            net.conv(net.channels[-1], 3, 1 if block else stride, "relu6", groups=net.channels[-1])
            net.conv(channels, 1, activation=None, residual=start if block else None)
    net.conv(1280, 1, activation="relu6")
    return net.classify()


NETWORKS: dict[str, Callable[[], Network]] = {
    "VGG-16": vgg16,
    "ResNet-18": functools.partial(resnet, (2, 2, 2, 2), bottleneck=False),
    "ResNet-50": functools.partial(resnet, (3, 4, 6, 3), bottleneck=True),
    "MobileNetV2": mobilenet_v2,
}
