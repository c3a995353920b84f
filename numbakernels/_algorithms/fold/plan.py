"""col2im has one way to run."""

from collections.abc import Iterator

import numpy as np

from ..._codegen.jit import Variant
from ..._codegen.types import Element
from ..._microkernels.summation import block_terms
from ..._operations.dtypes import INT64, work_type
from ..._operations.geometry import ceil_div, even_share
from ..._operations.options import Options
from ..._operations.patches import Folding
from ..._runtime.program import Builder, Scratch
from ..algorithm import KernelPlan
from ..patches.plan import first_tap
from ..window import window_job
from .kernel import Fold, fold

_RUN_ELEMENTS = 4096


def declines(folding: Folding, options: Options) -> str | None:
    return None


def plans(folding: Folding, options: Options) -> list[KernelPlan]:
    geometry, element, cycles = folding.geometry, Element.of(work_type(folding.y.dtype)), folding.x.size / 2

    def build(builder: Builder) -> None:
        (patches, tap_stride), chunk = (
            first_tap(folding.x),
            1 if geometry.planar else even_share(geometry.channels, _RUN_ELEMENTS),
        )
        columns = even_share(geometry.width.size, _RUN_ELEMENTS // chunk)
        window, run = window_job(element, geometry, (1, columns), patches, folding.y), Scratch(columns * chunk)
        job = Fold(
            **vars(window),
            tap_stride=tap_stride,
            chunk=chunk,
            patches=run,
            sums=run,
            carries=run,
            block_terms=block_terms(element.work),
        )
        runs = geometry.pixels // geometry.width.size * ceil_div(geometry.width.size, columns)
        builder.task(fold, job, runs * ceil_div(geometry.channels, chunk), cycles)

    return [KernelPlan(fold, cycles, build)]


def variants(dtype: np.dtype) -> Iterator[Variant]:
    yield Variant.of(fold, Element.of(work_type(dtype) if dtype.kind == "f" else INT64))
