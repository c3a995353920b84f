"""What the convolution algorithms share: packed weights, and the matrix product's sizes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._codegen.cpu import vector_path
from ..._microkernels.prefetch import MAX_K_BLOCK, PREFETCH_LIST_BYTES
from ..._operations.geometry import ceil_div, even_share
from ..._operations.problem import Convolution
from ..._runtime import memory
from ..._runtime.task import Task
from .. import cost
from .kernel import pack_panels


class Packing(NamedTuple):
    """`pack` takes dense OIHW weights and a thread count. Equal keys give equal results."""

    key: tuple
    pack: Callable[[np.ndarray, int | None], np.ndarray]


class Step(NamedTuple):
    task: Task
    packing: Packing


def product_task(
    kernel: Callable[..., int], problem: Convolution, items: int, scratch: int, cycles: float, fields: dict[str, Any]
) -> Task:
    """`scratch` counts elements, after the table of prefetches."""
    return Task(kernel, problem.element, items, PREFETCH_LIST_BYTES + scratch * problem.work.itemsize, cycles, **fields)


UNPACKED = Packing(("OIHW",), lambda weight, _: weight)


class Panels(NamedTuple):
    """The output channels of a group, in equal panels no wider than the register tile."""

    number: int
    vectors: int
    width: int

    @classmethod
    def of(cls, problem: Convolution) -> "Panels":
        lanes = problem.element.lanes
        needed = ceil_div(problem.group_out, lanes)
        vectors = even_share(needed, vector_path().tile_vectors)
        return cls(ceil_div(needed, vectors), vectors, vectors * lanes)

    def fields(
        self, problem: Convolution, starts: np.ndarray, offsets: np.ndarray, k_block: int = MAX_K_BLOCK
    ) -> dict[str, Any]:
        """Those of a `Product` job."""
        return problem.finish | {
            "scatters": problem.geometry.planar,
            "left_lead": 0,
            "groups": problem.groups,
            "k": offsets.size,
            "k_block": even_share(offsets.size, k_block),
            "panels": self.number,
            "panel_width": self.width,
            "starts": starts,
            "offsets": offsets,
        }


def lattice(*axes: tuple[int, int]) -> np.ndarray:
    """Every sum of `index * step`, for axes of (count, step), the last running fastest."""
    offsets = np.zeros(1, np.int64)
    for count, step in axes:
        offsets = np.add.outer(offsets, np.arange(count, dtype=np.int64) * (step if count > 1 else 0)).ravel()
    return offsets


def packing_by(task: Task, key: tuple, size: int, dtype: np.dtype) -> Packing:
    def pack(weight: np.ndarray, threads: int | None) -> np.ndarray:
        packed = memory.empty((size,), dtype)
        task(threads, weight, packed)
        return packed

    return Packing(key, pack)


def packing_cycles(problem: Convolution, panels: Panels, depth: int) -> float:
    """To pack panels of so many rows."""
    size = problem.groups * panels.number * panels.width * depth * problem.work.itemsize
    source = problem.weight_count * problem.work.itemsize
    transposing = cost.transposes(problem.groups * panels.number, panels.width, problem.k, problem.element)
    return transposing + cost.streaming(source + 2 * size, source + size) + 10_000


def panel_packing(problem: Convolution, panels: Panels) -> Packing:
    fields = panels.fields(problem, lattice(), lattice((problem.k, 1)), MAX_K_BLOCK // 2) | {"fill": 0}
    count = problem.groups * panels.number
    items, cycles = (
        count * ceil_div(problem.k, fields["k_block"]),
        packing_cycles(problem, panels, problem.k),
    )
    task = Task(
        pack_panels, problem.element, items, 0, cycles, **problem.geometry.fields(problem.work, (1, 1), **fields)
    )
    return packing_by(task, ("panels",), count * problem.k * panels.width, problem.work)


def band_pixels(problem: Convolution, bytes_per_pixel: int) -> int:
    """Enough to reuse each weight many times, few enough that the band stays in the L2 cache."""
    return min(max(vector_path().l2_bytes // 4 // bytes_per_pixel, 56), 224)


def band_cycles(problem: Convolution, panels: Panels, band: tuple[int, int]) -> float:
    """Multiplying every band by packed panels, and writing the result."""
    geometry, element, pixels = problem.geometry.merged(), problem.element, band[0] * band[1]
    calls = geometry.out_pixels / pixels * problem.groups * panels.number
    size = problem.groups * panels.number * panels.width * problem.k * problem.work.itemsize
    arithmetic = calls * (cost.product(pixels, panels.vectors, problem.k) + 150)
    cycles = cost.overlapped(arithmetic, cost.streaming(geometry.bands(*band) * size, size))
    if geometry.planar:
        cycles += cost.transposes(calls, pixels, panels.width, element)
    elif problem.group_out % element.lanes:
        cycles += cost.runs(calls * pixels, panels.width, element)
    return cycles + (0 if problem.prepacked else packing_cycles(problem, panels, problem.k))
