"""The paths of the public im2col. Each fast one needs every side unpadded."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._codegen.types import Element
from ..._operations.geometry import Axis, Geometry, Strides, ceil_div, dense_strides, even_share
from ..._operations.options import Options
from ..._runtime.task import Task
from .. import cost
from ..candidate import Algorithm, Candidate
from .kernel import unfold, unfold_3x3

_ITEM_BYTES = 128 << 10


class Unfolding(NamedTuple):
    """Elements are moved as unsigned words, whatever their dtype."""

    geometry: Geometry
    word: np.dtype
    fill: int = 0
    bias_column: bool = False

    def fields(self, band: tuple[int, int], chunk: int) -> dict[str, Any]:
        """Those of a `Patches` job."""
        geometry = self.geometry
        rows = dense_strides(
            geometry.planar, geometry.channels * geometry.taps + self.bias_column, *(axis.out for axis in geometry.axes)
        )
        tap_stride = rows.channel if geometry.planar else geometry.channels
        result: Strides = rows._replace(channel=rows.channel * geometry.taps) if geometry.planar else rows
        return geometry.fields(self.word, band, result=result, tap_stride=tap_stride, chunk=chunk, fill=self.fill)


def _candidate(kernel: Callable[..., int], problem: Unfolding, saving: float) -> Candidate:
    geometry, element = problem.geometry, Element.of(problem.word)
    elements = max(1, _ITEM_BYTES // (geometry.taps * problem.word.itemsize))
    if geometry.planar:
        band = geometry.run_band(elements)
        chunk = even_share(geometry.channels, elements // (band[0] * band[1]))
    else:
        band, chunk = geometry.run_band(max(1, elements // 4 // geometry.channels)), geometry.channels
    run = band[1] if geometry.planar else chunk
    cycles = saving * cost.runs(geometry.out_pixels * geometry.channels * geometry.taps / run, run, element)
    items = geometry.bands(*band) * ceil_div(geometry.channels, chunk)
    return Candidate(cycles, lambda: Task(kernel, element, items, 0, cycles, **problem.fields(band, chunk)))


def _as_one_patch(problem: Unfolding) -> Unfolding:
    """Each image, as it lies in memory, is its only patch."""
    geometry, size = problem.geometry, problem.geometry.source.image
    if problem.bias_column:
        return problem._replace(geometry=Geometry(geometry.images, size, size, False, Axis(), Axis(), Axis()))
    return problem._replace(
        geometry=Geometry.of(1, 1, 1, True, (Axis(geometry.images * size or 1, geometry.images * size or 1),))
    )


class _Path(NamedTuple):
    """`saving` is the share of the general path's cycles that this one needs."""

    needs: str
    fits: Callable[[Axis, Axis, Axis], bool]
    saving: float
    kernel: Callable[..., int] = unfold
    reshape: Callable[[Unfolding], Unfolding] = lambda problem: problem

    def declines(self, problem: Unfolding, options: Options) -> str | None:
        if self.needs and any(axis.before or axis.after for axis in problem.geometry.axes):
            return "needs no padding on any side"
        return None if self.fits(*problem.geometry.axes) else f"needs {self.needs}"

    def candidates(self, problem: Unfolding, options: Options) -> list[Candidate]:
        candidate = _candidate(self.kernel, self.reshape(problem), self.saving)
        candidate.cycles = self.saving * _candidate(unfold, problem, 1).cycles
        return [candidate]


UNFOLDING: dict[str, Algorithm] = {
    "whole": _Path(
        "a window that covers the whole image",
        lambda *axes: all(axis.kernel == axis.size for axis in axes),
        0.5,
        reshape=_as_one_patch,
    ),
    "pointwise": _Path(
        "a kernel of size 1",
        lambda *axes: all(axis.kernel == 1 for axis in axes),
        0.7,
        reshape=lambda problem: problem._replace(geometry=problem.geometry.merged()),
    ),
    "3x3": _Path(
        "a 3x3 kernel without dilation",
        lambda depth, *axes: depth.kernel == 1 and all((axis.kernel, axis.dilation) == (3, 1) for axis in axes),
        0.8,
        unfold_3x3,
    ),
    "general": _Path("", lambda *_: True, 1),
}
