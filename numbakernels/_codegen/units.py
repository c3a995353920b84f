"""Compiles and loads *units*: functions that are compiled and cached apart, such as variants, routines and drivers.

A unit's machine code comes from memory, from the disk cache, or failing those from the compiler. Half of the compiler's
time is Python, which writes the IR, and half is LLVM, which needs no GIL. So LLVM runs on other threads while the
caller writes the next units. Those threads end before the call does.
"""

import functools
import hashlib
import os
import re
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any, NamedTuple

import numba

from . import cache, interrupts, machine_code, numba_internals, progress, sources
from .collector import collect_young, paused_collector
from .numba_internals import WITH_ALLOCATOR, compiler_lock
from .numba_internals.frontend import OPTIONS, Inlined
from .pool import ThreadPool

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
        """It names the unit in the cache too, so it covers the source."""
        module = self.function.__module__
        identity = hashlib.sha256(f"{module}{sources.digest(module)}{self.signature}".encode()).hexdigest()[:20]
        return f"{_PREFIX}{self.function.__name__}_{identity}"

    def as_callee(self) -> str:
        """Its symbol, for a call to it. It will be compiled along with any unit that calls that symbol."""
        _called[self.symbol] = self
        return self.symbol

    def modules(self) -> list[str]:
        return inlined(self.function, self.signature.args).exported(self.symbol, self.signature.return_type)

    def address(self) -> int:
        if (symbol := self.symbol) not in _addresses:
            provide([self])
        return _addresses[symbol]


class _Entry(NamedTuple):
    """What the cache keeps of a unit."""

    callees: list[str]
    name: str  # within the code
    code: bytes


class _Compiler:
    """Compiles units and their callees. Each is stored and loaded in turn, after those that it calls."""

    def __init__(self, pool: ThreadPool) -> None:
        self._pool, self._started = pool, set[str]()
        self._pending: deque[tuple[str, list[str], Future[bytes]]] = deque()

    def start(self, unit: Unit) -> None:
        if (symbol := unit.symbol) in self._started or _load(symbol):
            return
        self._started.add(symbol)
        with interrupts.held(), progress.compiling():
            if unit.has_prange:
                _keep(symbol, _by_numbas_pipeline(unit))
                return
            modules = unit.modules()
            code = self._pool.submit(machine_code.Compilation(modules, symbol).object_code)
            collect_young()  # the next unit reuses the memory of this one's IR
        callees = sorted(set(re.findall(rf'^declare .*@"({_PREFIX}\w+)"', "\n".join(modules), re.MULTILINE)))
        for callee in callees:
            self.start(_called[callee])
        self._pending.append((symbol, callees, code))
        self.finish(waits=False)

    def finish(self, waits: bool) -> None:
        """Stores and loads the pending units, or unless it `waits`, the first ones that are ready."""
        while self._pending:
            symbol, callees, code = self._pending[0]
            if code.cancelled() or not (waits or code.done()):
                return
            with interrupts.held(), progress.compiling():
                _keep(symbol, _Entry(callees, symbol, code.result()))
                self._pending.popleft()


def provide(units: Iterable[Unit], threads: int = 1, meanwhile: Callable[[], object] = lambda: None) -> None:
    """Loads the units, and compiles those that the cache lacks on so many threads.

    If it has to compile, it calls `meanwhile` before it waits for the last of them.
    """
    with interrupts.held(), compiler_lock:
        if not (missing := [unit for unit in units if not _load(unit.symbol)]):
            return
        if getattr(numba.config, "DISABLE_JIT", False):
            raise ValueError("numbakernels has no interpreted kernels. Unset NUMBA_DISABLE_JIT.")
        with paused_collector():
            compiler = _Compiler(pool := ThreadPool(threads))
            try:
                with pool:
                    for unit in missing:
                        compiler.start(unit)
                    meanwhile()
                    compiler.finish(waits=True)
            finally:
                compiler.finish(waits=False)  # after Ctrl-C, this keeps what is ready


def _by_numbas_pipeline(unit: Unit) -> _Entry:
    compiled = numba.cfunc(unit.signature, parallel=True, **OPTIONS | WITH_ALLOCATOR)(unit.function)
    return _Entry([], compiled.native_name, numba_internals.object_code_of(compiled))


def _keep(symbol: str, entry: _Entry) -> None:
    cache.write(symbol, tuple(entry))
    compilations.append(symbol)
    _addresses[symbol] = machine_code.load(entry.code, entry.name)


def _load(symbol: str) -> bool:
    if symbol not in _addresses and (stored := cache.read(symbol)) is not None:
        entry = _Entry(*stored)
        if all(map(_load, entry.callees)):
            _addresses[symbol] = machine_code.load(entry.code, entry.name)
    return symbol in _addresses
