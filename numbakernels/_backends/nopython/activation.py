"""Reads conv2d's `activation` in compiled code. Its name must be a constant, but its slope or bounds need not be."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import TypingError, types

from ..._microkernels.chain import RIGHT_VALUE, chain_table
from ..._operations.activation import Activation
from ..._operations.dtypes import value_range
from .geometry import constant, is_absent, jitable

_MOST_SLOPE = float(np.finfo(np.float32).max)


def _checked(value: Any, work: np.dtype) -> Activation:
    try:
        return Activation.checked(value).for_result(work)
    except (TypeError, ValueError) as error:
        raise TypingError(str(error)) from None


def _bounds(work: np.dtype) -> Callable[..., Any]:
    dtype, (lowest, highest) = work.type, map(work.type, value_range(work))
    is_whole, no_chain = work.kind != "f", chain_table(())

    @jitable
    def bound(value: Any) -> Any:
        if is_whole and lowest < value < highest and value % 1:
            raise ValueError("conv2d: activation needs whole bounds for integers. Use float arrays.")
        return lowest if value <= lowest else highest if value >= highest else dtype(value)

    def read(activation: Any) -> Any:
        if not activation[0] <= activation[1]:
            raise ValueError("conv2d: activation needs low <= high.")
        return bound(activation[0]), bound(activation[1]), no_chain.copy()

    return read


def _with_slope(work: np.dtype) -> Callable[..., Any]:
    leaky = _checked("leaky_relu", work)
    low, high, table = work.type(leaky.low), work.type(leaky.high), chain_table(leaky.chain)

    def read(activation: Any) -> Any:
        if activation[0].lower() != "leaky_relu" or not abs(activation[1]) <= _MOST_SLOPE:
            raise ValueError(
                'conv2d: an activation with a slope must be "leaky_relu", and the slope finite in float32.'
            )
        chain = table.copy()
        chain.view(np.float64)[0, RIGHT_VALUE] = activation[1]
        return low, high, chain

    return read


def activation_reader(kind: Any, work: np.dtype) -> tuple[Callable[..., Any], bool]:
    """A compilable function from the argument to (low, high, the chain's table), and whether there is a chain."""
    kinds = list(kind) if isinstance(kind, types.BaseTuple) else []
    is_number = [isinstance(each, types.Integer | types.Float) for each in kinds]
    if is_number == [True, True]:
        return jitable(_bounds(work)), False
    if is_number == [False, True] and isinstance(kinds[0], types.UnicodeType | types.StringLiteral):
        return jitable(_with_slope(work)), True
    known = _checked(None if is_absent(kind) else constant("an activation's name", kind), work)
    low, high, table = work.type(known.low), work.type(known.high), chain_table(known.chain)
    return jitable(lambda activation: (low, high, table.copy())), bool(known.chain)
