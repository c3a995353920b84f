"""Compensated summation, which keeps the rounding error of a long sum from growing with its length.

Terms are added in blocks. After each block the running sum is *banked*: it is added to a second accumulator, the
*carry*, and what that addition rounds away starts the next block. The result is the running sum plus the carry.
"""

import numpy as np

from .._codegen.code import Code, Value
from .._codegen.jit import kernel
from .._codegen.primitive import primitive
from .._codegen.types import Pointer
from .shapes import Matrix

FLOAT64_BLOCK = 4096
_OPEN, _DEPOSIT, _CLOSE = range(3)


def block_terms(dtype: np.dtype) -> int:
    """The terms in a block. At worst its error is half as many unit roundoffs, which stays within the error bound."""
    return FLOAT64_BLOCK if dtype.itemsize == 8 else 256


def rounded_away(code: Code, a: Value, b: Value) -> Value:
    """Exactly what `a + b` loses (Knuth's TwoSum), or 0 if that sum is not finite."""
    if not code.floating:
        return code.vector(None)
    total = code.add(a, b)
    of_b = code.subtract(total, a)
    lost = code.add(code.subtract(a, code.subtract(total, of_b)), code.subtract(b, of_b))
    return code.builder.select(code.compare(lost, "==", lost), lost, code.vector(None))


@kernel
def add_compensated(total: float, lost: float, term: float) -> tuple[float, float]:
    """The same for scalars: the new total, and what it lacks. That joins the next term, so it never piles up."""
    term = term + lost
    result = total + term
    of_term = result - total
    error = (total - (result - of_term)) + (term - of_term)
    return result, (error if error == error else lost)


@primitive()
def _settle(code: Code, carries: Value, sums: Matrix, rows: Value, columns: Value, step: Value) -> None:
    builder = code.builder
    with code.loop(rows) as row, code.loop(code.vectors_for(columns)) as vector:
        place = code.times(vector, code.lanes)
        sum_at = code.at(code.at(sums.data, row, sums.stride), place)
        carry_at, mask = code.at(code.at(carries, row, columns), place), code.mask(builder.sub(columns, place))
        running = code.load(sum_at, mask)
        carry = builder.select(code.holds(step, "==", _OPEN), code.vector(None), code.load(carry_at, mask))
        total, rest = code.add(carry, running), rounded_away(code, carry, running)
        code.store(carry_at, total, mask)
        code.store(sum_at, builder.select(code.holds(step, "==", _CLOSE), total, rest), mask)


@kernel
def bank(carries: Pointer, sums: Matrix, rows: int, columns: int, is_first: bool) -> None:
    """Banks sums that lie in memory. The carries are dense, and the first call initialises them."""
    _settle(carries, sums, rows, columns, _OPEN if is_first else _DEPOSIT)


@kernel
def withdraw(carries: Pointer, sums: Matrix, rows: int, columns: int) -> None:
    """Add the carries to the sums, which have been banked at least once."""
    _settle(carries, sums, rows, columns, _CLOSE)
