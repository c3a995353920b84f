"""Pack and Unpack, which store small integer codes in the bits of wider words.

Each group of codes is read as the digits of one number. The bits of those numbers fill the words, lowest bit first.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto

from ..._graph.numpy_steps import numpy_step
from .._types import dtype_of


def _coding(bits: int = 0, radix: int = 0, group_size: int = 0) -> tuple[int, int, int]:
    """The radix, the codes in a group, and the bits that a group takes."""
    if 1 <= bits <= 8 and not radix and not group_size:
        return 2**bits, 1, bits
    if bits or not (2 <= radix <= 256 and 0 < group_size < 63 and radix**group_size < 2**63):
        raise ValueError("it needs either bits from 1 to 8, or a radix and a group_size whose power fits int64.")
    return radix, group_size, (radix**group_size - 1).bit_length()


def _numbers(digits: np.ndarray, radix: int, count: int) -> Any:
    """Joins each `count` digits along the last axis into one number, lowest digit first. Missing digits are zero."""
    padded = np.pad(digits, [(0, 0)] * (digits.ndim - 1) + [(0, -digits.shape[-1] % count)])
    return sum(padded[..., place::count].astype(np.int64) * radix**place for place in range(count))


def _digits(numbers: np.ndarray, radix: int, count: int) -> np.ndarray:
    digits = np.empty((*numbers.shape[:-1], numbers.shape[-1] * count), np.uint8)
    for place in range(count):
        digits[..., place::count] = numbers // radix**place % radix
    return digits


@numpy_step
def _pack(x: np.ndarray, axis: int = -1, output_type: int = TensorProto.UINT8, **coding: int) -> np.ndarray:
    (radix, group_size, width), word = _coding(**coding), dtype_of(output_type)
    bits = _digits(_numbers(x.swapaxes(axis, -1), radix, group_size), 2, width)
    return _numbers(bits, 2, 8 * word.itemsize).astype(word).swapaxes(axis, -1)


@numpy_step
def _unpack(x: np.ndarray, count: np.ndarray, axis: int = -1, **coding: int) -> np.ndarray:
    (radix, group_size, width), word_bits = _coding(**coding), 8 * x.itemsize
    used_bits = -(-count.item() // group_size) * width
    if count < 0 or x.shape[axis] != -(-used_bits // word_bits):
        raise ValueError(f"{x.shape[axis]} words do not hold {count} codes.")
    bits = _digits(x.swapaxes(axis, -1), 2, word_bits)[..., :used_bits]
    return _digits(_numbers(bits, 2, width), radix, group_size)[..., : count.item()].swapaxes(axis, -1)


OPERATORS: dict[str, Callable[..., Any]] = {"Pack": _pack, "Unpack": _unpack}
