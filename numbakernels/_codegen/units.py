"""Compiles and loads *units*: functions that are compiled and cached apart, such as variants, routines and drivers.

A unit's machine code comes from memory, from the disk cache, or failing those from the compiler.
"""

import functools
import hashlib
import os
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numba

from . import cache, interrupts, machine_code, numba_internals, progress
from .collector import paused_collector
from .numba_internals import WITH_ALLOCATOR, compiler_lock
from .numba_internals.frontend import OPTIONS, Inlined

_PREFIX = "nk_"
_addresses: dict[str, int] = {}  # by symbol
_called: dict[str, "Unit"] = {}
compilations: list[str] = []  # what this process could not take from the cache

if hasattr(os, "register_at_fork"):  # or a child could inherit the lock from a thread it lacks
    _lock = compiler_lock
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@functools.cache
def inlined(function: Callable[..., Any], kinds: tuple) -> Inlined:
    with interrupts.held():
        return Inlined(function, kinds)


class Unit(NamedTuple):
    function: Callable[..., Any]
    signature: Any
    has_prange: bool = False

    @property
    def symbol(self) -> str:
        identity = hashlib.sha256(f"{self.function.__module__}{self.signature}".encode()).hexdigest()[:16]
        return f"{_PREFIX}{self.function.__name__}_{identity}"

    def as_callee(self) -> str:
        """Its symbol, for a call to it. It will be compiled along with any unit that calls that symbol."""
        _called[self.symbol] = self
        return self.symbol

    def modules(self) -> list[str]:
        return inlined(self.function, self.signature.args).exported(self.symbol, self.signature.return_type)

    def address(self) -> int:
        if (symbol := self.symbol) not in _addresses:
            with interrupts.held(), compiler_lock:
                if not _load(symbol):
                    with paused_collector():
                        _compile(self)
        return _addresses[symbol]


class _Entry(NamedTuple):
    """What the cache keeps of a unit."""

    callees: list[str]
    name: str  # within the code
    code: bytes


@progress.compiling()
def _by_numbas_pipeline(unit: Unit) -> _Entry:
    compiled = numba.cfunc(unit.signature, parallel=True, **OPTIONS | WITH_ALLOCATOR)(unit.function)
    return _Entry([], compiled.native_name, numba_internals.object_code_of(compiled))


def _by_ours(unit: Unit) -> _Entry:
    with progress.compiling():
        modules = unit.modules()
    callees = sorted(set(re.findall(rf'^declare .*@"({_PREFIX}\w+)"', "\n".join(modules), re.MULTILINE)))
    for callee in callees:
        _called[callee].address()
    with progress.compiling():
        return _Entry(callees, unit.symbol, machine_code.object_code(modules, unit.symbol))


def _compile(unit: Unit) -> None:
    if getattr(numba.config, "DISABLE_JIT", False):
        raise ValueError("numbakernels has no interpreted kernels. Unset NUMBA_DISABLE_JIT.")
    entry = _by_numbas_pipeline(unit) if unit.has_prange else _by_ours(unit)
    cache.write(unit.symbol, tuple(entry))
    compilations.append(unit.symbol)
    _addresses[unit.symbol] = machine_code.load(entry.code, entry.name)


def _load(symbol: str) -> bool:
    if symbol not in _addresses and (stored := cache.read(symbol)) is not None:
        entry = _Entry(*stored)
        if all(map(_load, entry.callees)):
            _addresses[symbol] = machine_code.load(entry.code, entry.name)
    return symbol in _addresses
