"""A convolution's arguments, checked and turned into an Operation."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._codegen.types import Element
from .._runtime.program import Result
from .._runtime.view import View
from . import arguments
from .activation import Activation
from .dtypes import INT32, check_precisions, sum_type, work_type
from .geometry import CIRCULAR, CONSTANT, REFLECT, REPLICATE, Axis, Geometry, place_windows
from .image import Image, output_view
from .quantization import Requantization

PADDING_MODES = {"zeros": CONSTANT, "reflect": REFLECT, "replicate": REPLICATE, "circular": CIRCULAR}


class Convolution(NamedTuple):
    """`y = activation(x * weight + bias + residual)`, where `x`, `y` and `residual` are (*batch, C, D, H, W).

    The geometry of a complex one has two real channels for each of the caller's.
    """

    geometry: Geometry
    rank: int
    groups: int
    work: np.dtype
    activation: Activation
    fill: float
    algorithm: str
    prepacked: bool  # whether the weights are packed once for many calls
    x: View
    weight: View  # OIHW
    bias: View | None
    residual: View | None
    y: View
    result: Result
    requantization: Requantization | None = None  # it takes the activation's place
    is_cold: bool = False  # whether other layers push its weights out of the caches between two calls
    has_7_bit_weights: bool = False  # whether that is known of them

    @property
    def element(self) -> Element:
        return Element(self.work, self.work)

    @property
    def group_in(self) -> int:
        return self.geometry.channels // self.groups

    @property
    def group_out(self) -> int:
        return self.geometry.out_channels // self.groups

    @property
    def k(self) -> int:
        """Products per output: the K of the matrix product."""
        return self.group_in * self.geometry.taps

    @property
    def weight_count(self) -> int:
        return self.geometry.out_channels * self.k

    def with_merged_groups(self, channels: int) -> "Convolution":
        """Merge as many adjacent groups as fit in `channels` channels. The weight is not rearranged."""
        most = max(1, channels // max(self.group_in, self.group_out))
        return self._replace(groups=self.groups // max(n for n in range(1, most + 1) if self.groups % n == 0))


def has_8_bits(conv: Convolution) -> bool:
    """Weights of int16 have sums of int32 only if they are bytes less a zero point, so they have nine bits at most."""
    return conv.work == INT32 and conv.x.dtype.itemsize == 1 and conv.weight.dtype.itemsize <= 2


class ConvolutionArguments(NamedTuple):
    """Everything about a convolution but its arrays."""

    rank: int
    channels_first: bool
    stride: tuple[int, ...]
    padding: arguments.Padding
    dilation: tuple[int, ...]
    groups: int = 1
    mode: int = CONSTANT
    activation: Activation = Activation()
    weight_layout: str = "OIHW"
    algorithm: str = "auto"
    prepacked: bool = False
    headroom: int = 0  # the most that an integer bias and residual add to a sum
    fill: float = 0
    sum_dtype: str = ""  # these two override NumPy's rules, for the drop-ins and quantised layers
    result_dtype: str = ""
    is_cold: bool = False
    has_7_bit_weights: bool = False

    @classmethod
    def checked(
        cls,
        rank: int,
        stride: Any,
        padding: Any,
        dilation: Any,
        groups: Any,
        layout: Any,
        padding_mode: Any = "zeros",
        activation: Any = None,
        weight_layout: Any = "OIHW",
        algorithm: Any = "auto",
        headroom: int = 0,
    ) -> "ConvolutionArguments":
        return cls(
            *arguments.layout(layout, rank),
            arguments.per_axis("stride", stride, rank),
            arguments.padding(padding, rank),
            arguments.per_axis("dilation", dilation, rank),
            arguments.integer("groups", groups),
            PADDING_MODES[arguments.one_of("padding_mode", padding_mode, PADDING_MODES)],
            Activation.checked(activation),
            arguments.one_of("weight_layout", weight_layout, ("OIHW", "HWIO")),
            arguments.text("algorithm", algorithm).lower(),
            headroom=headroom,
        )

    def describe(
        self, x: View, weight: View, bias: View | None, residual: View | None, out: View | None
    ) -> Convolution:
        check_precisions(x=x, residual=residual)
        weight = self.checked_filter(weight, bias)
        is_spatial = weight.ndim == self.rank
        image = Image.of(x, self.rank, self.channels_first, may_be_bare=is_spatial)
        if not is_spatial and image.channels != weight.shape[1] * self.groups:  # a message would pin traced sizes
            why = f"a weight of OIHW shape {weight.shape} with groups={self.groups}"
            image.check_channels(x.shape, weight.shape[1] * self.groups, why)
        axes = place_windows(image.spatial, weight.shape[-self.rank :], self.stride, self.dilation, self.padding)
        return self.over(image, axes, None if is_spatial else weight.shape[0], x, weight, bias, residual, out)

    def checked_filter(self, weight: View, bias: View | None) -> View:
        weight = self.checked_weight(weight)
        check_bias(bias, () if weight.ndim == self.rank else weight.shape[:1])
        return weight

    def checked_weight(self, weight: View) -> View:
        """Check the weight, and return it in OIHW order unless it has spatial axes only."""
        check_precisions(weight=weight)
        rank, groups = self.rank, self.groups
        if weight.ndim not in (rank, rank + 2) or not weight.size:
            raise ValueError(
                f"weight needs {rank + 2} axes, or {rank} spatial ones, none empty, got shape {weight.shape}."
            )
        if weight.ndim == rank and groups != 1:
            raise ValueError(f"groups must be 1 for a weight with spatial axes only, got {groups}.")
        if weight.ndim > rank and self.weight_layout == "HWIO":
            weight = weight.transposed((rank + 1, rank, *range(rank)))
        if weight.shape[0] % groups:
            raise ValueError(f"groups must divide the weight's {weight.shape[0]} channels, got {groups}.")
        return weight

    def over(
        self,
        image: Image,
        axes: tuple[Axis, ...],
        filters: int | None,
        x: View,
        weight: View,
        bias: View | None,
        residual: View | None,
        out: View | None,
    ) -> Convolution:
        """Build the Operation. `filters` counts the output channels, or is None for a weight of spatial axes only."""
        is_spatial, out_channels = filters is None, filters or image.channels
        products = weight.size // (filters or 1)
        dtype = np.dtype(self.sum_dtype or sum_type(x, weight, products, [bias, residual], self.headroom))
        result = image.result(out_channels, tuple(axis.out for axis in axes), np.dtype(self.result_dtype or dtype))
        images, channels, groups = math.prod(image.batch), image.channels, self.groups
        planes_apart = is_spatial and image.planar
        if is_spatial:
            images, channels = (images * channels, 1) if planes_apart else (images, channels)
            out_channels = groups = channels
            weight, bias = weight.broadcast((groups, 1, *weight.shape)), bias and bias.broadcast((groups,))
        parts = 2 if dtype.kind == "c" else 1
        return Convolution(
            Geometry.of(images, parts * channels, parts * out_channels, image.planar, axes, self.mode),
            self.rank,
            groups,
            work_type(dtype),
            self.activation.for_result(dtype),
            self.fill,
            self.algorithm,
            self.prepacked and not is_spatial,  # or a plan would keep weights for each count of channels
            image.arranged(x, planes_apart),
            weight,
            bias,
            residual and image.arranged(_broadcast_residual(residual, result.shape), planes_apart),
            image.arranged(output_view(result, out), planes_apart),
            result,
            is_cold=self.is_cold,
            has_7_bit_weights=self.has_7_bit_weights,
        )


def check_bias(bias: View | None, shape: tuple[int, ...]) -> None:
    check_precisions(bias=bias)
    if bias is not None and bias.shape != shape:
        rule = f"have shape {shape}, one value per output channel" if shape else "be a scalar for a spatial weight"
        raise ValueError(f"bias must {rule}, got shape {bias.shape}.")


def _broadcast_residual(residual: View, shape: tuple[int, ...]) -> View:
    pairs = zip(reversed(residual.shape), reversed(shape), strict=False)
    if residual.ndim > len(shape) or any(size not in (wanted, 1) for size, wanted in pairs):
        raise ValueError(f"residual must broadcast to the result's shape {shape}, got {residual.shape}.")
    return residual.broadcast(shape)


DENSE = ConvolutionArguments(1, False, (1,), "valid", (1,))  # with one tap, it is a matrix product
