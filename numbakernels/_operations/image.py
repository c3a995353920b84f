"""Sorts an array's axes into batch, channels and space, and gives a result its shape and memory order."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._runtime.program import Result
from .._runtime.sizes import pinned
from .._runtime.view import Buffer, View
from .arguments import layout_name

MAX_RESULT_BYTES = 2**40


def _other_order(ndim: int, rank: int, channels_first: bool) -> tuple[int, ...]:
    """The transposition to the other layout."""
    lead, tail = range(ndim - rank - 1), range(ndim - rank - 1, ndim)
    return (*lead, *tail[1:], tail[0]) if channels_first else (*lead, tail[-1], *tail[:-1])


class Image(NamedTuple):
    """An input's shape, split into batch, channel and spatial axes."""

    batch: tuple[int, ...]
    channels: int
    spatial: tuple[int, ...]
    channels_first: bool
    flipped: bool = False  # it is a transposed view, such as NCHW axes over NHWC memory
    bare: bool = False  # it has spatial axes only

    @classmethod
    def of_shape(
        cls, shape: tuple[int, ...], rank: int, channels_first: bool, may_be_bare: bool, name: str = "x"
    ) -> "Image":
        if len(shape) < rank + (not may_be_bare):
            layout, least = layout_name(rank, channels_first), rank + (not may_be_bare)
            raise ValueError(f'{name} needs at least {least} axes for layout="{layout}", got shape {shape}.')
        if 0 in shape[-rank - 1 :]:
            raise ValueError(f"{name} may be empty along batch axes only, got shape {shape}.")
        if len(shape) == rank:
            return cls((), 1, shape, True, bare=True)
        batch, tail = shape[: -rank - 1], shape[-rank - 1 :]
        channels, spatial = (tail[0], tail[1:]) if channels_first else (tail[-1], tail[:-1])
        return cls(batch, pinned(channels), spatial, channels_first)  # a Program is for one count of channels

    @classmethod
    def of(cls, x: View, rank: int, channels_first: bool, may_be_bare: bool, name: str = "x") -> "Image":
        image = cls.of_shape(x.shape, rank, channels_first, may_be_bare, name)
        if image.bare or x.is_contiguous:
            return image
        return image._replace(flipped=x.transposed(_other_order(x.ndim, rank, channels_first)).is_contiguous)

    @property
    def planar(self) -> bool:
        """Whether the work, and a fresh result, have channels first in memory."""
        return self.channels_first != self.flipped

    def check_channels(self, shape: tuple[int, ...], expected: int, why: str, name: str = "x") -> None:
        if self.channels != expected:
            rank = len(self.spatial)
            cured = shape[-1 if self.channels_first else -rank - 1] == expected
            raise ValueError(
                f"{name} of shape {shape} has {self.channels} channels, but {why} needs {expected}."
                + (f' Use layout="{layout_name(rank, not self.channels_first)}".' if cured else "")
            )

    def result(self, channels: int, spatial: tuple[int, ...], dtype: np.dtype) -> Result:
        tail = spatial if self.bare else (channels, *spatial) if self.channels_first else (*spatial, channels)
        shape = (*self.batch, *tail)
        order = _other_order(len(shape), len(spatial), self.channels_first) if self.flipped else None
        return Result(shape, dtype, order)

    def arranged(self, view: View, planes_apart: bool = False) -> View:
        """Reshape a view of this image, or of its result, to the axes (*batch, C, D, H, W) that algorithms take.

        With `planes_apart`, each plane is an image of one channel.
        """
        rank = len(self.spatial)
        if not self.channels_first:
            view = view.transposed(_other_order(view.ndim, rank, False))
        added = 3 - rank + (self.bare or planes_apart)
        return view.reshaped((*view.shape[:-rank], *[1] * added, *view.shape[-rank:]))


class Unplaced(View):
    """An array of a network that is being traced. Its strides are chosen later, so no size need be examined for them.

    As `out`, it stands for a result of any shape.
    """

    is_contiguous = True

    @classmethod
    def of_shape(cls, shape: tuple[int, ...], dtype: np.dtype, weak: bool = False) -> View:
        return cls(Buffer("input", 0), dtype, shape, (0,) * len(shape), weak=weak)

    def runs(self, first: int = 0, stop: int | None = None) -> list[tuple[int, int]]:
        return []

    def reshaped(self, shape: Sequence[int]) -> View:
        return self.of_shape(tuple(shape), self.dtype, self.weak)

    broadcast = reshaped


def check_size(result: Result) -> None:
    if math.prod(size or 1 for size in result.shape) * result.dtype.itemsize > MAX_RESULT_BYTES:
        raise ValueError(
            f"the result would have shape {result.shape}, over the limit of 1 TiB. Check padding and sizes."
        )


def check_out(result: Result, out: View | np.ndarray) -> None:
    if out.shape != result.shape:
        raise ValueError(f"out must have the result's shape {result.shape}, got {out.shape}.")
    if out.dtype != result.dtype:
        raise TypeError(f"out must have the result's dtype {result.dtype}, got {out.dtype}.")


def output_view(result: Result, out: View | None) -> View:
    """Where the result goes: to the caller's `out`, or to a fresh array."""
    if out is None:
        return result.fresh()
    if isinstance(out, Unplaced):
        return Unplaced.of_shape(result.shape, result.dtype)
    check_out(result, out)
    return out
