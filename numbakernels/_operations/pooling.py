"""A pool's arguments, checked and turned into an Operation."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._runtime.program import Result
from .._runtime.view import View
from . import arguments
from .dtypes import FLOAT64, INT64, check_precisions, native, value_range, work_type
from .geometry import Axis, Geometry, has_empty_window, place_windows
from .image import Image, output_view
from .reductions import MAXIMUM, MEAN, MINIMUM, NORM

_MAX_COUNTED_CELLS = 2**62


class Sliding(NamedTuple):
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    padding: arguments.Padding
    dilation: tuple[int, ...]
    ceil_mode: bool

    @classmethod
    def checked(
        cls, rank: int, kernel_size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: Any = False
    ) -> "Sliding":
        kernel = arguments.per_axis("kernel_size", kernel_size, rank)
        return cls(
            kernel,
            kernel if stride is None else arguments.per_axis("stride", stride, rank),
            arguments.padding(padding, rank),
            arguments.per_axis("dilation", dilation, rank),
            arguments.flag("ceil_mode", ceil_mode),
        )

    def place(self, sizes: tuple[int, ...]) -> tuple[tuple[Axis, ...], bool]:
        """Return the axes, and whether the windows differ in size, which only adaptive ones can."""
        return place_windows(sizes, self.kernel, self.stride, self.dilation, self.padding, self.ceil_mode), False


class Adaptive(NamedTuple):
    counts: tuple[int | None, ...]

    @classmethod
    def checked(cls, rank: int, output_size: Any) -> "Adaptive":
        entries = arguments.entries("output_size", output_size, rank)
        return cls(tuple(None if entry is None else arguments.integer("output_size", entry) for entry in entries))

    def place(self, sizes: tuple[int, ...]) -> tuple[tuple[Axis, ...], bool]:
        pairs = [(size, count or size) for size, count in zip(sizes, self.counts, strict=True)]
        axes = tuple(Axis(size, count, max(size // count, 1), max(size // count, 1)) for size, count in pairs)
        return axes, sum(size % count for size, count in pairs) > 0


class Reduction(NamedTuple):
    """How a pool reduces a window to one value."""

    kind: str  # "max", "min", "avg", "lp" or "rms"
    power: float = 0
    count_padding: bool = True
    divisor: int = 0
    zero_point: int = 0
    omit_nan: bool = False
    indices: bool = False

    @property
    def number(self) -> int:
        """The code from `reductions.py` that kernels take."""
        return {"max": MAXIMUM, "min": MINIMUM, "avg": MEAN}.get(self.kind, NORM)

    @property
    def is_extreme(self) -> bool:
        return self.kind in ("max", "min")

    @property
    def is_plain(self) -> bool:
        return self.kind in ("max", "min", "avg") and not self.indices and not self.omit_nan


class Pooling(NamedTuple):
    """`x`, `y` and `indices` are (*batch, C, D, H, W). A complex pool's geometry counts each channel twice."""

    geometry: Geometry
    reduction: Reduction
    work: np.dtype
    adaptive: bool  # the windows are uneven, and the axes give only their count
    has_empty_window: bool
    algorithm: str
    x: View
    y: View
    indices: View | None
    result: Result

    @property
    def padding_value(self) -> float:
        """The identity of the reduction, so that padding does not affect the result."""
        low, high = value_range(self.work)
        return {"max": low, "min": high}.get(self.reduction.kind, 0)


class BlockSum(Pooling):
    """A sum or a mean of floats in disjoint windows. The order of its terms does not depend on the image's size."""


class PoolArguments(NamedTuple):
    """Everything about a pool but its input."""

    rank: int
    channels_first: bool
    windows: Sliding | Adaptive
    reduction: Reduction
    algorithm: str = "auto"
    as_dtype: str = ""  # for the drop-ins and networks: take the input to be of this dtype

    @classmethod
    def _checked(
        cls, reduction: Reduction, rank: int, windows: Any, layout: Any, nan_policy: Any, algorithm: Any
    ) -> "PoolArguments":
        """`windows` holds the arguments of `Sliding`, or an output size alone."""
        omit_nan = arguments.one_of("nan_policy", nan_policy, ("propagate", "omit")) == "omit"
        return cls(
            *arguments.layout(layout, rank),
            Adaptive.checked(rank, *windows) if len(windows) == 1 else Sliding.checked(rank, *windows),
            reduction._replace(omit_nan=omit_nan),
            arguments.text("algorithm", algorithm).lower(),
        )

    @classmethod
    def of_extreme(cls, kind: str, return_indices: Any, *common: Any) -> "PoolArguments":
        return cls._checked(Reduction(kind, indices=arguments.flag("return_indices", return_indices)), *common)

    @classmethod
    def of_average(
        cls, count_include_pad: Any, divisor_override: Any, zero_point: Any, *common: Any
    ) -> "PoolArguments":
        reduction = Reduction(
            "avg",
            count_padding=arguments.flag("count_include_pad", count_include_pad),
            divisor=0 if divisor_override is None else _divisor(divisor_override),
            zero_point=arguments.integer("zero_point", zero_point, -(2**63), 2**64 - 1),
        )
        return cls._checked(reduction, *common)

    @classmethod
    def of_norm(cls, kind: str, norm_type: Any, count_include_pad: Any, *common: Any) -> "PoolArguments":
        if (power := arguments.real("norm_type", norm_type)) <= 0:
            raise ValueError(f"norm_type must be positive, got {norm_type}.")
        return cls._checked(Reduction(kind, power, arguments.flag("count_include_pad", count_include_pad)), *common)

    def describe(self, x: View, out: View | None) -> Pooling:
        check_precisions(x=x)
        reduction, dtype = self.reduction, _result_type(np.dtype(self.as_dtype or x.dtype), self.reduction)
        image = Image.of(x, self.rank, self.channels_first, may_be_bare=self.channels_first)
        axes, uneven = self.windows.place(image.spatial)
        result = image.result(image.channels, tuple(axis.out for axis in axes), dtype)
        empty = isinstance(self.windows, Sliding) and any(map(has_empty_window, axes))
        if empty and dtype.kind != "f":
            raise ValueError(
                f"a window lies entirely outside the input, and {dtype} has no value for that. "
                "Use less padding or dilation, or a float dtype."
            )
        channels = image.channels * (2 if dtype.kind == "c" else 1)
        geometry = Geometry.of(math.prod(image.batch), channels, channels, image.planar, axes)
        if geometry.taps > _MAX_COUNTED_CELLS:
            raise ValueError(f"kernel_size may hold at most 2**62 cells, got {tuple(axis.kernel for axis in axes)}.")
        omit_nan, zero_point = reduction.omit_nan and dtype.kind in "fc", reduction.zero_point * reduction.count_padding
        return Pooling(
            geometry,
            reduction._replace(omit_nan=omit_nan, zero_point=zero_point),
            work_type(dtype),
            uneven,
            empty,
            self.algorithm,
            image.arranged(x),
            image.arranged(output_view(result, out)),
            image.arranged(result._replace(dtype=INT64).fresh(1)) if reduction.indices else None,
            result,
        )


def _divisor(value: Any) -> int:
    if not (divisor := arguments.integer("divisor_override", value, -arguments.MAX_ARGUMENT)):
        raise ValueError("divisor_override must not be 0.")
    return divisor


def _result_type(dtype: np.dtype, reduction: Reduction) -> np.dtype:
    if dtype.kind == "b" and not reduction.is_extreme:
        raise TypeError("x of dtype bool has max and min pooling only. Use .astype(np.float32).")
    if dtype.kind == "c" and reduction.kind != "avg":
        raise TypeError(f"x of dtype {dtype} has average pooling only. Use np.abs(x) or its parts.")
    if reduction.zero_point and dtype.kind not in "iu":
        raise ValueError(f"zero_point is for integers, got {reduction.zero_point} with x of dtype {dtype}.")
    if reduction.zero_point:
        arguments.integer(f"zero_point for {dtype}", reduction.zero_point, np.iinfo(dtype).min, np.iinfo(dtype).max)
    return FLOAT64 if dtype.kind in "iu" and reduction.power else native(dtype)
