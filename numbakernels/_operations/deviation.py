"""The Operation under a network's variances and norms: the mean of `(x - centre) ** 2`, which is never stored."""

from typing import NamedTuple

from .._runtime.program import Result
from .._runtime.view import View
from .geometry import ceil_div

_PART_OF_A_ROW, _PART_OF_A_COLUMN = 8192, 512


def part_length(has_channels_last: bool) -> int:
    """The cells of a channel that are summed in one go. They are few enough for the rounding error to stay small."""
    return _PART_OF_A_COLUMN if has_channels_last else _PART_OF_A_ROW


class Deviation(NamedTuple):
    """`x` is (*batch, channels, cells), `centre` is (*batch, channels, 1), and `y` is (*batch, channels, parts).

    The mean of a channel's parts is the mean of its squared deviations. All are of float32, or all of float64.
    In `x` the channels are adjacent if they come last, and otherwise the cells are.
    """

    has_channels_last: bool
    x: View
    centre: View
    y: View
    result: Result


class DeviationArguments(NamedTuple):
    has_channels_last: bool

    def count_parts(self, cells: int) -> int:
        return ceil_div(cells, part_length(self.has_channels_last))

    def describe(self, x: View, centre: View, y: View) -> Deviation:
        return Deviation(self.has_channels_last, x, centre, y, Result(y.shape, y.dtype))
