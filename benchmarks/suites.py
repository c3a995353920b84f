"""The comparisons that `benchmarks.compare` runs. Each yields one row per measurement."""

import contextlib
import contextvars
import itertools
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any
from unittest import mock

import numba
import numpy as np
import torch

import numbakernels as nk
from numbakernels import nopython
from numbakernels._algorithms.gemm.sparse import plan as sparse
from numbakernels.compat import ndimage

from . import peaks, peers
from .timing import ROUNDS, Row, against, one_turn, race, times_of
from .tracked.networks import dncnn
from .tracked.workloads import (
    LAYERS,
    LAYOUTS,
    OTHER_LAYERS,
    POOLS,
    TRAINED_LAYERS,
    Layer,
    as_nchw,
    in_layout,
    normal,
)

DENSE_3X3 = [layer for layer in LAYERS.values() if layer.group == "3x3"]


def _against_fastest(work: str, case: str, ours: dict[str, Callable], others: dict[str, Callable]) -> Iterator[Row]:
    times = race(ours | others)
    for layout in ours:
        peer = min(peers.NCHW_PEERS if layout == "NCHW" else others, key=times.__getitem__)
        yield Row(f"{work}, {layout}", case, times[layout], peer, times[peer])


def _in_both_layouts(run: Callable[[np.ndarray, str], np.ndarray], x: np.ndarray) -> dict[str, Callable]:
    def call(given: np.ndarray, layout: str) -> np.ndarray:
        return as_nchw(run(given, layout), layout)

    return {layout: partial(call, in_layout(x, layout), layout) for layout in LAYOUTS}


def _share_of_peak(layer: Layer, plan: nk.ConvPlan, x: np.ndarray, seconds: float) -> str:
    """The multiplications that the chosen algorithm does, and the bytes that it cannot avoid moving."""
    decision, y, taps = nk.explain(plan, x), plan(x), np.array([layer.kh, layer.kw])
    points = np.prod(taps + decision.tile - 1) if decision.tile else taps.prod()
    weights = layer.k * layer.c // layer.groups * points
    flops = 2 * weights * y.size / layer.k / np.prod(decision.tile or 1)
    stored = weights * taps.prod() / points if decision.kernel == "winograd_in_registers" else weights
    size = int(x.nbytes + y.nbytes + 4 * stored)
    shares = flops / seconds / peaks.flops_per_second(), size / seconds / peaks.bytes_per_second(size)
    name = decision.algorithm + (" {}x{}".format(*decision.tile) if decision.tile else "")
    return f"{name}: {max(shares):.0%} of {'FMA' if shares[0] >= shares[1] else 'memory'}"


def _plans(layer: Layer) -> Iterator[Row]:
    x, weight = layer.arrays()
    plans = {layout: nk.ConvPlan(weight, layout=layout, **layer.settings) for layout in LAYOUTS}
    ours = _in_both_layouts(lambda given, layout: plans[layout](given), x)
    rows = _against_fastest(layer.group, layer.name, ours, peers.convolutions(layer, x, weight))
    for layout, row in zip(LAYOUTS, rows, strict=True):
        share = "" if layer.zeros else _share_of_peak(layer, plans[layout], in_layout(x, layout), row.ours)
        yield row._replace(note=share)


def layers() -> Iterator[Row]:
    for layer in LAYERS.values():
        yield from _plans(layer)


def sparse_layers() -> Iterator[Row]:
    """Inputs with zeros at random places, which is the hardest pattern for the CPU to predict."""
    pointwise = [layer for layer in LAYERS.values() if layer.group == "pointwise"]
    for layer in pointwise:
        yield from _plans(layer._replace(group="zeros: 1x1 layers with 60%", zeros=60))
    for layer in TRAINED_LAYERS.values():
        yield from _plans(layer._replace(group=f"zeros: the layers of {layer.group}"))


def sampling_cost() -> Iterator[Row]:
    """What it costs a layer to look for zeros that are not there."""
    for layer, layout in itertools.product(LAYERS.values(), LAYOUTS):
        x, weight = layer.arrays()
        plan, given = nk.ConvPlan(weight, layout=layout, **layer.settings), in_layout(x, layout)
        if nk.explain(plan, given).skips_zeros_from is not None:
            with mock.patch.object(sparse, "least_zeros", return_value=None), nk.options(winograd_padding="at_most_1"):
                plain = partial(contextvars.copy_context().run, plan, given)  # other options make another Program
                plain()
            yield against("zeros: none", f"{layer.name} {layout}", partial(plan, given), "never sampling", plain)


def mended_layers() -> Iterator[Row]:
    """Every Winograd tile is summed again. NaN makes sure of that, and costs what an outlier does."""
    for layer in LAYERS.values():
        x, weight = layer.arrays()
        x[:, :: layer.c // layer.groups] = np.nan
        for layout in LAYOUTS:
            given, settings = in_layout(x, layout), layer.settings | {"layout": layout}
            plans = [nk.ConvPlan(weight, algorithm=name, **settings) for name in ("auto", "direct")]
            if nk.explain(plans[0], given).tile:
                plain = [partial(nk.conv2d, weight=weight, algorithm=name, **settings) for name in ("auto", "direct")]
                for kind, (ours, direct) in {"plans": plans, "plain calls": plain}.items():
                    work = f"all tiles redone, {layer.group} {kind}"
                    times = times_of({"ours": partial(ours, given), "direct": partial(direct, given)})
                    yield Row(work, f"{layer.name}, {layout}", times["ours"], "direct", times["direct"])


def other_layers() -> Iterator[Row]:
    for layer in OTHER_LAYERS.values():
        yield from _plans(layer)


def ncnn() -> Iterator[Row]:
    for layer in DENSE_3X3:
        x, weight = layer.arrays()
        ours = partial(nk.ConvPlan(weight, **layer.settings), x)
        yield against("3x3 against ncnn, NCHW", layer.name, ours, "ncnn", peers.ncnn_conv(layer, x, weight))


def plain_calls() -> Iterator[Row]:
    for layer in LAYERS.values():
        x, weight = layer.arrays()
        ours = partial(nk.conv2d, x, weight, **layer.settings)
        yield against("plain conv2d, all layers", layer.label, ours, "PyTorch", peers.torch_conv(layer, x, weight))


def float64() -> Iterator[Row]:
    for layer in DENSE_3X3:
        x, weight = layer.arrays(np.float64)
        ours = partial(nk.ConvPlan(weight, **layer.settings), x)
        yield against("3x3 in float64", layer.name, ours, "PyTorch", peers.torch_conv(layer, x, weight))


def pools() -> Iterator[Row]:
    for pool in POOLS.values():
        x = pool.array()
        yield from _against_fastest("pools", pool.label, _in_both_layouts(pool.run, x), peers.pools(pool, x))


def im2col() -> Iterator[Row]:
    for layer in DENSE_3X3:
        x = layer.arrays()[0]
        yield against("im2col", layer.name, partial(nk.im2col, x, 3, padding=1), "unfold", peers.unfold(layer, x))


def _forced(plan: nk.ConvPlan, tile: Any, x: np.ndarray) -> np.ndarray:
    with nk.options(winograd_tile=tile):
        return plan(x)


def dispatch() -> Iterator[Row]:
    """ "auto" against the best forced choice among those estimated at under three times its cost."""
    for layer in (*LAYERS.values(), *OTHER_LAYERS.values()):
        x, weight = layer.arrays()
        for layout in LAYOUTS:
            given, make = in_layout(x, layout), partial(nk.ConvPlan, weight, layout=layout, **layer.settings)
            decision = nk.explain(make(), given)
            chosen = decision.algorithm, decision.tile
            rivals = [choice for choice, cycles in decision.costs.items() if cycles < 3 * decision.costs[chosen]]
            times = race({(name, tile): partial(_forced, make(algorithm=name), tile, given) for name, tile in rivals})
            best = min(times, key=times.__getitem__)
            yield Row(
                "the automatic choice",
                f"{layer.name} {layout}",
                times[chosen],
                str(best),
                times[best],
                str(chosen),
            )


def tiny() -> Iterator[Row]:
    """Calls that are all overhead, with each form that a size can take. Both sides get the same arguments."""
    x, weight = normal(1, 4, 8, 8), normal(4, 4, 3, 3)
    tensors, functional = (torch.from_numpy(x), torch.from_numpy(weight)), torch.nn.functional
    for form, size in {"integer": 2, "tuple": (2, 2), "list": [2, 2], "NumPy integer": np.int64(2)}.items():
        theirs = partial(functional.conv2d, *tensors, padding=size)
        yield against("tiny plan", form, partial(nk.ConvPlan(weight, padding=size), x), "PyTorch", theirs)
        yield against("tiny conv2d", form, partial(nk.conv2d, x, weight, padding=size), "PyTorch", theirs)
        for name in ["max_pool2d", "avg_pool2d"] + ["adaptive_avg_pool2d"] * (form != "NumPy integer"):  # or it refuses
            ours, theirs = partial(getattr(nk, name), x, size), partial(getattr(functional, name), tensors[0], size)
            yield against(f"tiny {name}", form, ours, "PyTorch", theirs)


def activations() -> Iterator[Row]:
    for layer, layout in itertools.product(DENSE_3X3, LAYOUTS):
        x, weight = layer.arrays()
        plans = {
            name: partial(nk.ConvPlan(weight, layout=layout, activation=name, **layer.settings), in_layout(x, layout))
            for name in ("relu", "silu", "gelu")
        }
        relu, *others = np.median([[one_turn(plan) for plan in plans.values()] for _ in range(ROUNDS)], axis=0)
        for name, seconds in zip(list(plans)[1:], others, strict=True):
            yield Row(f"3x3 with {name}", f"{layer.name}, {layout}", seconds, "the same with relu", relu)


def threads() -> Iterator[Row]:
    """Whether our idle threads get in NumPy's way, and what a launch costs on each driver."""
    plan = partial(nk.ConvPlan(normal(64, 64, 3, 3), padding=1), normal(1, 64, 56, 56))
    product = partial(np.matmul, normal(256, 512), normal(512, 256))
    calls = plan, product, lambda: (plan(), product())
    *apart, together = np.median([[one_turn(call) for call in calls] for _ in range(3 * ROUNDS)], axis=0)
    yield Row("a 3x3 plan and NumPy's @ in turn", "64x56x56", together, "the two apart", sum(apart))

    small = partial(nk.ConvPlan(normal(32, 1, 3, 3), padding=1, groups=32), normal(1, 32, 56, 56))
    with ThreadPoolExecutor(1) as other_thread:  # only the main thread launches on TBB
        on_helpers = partial(other_thread.submit, contextvars.copy_context().run, one_turn, small)
        helpers, tbb = np.median([[on_helpers().result(), one_turn(small)] for _ in range(3 * ROUNDS)], axis=0)
    assert numba.threading_layer() == "tbb"
    yield Row("a small depthwise plan on helpers", "32x56x56", helpers, "the same on TBB", tbb)


def _seconds_to_stop(call: Callable[[], Any], delay: float) -> float:
    start = time.perf_counter()
    with contextlib.suppress(KeyboardInterrupt):
        threading.Timer(delay, signal.raise_signal, [signal.SIGINT]).start()
        while True:
            call()
    return time.perf_counter() - start - delay


def ctrl_c() -> Iterator[Row]:
    """The longest of ten waits for KeyboardInterrupt."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored
    image, box = normal(2500, 2500), normal(301, 301)
    calls = {
        "a 301x301 kernel": partial(nk.conv2d, image, box),
        "a 301x301 Lp pool": partial(nk.lp_pool2d, image, 3, 301, 1),
        "ndimage on uint8": partial(ndimage.correlate, (image > 0).view(np.uint8), box),
        "a network in bands": partial(nk.compile(dncnn), normal(1, 1, 1024, 1024)),
        "a wide 7x7 layer": partial(nk.conv2d, normal(1, 512, 256, 256), normal(512, 512, 7, 7), stride=(1, 2)),
    }
    for name, call in calls.items():
        _seconds_to_stop(call, 5)  # compiles
        longest = max(_seconds_to_stop(call, delay) for delay in np.linspace(0.2, 0.6, 10))
        yield Row("Ctrl-C", name, longest, "half a second", 0.5)


def growth() -> Iterator[Row]:
    """A ratio of 1 is linear growth."""
    weight = normal(32, 32, 3, 3)
    calls = {name: nk.ConvPlan(weight, padding=1, algorithm=name) for name in ("winograd", "direct", "im2col")}
    calls |= {
        "depthwise": nk.ConvPlan(weight[:, :1], padding=1, groups=32),
        "max pool": partial(nk.max_pool2d, kernel_size=3),
    }
    for name, call in calls.items():
        pair = [partial(call, normal(1, 32, height, 512)) for height in (512, 5120)]
        small, large = np.median([[one_turn(each) for each in pair] for _ in range(3)], axis=0)
        yield Row("one call on a tall image", name, large, "ten calls on a tenth of it", 10 * small)


def in_nopython() -> Iterator[Row]:
    """On one thread, since that is all that compiled code gets."""
    convolve = numba.njit(lambda x, weight: nopython.conv2d(x, weight, padding="same"))
    for side, shape in itertools.product((128, 1024), [(3, 3), (5, 5), (7, 7), (11, 11), (1, 9), (5, 1)]):
        arrays = normal(side, side), normal(*shape)
        with nk.options(threads=1):
            plain = partial(nk.conv2d, *arrays, padding="same")
            row = against(
                "nopython on a plane", f"{side} by {shape}", partial(convolve, *arrays), "the plain call", plain
            )
        yield row
