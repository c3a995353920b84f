"""A job is a task's arguments: a block of 64-bit slots that kernels read as attributes.

Its Numba type carries the element type and the `Constant` fields, so one kernel source is
specialised by being called with a job of that type. A subclass appends its fields, so a routine
compiled for a base class serves every job derived from it.
"""

import functools
import struct
from collections.abc import Mapping
from typing import Any, get_type_hints

import numba
import numpy as np
from numba import types
from numba.extending import lower_getattr_generic, models, register_model

from .code import I64, Code, Value
from .numba_internals import AttributeTemplate, infer_getattr
from .types import TABLE, Constant, Element, Pointer, PointerType, Scalar, Table, Work, llvm_scalar


class Job:
    """The arrays, which change from call to call. An absent one is a null pointer."""

    x: Pointer
    y: Pointer
    weights: Pointer
    bias: Pointer
    residual: Pointer
    indices: Table


@functools.cache
def fields_of(declaration: type) -> dict[str, Any]:
    return get_type_hints(declaration, include_extras=True)


def _slot_count(kind: Any) -> int:
    return 0 if kind == Constant else len(getattr(kind, "_fields", "1"))


def numba_type(annotation: Any, element: Element) -> types.Type:
    if hasattr(annotation, "_fields"):
        members = [numba_type(member, element) for member in fields_of(annotation).values()]
        return types.BaseTuple.from_types(members, annotation)
    special = {
        Pointer: PointerType(element),
        Work: PointerType(Element.of(element.work)),
        Table: TABLE,
        Scalar: numba.from_dtype(element.work),
        float: types.float64,
    }
    return special.get(annotation, types.int64)


class JobType(types.Type):
    """A `standalone` job's routines are linked in rather than shared, as users' functions need."""

    def __init__(
        self, declaration: type, element: Element, values: Mapping[str, Any], standalone: bool = False
    ) -> None:
        self.declaration, self.element, self.standalone = declaration, element, standalone
        self.fields = fields_of(declaration)
        self.constants = {name: int(values[name]) for name, kind in self.fields.items() if kind == Constant}
        words = [declaration.__name__, element, *self.constants.values(), *["standalone"] * standalone]
        super().__init__(name="_".join(map(str, words)))

    def as_base(self, declaration: type) -> "JobType":
        return JobType(declaration, self.element, self.constants, self.standalone)

    def slot(self, name: str) -> int:
        return sum(map(_slot_count, list(self.fields.values())[: list(self.fields).index(name)]))

    def type_of(self, name: str) -> types.Type:
        return numba_type(self.fields[name], self.element)

    def pack(self, values: Mapping[str, Any]) -> bytes:
        """The slots that follow the arrays. The caller keeps the tables alive."""
        names = list(self.fields)[len(fields_of(Job)) :]
        return b"".join(self._pack_field(self.fields[name], values[name]) for name in names)

    def _pack_field(self, kind: Any, value: Any) -> bytes:
        if kind == Constant:
            return b""
        if kind in (Scalar, float):
            return np.array(value, self.element.work if kind == Scalar else float).tobytes().ljust(8, b"\0")
        if kind == Table:
            return struct.pack("Q", value.ctypes.data)
        return struct.pack(f"{_slot_count(kind)}q", *(value if isinstance(value, tuple) else [value]))


class JobReader:
    """A job as primitives see it: constants are Python integers, other fields LLVM values."""

    def __init__(self, code: Code, kind: JobType, slots: Value) -> None:
        self._code, self._kind, self._slots = code, kind, slots

    def __getattr__(self, name: str) -> Any:
        if name in self._kind.constants:
            return self._kind.constants[name]
        kind, slot, element = self._kind.fields[name], self._kind.slot(name), self._kind.element
        if hasattr(kind, "_fields"):
            return kind(*(self._read(slot + i, I64) for i in range(_slot_count(kind))))
        special = {
            Pointer: llvm_scalar(element.stored).as_pointer(),
            Table: I64.as_pointer(),
            Scalar: llvm_scalar(element.work),
            float: llvm_scalar(np.dtype(float)),
        }
        return self._read(slot, special.get(kind, I64))

    def _read(self, slot: int, kind: Any) -> Value:
        builder = self._code.builder
        value = builder.load(builder.bitcast(self._code.at(self._slots, slot), kind.as_pointer()))
        if not self._kind.standalone:  # lets LLVM keep fields in registers across stores
            value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value


@register_model(JobType)
class _JobModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: JobType) -> None:
        super().__init__(manager, kind, I64.as_pointer())


@infer_getattr
class _JobAttributes(AttributeTemplate):
    key = JobType

    def generic_resolve(self, job: JobType, name: str) -> types.Type | None:
        return job.type_of(name) if name in job.fields else None


@lower_getattr_generic(JobType)
def read_field(context: Any, builder: Any, kind: JobType, slots: Value, name: str) -> Value:
    value = getattr(JobReader(Code(builder, kind.element, kind.element.lanes), kind, slots), name)
    if isinstance(value, tuple):
        return context.make_tuple(builder, kind.type_of(name), value)
    return I64(value) if isinstance(value, int) else value
