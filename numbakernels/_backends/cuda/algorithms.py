"""The GPU's rows in the tables of algorithms. Costs count bytes moved, or arithmetic that takes as long."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from ..._algorithms import depthwise
from ..._algorithms.candidate import Algorithm, Candidate
from ..._algorithms.winograd import plan as winograd
from ..._operations.options import Options
from ..._operations.problem import Convolution
from .device import multiply, xp
from .kernels import convolution, patches, pool
from .kernels import winograd as transforms

_PRODUCTS_PER_BYTE = 8


class Step(NamedTuple):
    """`run(x, y, weight, packed, bias, residual)` handles some images, each needing `scratch` elements."""

    run: Callable[..., None]
    scratch: int
    key: tuple = ()
    pack: Callable[[Any], Any] = lambda weight: weight


class _Row(NamedTuple):
    declines: Callable[[Any, Options], str | None]
    candidates: Callable[[Any, Options], list[Candidate]]


def _finisher(build: Callable[..., Any]) -> Callable[..., None]:
    """Launches the variant of a kernel for whichever of bias and residual are there."""
    variant = functools.cache(build)

    def finish(threads: int, *arrays: Any) -> None:
        *others, bias, residual = arrays
        variant(bias is not None, residual is not None)(
            threads, *others, *(others[0] if a is None else a for a in (bias, residual))
        )

    return finish


def _per_image(problem: Convolution) -> Convolution:
    return problem._replace(geometry=problem.geometry._replace(images=1))


def _depthwise(problem: Convolution, options: Options) -> list[Candidate]:
    def build() -> Step:
        finish = _finisher(functools.partial(convolution.finishing, problem, sums_given=False))
        return Step(lambda x, y, weight, _, *addends: finish(y.size, x, weight, y, *addends), 0)

    return [Candidate(problem.geometry.out_pixels * problem.geometry.out_channels * (8 + problem.k), build)]


def _im2col(problem: Convolution, options: Options) -> list[Candidate]:
    geometry, groups, pixels = problem.geometry, problem.groups, _per_image(problem).geometry.out_pixels

    def pack(weight: Any) -> Any:
        grouped = weight.reshape(groups, problem.group_out, problem.group_in, geometry.taps)
        return (
            grouped.reshape(groups, problem.group_out, -1)
            if geometry.planar
            else grouped.transpose(0, 3, 2, 1).reshape(groups, problem.k, -1)
        )

    def build() -> Step:
        unfold = patches.unfold(geometry, bytes(problem.work.itemsize), problem.work, bias_column=False)
        finish = _finisher(functools.partial(convolution.finishing, problem, sums_given=True))

        def run(x: Any, y: Any, weight: Any, packed: Any, *addends: Any) -> None:
            shape = len(x), groups, problem.k, pixels
            columns = x.reshape(shape) if geometry.is_pointwise else xp.empty(shape, x.dtype)
            if not geometry.is_pointwise:
                unfold(columns.size // geometry.taps, x, columns)
            if geometry.planar:
                sums = multiply(packed, columns)
            else:
                rows = columns.reshape(-1, geometry.taps, groups, problem.group_in).transpose(2, 0, 1, 3)
                sums = multiply(rows.reshape(groups, -1, problem.k), packed).transpose(1, 0, 2)
            finish(y.size, xp.ascontiguousarray(sums), weight, y, *addends)

        return Step(run, 2 * pixels * (groups * problem.k + geometry.out_channels), ("im2col", geometry.planar), pack)

    traffic = 8 * groups * problem.k + 12 * geometry.out_channels
    return [Candidate(geometry.out_pixels * (traffic + problem.weight_count / _PRODUCTS_PER_BYTE), build)]


def _points(problem: Convolution, tile: tuple[int, int]) -> int:
    return math.prod(winograd.points_of(problem, tile))


def _tiles(problem: Convolution, options: Options) -> list[tuple[int, int]]:
    """cuBLAS sums the depth in one run, which leaves less room for the transforms' rounding."""
    if options.winograd_tile or problem.work.itemsize == 8:
        return winograd.tiles_for(problem, options)
    return [
        tile
        for tile in winograd.tiles_for(problem, options)
        if problem.group_in <= (16 if _points(problem, tile) >= 64 else 1024)
    ]


def _winograd_declines(problem: Convolution, options: Options) -> str | None:
    if reason := winograd.declines(problem, options):
        return reason
    if problem.groups > 1:
        return f"needs groups=1 on the GPU, got {problem.groups}"
    return (
        None
        if _tiles(problem, options)
        else f"would break the error bound with {problem.group_in} input channels on the GPU"
    )


def _winograd_step(problem: Convolution, tile: tuple[int, int]) -> Step:
    geometry, points, tiles = problem.geometry, _points(problem, tile), _per_image(problem).geometry.bands(*tile)
    spread, transform_weights = transforms.inputs(problem, tile), transforms.weights(problem, tile)
    collect = _finisher(functools.partial(transforms.outputs, problem, tile))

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

    return Step(
        run, points * tiles * (geometry.channels + geometry.out_channels), ("winograd", tile, geometry.planar), pack
    )


def _winograd(problem: Convolution, options: Options) -> list[Candidate]:
    geometry = problem.geometry
    per_point = (
        12 * (geometry.channels + geometry.out_channels)
        + geometry.channels * geometry.out_channels / _PRODUCTS_PER_BYTE
    )
    return [
        Candidate(
            geometry.bands(*tile) * _points(problem, tile) * per_point,
            functools.partial(_winograd_step, problem, tile),
            tile,
        )
        for tile in _tiles(problem, options)
    ]


def _no_kernel(problem: Any, options: Options) -> str:
    return "has no GPU kernel"


CONVOLUTION: dict[str, Algorithm] = {
    "winograd": _Row(_winograd_declines, _winograd),
    "direct": _Row(_no_kernel, lambda *_: []),
    "depthwise": _Row(lambda problem, _: depthwise.channel_fault(problem), _depthwise),
    "im2col": _Row(lambda *_: None, _im2col),
}
POOLING: dict[str, Algorithm] = {
    "vector": _Row(_no_kernel, lambda *_: []),
    "general": _Row(
        lambda *_: None,
        lambda problem, _: [
            Candidate(problem.geometry.pixels * problem.geometry.channels * 4, lambda: pool.pool(problem))
        ],
    ),
}
