"""Bands that stay in the nearest cache while the chain passes over them."""

from collections.abc import Iterator

import numpy as np

from ..._codegen.jit import Variant
from ..._codegen.types import Element
from ..._microkernels.epilogue import run_chain
from ..._operations.activation import Elementwise
from ..._operations.dtypes import work_type
from ..._operations.options import Options
from ..._runtime.program import Builder, Scratch
from .. import cost
from ..algorithm import KernelPlan
from ..window import window_job
from .kernel import Bands, elementwise

_CHAIN_OPERATIONS = 20  # per vector


def declines(operation: Elementwise, options: Options) -> str | None:
    return None


def plans(operation: Elementwise, options: Options) -> list[KernelPlan]:
    geometry, activation, x, y, result = operation
    element = Element.of(work_type(result.dtype))
    cycles = cost.operations(x.size / element.lanes * (cost.COPY + _CHAIN_OPERATIONS * len(activation.chain)))

    def build(builder: Builder) -> None:
        band = geometry.run_band(cost.L1_BYTES // 4 // element.work.itemsize, element.lanes)
        window = window_job(element, geometry, band, x, y, activation=activation)
        job = Bands(**vars(window), strip=Scratch(band[0] * band[1]))
        builder.task(elementwise, job, geometry.bands(*band), cycles)

    return [KernelPlan(elementwise, cycles, build)]


def variants(dtype: np.dtype) -> Iterator[Variant]:
    element = Element.of(work_type(dtype))
    yield Variant.of(elementwise, element)
    if dtype.kind == "f":
        yield Variant.of(run_chain, element)
