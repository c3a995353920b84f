"""Time the GPU path beside PyTorch, at batch 64: `python -m benchmarks.gpu`."""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import torch
from torch.nn import functional

import numbakernels as nk

from .tracked.workloads import LAYERS, POOLS, Layer, Pool

BATCH, ROUNDS, CALLS = 64, 5, 10
Call = Callable[[], torch.Tensor]


class Case(NamedTuple):
    work: str
    name: str
    ours: Call
    others: dict[str, Call]
    errors: list[float] | None = None


def seconds(call: Call) -> tuple[float, float]:
    """For each of some calls that are queued back to back: in all, and on the host, which may be the limit."""
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    call()
    torch.cuda.synchronize()
    start.record()
    began = time.perf_counter()
    for _ in range(CALLS):
        call()
    on_host = time.perf_counter() - began
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1e3 / CALLS, on_host / CALLS


def cudnn(tf32: bool, x: torch.Tensor, weight: torch.Tensor, **settings: object) -> torch.Tensor:
    torch.backends.cudnn.allow_tf32 = tf32
    return functional.conv2d(x, weight, **settings)


def errors(ours: Call, x: torch.Tensor, weight: torch.Tensor, settings: dict) -> list[float]:
    """Those of our layer and of cuDNN's two, on the first image, as shares of the largest output."""
    exact = functional.conv2d(x[:1].double(), weight.double(), **settings)
    results = ours(), *(cudnn(tf32, x, weight, **settings) for tf32 in (False, True))
    return [((y[:1] - exact).abs().max() / exact.abs().max()).item() for y in results]


def pool_case(pool: Pool) -> Case:
    x = torch.randn(BATCH, pool.c, pool.h, pool.w, device="cuda")
    name, arguments = f"{pool.kind}_pool2d", (x, pool.size, pool.stride, pool.pad)
    ours, theirs = (partial(getattr(library, name), *arguments) for library in (nk, functional))
    return Case("pools", pool.label, ours, {"PyTorch": theirs})


def layer_cases(layer: Layer) -> Iterator[Case]:
    x = torch.randn(BATCH, layer.c, layer.h, layer.w, device="cuda")
    weight = torch.randn(layer.k, layer.c // layer.groups, layer.kh, layer.kw, device="cuda")
    theirs = {
        name: partial(cudnn, "TF32" in name, x, weight, **layer.settings) for name in ("cuDNN strict", "cuDNN TF32")
    }
    call = partial(nk.ConvPlan(weight, **layer.settings), x)
    yield Case(layer.group, layer.name, call, theirs, errors(call, x, weight, layer.settings))
    if layer.group == "3x3":
        unfold = partial(functional.unfold, x, 3, padding=1)
        yield Case("im2col", layer.name, partial(nk.im2col, x, 3, padding=1), {"unfold": unfold})
        hot = x.clone()
        hot[:, 0, ::4, ::4] = 1e9  # a pixel in every Winograd tile, so that all are summed again
        ours, direct = (nk.ConvPlan(weight, algorithm=name, **layer.settings) for name in ("auto", "direct"))
        yield Case("all redone", layer.name, partial(ours, hot), {"direct": partial(direct, hot)})


def cases() -> Iterator[Case]:
    yield from map(pool_case, POOLS.values())
    for layer in LAYERS.values():
        if layer.group != "batch":
            yield from layer_cases(layer)


def main() -> None:
    torch.backends.cudnn.benchmark = True
    ratios, on_host, all_errors = defaultdict(list), defaultdict(list), defaultdict(list)
    print(torch.cuda.get_device_name(), "with PyTorch", torch.__version__)
    for work, name, ours, others, own_errors in cases():
        if own_errors:
            all_errors[work].append(own_errors)
        expected = next(iter(others.values()))()
        assert (ours() - expected).abs().max() <= 1e-4 * expected.abs().max(), name
        rounds = [{peer: seconds(call) for peer, call in ({"ours": ours} | others).items()} for _ in range(ROUNDS)]
        times = {peer: statistics.median(each[peer][0] for each in rounds) for peer in rounds[0]}
        on_host[work].append(1e6 * statistics.median(each["ours"][1] for each in rounds))
        for peer in others:
            ratios[work, peer].append(times[peer] / times["ours"])
        shown = (f"{ratios[work, peer][-1]:6.2f}" for peer in others)
        print(f"{work:16}{name:24}{times['ours'] * 1e3:8.3f} ms, host {on_host[work][-1]:4.0f} us", *shown, flush=True)
    for (work, peer), values in ratios.items():
        print(
            f"{work:16} against {peer:14} mean {statistics.geometric_mean(values):.2f}, worst {min(values):.2f};",
            f"host {statistics.median(on_host[work]):.0f} us, at most {max(on_host[work]):.0f}",
        )
    for group, rows in all_errors.items():
        print(f"{group:16} largest error: ours %.0e, strict %.0e, TF32 %.0e" % tuple(map(max, zip(*rows, strict=True))))


if __name__ == "__main__":
    main()
