"""Support for *standalone* jobs, which `nopython`'s compiled code fills in, where otherwise Python does."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_setattr_generic

from .code import I64, Value
from .job import JobType, slot_count
from .numba_internals import unpack_tuple
from .types import PointerType

JOB_SLOTS = 128


def _first_slot(context: Any, builder: ir.IRBuilder, signature: Any, args: list[Value]) -> Value:
    return context.make_array(signature.args[0])(context, builder, args[0]).data


def _check_room(declaration: type) -> None:
    if slot_count(declaration) > JOB_SLOTS:
        raise TypeError(f"{declaration.__name__} has {slot_count(declaration)} slots, so JOB_SLOTS must grow.")


def job_maker(kind: JobType) -> Callable[..., Any]:
    """A compilable function that views an int64 array of JOB_SLOTS zeros as a job of this type."""
    _check_room(kind.declaration)

    @intrinsic
    def job_in(_: Any, slots: types.Type) -> Any:
        return kind(slots), _first_slot

    return job_in


def sibling_maker(declaration: type) -> Callable[..., Any]:
    """As `job_maker`, but the job takes its element type from another job, which is the second argument."""
    _check_room(declaration)

    @intrinsic
    def job_in(_: Any, slots: types.Type, other: JobType) -> Any:
        return JobType(declaration, other.element, {}, standalone=True)(slots, other), _first_slot

    return job_in


@intrinsic
def data_of(_: Any, job: JobType, array: types.Array) -> Any:
    """An array's memory, as elements of the job's type."""
    pointer = PointerType(job.element)

    def lower(context: Any, builder: ir.IRBuilder, _: Any, args: list[Value]) -> Value:
        data = context.make_array(array)(context, builder, args[1]).data
        return builder.bitcast(data, context.get_value_type(pointer))

    return pointer(job, array), lower


@intrinsic
def keep_alive(_: Any, arrays: types.Type) -> Any:
    """Numba frees an array after its last named use, even though a job still points into it."""
    return types.none(arrays), lambda context, *_: context.get_dummy_value()


@lower_setattr_generic(JobType)
def _write_field(context: Any, builder: ir.IRBuilder, signature: Any, args: list[Value], name: str) -> None:
    (kind, given), (slots, value) = signature.args, args
    value = context.cast(builder, value, given, kind.type_of(name))
    for i, part in enumerate(unpack_tuple(builder, value) if isinstance(given, types.BaseTuple) else [value]):
        builder.store(part, builder.bitcast(builder.gep(slots, [I64(kind.slot(name) + i)]), part.type.as_pointer()))
