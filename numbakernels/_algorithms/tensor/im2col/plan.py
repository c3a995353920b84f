"""Plans the public im2col, whose fast paths all need an unpadded image. Elements are copied as unsigned integers."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ...._codegen.jit import Variant
from ...._codegen.types import Element
from ...._operations.dtypes import native
from ...._operations.geometry import Axis, Geometry, ceil_div, even_share
from ...._operations.options import Options
from ...._operations.patches import Unfolding
from ...._runtime.program import Builder, Scratch
from ...._runtime.sizes import representative
from ...._runtime.view import View
from ... import cost
from ...offer import Offer
from ...window import is_native, merged, strides_of, unit_of, window_job
from .kernel import Patches, unfold, unfold_3x3

_ITEM_BYTES = 128 << 10


def first_tap(patches: View) -> tuple[View, int]:
    """The image of the first tap, and the stride from one tap's to the next."""
    image = patches.sliced(slice(1), *[slice(None)] * 4).reshaped(patches.shape[:-5] + patches.shape[-4:])
    image = image._replace(aligned=unit_of(patches) == patches.dtype.itemsize)
    return image, patches.strides[-5] // unit_of(image)


def _band_and_chunk(unfolding: Unfolding) -> tuple[tuple[int, int], int]:
    geometry = unfolding.geometry
    elements = max(1, _ITEM_BYTES // (geometry.taps * unfolding.y.dtype.itemsize))
    if not geometry.planar:
        return geometry.run_band(max(1, elements // 4 // geometry.channels)), geometry.channels
    band = geometry.run_band(elements)
    return band, even_share(geometry.channels, elements // (band[0] * band[1]))


def copy_cycles(unfolding: Unfolding) -> float:
    band, chunk = _band_and_chunk(unfolding)
    run = band[1] if unfolding.geometry.planar else chunk
    return cost.runs(unfolding.y.size / run, run, Element.of(unfolding.y.dtype))


def add_copy(builder: Builder, unfolding: Unfolding, kernel: Callable[..., None] = unfold) -> None:
    geometry, word, typical = unfolding.geometry, native(unfolding.y.dtype), representative(unfolding)
    band, chunk = _band_and_chunk(typical)
    band = geometry.fitted_band(band)
    patches, tap_stride = first_tap(unfolding.y)
    window = window_job(Element.of(word), geometry, band, unfolding.x, patches, np.frombuffer(unfolding.fill, word)[0])
    items = geometry.bands(*band) * ceil_div(geometry.channels, chunk)
    strip = Scratch(geometry.taps * band[0] * band[1] * chunk if window.writer.converter else 0)
    job = Patches(**vars(window), chunk=chunk, tap_stride=tap_stride, strip=strip)
    builder.task(kernel, job, items, copy_cycles(typical))


def _has_plain_runs(unfolding: Unfolding) -> bool:
    """Whether adjacent taps can be copied as they lie: nothing needs converting, and no gaps part the pixels."""
    geometry, (patches, tap_stride) = unfolding.geometry, first_tap(unfolding.y)
    if not all(is_native(view, unfolding.y.dtype, geometry.planar) for view in (unfolding.x, patches)):
        return False
    return geometry.planar or strides_of(unfolding.x, False).column == tap_stride == geometry.channels


def _as_plain_copy(unfolding: Unfolding) -> Unfolding:
    """When the window covers the image, im2col is a plain copy of each image, or even of the whole batch."""
    geometry, lead = unfolding.geometry, range(unfolding.x.ndim - 4)
    x = unfolding.x if geometry.planar else unfolding.x.transposed((*lead, -3, -2, -1, -4))
    y = unfolding.y.transposed((*lead, -4, -5, -3, -2, -1)) if geometry.planar else unfolding.y
    size = geometry.taps * geometry.channels
    for images, length in ((1, x.size), (geometry.images, size)):
        if x.size and x.can_reshape((images, length)) and y.can_reshape((images, length)):
            row = Geometry.of(images, 1, 1, True, (Axis(length, length),))
            x, y = x.reshaped((images, 1, 1, 1, length)), y.reshaped((images, 1, 1, 1, 1, length))
            return unfolding._replace(geometry=row, x=x, y=y)
    return unfolding


def _as_one_row(unfolding: Unfolding) -> Unfolding:
    geometry, x, y = merged(unfolding.geometry, unfolding.x, first_tap(unfolding.y)[0])
    return unfolding._replace(geometry=geometry, x=x, y=y.reshaped((*y.shape[:-4], 1, *y.shape[-4:])))


class _Path(NamedTuple):
    """`saving` is the share of the general path's cycles that this one needs."""

    needs: str
    fits: Callable[[Axis, Axis, Axis], bool]
    saving: float
    kernel: Callable[..., None] = unfold
    reshape: Callable[[Unfolding], Unfolding] = lambda unfolding: unfolding

    def declines(self, unfolding: Unfolding, options: Options) -> str | None:
        if self.needs and any(axis.before or axis.after for axis in unfolding.geometry.axes):
            return "needs no padding on any side"
        return None if self.fits(*unfolding.geometry.axes) else f"needs {self.needs}"

    def _kernel_for(self, unfolding: Unfolding) -> Callable[..., None]:
        return self.kernel if _has_plain_runs(unfolding) else unfold

    def choose(self, unfolding: Unfolding, options: Options) -> list[Offer]:
        return [Offer(self._kernel_for(unfolding), self.saving * copy_cycles(unfolding))]

    def bind(self, builder: Builder, unfolding: Unfolding, offer: Offer) -> None:
        add_copy(builder, self.reshape(unfolding), self._kernel_for(unfolding))

    def variants(self, dtype: np.dtype) -> Iterator[Variant]:
        yield Variant.of(self.kernel, Element.of(f"u{dtype.itemsize}"))


WHOLE = _Path(
    "a window that covers the whole image",
    lambda *axes: all(axis.kernel == axis.size for axis in axes),
    0.5,
    reshape=_as_plain_copy,
)
POINTWISE = _Path("a kernel of size 1", lambda *axes: all(axis.kernel == 1 for axis in axes), 0.7, reshape=_as_one_row)
THREE_BY_THREE = _Path(
    "a 3x3 kernel without dilation",
    lambda depth, *axes: depth.kernel == 1 and all((axis.kernel, axis.dilation) == (3, 1) for axis in axes),
    0.8,
    unfold_3x3,
)
GENERAL = _Path("", lambda *_: True, 1)
