"""Time the GPU path beside PyTorch, at batch 64: `python -m benchmarks.gpu`."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch.nn import functional

import numbakernels as nk

from .tracked.workloads import LAYERS, POOLS

BATCH, ROUNDS, CALLS = 64, 5, 10
Call = Callable[[], torch.Tensor]
Case = tuple[str, str, Call, dict[str, Call]]


def seconds(call: Call) -> float:
    """Per call of a batch queued back to back, so Python's share counts where it is the limit."""
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    call()
    torch.cuda.synchronize()
    start.record()
    for _ in range(CALLS):
        call()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1e3 / CALLS


def cudnn(tf32: bool, x: torch.Tensor, weight: torch.Tensor, **settings: object) -> torch.Tensor:
    torch.backends.cudnn.allow_tf32 = tf32
    return functional.conv2d(x, weight, **settings)


def cases() -> Iterator[Case]:
    for pool in POOLS.values():
        x = torch.randn(BATCH, pool.c, pool.h, pool.w, device="cuda")
        theirs = partial(getattr(functional, f"{pool.kind}_pool2d"), x, pool.size, pool.stride, pool.pad)
        yield "pools", pool.label, partial(pool.run, x, "NCHW"), {"PyTorch": theirs}
    for layer in LAYERS.values():
        if layer.group == "batch":
            continue
        x = torch.randn(BATCH, layer.c, layer.h, layer.w, device="cuda")
        weight = torch.randn(layer.k, layer.c // layer.groups, layer.kh, layer.kw, device="cuda")
        work = layer.group + (", 256 or more channels" if layer.c >= 256 else ", fewer channels") * (
            layer.group == "3x3"
        )
        theirs = {
            name: partial(cudnn, name == "cuDNN TF32", x, weight, **layer.settings)
            for name in ("cuDNN strict", "cuDNN TF32")
        }
        yield work, layer.name, partial(nk.ConvPlan(weight, **layer.settings), x), theirs
        if layer.group == "3x3":
            yield (
                "im2col",
                layer.name,
                partial(nk.im2col, x, 3, padding=1),
                {"unfold": partial(functional.unfold, x, 3, padding=1)},
            )


def main() -> None:
    torch.backends.cudnn.benchmark, ratios = True, defaultdict(list)
    print(torch.cuda.get_device_name(), "with PyTorch", torch.__version__)
    for work, name, ours, others in cases():
        expected = next(iter(others.values()))()
        assert (ours() - expected).abs().max() <= 1e-4 * expected.abs().max(), name
        rounds = [{peer: seconds(call) for peer, call in ({"ours": ours} | others).items()} for _ in range(ROUNDS)]
        times = {peer: statistics.median(each[peer] for each in rounds) for peer in rounds[0]}
        for peer in others:
            ratios[work, peer].append(times[peer] / times["ours"])
        print(
            f"{work:28}{name:24}{times['ours'] * 1e3:8.3f} ms",
            *(f"{ratios[work, peer][-1]:6.2f}" for peer in others),
            flush=True,
        )
    for (work, peer), values in ratios.items():
        print(f"{work:28} against {peer:14} mean {statistics.geometric_mean(values):.2f}, worst {min(values):.2f}")


if __name__ == "__main__":
    main()
