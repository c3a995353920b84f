"""Rewrites a convolution so that it skips the taps that lie in zero padding, which are many under a large dilation.

A *zone* is a box of outputs that skip the same taps, and each becomes a smaller convolution. A skipped tap adds nothing
unless its weight is not finite. Then it makes its channel NaN throughout the zone, so the zone gets a NaN bias.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._algorithms import cost
from ..._algorithms.machine import rates
from ..._operations.convolution import Convolution
from ..._operations.geometry import CONSTANT, Axis, cell, steps_within
from ..._operations.options import Options
from ..._runtime.program import Builder
from ..._runtime.view import View
from ..rows import Rewrite

_SCAN_CYCLES, _SCAN_CYCLES_PER_WEIGHT = 40_000, 1.5
_MOST_ZONES = 49
_MOST_COPIES = 6  # of the weights, since each zone packs its own
_MOST_USEFUL_SHARE, _LEAST_PRODUCTS = 0.75, 1 << 19  # of all the zones, and in each, for them to be worth costing


class Stretch(NamedTuple):
    """Adjacent outputs along one axis, and the taps that reach the input from any of them."""

    outputs: range
    taps: range


Zone = tuple[Stretch, ...]  # for each axis of the call


def _stretch(axis: Axis, start: int, stop: int) -> Stretch:
    reach = (stop - start - 1) * axis.stride
    first, count = steps_within(cell(axis, stop - 1, 0), axis.dilation, axis.kernel, axis.size + reach)
    return Stretch(range(start, stop), range(first, first + count) if count else range(axis.kernel))


def _stretches(axis: Axis) -> list[Stretch]:
    """Splits the axis wherever a tap enters or leaves the input. Without a dilation the pieces would be too thin."""
    taps = range(axis.kernel if axis.dilation > 1 and axis.kernel <= _MOST_ZONES else 0)
    inside = [steps_within(cell(axis, 0, tap), axis.stride, axis.out, axis.size) for tap in taps]
    cuts = {0, axis.out, *(cut for first, count in inside for cut in (first, first + count))}
    return [_stretch(axis, *bounds) for bounds in itertools.pairwise(sorted(cuts))]


def _is_affordable(conv: Convolution, stretches: list[list[Stretch]]) -> bool:
    most_zones = min(_MOST_ZONES, conv.geometry.out_pixels * conv.weight_count // _LEAST_PRODUCTS)
    taps = math.prod(sum(len(each.taps) for each in own) for own in stretches)
    return math.prod(map(len, stretches)) <= most_zones and taps <= _MOST_COPIES * conv.geometry.taps


def _products(stretches: Iterable[Stretch]) -> int:
    return sum(len(outputs) * len(taps) for outputs, taps in stretches)


def _whole_stretches(conv: Convolution) -> Zone:
    return tuple(_stretch(axis, 0, axis.out) for axis in conv.geometry.axes[-conv.rank :])


def _one_zone(conv: Convolution) -> list[Zone]:
    whole = _whole_stretches(conv)
    return [whole] if math.prod(len(each.taps) for each in whole) < conv.geometry.taps else []


def _many_zones(conv: Convolution) -> list[Zone]:
    """Splits along as many axes as is affordable, if that saves enough products. Otherwise there are no zones."""
    axes, whole = conv.geometry.axes[-conv.rank :], _whole_stretches(conv)
    for count in range(conv.rank, 0, -1):
        stretches = [*map(_stretches, axes[:count]), *([each] for each in whole[count:])]
        if math.prod(map(_products, stretches)) > _MOST_USEFUL_SHARE * math.prod(_products([each]) for each in whole):
            break
        if _is_affordable(conv, stretches):
            return [*itertools.product(*stretches)]
    return []


def _within(axis: Axis, stretch: Stretch) -> Axis:
    outputs, taps = stretch
    before = axis.before - outputs.start * axis.stride - taps.start * axis.dilation
    after = axis.after - (axis.out - outputs.stop) * axis.stride - (axis.kernel - taps.stop) * axis.dilation
    return axis._replace(out=len(outputs), kernel=len(taps), before=before, after=after)


def _slices(ranges: Iterable[range]) -> list[slice]:
    return [slice(each.start, each.stop) for each in ranges]


def _layer(conv: Convolution, zone: Zone) -> Convolution:
    axes, outputs = conv.geometry.axes, _slices(each.outputs for each in zone)
    depth, height, width = *axes[: -conv.rank], *map(_within, axes[-conv.rank :], zone)
    return conv._replace(
        geometry=conv.geometry._replace(depth=depth, height=height, width=width),
        weight=conv.weight.sliced(*_slices(each.taps for each in zone)),
        residual=conv.residual and conv.residual.sliced(*outputs),
        y=conv.y.sliced(*outputs),
    )


def _short_runs(layer: Convolution) -> float:
    """In planes, a zone that is narrower than the result writes each of its rows apart."""
    width = layer.geometry.width.out
    return cost.runs(layer.y.size / width, width, layer.element) if layer.geometry.planar else 0


def _write_biases(zones: list[Zone], biases: np.ndarray, weight: np.ndarray, bias: np.ndarray | float = 0) -> None:
    biases[...] = bias
    if np.isfinite(weight).all():
        return
    for zone, own in zip(zones, biases, strict=True):
        spoils = ~np.isfinite(weight)
        spoils[:, :, *_slices(each.taps for each in zone)] = False
        own[spoils.reshape(len(weight), -1).any(1)] = np.nan


def _biases(builder: Builder, conv: Convolution, zones: list[Zone]) -> list[View | None]:
    def write(maker: Builder, target: View) -> None:
        maker.numpy(partial(_write_biases, zones), target, conv.weight, *filter(None, [conv.bias]))

    if conv.weight.dtype.kind != "f":
        return [conv.bias] * len(zones)
    taps, channels = tuple(each.taps for zone in zones for each in zone), conv.weight.shape[0]
    biases = builder.from_weights(("trimmed", taps, conv.weight), (len(zones), channels), conv.work, write)
    return [biases.sliced(slice(i, i + 1), slice(None)).reshaped((channels,)) for i in range(len(zones))]


def _cycles(conv: Convolution, layers: list[Convolution]) -> float:
    scanning = 0 if conv.prepacked else _SCAN_CYCLES + _SCAN_CYCLES_PER_WEIGHT * conv.weight.size
    writing = sum(_short_runs(layer) for layer in layers if layer.geometry.width.out < conv.geometry.width.out)
    return rates().task * (len(layers) - 1) + scanning + writing


def _by_zones(zones_of: Callable[[Convolution], list[Zone]]) -> Rewrite:
    def declines(conv: Convolution, options: Options) -> str | None:
        is_useful = conv.geometry.mode == CONSTANT and not conv.fill and zones_of(conv)
        return None if is_useful else "needs taps that lie in zero padding"

    def parts(builder: Builder, conv: Convolution) -> Iterator[Convolution]:
        zones = zones_of(conv)
        for zone, bias in zip(zones, _biases(builder, conv, zones), strict=True):
            yield _layer(conv, zone)._replace(bias=bias)

    return Rewrite(Convolution, ("direct", "depthwise", "im2col"), declines, parts, _cycles)


BY_ZONES = _by_zones(_many_zones)
REWRITES = [BY_ZONES, _by_zones(_one_zone)]
