"""PyTorch models under our backend for `torch.compile`, against eager PyTorch in its better memory format."""

import copy
import shutil
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import nn

from numbakernels.torch import backend

from . import models
from .timing import Row, race


def _volume_network() -> nn.Module:
    def unit(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Conv3d(inputs, outputs, 3, padding=1), nn.GroupNorm(8, outputs), nn.ReLU()]

    stages = *unit(1, 16), *unit(16, 32), nn.MaxPool3d(2), *unit(32, 64), *unit(64, 64), nn.MaxPool3d(2), *unit(64, 128)
    return nn.Sequential(*stages, nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(128, 10))


def _perceptron() -> nn.Module:
    hidden = [
        layer for inputs in (784, 1024, 1024) for layer in (nn.Linear(inputs, 1024), nn.LayerNorm(1024), nn.GELU())
    ]
    return nn.Sequential(*hidden, nn.Linear(1024, 10))


MODELS: dict[str, tuple[Callable[[], nn.Module], tuple[int, ...]]] = {
    "U-Net": (partial(models.unet, 1), (2, 1, 128, 128)),
    "ResNet-18": (partial(models.resnet, (2, 2, 2, 2), bottleneck=False, small_images=True), (16, 3, 32, 32)),
    "a 3-D network": (_volume_network, (2, 1, 32, 32, 32)),
    "MobileNetV2": (models.mobilenet, (4, 3, 224, 224)),
    "a perceptron": (_perceptron, (256, 784)),
}


def _training_step(run: Callable[..., torch.Tensor], optimiser: Any, x: torch.Tensor) -> torch.Tensor:
    optimiser.zero_grad()
    (y := run(x)).square().mean().backward()
    optimiser.step()
    return y.detach()


@torch.no_grad()
def _inference(run: Callable[..., torch.Tensor], _: Any, x: torch.Tensor) -> torch.Tensor:
    return run(x)


def contestant(model: nn.Module, x: torch.Tensor, trains: bool, compiler: Any = None, last: bool = False) -> Callable:
    model = copy.deepcopy(model).train(trains)
    if last:
        order = torch.channels_last if x.ndim == 4 else torch.channels_last_3d
        model, x = model.to(memory_format=order), x.contiguous(memory_format=order)
    run = torch.compile(model, backend=compiler) if compiler else model
    return partial(_training_step if trains else _inference, run, torch.optim.SGD(model.parameters(), 1e-4), x)


def _race(name: str, trains: bool, with_inductor: bool) -> Row:
    """Each contestant has its own copy of the model. The note has the seconds to the first result."""
    torch.manual_seed(0)
    torch.compiler.reset()
    build, shape = MODELS[name]
    of = partial(contestant, build(), torch.randn(shape), trains)
    eager = {"eager": of()} | ({"eager, channels last": of(last=True)} if len(shape) > 2 else {})
    compiled = {"ours": of(backend)} | ({"Inductor": of("inductor", len(shape) > 2)} if with_inductor else {})
    firsts = {}
    for who, call in (eager | compiled).items():
        start = time.perf_counter()
        call()
        firsts[who] = time.perf_counter() - start
    times = race(eager | compiled, tolerance=1e-2)
    peer = min(eager, key=times.__getitem__)
    notes = [f"{who} {times[peer] / times[who]:.2f}, first in {firsts[who]:.1f} s" for who in compiled]
    return Row(
        f"{'training' if trains else 'inference'} of {name}", "", times["ours"], peer, times[peer], "; ".join(notes)
    )


def torch_models(with_inductor: bool = False) -> Iterator[Row]:
    for trains in True, False:
        for name in MODELS:
            yield _race(name, trains, with_inductor)


def torch_models_and_inductor() -> Iterator[Row]:
    """Inductor needs a C++ compiler, and takes minutes to compile these."""
    return torch_models(with_inductor=shutil.which("c++") is not None)
