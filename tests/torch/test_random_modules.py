"""Seeded random modules: results, accumulated gradients and running statistics, while sizes and weights change."""

import pytest
import torch
from torch import nn

from ..support import pick, seeded
from .support import Twins

WIDTH = 8


class Residual(nn.Sequential):
    def forward(self, x):
        y = super().forward(x)
        y += x
        return y


class Skip(nn.Module):
    """One level of a U-Net."""

    def __init__(self, mode):
        super().__init__()
        self.mode, self.merge = mode, nn.Conv2d(2 * WIDTH, WIDTH, 1)

    def forward(self, x):
        coarse = nn.functional.max_pool2d(x, 2, ceil_mode=True)
        return self.merge(torch.cat([x, nn.functional.interpolate(coarse, x.shape[2:], mode=self.mode)], 1))


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def graph_break(x):
    torch._dynamo.graph_break()
    return x


def convolution(rng):
    side, dilation = pick(rng, 1, 3, 3), pick(rng, 1, 1, 2)
    settings = dict(padding=side // 2 * dilation, dilation=dilation, groups=pick(rng, 1, 1, 2, WIDTH))
    layer = pick(rng, nn.Conv2d, nn.Conv2d, nn.ConvTranspose2d)(
        WIDTH, WIDTH, side, bias=pick(rng, True, False), **settings
    )
    return layer.requires_grad_(pick(rng, True, True, False))


def block(rng, shared):
    norm = pick(
        rng,
        nn.BatchNorm2d(WIDTH),
        nn.BatchNorm2d(WIDTH).eval(),
        nn.GroupNorm(2, WIDTH),
        nn.InstanceNorm2d(WIDTH, affine=True, track_running_stats=pick(rng, True, False)),
    )
    activation = pick(rng, nn.ReLU(inplace=True), nn.SiLU(), nn.GELU(), nn.PReLU())
    other = pick(
        rng,
        nn.Dropout(0.3),
        nn.Dropout2d(0.3),
        Apply(graph_break),
        Apply(lambda x: x.flip(-1)),
        Skip(pick(rng, "nearest", "bilinear")),
        nn.AvgPool2d(3, 1, 1),
    )
    return pick(rng, nn.Sequential, Residual)(pick(rng, shared, convolution(rng)), norm, activation, other, shared)


class Model(nn.Module):
    def __init__(self, rng):
        super().__init__()
        shared = convolution(rng)
        self.stem, self.head = nn.Conv2d(3, WIDTH, 3, pick(rng, 1, 2)), nn.Linear(WIDTH, 5)
        self.first, self.second = block(rng, shared), block(rng, shared)

    def forward(self, x):
        features = self.second(self.first(self.stem(x)))
        return features, self.head(features.mean((2, 3)))


@torch.no_grad()
def decay(model):
    for parameter in model.parameters():
        parameter.mul_(0.9)


@pytest.mark.parametrize("seed", range(8))
@torch._dynamo.config.patch(recompile_limit=64)
def test_training_and_then_inference(seed):
    for rng in seeded(1, seed):
        order = pick(rng, torch.contiguous_format, torch.channels_last)
        twins = Twins(Model(rng).to(memory_format=order), dynamic=pick(rng, False, True))
        images = [torch.randn(shape).contiguous(memory_format=order) for shape in ((2, 3, 12, 15), (4, 3, 21, 10))]
        for x in images * 2:
            twins.check_step(x)
            twins.both(decay)
        twins.both(nn.Module.eval)
        with torch.no_grad():
            for x in images:
                twins.check_step(x)
