"""The Operation under a network's norms and their gradients: the mean of a product of two centred arrays."""

from typing import NamedTuple

from .._runtime.program import Result
from .._runtime.view import View
from .geometry import ceil_div

_PART_OF_A_ROW, _PART_OF_A_COLUMN = 8192, 512


def part_length(has_channels_last: bool) -> int:
    """The cells of a channel that are summed in one go. They are few enough for the rounding error to stay small."""
    return _PART_OF_A_COLUMN if has_channels_last else _PART_OF_A_ROW


class Covariance(NamedTuple):
    """The mean of a channel's parts in `y` is its mean of `(a - a_centre) * (b - b_centre)`.

    The arrays are (*batch, channels, cells), their centres (*batch, channels, 1), and `y` (*batch, channels, parts).
    All are of one float type. In the arrays the channels are adjacent if they come last, and otherwise the cells are.
    """

    has_channels_last: bool
    a: View
    a_centre: View
    b: View
    b_centre: View
    y: View
    result: Result


class CovarianceArguments(NamedTuple):
    has_channels_last: bool

    def count_parts(self, cells: int) -> int:
        return ceil_div(cells, part_length(self.has_channels_last))

    def describe(self, a: View, a_centre: View, b: View, b_centre: View, y: View) -> Covariance:
        return Covariance(self.has_channels_last, a, a_centre, b, b_centre, y, Result(y.shape, y.dtype))
