"""ONNX's nodes that sample or resize, and a flow network that warps, beside ONNX Runtime."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import nn

from .models import exported
from .node_suites import Case, beside_onnx_runtime, node
from .timing import Row


def nodes() -> Iterator[Case]:
    rng = np.random.default_rng(0)

    def normal(*shape: int) -> np.ndarray:
        return rng.standard_normal(shape, np.float32)

    def warp(*sides: int) -> np.ndarray:
        lines = np.meshgrid(*(np.linspace(-1, 1, side, dtype=np.float32) for side in sides), indexing="ij")
        return np.stack(lines[::-1], -1) + normal(1, *sides, len(sides)) / 50

    for shape, mode in (
        ((3, 384, 512), "linear"), ((3, 384, 512), "nearest"), ((3, 384, 512), "cubic"), ((64, 96, 128), "linear"),
        ((1, 64, 64, 64), "linear"),
    ):  # fmt: skip
        yield node("GridSample", mode, normal(1, *shape), warp(*shape[1:]), mode=mode)
    for channels, side, groups in (64, 64, 1), (256, 28, 1), (64, 64, 8):
        x, weight = normal(1, channels, side, side), normal(channels, channels, 3, 3)
        others = normal(1, 18 * groups, side, side), normal(channels), normal(1, 9 * groups, side, side)
        yield node("DeformConv", f"groups={groups}", x, weight, *others, pads=[1] * 4, offset_group=groups)
    for channels, count, ratio in (256, 300, 2), (256, 100, 0), (16, 100, 2):
        corners = rng.uniform(0, 25, (count, 2))
        boxes = np.hstack([corners, corners + rng.uniform(3, 25, (count, 2))]).astype(np.float32)
        settings = {"output_height": 7, "output_width": 7, "sampling_ratio": ratio}
        x = normal(1, channels, 50, 68)
        yield node("RoiAlign", f"{count}, ratio {ratio}", x, boxes, np.zeros(count, np.int64), **settings)
    for shape, size, mode, antialias in (
        ((3, 1080, 1920), (224, 224), "linear", 1), ((3, 480, 640), (224, 224), "cubic", 1),
        ((3, 256, 256), (512, 512), "cubic", 0), ((384, 37, 37), (16, 16), "cubic", 0),
    ):  # fmt: skip
        label, sizes = mode + ", antialiased" * antialias, np.array([1, shape[0], *size])
        yield node("Resize", label, normal(1, *shape), None, None, sizes, mode=mode, antialias=antialias)


def _layers(*widths: int, stride: int = 1) -> nn.Module:
    layers = [nn.Conv2d(widths[i], widths[i + 1], 3, 1 if i else stride, 1) for i in range(len(widths) - 1)]
    return nn.Sequential(*(each for layer in layers for each in (layer, nn.LeakyReLU(0.1))))[:-1]


def _warped(x: torch.Tensor, flow: torch.Tensor) -> torch.Tensor:
    rows, columns = torch.meshgrid(*(torch.linspace(-1, 1, side) for side in x.shape[2:]), indexing="ij")
    grid = torch.stack([columns, rows], -1) + flow.permute(0, 2, 3, 1)
    return nn.functional.grid_sample(x, grid, padding_mode="border", align_corners=True)


class Flow(nn.Module):
    """From coarse to fine, it warps the features of an image's mirror image onto the image's own."""

    def __init__(self) -> None:
        super().__init__()
        self.encoders = nn.ModuleList(_layers(a, b, b, stride=2) for a, b in ((3, 16), (16, 32), (32, 64)))
        self.decoders = nn.ModuleList(_layers(2 * width + 2, 64, 32, 2) for width in (64, 32, 16))

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        pyramid = [(image, image.flip(3))]
        for encoder in self.encoders:
            pyramid.append(tuple(map(encoder, pyramid[-1])))
        flow = torch.zeros_like(pyramid[-1][0][:, :2])
        for decoder, (first, second) in zip(self.decoders, pyramid[:0:-1], strict=True):
            flow = flow + decoder(torch.cat([first, _warped(second, flow), flow], 1))
            flow = nn.functional.interpolate(flow, scale_factor=2.0, mode="bilinear")
        return _warped(pyramid[0][1], flow)


def flow() -> Case:
    torch.manual_seed(0)
    return "flow 256x256", exported(Flow(), 256), [np.random.default_rng(0).random((1, 3, 256, 256), np.float32)]


def sampling_nodes() -> Iterator[Row]:
    for case in nodes():
        yield beside_onnx_runtime("sampling nodes", *case)


def flow_network() -> Iterator[Row]:
    yield beside_onnx_runtime("flow network", *flow())
