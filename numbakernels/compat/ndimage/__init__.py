"""Filters and morphology, as in `scipy.ndimage`. Any other name of that module is SciPy's own."""

from .._namespace import with_scipys_names as _with_scipys_names
from ._correlation import convolve, convolve1d, correlate, correlate1d, uniform_filter, uniform_filter1d
from ._order import (
    maximum_filter,
    maximum_filter1d,
    median_filter,
    minimum_filter,
    minimum_filter1d,
    percentile_filter,
    rank_filter,
)

__all__ = [
    "convolve",
    "convolve1d",
    "correlate",
    "correlate1d",
    "maximum_filter",
    "maximum_filter1d",
    "median_filter",
    "minimum_filter",
    "minimum_filter1d",
    "percentile_filter",
    "rank_filter",
    "uniform_filter",
    "uniform_filter1d",
]
__getattr__, __dir__ = _with_scipys_names("ndimage", __all__)
