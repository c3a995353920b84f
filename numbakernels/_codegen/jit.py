"""How kernels are compiled: lazily, once, and with the same options everywhere.

A task handles one item of a job, and calls three kinds of function. A `@kernel` is inlined. A
`@routine` is compiled once for all its callers. A `@leaf` is an inner loop that is compiled once
for each tile or window size, so that the task around it need not be.
"""

import functools
import hashlib
import os
import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import llvmlite.binding as llvm
import numba
from numba import types

from . import cache, interrupts, numba_internals
from .calls import call_pointer, call_symbol
from .job import JobType, numba_type, read_field
from .numba_internals import WITHOUT_ALLOCATOR, compiler_lock
from .primitive import define
from .types import Element

Function = TypeVar("Function", bound=Callable[..., Any])

# All named, because a callee otherwise inherits its caller's options.
OPTIONS: dict[str, Any] = {"fastmath": False, "error_model": "numpy", "boundscheck": False, **WITHOUT_ALLOCATOR}
_PREFIX = "nk_"
_loaded: dict[str, tuple[int, Any]] = {}  # by symbol: the address, and the library that owns it
_addresses: dict["Variant", int] = {}
compilations: list[str] = []  # what this process could not take from the cache

if hasattr(os, "register_at_fork"):  # or a child could inherit the lock from a thread it lacks
    _lock = compiler_lock
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@functools.cache
def _inlined(function: Callable[..., Any], kinds: tuple) -> numba_internals.Inlined:
    with interrupts.held():
        return numba_internals.Inlined(function, kinds, OPTIONS)


def _general(function: Callable[..., Any], kinds: tuple) -> tuple:
    """A function of a job is compiled for the class in its annotation, not again for each class derived from that."""
    if not isinstance(kinds[0], JobType):
        return kinds
    return kinds[0].as_base(function.__annotations__["job"]), *kinds[1:]


def kernel(function: Function) -> Function:
    """Inline `function` wherever a kernel calls it. Python can still call it."""

    def call(context: Any, builder: Any, signature: Any, args: list[Any]) -> Any:
        return _inlined(function, _general(function, signature.args)).call(context, builder, args)

    define(function, lambda *kinds: _inlined(function, _general(function, kinds)).return_type, call)
    return function


def _result_type(function: Callable[..., Any]) -> types.Type:
    return types.int64 if function.__annotations__["return"] is int else types.none


def routine(function: Function) -> Function:
    """A shared function of a job. A standalone job inlines it instead."""

    def call(context: Any, builder: Any, signature: Any, args: list[Any]) -> Any:
        kinds = _general(function, signature.args)
        if kinds[0].standalone:
            return _inlined(function, kinds).call(context, builder, args)
        general = signature.return_type(*kinds)
        returns = context.get_value_type(signature.return_type)
        return call_symbol(builder, compile_once(function, general)[0], returns, args)

    define(function, lambda *_: _result_type(function), call)
    return function


def leaf(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function of a job whose address lies in the job's field of the same name."""

    def call(context: Any, builder: Any, signature: Any, args: list[Any]) -> Any:
        address = read_field(context, builder, signature.args[0], args[0], function.__name__)
        return call_pointer(builder, address, context.get_value_type(signature.return_type), args)

    define(function, lambda *_: _result_type(function), call)
    return function


class Variant(NamedTuple):
    """A task or a leaf, for one element type and one set of constants. Naming it compiles nothing."""

    function: Callable[..., Any]
    element: Element
    constants: tuple[tuple[str, int], ...]

    @classmethod
    def of(cls, function: Callable[..., Any], element: Element, **constants: int) -> "Variant":
        return cls(function, element, tuple(constants.items()))

    def signature(self) -> Any:
        job, *rest = (hint for name, hint in self.function.__annotations__.items() if name != "return")
        arguments = (numba_type(hint, self.element) for hint in rest)
        return _result_type(self.function)(JobType(job, self.element, dict(self.constants)), *arguments)

    def address(self) -> int:
        if self not in _addresses:
            _addresses[self] = compile_once(self.function, self.signature())[1]
        return _addresses[self]


def compile_once(function: Callable[..., Any], signature: Any, **options: Any) -> tuple[str, int]:
    """The symbol and address of `function`, from memory, the disk or the compiler."""
    identity = hashlib.sha256(f"{function.__module__}{signature}".encode()).hexdigest()[:16]
    symbol = f"{_PREFIX}{function.__name__}_{identity}"
    if symbol not in _loaded:
        with interrupts.held(), compiler_lock:
            if not _load(symbol):
                _compile(symbol, function, signature, options)
    return symbol, _loaded[symbol][0]


def compile_afresh(function: Callable[..., Any], signature: Any, **options: Any) -> Any:
    if getattr(numba.config, "DISABLE_JIT", False):
        raise ValueError("numbakernels has no interpreted kernels. Unset NUMBA_DISABLE_JIT.")
    return numba.cfunc(signature, **(OPTIONS | options))(function)


def _compile(symbol: str, function: Callable[..., Any], signature: Any, options: dict[str, Any]) -> None:
    compiled = compile_afresh(function, signature, **options)
    library = numba_internals.library_of(compiled)
    callees = sorted(set(re.findall(rf"^declare .*@({_PREFIX}\w+)\(", compiled.inspect_llvm(), re.MULTILINE)))
    cache.write(symbol, (callees, compiled.native_name, numba_internals.object_code(library)))
    compilations.append(symbol)
    _publish(symbol, library, compiled.native_name)


def _load(symbol: str) -> bool:
    if symbol in _loaded:
        return True
    entry = cache.read(symbol)
    if entry is None:
        return False
    callees, native_name, code = entry
    if not all(map(_load, callees)):
        return False
    _publish(symbol, numba_internals.load_library(code), native_name)
    return True


def _publish(symbol: str, library: Any, native_name: str) -> None:
    address = numba_internals.function_address(library, native_name)
    llvm.add_symbol(symbol, address)
    _loaded[symbol] = address, library
