"""Time seeded random layers and pools beside PyTorch, and print the worst ten and the distribution of the ratios."""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

import numbakernels as nk

from . import timing
from .shape_suites import beside_pytorch
from .timing import Row

CHANNELS = 3, 8, 16, 24, 32, 48, 64, 96, 128, 160, 256, 384, 512, 1024
SIDES = {1: (50, 400, 3000, 16000), 2: (4, 7, 8, 14, 19, 28, 33, 56, 75, 112, 224), 3: (4, 8, 16, 28, 48)}
MOST_ELEMENTS, MOST_PRODUCTS = 1 << 23, 2e9  # so that a case takes well under a second
Call = tuple[str, list[tuple[int, ...]], dict[str, Any]]


def _pick(rng: np.random.Generator, *choices: Any) -> Any:
    return choices[rng.integers(len(choices))]


def _layer(rng: np.random.Generator, channels: int, sides: list[int]) -> tuple[str, tuple[int, ...], dict[str, Any]]:
    rank = len(sides)
    kind, outputs = _pick(rng, "dense", "dense", "dense", "depthwise", "grouped", "transposed"), _pick(rng, *CHANNELS)
    if kind == "transposed":
        taps = _pick(rng, 2, 3, 4)
        return "conv_transpose", (channels, outputs, *[taps] * rank), {"stride": 2, "padding": int(taps > 2)}
    groups = {"dense": 1, "depthwise": channels, "grouped": int(np.gcd(channels, _pick(rng, 2, 8, 32)))}[kind]
    taps, stride = _pick(rng, 1 if kind == "dense" else 3, 3, 3, *[5, 7] * (rank < 3)), _pick(rng, 1, 1, 1, 2)
    dilation = _pick(rng, *[1] * 6, 2, 4, 12 if rank < 3 else 2) if stride == 1 and taps > 1 else 1
    padding = taps // 2 * dilation * (rng.random() < 0.8 or (taps - 1) * dilation >= min(sides))
    weight = (outputs if groups == 1 else channels, channels // groups, *[taps] * rank)
    return "conv", weight, {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}


def _pool(rng: np.random.Generator) -> tuple[str, dict[str, Any]]:
    window = _pick(rng, {"kernel_size": 2}, {"kernel_size": 3, "stride": 2}, {"kernel_size": 3, "stride": 1})
    padded, adaptive = window | {"padding": _pick(rng, 0, 1)}, {"output_size": _pick(rng, 1, 1, 3, 7)}
    return _pick(
        rng,
        *[("max_pool", padded), ("avg_pool", padded)] * 2,
        ("max_pool", padded | {"return_indices": True}),
        ("lp_pool", window | {"norm_type": 2}),
        ("adaptive_avg_pool", adaptive),
        ("adaptive_max_pool", adaptive),
    )


def random_call(rng: np.random.Generator) -> Call:
    """The function, the shapes of its arrays, and its other arguments."""
    while True:
        rank, channels = _pick(rng, 1, 2, 2, 2, 2, 3), _pick(rng, *CHANNELS)
        sides = [_pick(rng, *SIDES[rank])] * rank
        sides[0] = _pick(rng, sides[0], sides[0], _pick(rng, *SIDES[rank]))
        x = _pick(rng, 1, 1, 1, 8, 32), channels, *sides
        if np.prod(x) > MOST_ELEMENTS:
            continue
        if rng.random() < 0.3:
            name, settings = _pool(rng)
            return f"{name}{rank}d", [x], settings
        name, weight, settings = _layer(rng, channels, sides)
        if np.prod(x) / channels * np.prod(weight) <= MOST_PRODUCTS:
            return f"{name}{rank}d", [x, weight], settings


def _dtype(rng: np.random.Generator, name: str) -> type:
    """Of those that PyTorch has a kernel for."""
    others = {"max_pool2d": (np.float16, np.uint8), "avg_pool2d": (np.float16,), "adaptive_avg_pool2d": (np.float16,)}
    return _pick(rng, *[np.float32] * 5, np.float64, *others.get(name, ()))


def measure(seed: int, case: int) -> Row:
    rng = np.random.default_rng([seed, case])
    name, shapes, settings = random_call(rng)
    dtype = _dtype(rng, name)
    arrays = [
        rng.integers(0, 128, shape, dtype) if dtype is np.uint8 else rng.standard_normal(shape).astype(dtype)
        for shape in shapes
    ]
    channels_last = _pick(rng, False, True) and dtype is not np.uint8  # PyTorch refuses all but the smallest
    return beside_pytorch(f"case {case}", name, arrays, channels_last, **settings)


def random_calls() -> Iterator[Row]:
    """A short sweep, as a suite."""
    return (measure(0, case)._replace(work="random layers and pools") for case in range(100))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=300)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    timing.ROUNDS = 3
    with nk.options(threads=args.threads):
        rows = sorted((measure(args.seed, case) for case in range(args.cases)), key=lambda row: row.theirs / row.ours)
    ratios = [row.theirs / row.ours for row in rows]
    for ratio, row in zip(ratios[:10], rows, strict=False):
        print(f"{ratio:5.2f} {row.ours * 1e3:8.3f} ms  {row.work}: {row.case}")
    print(*(f"{share}%: {np.percentile(ratios, share):.2f}" for share in (0, 5, 25, 50, 75, 95, 100)), sep=", ")
    print(f"{sum(ratio < 0.7 for ratio in ratios)} of {len(ratios)} are under 0.7.")


if __name__ == "__main__":
    main()
