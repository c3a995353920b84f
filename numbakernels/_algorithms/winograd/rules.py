"""When Winograd applies, and which of its tiles keep the error bound."""

import math
from collections.abc import Callable

from ..._operations.convolution import Convolution, has_8_bits
from ..._operations.dtypes import magnitude
from ..._operations.geometry import even_share
from ..._operations.options import Options
from ..._runtime.sizes import representative

Pair = tuple[int, int]
TileTest = Callable[[Convolution, Pair], bool]
_LINE_TILES = {3: (2, 4, 6), 5: (2, 4, 6), 7: (2, 4)}
TILES: dict[Pair, list[Pair]] = {
    (3, 3): [(2, 2), (4, 4), (6, 6)],
    (4, 4): [(3, 3), (5, 5)],
    (5, 5): [(2, 2), (4, 4)],
    (7, 7): [(2, 2)],
    **{(1, taps): [(1, side) for side in sides] for taps, sides in _LINE_TILES.items()},
    **{(taps, 1): [(side, 1) for side in sides] for taps, sides in _LINE_TILES.items()},
}
_SMALL_SIDE = 4
_MOST_PLANES = 7
_LARGEST_BYTE = 255  # in an image, or among weights whose zero point has been taken away
INTEGER_GAIN = 4  # of the integer sums, whose weights are doubled along both axes
SLAB = 64  # channels of transformed input that lie together


def kernel_of(conv: Convolution) -> Pair:
    return conv.geometry.height.kernel, conv.geometry.width.kernel


def summed_channels(conv: Convolution) -> int:
    """The K of each point's product: the input channels, in each plane of the kernel."""
    return conv.group_in * conv.geometry.depth.kernel


def points_of(conv: Convolution, tile: Pair) -> Pair:
    height, width = kernel_of(conv)
    return tile[0] + height - 1, tile[1] + width - 1


def _forced_tile(conv: Convolution, options: Options) -> tuple[int, ...] | None:
    tile = options.winograd_tile
    return tuple(tile if taps > 1 else 1 for taps in kernel_of(conv)) if isinstance(tile, int) else tile


def _padding_fault(conv: Convolution, rule: str) -> str | None:
    axes = conv.geometry.axes[-conv.rank :]
    pads = tuple((axis.before, axis.after) for axis in axes)
    allowed = [((0, 0),) * len(axes), tuple((axis.kernel // 2,) * 2 for axis in axes)]
    if rule == "same_or_valid" and pads not in allowed:
        return f'needs SAME or VALID padding under winograd_padding="{rule}", got {pads}'
    if rule == "at_most_1" and max(map(max, pads)) > 1:
        return f'needs padding of at most 1 under winograd_padding="{rule}", got {pads}'
    return None


def _window_fault(conv: Convolution, options: Options) -> str | None:
    """The reason, if the windows or the options rule Winograd out, whatever the dtype."""
    axes = conv.geometry.axes[-conv.rank :]
    strides, dilations = tuple(axis.stride for axis in axes), tuple(axis.dilation for axis in axes)
    if not options.winograd and conv.algorithm != "winograd":
        return "is switched off by the option winograd=False"
    if max(strides) > 1:
        return f"needs stride 1, got {strides}"
    if max(dilations) > 1:
        return f"needs dilation 1, got {dilations}"
    if conv.geometry.depth.kernel > _MOST_PLANES or kernel_of(conv) not in TILES:
        sizes = ", ".join(f"{height}x{width}" for height, width in TILES)
        sizes += f", in up to {_MOST_PLANES} planes" * (conv.rank == 3)
        return f"needs one of the kernel sizes {sizes}, got {'x'.join(str(axis.kernel) for axis in axes)}"
    if (tile := _forced_tile(conv, options)) and tile not in TILES[kernel_of(conv)]:
        return f"has the tiles {TILES[kernel_of(conv)]} for this kernel, got winograd_tile={options.winograd_tile}"
    return _padding_fault(conv, options.winograd_padding)


def layer_fault(conv: Convolution, options: Options) -> str | None:
    """The reason, if Winograd cannot run this layer in floats. These rules hold for its weight gradient too."""
    if conv.result.dtype.kind != "f" or conv.requantization:
        return f"needs a float dtype, got {conv.work if conv.requantization else conv.result.dtype}"
    if fault := _window_fault(conv, options):
        return fault
    # With no other channels to even its values out, a single plane would often have its tiles summed again.
    is_single = conv.group_in == 1 and conv.algorithm != "winograd"
    return "is not used on single planes unless it is forced" if is_single else None


def integer_fault(conv: Convolution, options: Options) -> str | None:
    """The reason, if the exact Winograd in `integer/` cannot run this 8-bit layer."""
    if fault := _window_fault(conv, options):
        return fault
    is_square = kernel_of(conv) == (3, 3) and conv.geometry.depth.kernel == 1
    if not is_square or conv.groups > 1 or conv.group_in % 2 or _forced_tile(conv, options) not in (None, (2, 2)):
        return "needs a 3x3 kernel, a 2x2 tile, one group and an even number of input channels to run in integers"
    largest_product = _LARGEST_BYTE * min(magnitude(conv.weight.dtype), _LARGEST_BYTE)
    if INTEGER_GAIN * conv.k * largest_product >= 2**31:
        return f"would overflow int32 with {conv.group_in} input channels"
    return "needs a padding value of 8 bits" if abs(conv.fill) > _LARGEST_BYTE else None


def declines(conv: Convolution, options: Options) -> str | None:
    if has_8_bits(conv):  # users see this reason for both kernels
        return integer_fault(conv, options) or "has another kernel for integers"
    if fault := layer_fault(conv, options):
        return fault
    if not tiles_for(conv, options):
        cause = "an activation with two bounds" if _is_clamped(conv) else "this kernel"
        return f"would break the error bound with {cause} and {conv.group_in} input channels per group"
    return None


def amplifies(conv: Convolution, tile: Pair) -> bool:
    """Whether the tile's transforms magnify float32 rounding to near the error bound."""
    return conv.work.itemsize == 4 and math.prod(points_of(conv, tile)) >= 64


def is_small(conv: Convolution) -> bool:
    """Whether it has few outputs. The largest may then be small, so the same error is a greater share of it."""
    return representative(conv.geometry.out_pixels) * conv.geometry.out_channels < 1024


def _is_clamped(conv: Convolution) -> bool:
    """Whether a float32 activation has two bounds, which keeps the largest output small too."""
    return conv.work.itemsize == 4 and all(map(math.isfinite, (conv.activation.low, conv.activation.high)))


def _channel_limit(conv: Convolution, tile: Pair) -> float:
    return 2048 if amplifies(conv, tile) else 16384 if conv.work.itemsize == 4 else math.inf


def _keeps_error_bound(conv: Convolution, tile: Pair) -> bool:
    if _is_clamped(conv) and (amplifies(conv, tile) or max(points_of(conv, tile)) > 8):
        return False
    return summed_channels(conv) <= _channel_limit(conv, tile) / (8 if is_small(conv) else 1)


def k_block(conv: Convolution, tile: Pair) -> int:
    """The channels in a block of the sum. Errors grow with its length, and those of different blocks average out."""
    terms, most = summed_channels(conv), SLAB
    if amplifies(conv, tile):
        most = SLAB // 4 if is_small(conv) else SLAB // 2 if terms <= SLAB else SLAB
    return even_share(terms, most)


def tiles_for(conv: Convolution, options: Options, is_accurate: TileTest = _keeps_error_bound) -> list[Pair]:
    tiles, geometry = TILES[kernel_of(conv)], conv.geometry
    if forced := _forced_tile(conv, options):
        return [tile for tile in tiles if tile == forced]
    if kernel_of(conv) == (3, 3) and min(geometry.height.size, geometry.width.size) <= _SMALL_SIDE:
        tiles = tiles[:1]
    return [tile for tile in tiles if is_accurate(conv, tile)]
