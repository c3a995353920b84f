"""Defines jobs. A job is a task's arguments: a record in Python, and 64-bit slots that kernels read as attributes.

Its Numba type carries the element type and the `Constant` fields, so one kernel source is specialised by being called
with a job of that type. A subclass appends its fields, so a routine compiled for a base class serves every job derived
from it. A field may be another job, without constants.
"""

import functools
from collections.abc import Mapping
from typing import Any, cast, dataclass_transform, get_type_hints

import numba
import numpy as np
from numba import types
from numba.extending import lower_getattr_generic

from .code import I64, Code, Value
from .numba_internals import AttributeTemplate, infer_getattr
from .types import TABLE, Constant, Element, Pointer, PointerType, Scalar, Table, Work, llvm_scalar, represent


@dataclass_transform(kw_only_default=True)
class _Declared:
    """To a type checker, its subclasses are dataclasses. Real ones would be a third of the import's time."""

    def __init__(self, **fields: Any) -> None:
        if wrong := fields.keys() ^ {"element", *fields_of(cast(Any, type(self)))}:
            raise TypeError(f"{type(self).__name__}: unknown or missing fields {', '.join(sorted(wrong))}.")
        self.__dict__ = fields


class Job(_Declared):
    """A constructor refuses an unknown, missing or repeated field. Extend a job with `Child(**vars(parent), ...)`."""

    element: Element


@functools.cache
def fields_of(declaration: Any) -> dict[str, Any]:
    hints = get_type_hints(declaration, include_extras=True)
    return {name: kind for name, kind in hints.items() if kind is not Element}


def constants_of(job: Any) -> dict[str, int]:
    return {name: int(getattr(job, name)) for name, kind in fields_of(job.__class__).items() if kind is Constant}


def _is_job(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, Job)


def _has_members(annotation: Any) -> bool:
    return hasattr(annotation, "_fields") or _is_job(annotation)


def slot_count(annotation: Any) -> int:
    if _has_members(annotation):
        return sum(map(slot_count, fields_of(annotation).values()))
    return 0 if annotation is Constant else 1


@functools.cache
def _stored_fields(declaration: type) -> list[tuple[str, Any, bool]]:
    return [(name, kind, _has_members(kind)) for name, kind in fields_of(declaration).items() if kind is not Constant]


def slots_of(record: Any) -> list[tuple[Any, Any]]:
    """The annotation and the value of each slot of a job. A named tuple or an inner job has one for each member."""
    slots: list[tuple[Any, Any]] = []
    for name, kind, has_members in _stored_fields(record.__class__):
        if has_members:
            slots += slots_of(getattr(record, name))
        else:
            slots.append((kind, getattr(record, name)))
    return slots


def pointee(annotation: Any, element: Element) -> np.dtype:
    return {Pointer: element.stored, Work: element.work, Table: np.dtype(np.int64)}[annotation]


@functools.cache
def _first_slots(declaration: type) -> dict[str, int]:
    positions, position = {}, 0
    for name, kind in fields_of(declaration).items():
        positions[name] = position
        position += slot_count(kind)
    return positions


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
    """The Numba type of a job. A `standalone` job inlines its routines, as code in a user's function must."""

    def __init__(
        self, declaration: type, element: Element, values: Mapping[str, Any], standalone: bool = False
    ) -> None:
        self.declaration, self.element, self.standalone = declaration, element, standalone
        self.fields = fields_of(declaration)
        self.constants = {name: int(values[name]) for name, kind in self.fields.items() if kind == Constant}
        words = [declaration.__name__, element, *self.constants.values(), *["standalone"] * standalone]
        super().__init__(name="_".join(map(str, words)))

    def as_base(self, declaration: type) -> "JobType":
        assert issubclass(self.declaration, declaration), f"{self.declaration} is no {declaration}"
        return JobType(declaration, self.element, self.constants, self.standalone)

    def slot(self, name: str) -> int:
        return _first_slots(self.declaration)[name]

    def type_of(self, name: str) -> types.Type:
        kind = self.fields[name]
        return JobType(kind, self.element, {}, self.standalone) if _is_job(kind) else numba_type(kind, self.element)


class JobReader:
    """A job as primitives see it: constants are Python integers, other fields LLVM values."""

    def __init__(self, code: Code, kind: JobType, slots: Value) -> None:
        self._code, self._kind, self._slots = code, kind, slots

    def __getattr__(self, name: str) -> Any:
        if name in self._kind.constants:
            return self._kind.constants[name]
        kind, slot = self._kind.fields[name], self._kind.slot(name)
        if hasattr(kind, "_fields"):
            return kind(*(self._read(slot + i, member) for i, member in enumerate(fields_of(kind).values())))
        return self._code.at(self._slots, slot) if _is_job(kind) else self._read(slot, kind)

    def _llvm_type(self, annotation: Any) -> Any:
        element = self._kind.element
        if annotation in (Pointer, Work, Table):
            return llvm_scalar(pointee(annotation, element)).as_pointer()
        return llvm_scalar({Scalar: element.work, float: np.dtype(float)}.get(annotation, np.dtype(np.int64)))

    def _read(self, slot: int, annotation: Any) -> Value:
        builder = self._code.builder
        address = builder.bitcast(self._code.at(self._slots, slot), self._llvm_type(annotation).as_pointer())
        value = builder.load(address)
        if not self._kind.standalone:  # lets LLVM keep fields in registers across stores
            value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value


represent(JobType, lambda _: I64.as_pointer())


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
