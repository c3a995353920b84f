"""Plans col2im."""

from collections.abc import Iterator

import numpy as np

from ...._codegen.jit import Variant
from ...._codegen.types import Element
from ...._microkernels.summation import block_terms
from ...._operations.dtypes import work_type
from ...._operations.geometry import ceil_div, even_share
from ...._operations.options import Options
from ...._operations.patches import Folding
from ...._runtime.program import Builder, Scratch
from ... import cost
from ...gemm.packing.plan import sum_elements
from ...offer import Offer
from ...window import access_to, is_native, strides_of, window_job
from ..im2col.plan import first_tap
from .kernel import Fold, fold

_RUN_ELEMENTS, _MOST_CHANNELS = 4096, 256
_LONG_KERNEL = 16


def _takes_channels(folding: Folding) -> bool:
    """Whether the lanes of a vector hold channels, rather than the pixels of a row."""
    x, planar = folding.x, folding.geometry.planar
    return x.shape[-4] > 1 and (not planar or abs(x.strides[-4]) < abs(x.strides[-1]) or x.shape[-1] == 1)


def _with_taps_in_lanes(folding: Folding) -> Folding:
    """Along one axis, windows and taps can change roles. That pays for a long kernel under a stride."""
    geometry, width, lead = folding.geometry, folding.geometry.width, range(folding.x.ndim - 5)
    if _takes_channels(folding) or geometry.taps > width.kernel or width.stride == 1 or width.kernel < _LONG_KERNEL:
        return folding
    swapped = width._replace(out=width.kernel, kernel=width.out, stride=width.dilation, dilation=width.stride)
    x = folding.x.transposed((*lead, -1, -4, -3, -2, -5))
    return folding._replace(geometry=geometry._replace(width=swapped), x=x)


def _cycles(folding: Folding, element: Element, chunk: int, is_converted: bool) -> float:
    geometry, products = folding.geometry, folding.x.size
    runs = products / chunk / geometry.width.out
    if chunk > 1:
        adding = cost.runs(products / chunk, chunk, element)
    else:
        adding = cost.strided_runs(runs, geometry.width.out, 1 if geometry.width.stride == 1 else 3, element)
    writing = cost.runs(geometry.pixels * geometry.channels / chunk, chunk, element, copies=2.5) * (chunk > 1)
    size = products * element.work.itemsize
    return adding + writing + 100 * runs + 1.5 * products * is_converted + cost.streaming(size, size)


def _chunk(folding: Folding) -> int:
    return even_share(folding.geometry.channels, _MOST_CHANNELS) if _takes_channels(folding) else 1


def choose(folding: Folding, options: Options) -> list[Offer]:
    folding, element = _with_taps_in_lanes(folding), Element.of(work_type(folding.y.dtype))
    chunk = _chunk(folding)
    is_converted = not is_native(first_tap(folding.x)[0], element.stored, planar=chunk == 1)
    return [Offer(fold, _cycles(folding, element, chunk, is_converted))]


def bind(builder: Builder, folding: Folding, offer: Offer) -> None:
    folding, element = _with_taps_in_lanes(folding), Element.of(work_type(folding.y.dtype))
    geometry, chunk, (patches, tap_stride) = folding.geometry, _chunk(folding), first_tap(folding.x)
    columns = even_share(geometry.width.size, _RUN_ELEMENTS // chunk)
    epilogue, run = (folding.bias, folding.residual, folding.activation), Scratch(columns * chunk)
    window = window_job(element, geometry, (1, columns), patches, folding.y, 0, *epilogue)
    window.source = strides_of(patches, chunk == 1)
    window.reader = access_to(patches, element, is_native(patches, element.stored, planar=chunk == 1))
    window.gather_converted = None  # this kernel has its own way to read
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
    builder.task(fold, job, runs * ceil_div(geometry.channels, chunk), offer.cycles)


def variants(dtype: np.dtype) -> Iterator[Variant]:
    return (Variant.of(fold, element) for element in sum_elements(dtype))
