"""The public pooling functions, with a file for each kind. This file has the descriptions that they share."""

from ..docstrings import WINDOWS

POOLING = {
    **WINDOWS,
    "stride": """int or sequence of int, optional
        The step between windows. The default is `kernel_size`.""",
    "ceil_mode": """bool
        Whether to keep a last window that overhangs the padded input.""",
    "return_indices": """bool
        Whether to return as well where each value lies, as a flat index within its plane.""",
    "count_include_pad": """bool
        Whether padding counts in the divisor. Overhang never does.""",
    "divisor_override": """int, optional
        Divides each sum in place of the count of cells.""",
    "zero_point": """int
        For integers, the value of a padding cell that counts.""",
    "output_size": """int, None or a sequence of them
        The size of the result's spatial axes. 1 is global pooling, and None keeps an axis.""",
    "nan_policy": """{"propagate", "omit"}
        Whether NaN spreads to its windows, or is left out of them.""",
    "algorithm": """{"auto", "vector", "general"}
        A forced one that declines the call raises `UnsupportedError`. `explain` says which one runs.""",
}
AVERAGES = """ndarray
    `(*batch, C, $outputs)` if channels come first.
    Integers keep their dtype, and are rounded half to even."""
EXTREMES = """ndarray
    `(*batch, C, $outputs)` if channels come first. It has the dtype of `x`.

    ndarray of int64
    The indices, only with `return_indices`."""
