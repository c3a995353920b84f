"""The decorators that make Python functions callable from compiled code. Each is compiled lazily, and once.

A task handles one item of a job, and calls three kinds of function. A *kernel* is inlined into its caller. A *routine*
is compiled once, and all its callers link to it. A *leaf* is an inner loop that is called through an address in the
job. It is compiled for each tile or window size, so that the task around it need not be.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

from numba import types

from . import interrupts, substitutes, vectors  # noqa: F401  these two define the operators of all kernels
from .calls import call_pointer
from .code import I64, Code
from .job import JobType, numba_type, read_field
from .primitive import define
from .types import Element
from .units import Unit, inlined, provide

Function = TypeVar("Function", bound=Callable[..., Any])


def _general(function: Callable[..., Any], kinds: tuple) -> tuple:
    """A function of a job is compiled for the class in its annotation, not again for each class derived from that.

    One that hands the job on to a function of the derived class annotates it with a type variable.
    """
    if not isinstance(kinds[0], JobType) or isinstance(function.__annotations__["job"], TypeVar):
        return kinds
    return kinds[0].as_base(function.__annotations__["job"]), *kinds[1:]


def kernel(function: Function) -> Function:
    """Inline `function` wherever a kernel calls it. Python can still call it."""

    def call(context: Any, builder: Any, signature: Any, args: list[Any]) -> Any:
        return inlined(function, _general(function, signature.args)).call(context, builder, args)

    define(function, lambda *kinds: inlined(function, _general(function, kinds)).return_type, call)
    return function


def _result_type(function: Callable[..., Any]) -> types.Type:
    return types.int64 if function.__annotations__["return"] is int else types.none


def routine(function: Function) -> Function:
    """A function of a job that is compiled once for all its callers. A standalone job inlines it instead."""

    def call(context: Any, builder: Any, signature: Any, args: list[Any]) -> Any:
        kinds = _general(function, signature.args)
        if kinds[0].standalone:
            return inlined(function, kinds).call(context, builder, args)
        general = signature.return_type(*kinds)
        returns = context.get_value_type(signature.return_type)
        code = Code(builder, kinds[0].element, kinds[0].element.lanes)
        return code.call(Unit(function, general).as_callee(), returns, *args)

    define(function, lambda *_: _result_type(function), call)
    return function


def _call_leaf(function: Callable[..., Any], context: Any, builder: Any, signature: Any, args: list[Any]) -> Any:
    address = read_field(context, builder, signature.args[0], args[0], function.__name__)
    return call_pointer(builder, address, context.get_value_type(signature.return_type), args)


def leaf(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function of a job whose address lies in the job's field of the same name."""
    define(function, lambda *_: _result_type(function), functools.partial(_call_leaf, function))
    return function


def _leaf_or_inlined(function: Function, call_leaf: Callable[..., Any]) -> Function:
    def call(context: Any, builder: Any, signature: Any, args: list[Any]) -> Any:
        job, *others = signature.args
        if not job.standalone:
            return call_leaf(function, context, builder, signature, args)
        general = JobType(function.__annotations__["job"], job.element, defaultdict(int), standalone=True)
        return inlined(function, (general, *others)).call(context, builder, args)

    define(function, lambda *_: _result_type(function), call)
    return function


def specialised(function: Callable[..., Any]) -> Callable[..., Any]:
    """A leaf that `nopython`'s standalone jobs can call too. They inline its variant whose constants are all 0.

    That variant must therefore handle every case.
    """
    return _leaf_or_inlined(function, _call_leaf)


def _call_switched(function: Callable[..., Any], context: Any, builder: Any, signature: Any, args: list[Any]) -> Any:
    slot = builder.add(args[1], I64(signature.args[0].slot(function.__name__)))
    address = builder.load(builder.gep(args[0], [slot]))
    return call_pointer(builder, address, context.get_value_type(signature.return_type), args)


def switched(function: Callable[..., Any]) -> Callable[..., Any]:
    """As `specialised`, but the job's field is a tuple of addresses, and the second argument selects one."""
    return _leaf_or_inlined(function, _call_switched)


class Variant(NamedTuple):
    """A task or a leaf, for one element type and one set of constants. Naming it compiles nothing."""

    function: Callable[..., Any]
    element: Element
    constants: tuple[tuple[str, int], ...]

    @classmethod
    def of(cls, function: Callable[..., Any], element: Element, **constants: int) -> "Variant":
        return cls(function, element, tuple(constants.items()))

    def unit(self) -> Unit:
        job, *rest = (hint for name, hint in self.function.__annotations__.items() if name != "return")
        kinds = JobType(job, self.element, dict(self.constants)), *(numba_type(hint, self.element) for hint in rest)
        return Unit(self.function, _result_type(self.function)(*kinds))

    @functools.cache  # noqa: B019  machine code is never freed either
    def address(self) -> int:
        with interrupts.held():  # Numba's types die in callbacks, which would swallow a KeyboardInterrupt
            return self.unit().address()


_provided: set[Variant] = set()


def provide_variants(variants: Iterable[Variant], threads: int, meanwhile: Callable[[], object]) -> None:
    """Compiles those that are missing side by side, which their addresses would do one by one."""
    if new := [variant for variant in dict.fromkeys(variants) if variant not in _provided]:
        with interrupts.held():
            provide([variant.unit() for variant in new], threads, meanwhile)
        _provided.update(new)
