"""The GPU's rows in the tables of algorithms. Costs count bytes moved, or arithmetic that takes as long."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from ..._algorithms import depthwise
from ..._algorithms.winograd import rules as winograd
from ..._operations.convolution import Convolution
from ..._operations.options import Options
from ..._operations.patches import Folding, Unfolding
from ..._operations.pooling import Pooling
from ..._runtime.decision import Tile
from .device import multiply, xp
from .kernels import convolution, patches, pool
from .kernels import winograd as transforms

_PRODUCTS_PER_BYTE = 8


class Launches(NamedTuple):
    """`run(x, y, weight, packed, bias, residual)` handles some images, each needing `scratch` elements."""

    run: Callable[..., None]
    scratch: int
    key: tuple = ()
    pack: Callable[[Any], Any] = lambda weight: weight


class DevicePlan(NamedTuple):
    """As the host's KernelPlan. `build` gives a convolution's Launches, or another operation's one Kernel."""

    kernel: Callable[..., Any]
    cycles: float
    build: Callable[[], Any]
    tile: Tile = None


class _Row(NamedTuple):
    declines: Callable[[Any, Options], str | None]
    plans: Callable[[Any, Options], list[DevicePlan]]


def _finisher(build: Callable[..., Any]) -> Callable[..., None]:
    """Launches the variant of a kernel for whichever of bias and residual are there."""
    variant = functools.cache(build)

    def finish(threads: int, *arrays: Any) -> None:
        *others, bias, residual = arrays
        variant(bias is not None, residual is not None)(
            threads, *others, *(others[0] if a is None else a for a in (bias, residual))
        )

    return finish


def _per_image(conv: Convolution) -> Convolution:
    return conv._replace(geometry=conv.geometry._replace(images=1))


def _depthwise(conv: Convolution, options: Options) -> list[DevicePlan]:
    def build() -> Launches:
        finish = _finisher(functools.partial(convolution.finishing, conv, sums_given=False))
        return Launches(lambda x, y, weight, _, *addends: finish(y.size, x, weight, y, *addends), 0)

    return [
        DevicePlan(convolution.finishing, conv.geometry.out_pixels * conv.geometry.out_channels * (8 + conv.k), build)
    ]


def _im2col(conv: Convolution, options: Options) -> list[DevicePlan]:
    geometry, groups, pixels = conv.geometry, conv.groups, _per_image(conv).geometry.out_pixels

    def pack(weight: Any) -> Any:
        grouped = weight.reshape(groups, conv.group_out, conv.group_in, geometry.taps)
        return (
            grouped.reshape(groups, conv.group_out, -1)
            if geometry.planar
            else grouped.transpose(0, 3, 2, 1).reshape(groups, conv.k, -1)
        )

    def build() -> Launches:
        unfold = patches.unfold(geometry, bytes(conv.work.itemsize), conv.work, bias_column=False)
        finish = _finisher(functools.partial(convolution.finishing, conv, sums_given=True))

        def run(x: Any, y: Any, weight: Any, packed: Any, *addends: Any) -> None:
            shape = len(x), groups, conv.k, pixels
            columns = x.reshape(shape) if geometry.is_pointwise else xp.empty(shape, x.dtype)
            if not geometry.is_pointwise:
                unfold(columns.size // geometry.taps, x, columns)
            if geometry.planar:
                sums = multiply(packed, columns)
            else:
                rows = columns.reshape(-1, geometry.taps, groups, conv.group_in).transpose(2, 0, 1, 3)
                sums = multiply(rows.reshape(groups, -1, conv.k), packed).transpose(1, 0, 2)
            finish(y.size, xp.ascontiguousarray(sums), weight, y, *addends)

        return Launches(run, 2 * pixels * (groups * conv.k + geometry.out_channels), ("im2col", geometry.planar), pack)

    traffic = 8 * groups * conv.k + 12 * geometry.out_channels
    return [DevicePlan(patches.unfold, geometry.out_pixels * (traffic + conv.weight_count / _PRODUCTS_PER_BYTE), build)]


def _points(conv: Convolution, tile: tuple[int, int]) -> int:
    return math.prod(winograd.points_of(conv, tile))


def _tiles(conv: Convolution, options: Options) -> list[tuple[int, int]]:
    """cuBLAS sums the depth in one run, which leaves less room for the transforms' rounding."""
    if options.winograd_tile or conv.work.itemsize == 8:
        return winograd.tiles_for(conv, options)
    return [
        tile
        for tile in winograd.tiles_for(conv, options)
        if conv.group_in <= (16 if _points(conv, tile) >= 64 else 1024)
    ]


def _winograd_declines(conv: Convolution, options: Options) -> str | None:
    if reason := winograd.declines(conv, options):
        return reason
    if conv.groups > 1:
        return f"needs groups=1 on the GPU, got {conv.groups}"
    return (
        None if _tiles(conv, options) else f"would break the error bound with {conv.group_in} input channels on the GPU"
    )


def _winograd_launches(conv: Convolution, tile: tuple[int, int]) -> Launches:
    geometry, points, tiles = conv.geometry, _points(conv, tile), _per_image(conv).geometry.bands(*tile)
    spread, transform_weights = transforms.inputs(conv, tile), transforms.weights(conv, tile)
    collect = _finisher(functools.partial(transforms.outputs, conv, tile))

    def pack(weight: Any) -> Any:
        packed = xp.empty((points, *weight.shape[:2]), weight.dtype)
        transform_weights(packed[0].size, weight, packed)
        return packed if geometry.planar else xp.ascontiguousarray(packed.transpose(0, 2, 1))

    def run(x: Any, y: Any, weight: Any, packed: Any, *addends: Any) -> None:
        sides = geometry.channels, len(x) * tiles
        inputs = xp.empty((points, *(sides if geometry.planar else sides[::-1])), x.dtype)
        spread(inputs.size // points, x, inputs)
        sums = multiply(packed, inputs) if geometry.planar else multiply(inputs, packed)
        collect(sums.size // points, sums, x, weight, y, *addends)

    return Launches(
        run, points * tiles * (geometry.channels + geometry.out_channels), ("winograd", tile, geometry.planar), pack
    )


def _winograd(conv: Convolution, options: Options) -> list[DevicePlan]:
    geometry = conv.geometry
    per_point = (
        12 * (geometry.channels + geometry.out_channels)
        + geometry.channels * geometry.out_channels / _PRODUCTS_PER_BYTE
    )
    return [
        DevicePlan(
            transforms.outputs,
            geometry.bands(*tile) * _points(conv, tile) * per_point,
            functools.partial(_winograd_launches, conv, tile),
            tile,
        )
        for tile in _tiles(conv, options)
    ]


def _pool(pooling: Pooling, options: Options) -> list[DevicePlan]:
    return [DevicePlan(pool.pool, pooling.x.size * 4, functools.partial(pool.pool, pooling))]


def _unfold(unfolding: Unfolding, options: Options) -> list[DevicePlan]:
    arguments = unfolding.geometry, unfolding.fill, unfolding.x.dtype, unfolding.ones is not None
    return [DevicePlan(patches.unfold, unfolding.y.size, functools.partial(patches.unfold, *arguments))]


def _fold(folding: Folding, options: Options) -> list[DevicePlan]:
    return [
        DevicePlan(patches.fold, folding.x.size, functools.partial(patches.fold, folding.geometry, folding.y.dtype))
    ]


_ABSENT = _Row(lambda *_: "has no GPU kernel", lambda *_: [])
REGISTRY: dict[type, dict[str, _Row]] = {
    Convolution: {
        "winograd": _Row(_winograd_declines, _winograd),
        "polyphase": _ABSENT,
        "direct": _ABSENT,
        "depthwise": _Row(lambda conv, _: depthwise.channel_fault(conv), _depthwise),
        "im2col": _Row(lambda *_: None, _im2col),
    },
    Pooling: {"vector": _ABSENT, "general": _Row(lambda *_: None, _pool)},
    Unfolding: {"general": _Row(lambda *_: None, _unfold)},
    Folding: {"general": _Row(lambda *_: None, _fold)},
}
