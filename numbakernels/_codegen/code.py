"""Emits LLVM's vector instructions for any element type and instruction set. Primitives are written with it."""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir

from . import numba_internals
from .cpu import vector_path
from .types import Element, ScalableVector, llvm_scalar, llvm_vector

Value = Any  # an LLVM value; a Python int serves wherever an index is wanted
I1, I8, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))


class _ScalableSplat(ir.Instruction):
    """llvmlite's own shuffle insists on a mask of fixed length."""

    def descr(self, buffer: list[str]) -> None:
        first, mask = self.operands[0].get_reference(), ScalableVector(I32, self.type.count)
        buffer.append(f"shufflevector {self.type} {first}, {self.type} poison, {mask} zeroinitializer\n")


def mangled(kind: ir.VectorType) -> str:
    prefix = "nxv" if isinstance(kind, ScalableVector) else "v"
    return f"{prefix}{kind.count}{kind.element.intrinsic_name}"


def index(value: Value) -> Value:
    return I64(value) if isinstance(value, int) else value


class Code:
    """Appends instructions on vectors of one element type to a function."""

    def __init__(self, builder: ir.IRBuilder, element: Element, lanes: int, fixed: bool = False) -> None:
        self.builder, self.element, self.lanes, self.fixed = builder, element, lanes, fixed
        self.floating = element.work.kind == "f"
        self.scalar = llvm_scalar(element.work)
        self.vector = self.vector_of(self.scalar)
        self.stored = self.vector_of(llvm_scalar(element.stored))
        self.scalable = isinstance(self.vector, ScalableVector)

    def blocks(self) -> "Code":
        """A Code for fixed-length vectors, which can be shuffled even under SVE."""
        return Code(self.builder, self.element, self.element.block, fixed=True)

    def of(self, dtype: Any) -> "Code":
        """A Code for vectors of the same length and another element type."""
        return Code(self.builder, Element.of(dtype), self.lanes, self.fixed)

    def at_work(self) -> "Code":
        """A Code whose loads and stores do not convert, for memory that holds the work type."""
        return self.of(self.element.work)

    def vector_of(self, scalar: ir.Type) -> ir.VectorType:
        return llvm_vector(scalar, self.lanes, self.fixed)

    def call(self, name: str, returns: ir.Type, *args: Value) -> Value:
        signature = ir.FunctionType(returns, [arg.type for arg in args])
        return self.builder.call(numba_internals.declare_function(self.builder.module, signature, name), args)

    def call_lanewise(self, name: str, *args: Value) -> Value:
        return self.call(f"llvm.{name}.{mangled(args[0].type)}", args[0].type, *args)

    # Indices and control flow

    def plus(self, a: Value, b: Value) -> Value:
        return self._folded(operator.add, self.builder.add, 0, a, b)

    def times(self, a: Value, b: Value) -> Value:
        return self._folded(operator.mul, self.builder.mul, 1, a, b)

    @staticmethod
    def _folded(compute: Callable[..., int], emit: Callable[..., Value], neutral: int, a: Value, b: Value) -> Value:
        """LLVM would fold these too, but every instruction that Python writes adds to the first call's time."""
        if isinstance(a, int) and isinstance(b, int):
            return I64(compute(a, b))
        return a if isinstance(b, int) and b == neutral else emit(index(a), index(b))

    def holds(self, a: Value, relation: str, b: Value) -> Value:
        return self.builder.icmp_signed(relation, index(a), index(b))

    def least(self, a: Value, b: Value) -> Value:
        return self.builder.select(self.holds(a, "<", b), index(a), index(b))

    def vectors_for(self, elements: Value) -> Value:
        return self.builder.udiv(self.plus(elements, self.lanes - 1), I64(self.lanes))

    def at(self, pointer: Value, count: Value, stride: Value = 1) -> Value:
        return self.builder.gep(pointer, [self.times(count, stride)])

    def bytes_on(self, pointer: Value, count: Value) -> Value:
        return self.builder.bitcast(self.at(self.builder.bitcast(pointer, I8.as_pointer()), count), pointer.type)

    def read(self, pointer: Value, position: Value = 0) -> Value:
        return self.builder.load(self.at(pointer, position))

    def opaque(self, number: Value) -> Value:
        """The same number, hidden from the optimiser."""
        return self.builder.asm(ir.FunctionType(I64, [I64]), "", "=r,0", [number], side_effect=False)

    def present(self, pointer: Value) -> Value:
        return numba_internals.is_not_null(self.builder, pointer)

    @contextmanager
    def loop(self, stop: Value, first: Value = 0) -> Iterator[Value]:
        """A loop whose body runs at least once. LLVM may not unroll it, since primitives do their own unrolling."""
        builder, entry = self.builder, self.builder.block
        body, done = builder.append_basic_block("loop"), builder.append_basic_block("done")
        builder.branch(body)
        builder.position_at_end(body)
        step = builder.phi(I64)
        step.add_incoming(index(first), entry)
        yield step
        following = self.plus(step, 1)
        step.add_incoming(following, builder.block)
        branch = builder.cbranch(self.holds(following, "<", stop), body, done)
        branch.set_metadata("llvm.loop", self._never_unrolled())
        builder.position_at_end(done)

    @contextmanager
    def set_bits(self, mask: Value) -> Iterator[Value]:
        """A loop over the positions of the bits that are set in an int64, from the lowest up. There may be none."""
        builder, entry = self.builder, self.builder.block
        body, done = builder.append_basic_block("bits"), builder.append_basic_block("done")
        builder.cbranch(self.holds(mask, "!=", 0), body, done)
        builder.position_at_end(body)
        remaining = builder.phi(I64)
        remaining.add_incoming(mask, entry)
        yield builder.cttz(remaining, I1(True))
        following = builder.and_(remaining, self.plus(remaining, -1))
        remaining.add_incoming(following, builder.block)
        builder.cbranch(self.holds(following, "!=", 0), body, done).set_metadata("llvm.loop", self._never_unrolled())
        builder.position_at_end(done)

    def _never_unrolled(self) -> Value:
        module = self.builder.module
        rule = module.add_metadata(["llvm.loop.unroll.disable"])
        node = ir.MDValue(module, [], name=str(len(module.metadata)))
        node.operands = (node, rule)  # a loop's node must name itself first
        return node

    def switch(self, value: Value, cases: Sequence[int], emit: Callable[[int], None]) -> None:
        if isinstance(value, ir.Constant) and isinstance(value.constant, int):
            cases = [case for case in cases if case == value.constant]
        done = self.builder.append_basic_block("joined")
        jump = self.builder.switch(value, done)
        for case in cases:
            block = self.builder.append_basic_block(f"case{case}")
            jump.add_case(I64(case), block)
            self.builder.position_at_end(block)
            emit(case)
            self.builder.branch(done)
        self.builder.position_at_end(done)

    def variable(self, value: Value) -> Value:
        return numba_internals.stack_variable(self.builder, value)

    def update(self, variable: Value, combine: Callable[[Value, Value], Value], value: Value) -> None:
        self.builder.store(combine(self.builder.load(variable), value), variable)

    def buffer(self, vectors: int) -> Value:
        pointer = numba_internals.stack_slots(self.builder, self.scalar, size=vectors * self.lanes)
        pointer.align = 64
        return pointer

    # Memory. With a count, the lanes from there on are neither read nor written.

    def mask(self, count: Value) -> Value:
        count = self.builder.select(self.holds(count, "<", 0), I64(0), count)
        if self.scalable:
            kind = self.vector_of(I1)
            return self.call(f"llvm.get.active.lane.mask.{mangled(kind)}.i64", kind, I64(0), count)
        lane = ir.IntType(8 * self.element.stored.itemsize)
        bound = self.least(count, self.lanes)
        numbers = ir.Constant(self.vector_of(lane), list(range(self.lanes)))
        return self.builder.icmp_signed("<", numbers, self.splat(self.builder.trunc(bound, lane)))

    def within(self, first: Value, size: Value) -> Value:
        """The lanes whose number plus `first` lies in `range(size)`. Both must fit a signed lane."""
        if self.scalable:
            return self.builder.xor(self.mask(self.builder.neg(first)), self.mask(self.builder.sub(size, first)))
        lane = ir.IntType(8 * self.element.work.itemsize)
        first, size = (self.splat(self.builder.trunc(number, lane)) for number in (first, size))
        numbers = ir.Constant(self.vector_of(lane), list(range(self.lanes)))
        return self.builder.icmp_unsigned("<", self.builder.add(numbers, first), size)

    def load_raw(self, pointer: Value, mask: Value = None) -> Value:
        address, size = self.builder.bitcast(pointer, self.stored.as_pointer()), self.element.stored.itemsize
        if mask is None:
            return self.builder.load(address, align=size)
        name = f"llvm.masked.load.{mangled(self.stored)}.p0"
        return self.call(name, self.stored, address, I32(size), mask, self.stored(None))

    def store_raw(self, pointer: Value, value: Value, mask: Value = None) -> None:
        address, size = self.builder.bitcast(pointer, self.stored.as_pointer()), self.element.stored.itemsize
        if mask is None:
            self.builder.store(value, address, align=size)
        else:
            self.call(f"llvm.masked.store.{mangled(self.stored)}.p0", ir.VoidType(), value, address, I32(size), mask)

    def load(self, pointer: Value, mask: Value = None) -> Value:
        return self.convert(self.load_raw(pointer, mask), self.element.stored, self.element.work)

    def store(self, pointer: Value, value: Value, mask: Value = None) -> None:
        self.store_raw(pointer, self.convert(value, self.element.work, self.element.stored), mask)

    def on_first(self, count: Value, emit: Callable[[Value], None]) -> None:
        """Emit an access to the first `count` lanes, given its mask. Only SVE needs no branch for a whole vector."""
        if self.scalable:
            return emit(self.mask(count))
        with self.builder.if_else(self.holds(count, ">=", self.lanes), likely=True) as (whole, part):
            with whole:
                emit(None)
            with part:
                emit(self.mask(count))

    def storing_first(self, count: Value, emit: Callable[[Value], None]) -> None:
        """As `on_first`, but with no branch where a masked store is free. AMD's take a dozen cycles under AVX2."""
        return emit(self.mask(count)) if vector_path().masks_are_free else self.on_first(count, emit)

    def prefetch(self, pointer: Value) -> None:
        address = self.builder.bitcast(pointer, I8.as_pointer())
        self.call("llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(2), I32(1))

    # Arithmetic

    def splat(self, scalar: Value) -> Value:
        kind = self.vector_of(scalar.type)
        first = self.builder.insert_element(kind(None), scalar, I32(0))
        if not self.scalable:
            return self.shuffle(first, first, [0] * self.lanes)
        result = _ScalableSplat(self.builder.block, kind, "shufflevector", [first])
        numba_internals.insert_instruction(self.builder, result)
        return result

    def splat_of(self, pointer: Value) -> Value:
        """One stored element, as the work type, in every lane."""
        return self.convert(self.splat(self.builder.load(pointer)), *self.element)

    def repeated(self, pointer: Value, count: int) -> Value:
        """A vector that repeats `count` adjacent elements."""
        if count == 1:
            return self.splat_of(pointer)
        run = Code(self.builder, self.element, count, fixed=True).load(pointer)
        return self.shuffle(run, run, [lane % count for lane in range(self.lanes)])

    def splat_integer(self, number: Value) -> Value:
        """An int64, as the work type, in every lane."""
        return self.splat((self.builder.sitofp if self.floating else self.builder.trunc)(number, self.scalar))

    def constant(self, number: float) -> Value:
        return self.splat(self.scalar(self.element.work.type(number).item()))

    def shuffle(self, a: Value, b: Value, order: Sequence[int]) -> Value:
        return self.builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(I32, len(order)), list(order)))

    def convert(self, value: Value, source: np.dtype, target: np.dtype) -> Value:
        """Between floats, or between a float and a small integer, rounding half to even.

        Halves need `has_half_conversions`.
        """
        builder, kind = self.builder, self.vector_of(llvm_scalar(target))
        if source == target:
            return value
        if source == np.float16:
            return builder.fpext(builder.bitcast(value, self.vector_of(ir.HalfType())), kind)
        if target == np.float16:
            return builder.bitcast(builder.fptrunc(value, self.vector_of(ir.HalfType())), kind)
        if source.kind == target.kind == "f":
            return (builder.fpext if target.itemsize > source.itemsize else builder.fptrunc)(value, kind)
        if target.kind == "f":
            return (builder.sitofp if source.kind == "i" else builder.uitofp)(value, kind)
        return builder.trunc(builder.fptosi(self.call_lanewise("rint", value), self.vector_of(I32)), kind)

    def add(self, a: Value, b: Value) -> Value:
        return (self.builder.fadd if self.floating else self.builder.add)(a, b)

    def subtract(self, a: Value, b: Value) -> Value:
        return (self.builder.fsub if self.floating else self.builder.sub)(a, b)

    def multiply(self, a: Value, b: Value) -> Value:
        return (self.builder.fmul if self.floating else self.builder.mul)(a, b)

    def divide(self, a: Value, b: Value) -> Value:
        return (self.builder.fdiv if self.floating else self.builder.sdiv)(a, b)

    def quotients(self, dividends: list[Value], divisor: Value) -> list[Value]:
        """Correctly rounded float quotients, from one slow division. An FMA finds each remainder, and one adds it."""
        if vector_path().isa == "generic":
            return [self.divide(dividend, divisor) for dividend in dividends]
        reciprocal, negated, results = self.divide(self.constant(1), divisor), self.builder.fneg(divisor), []
        for dividend in dividends:
            rough = self.multiply(dividend, reciprocal)
            mended = self.call_lanewise("fma", self.call_lanewise("fma", rough, negated, dividend), reciprocal, rough)
            results.append(self.builder.select(self.compare(mended, "ord", mended), mended, rough))  # for infinity
        return results

    def fma(self, a: Value, b: Value, addend: Value) -> Value:
        if self.floating:
            return self.call_lanewise("fmuladd", a, b, addend)
        return self.add(self.multiply(a, b), addend)

    def compare(self, a: Value, relation: str, b: Value) -> Value:
        integers = self.builder.icmp_signed if self.element.work.kind == "i" else self.builder.icmp_unsigned
        result = (self.builder.fcmp_ordered if self.floating else integers)(relation, a, b)
        result.type = self.vector_of(I1)  # llvmlite assumes a fixed length
        return result

    def extreme(self, best: Value, relation: str, *values: Value) -> Value:
        """The largest (">") or smallest ("<") of some vectors. NaN wins."""
        if self.floating and vector_path().isa in ("neon", "sve"):
            name = "maximum" if relation == ">" else "minimum"
            return functools.reduce(functools.partial(self.call_lanewise, name), values, best)
        for value in values:
            best = self.builder.select(self.compare(value, relation, best), value, best)
        if not self.floating:
            return best
        # With a value for the constant, LLVM would merge the selections, and so miss x86's own instruction.
        # This NaN has all its bits set, the sign's too, so selecting it is an OR.
        bits = ir.IntType(8 * self.element.work.itemsize)
        nan = self.splat(self.builder.bitcast(bits(-1), self.scalar))
        for first in range(0, len(values), 2):  # one comparison finds NaN in either of two
            pair = values[first : first + 2]
            best = self.builder.select(self.compare(pair[0], "uno", pair[-1]), nan, best)
        return best

    def largest_magnitude(self, values: Sequence[Value]) -> Value:
        """The largest absolute value in each lane. The floats are compared by their bits, so NaN wins for free."""
        sizes = [self._bits(self.call_lanewise("fabs", value)) for value in values]
        while len(sizes) > 1:  # in pairs, so that few comparisons wait for each other
            sizes = [*sizes[2:], self.call_lanewise("umax", *sizes[:2])]
        return self.builder.bitcast(sizes[0], self.vector)

    def largest_lane(self, magnitudes: Value) -> Value:
        """The largest lane of a vector of non-negative floats. NaN wins."""
        bits = self._bits(magnitudes)
        largest = self.call(f"llvm.vector.reduce.umax.{mangled(bits.type)}", bits.type.element, bits)
        return self.builder.bitcast(largest, self.scalar)

    def _bits(self, floats: Value) -> Value:
        return self.builder.bitcast(floats, self.vector_of(ir.IntType(8 * self.element.work.itemsize)))

    def in_order(self, a: Value, b: Value, may_be_nan: bool = True) -> tuple[Value, Value]:
        """The smaller and the larger in each lane. NaN sorts last, which costs x86 several more instructions."""
        if self.floating and vector_path().isa in ("neon", "sve"):
            return self.call_lanewise("minnum", a, b), self.call_lanewise("maximum", a, b)
        swaps = self.compare(a, ">", b)
        if self.floating and may_be_nan:
            swaps = self.builder.or_(swaps, self.compare(a, "uno", a))
        return self.builder.select(swaps, b, a), self.builder.select(swaps, a, b)

    def clamp(self, value: Value, low: Value, high: Value) -> Value:
        """NaN passes through."""
        value = self.builder.select(self.compare(value, "<", low), low, value)
        return self.builder.select(self.compare(value, ">", high), high, value)

    def extreme_lane(self, value: Value, relation: str) -> Value:
        """The largest (">") or the smallest ("<") lane of a vector. NaN wins."""
        name = f"llvm.vector.reduce.{self.element.work.kind.replace('i', 's')}{'max' if relation == '>' else 'min'}"
        result = self.call(f"{name}.{mangled(value.type)}", self.scalar, value)
        if not self.floating:
            return result
        # The reductions that let NaN win are missing from the LLVM of older Numbas.
        return self.builder.select(self.any(self.compare(value, "uno", value)), self.scalar(float("nan")), result)

    def nonzero_lanes(self, value: Value) -> Value:
        """An int64 with a bit for each lane of floats that is not zero. The vector must have a fixed length."""
        truths = self.builder.fcmp_unordered("!=", value, self.vector(None))
        return self.builder.zext(self.builder.bitcast(truths, ir.IntType(self.lanes)), I64)

    def any(self, truths: Value) -> Value:
        return self.call(f"llvm.vector.reduce.or.{mangled(truths.type)}", I1, truths)

    def total(self, value: Value) -> Value:
        if not self.floating:
            return self.call(f"llvm.vector.reduce.add.{mangled(value.type)}", self.scalar, value)
        name = f"llvm.vector.reduce.fadd.{mangled(value.type)}"
        result = self.call(name, self.scalar, self.scalar(-0.0), value)
        result.fastmath.add("reassoc")
        return result
