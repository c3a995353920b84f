"""Casts between vectors of any two real NumPy dtypes, as `astype` does them."""

import numpy as np
from llvmlite import ir

from .code import I32, Code, Value
from .cpu import has_half_conversions
from .types import llvm_scalar

_FLOAT16, _FLOAT32, _I16 = np.dtype(np.float16), np.dtype(np.float32), ir.IntType(16)
_REBIAS = (127 - 15) << 23  # from a half's exponent to a single's


def llvm_storage(dtype: np.dtype) -> ir.Type:
    """The LLVM type that holds a dtype. A byte-swapped number is held as an integer of the same bits."""
    return llvm_scalar(dtype) if dtype.isnative else ir.IntType(8 * dtype.itemsize)


def cast(code: Code, value: Value, source: np.dtype, target: np.dtype) -> Value:
    """Takes and gives vectors of `llvm_storage`. The target must have the machine's byte order."""
    builder = code.builder
    if not source.isnative:
        source = source.newbyteorder()
        value = builder.bitcast(code.call_lanewise("bswap", value), code.vector_of(llvm_storage(source)))
    if source == target:
        return value
    if source == _FLOAT16:
        return cast(code, _from_half(code, value), _FLOAT32, target)
    if target == _FLOAT16:
        return _to_half(code, cast(code, value, source, _FLOAT32))
    kind = code.vector_of(llvm_scalar(target))
    if source.kind == "f" and target.kind != "f":
        whole = np.dtype(np.int64 if target.itemsize >= 4 else np.int32)  # what does not fit then wraps round
        signed = builder.fptosi(value, code.vector_of(llvm_scalar(whole)))
        if target == np.uint64:  # in two halves, as C compilers do it, so that what is out of range agrees too
            middle = code.splat(value.type.element(2.0**63))
            upper = builder.xor(builder.fptosi(builder.fsub(value, middle), kind), code.splat(kind.element(-(2**63))))
            return builder.select(builder.fcmp_ordered("<", value, middle), signed, upper)
        return cast(code, signed, whole, target)
    if "b" in (source.kind, target.kind):
        truth = builder.icmp_unsigned("!=", value, value.type(None))
        return (builder.uitofp if target.kind == "f" else builder.zext)(truth, kind)
    if target.kind == "f":
        return code.convert(value, source, target)
    if target.itemsize <= source.itemsize:
        return builder.trunc(value, kind)
    return (builder.sext if source.kind == "i" else builder.zext)(value, kind)


def _from_half(code: Code, bits: Value) -> Value:
    builder, singles, words = code.builder, code.vector_of(ir.FloatType()), code.vector_of(I32)
    if has_half_conversions():
        return code.convert(bits, _FLOAT16, _FLOAT32)

    def word(number: int) -> Value:
        return code.splat(I32(number))

    bits = builder.zext(bits, words)
    sign, rest = builder.shl(builder.lshr(bits, word(15)), word(31)), builder.and_(bits, word(0x7FFF))
    subnormal = builder.fmul(builder.sitofp(rest, singles), code.splat(ir.FloatType()(2.0**-24)))
    rebias = builder.select(builder.icmp_signed(">=", rest, word(0x7C00)), word(2 * _REBIAS), word(_REBIAS))
    normal = builder.add(builder.shl(rest, word(13)), rebias)  # infinity and NaN take the highest exponent
    rest = builder.select(builder.icmp_signed("<", rest, word(0x400)), builder.bitcast(subnormal, words), normal)
    return builder.bitcast(builder.or_(sign, rest), singles)


def _to_half(code: Code, value: Value) -> Value:
    """Rounded half to even."""
    builder, words = code.builder, code.vector_of(I32)
    if has_half_conversions():
        return code.convert(value, _FLOAT32, _FLOAT16)

    def word(number: int) -> Value:
        return code.splat(I32(number))

    bits = builder.bitcast(value, words)
    sign, rest = builder.shl(builder.lshr(bits, word(31)), word(15)), builder.and_(bits, word(0x7FFFFFFF))
    odd = builder.and_(builder.lshr(rest, word(13)), word(1))
    half = builder.lshr(builder.add(builder.add(rest, odd), word(0xFFF - _REBIAS)), word(13))
    # A single's last place at 0.5 is a subnormal half's, so the addition does the rounding.
    rounded = builder.fadd(builder.bitcast(rest, value.type), code.splat(ir.FloatType()(0.5)))
    subnormal = builder.sub(builder.bitcast(rounded, words), word(0x3F000000))
    for relation, bound, special in (
        ("<", _REBIAS + (1 << 23), subnormal),
        (">=", _REBIAS + (31 << 23), word(0x7C00)),  # infinity
        (">", 0x7F800000, word(0x7E00)),  # NaN
    ):
        half = builder.select(builder.icmp_signed(relation, rest, word(bound)), special, half)
    return builder.trunc(builder.or_(sign, half), code.vector_of(_I16))
