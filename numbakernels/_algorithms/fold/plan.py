"""col2im has one way to run."""

from collections.abc import Iterator

import numpy as np

from ..._codegen.jit import Variant
from ..._codegen.types import Element
from ..._operations.dtypes import INT64, work_type
from ..._operations.options import Options
from ..._operations.patches import Folding
from ..._runtime.program import Builder
from ..algorithm import KernelPlan
from ..patches.kernel import Patches
from ..patches.plan import first_tap
from ..window import window_job
from .kernel import fold


def declines(folding: Folding, options: Options) -> str | None:
    return None


def plans(folding: Folding, options: Options) -> list[KernelPlan]:
    geometry, element, cycles = folding.geometry, Element.of(work_type(folding.y.dtype)), folding.x.size / 2

    def build(builder: Builder) -> None:
        patches, tap_stride = first_tap(folding.x)
        job = Patches(**vars(window_job(element, geometry, (1, 1), patches, folding.y)), chunk=1, tap_stride=tap_stride)
        rows = geometry.pixels // geometry.width.size * (geometry.channels if geometry.planar else 1)
        builder.task(fold, job, rows, cycles)

    return [KernelPlan(fold, cycles, build)]


def variants(dtype: np.dtype) -> Iterator[Variant]:
    yield Variant.of(fold, Element.of(work_type(dtype) if dtype.kind == "f" else INT64))
