"""The command `bench` without a model: it checks and times each algorithm on a few typical layers."""

import statistics
import time
import timeit
from functools import partial
from typing import Any

import numpy as np

from .._api.inspection import explain, info
from .._api.plan import ConvPlan
from .._runtime.decision import tile_name

_ERROR_BOUND = 2e-5
# Name, channels, side, kernel, stride and groups.
_LAYERS = [
    ("3x3, 64 x 56x56", 64, 56, 3, 1, 1),
    ("3x3, 256 x 14x14", 256, 14, 3, 1, 1),
    ("3x3 stride 2, 64 x 56x56", 64, 56, 3, 2, 1),
    ("5x5, 48 x 35x35", 48, 35, 5, 1, 1),
    ("1x1, 256 x 28x28", 256, 28, 1, 1, 1),
    ("3x3 depthwise, 144 x 56x56", 144, 56, 3, 1, 144),
]
_ROW = "{:28}{:8}{:16}{:>8}{:>9}{:>9}  {}"


def _exact(x: np.ndarray, weight: np.ndarray, stride: int, groups: int) -> np.ndarray:
    padded = np.pad(x.astype(float), [(0, 0)] + [(weight.shape[-1] // 2,) * 2] * 2)
    windows = np.lib.stride_tricks.sliding_window_view(padded, weight.shape[2:], (1, 2))[:, ::stride, ::stride]
    windows, filters = (array.reshape(groups, -1, *array.shape[1:]) for array in (windows, weight))
    return np.einsum("gchwij,gocij->gohw", windows, filters, optimize=True).reshape(-1, *windows.shape[2:4])


def _report(name: str, x: np.ndarray, exact: np.ndarray, layout: str, weight: np.ndarray, **settings: Any) -> bool:
    """Prints a row for each algorithm that accepts the layer, and returns whether all were right."""
    make = partial(ConvPlan, weight, padding=weight.shape[-1] // 2, layout=layout, **settings)
    automatic, right = explain(make(), x), True
    for algorithm in dict.fromkeys(algorithm for algorithm, _ in automatic.costs):
        plan = make(algorithm=algorithm)
        error = np.abs(plan(x) - exact).max() / np.abs(exact).max()
        seconds = statistics.median(timeit.repeat(partial(plan, x), number=1, repeat=25))
        label = f"{algorithm} {tile_name(explain(plan, x).tile)}"
        verdict = "WRONG" if not error <= _ERROR_BOUND else "ok, auto" if algorithm == automatic.algorithm else "ok"
        rate = 2 * exact.size * weight[0].size / seconds / 1e9
        row = _ROW.format(name, layout, label, f"{seconds * 1e3:.3f}", f"{rate:.0f}", f"{error:.0e}", verdict)
        print(row, flush=True)
        right &= verdict != "WRONG"
    return right


def run() -> int:
    random, layers, right = np.random.default_rng(0), [], True
    machine = "{isa}, {threads} threads".format(**info())
    print(f"{machine}, float32. GFLOP/s counts the plain sum's work. A first run compiles.\n")
    # NumPy's own threads spin after a product, so all references come before any timing.
    for name, channels, side, kernel, stride, groups in _LAYERS:
        x = random.standard_normal((channels, side, side), np.float32)
        weight = random.standard_normal((channels, channels // groups, kernel, kernel), np.float32)
        layers.append((name, x, _exact(x, weight, stride, groups), weight, {"stride": stride, "groups": groups}))
    time.sleep(0.2)
    print(_ROW.format("layer", "layout", "algorithm", "ms", "GFLOP/s", "error", "check"))
    for name, x, exact, weight, settings in layers:
        for layout, order in (("NCHW", (0, 1, 2)), ("NHWC", (1, 2, 0))):
            right &= _report(name, x.transpose(order).copy(), exact.transpose(order), layout, weight, **settings)
    return 0 if right else 1
