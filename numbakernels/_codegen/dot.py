"""Emits 8-bit and 16-bit dot products, which add the products within each 32-bit lane to that lane's sum, exactly.

A lane's 32 bits are a *word*, and the small integers in it are its *terms*. A word holds four bytes where the CPU has
an instruction for those, and else two 16-bit numbers. Nothing saturates. x86 without VNNI has an instruction for bytes
that would, since it keeps the sum of two products in 16 bits. So that one serves only weights of 7 bits.
"""

import numpy as np
from llvmlite import ir

from .code import I8, I32, Code, Value, mangled
from .cpu import vector_path
from .types import llvm_vector

BYTES, HALVES = 4, 2  # the terms in a word
LARGEST_7_BIT_WEIGHT = 64  # twice its product with 255 still fits int16
_I16 = ir.IntType(16)
_PAIRED_PRODUCTS = {16: "sse2.pmadd.wd", 32: "avx2.pmadd.wd", 64: "avx512.pmaddw.d.512"}  # by the bytes of a vector
_BYTE_PAIRS = {32: "avx2.pmadd.ub.sw", 64: "avx512.pmaddubs.w.512"}


def multiplies_bytes(has_7_bit_weights: bool) -> bool:
    path = vector_path()
    return bool(path.byte_dot) or (has_7_bit_weights and path.isa in ("avx2", "avx512"))


def factor_type(terms: int) -> np.dtype:
    """The dtype of the inputs that the signed weights multiply. x86's instruction for bytes wants them unsigned."""
    return np.dtype("i2" if terms == HALVES else "u1" if vector_path().is_x86 else "i1")


def _split(code: Code, words: Value, term: ir.IntType) -> Value:
    return code.builder.bitcast(words, llvm_vector(term, code.lanes * 32 // term.width))


def _halves(code: Code, words: Value) -> list[Value]:
    if code.scalable:  # it has no constant shuffles
        both = words, code.builder.lshr(words, code.splat(I32(16)))
        return [code.builder.trunc(half, code.vector_of(_I16)) for half in both]
    terms = _split(code, words, _I16)
    return [code.shuffle(terms, terms, range(first, 2 * code.lanes, 2)) for first in (0, 1)]


def _widened_product(code: Code, a: Value, b: Value) -> Value:
    if vector_path().isa == "neon":
        return code.call("llvm.aarch64.neon.smull.v4i32", code.vector, a, b)
    return code.multiply(code.builder.sext(a, code.vector), code.builder.sext(b, code.vector))


def dot(code: Code, terms: int, weights: Value, factors: Value, total: Value) -> Value:
    path = vector_path()
    if path.byte_dot == "vpdpbusd":
        name = f"llvm.x86.avx512.{'vpdpbusd' if terms == BYTES else 'vpdpwssd'}.{8 * path.vector_bytes}"
        return code.call(name, code.vector, total, factors, weights)
    if terms == BYTES and path.is_x86:
        pair = _split(code, factors, I8), _split(code, weights, I8)
        sums = code.call(f"llvm.x86.{_BYTE_PAIRS[path.vector_bytes]}", llvm_vector(_I16, 2 * code.lanes), *pair)
        return dot(code, HALVES, sums, code.splat(I32(0x10001)), total)
    if terms == BYTES:
        weights, factors = _split(code, weights, I8), _split(code, factors, I8)
        kinds = mangled(code.vector) + ("" if code.scalable else f".{mangled(weights.type)}")
        return code.call(f"llvm.aarch64.{path.isa}.sdot.{kinds}", code.vector, total, weights, factors)
    if path.is_x86:
        pair = _split(code, weights, _I16), _split(code, factors, _I16)
        return code.add(total, code.call(f"llvm.x86.{_PAIRED_PRODUCTS[path.vector_bytes]}", code.vector, *pair))
    for weight, factor in zip(_halves(code, weights), _halves(code, factors), strict=True):
        total = code.add(total, _widened_product(code, weight, factor))
    return total
